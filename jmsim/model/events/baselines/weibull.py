"""The Weibull hazard, h0(t) = rate shape t^(shape - 1)."""

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.base import Baseline, BaselineValues, LogHazard, crude_log_rate, rough_weibull
from jmsim.model.parameters import Parameter, Scale, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity


class Weibull(Baseline):
    closed_form = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # The log-likelihood is concave in log rate and shape, and a change of time unit is linear in them.
        return positive("rate"), Parameter("shape", scale=Scale.LOG, null_value=None)

    def bind_log_hazard(self, t: Array) -> LogHazard:
        log_t = np.log(t)

        def log_hazard(values: BaselineValues) -> Expansion:
            log_rate, shape = values
            return Expansion(log_rate + np.log(shape), {"log t": (shape - 1, log_t)})

        return log_hazard

    def log_cumulative_hazard(self, values: BaselineValues, t: Array) -> Quantity:
        log_rate, shape = values
        return log_rate + shape * np.log(t)

    def power_at_zero(self, values: BaselineValues) -> Array:
        _, shape = values
        return shape

    def starting_values(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        if follow_up.recurrences or follow_up.start is not None:
            return [crude_log_rate(batch, follow_up), np.ones(batch.datasets)]
        return list(rough_weibull(batch, follow_up))
