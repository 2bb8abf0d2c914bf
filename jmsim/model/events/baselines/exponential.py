"""The constant hazard, h0(t) = rate."""

import numpy as np

from jmsim.model.events.baselines.base import Baseline, BaselineValues, LogHazard
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity


class Exponential(Baseline):
    closed_form = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (positive("rate"),)

    def bind_log_hazard(self, t: Array) -> LogHazard:
        return lambda values: Expansion(*values)

    def log_cumulative_hazard(self, values: BaselineValues, t: Array) -> Quantity:
        (log_rate,) = values
        return log_rate + np.log(t)
