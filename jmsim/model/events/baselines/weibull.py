"""The Weibull hazard, rate * shape * t^(shape - 1)."""

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.base import Baseline, LogRate, Own, crude_log_rate, rough_weibull
from jmsim.model.parameters import Parameter, Scale, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity


class Weibull(Baseline):
    closed = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # The log-likelihood is concave in log rate and shape, and a change of time unit is linear in them.
        return positive("rate"), Parameter("shape", Scale.LOG)

    def log_rate(self, t: Array) -> LogRate:
        log_t = np.log(t)
        return lambda own: Expansion(own[0] + np.log(own[1]), {"log t": (own[1] - 1, log_t)})

    def log_cumulative_hazard(self, own: Own, t: Array) -> Quantity:
        return own[0] + own[1] * np.log(t)

    def order(self, own: Own) -> Array:
        return own[1]

    def start(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        if follow_up.recurrences or batch.entry is not None:
            return [crude_log_rate(batch, follow_up), np.ones(batch.datasets)]
        return list(rough_weibull(batch, follow_up))
