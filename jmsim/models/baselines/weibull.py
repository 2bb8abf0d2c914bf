"""The Weibull hazard, rate * shape * t^(shape - 1)."""

import numpy as np

from jmsim.data.batch import Batch, Covariates, FollowUp
from jmsim.models.baselines.base import Baseline, Own, rough_weibull
from jmsim.models.parameters import Parameter, Scale, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion
from jmsim.numerics.jet import Quantity


class Weibull(Baseline):
    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # The log-likelihood is concave in log rate and shape, and a change of time unit is linear in them.
        return positive("rate"), Parameter("shape", Scale.LOG)

    def log_rate(self, own: Own, t: Array, covariates: Covariates) -> Expansion:
        log_rate, shape = own
        return Expansion(log_rate + np.log(shape), {"log t": (shape - 1, np.log(t))})

    def log_clock(self, own: Own, t: Array, covariates: Covariates) -> Quantity:
        return own[0] + own[1] * np.log(t)

    def order(self, own: Own) -> Array:
        return own[1]

    def start(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        return list(rough_weibull(batch, follow_up))
