"""The Gompertz hazard, h0(t) = rate exp(shape t)."""

from jmsim.model.events.baselines.base import Baseline, BaselineValues, LogHazard
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion


class Gompertz(Baseline):
    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return positive("rate"), Parameter("shape")

    def bind_log_hazard(self, t: Array) -> LogHazard:
        def log_hazard(values: BaselineValues) -> Expansion:
            log_rate, shape = values
            return Expansion(log_rate, {"gompertz": (shape, t)})

        return log_hazard
