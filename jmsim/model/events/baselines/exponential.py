"""The constant hazard, rate, and the Gompertz hazard, rate * exp(shape * t)."""

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.base import Baseline, LogRate, Own, crude_log_rate
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity


class Exponential(Baseline):
    closed = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (positive("rate"),)

    def log_rate(self, t: Array) -> LogRate:
        return lambda own: Expansion(own[0])

    def log_cumulative_hazard(self, own: Own, t: Array) -> Quantity:
        return own[0] + np.log(t)


class Gompertz(Baseline):
    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return positive("rate"), Parameter("shape")

    def log_rate(self, t: Array) -> LogRate:
        return lambda own: Expansion(own[0], {"gompertz": (own[1], t)})

    def start(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        return [crude_log_rate(batch, follow_up), np.zeros(batch.datasets)]
