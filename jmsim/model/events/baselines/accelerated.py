"""Accelerated failure time (Cox and Oakes 1984, section 5.2).

The accelerated time is V(t) = integral of exp(-eta(s)) ds from 0 to t. At the event, log V(T) = scale e, for an error e
of known distribution.
"""

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.base import Baseline, BaselineValues, LogHazard, rough_weibull
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, apply, softplus
from jmsim.numerics.normal import log_density, log_tail, tail_quantile


class Accelerated(Baseline):
    form = "aft"
    sign = -1.0
    intercept = closed_form = True

    def error(self, e: Array, observed: Array) -> Derivatives:
        """The error's log density at e where `observed` is 1 and its log survival where 0, with two derivatives."""
        raise NotImplementedError

    def error_quantile(self, cumulative_hazard: Array) -> Array:
        """The e at which the error has this cumulative hazard."""
        raise NotImplementedError

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (positive("scale"),)

    def bind_log_hazard(self, t: Array) -> LogHazard:
        return lambda _: Expansion()

    def log_cumulative_hazard(self, values: BaselineValues, t: Array) -> Quantity:
        return np.log(t)

    def log_contribution(self, values: BaselineValues, cumulative_hazard: Quantity, observed: Array) -> Quantity:
        """The density of V(T) at v is that of e at log(v) / scale, over scale v."""
        (log_scale,), log_time = values, np.log(cumulative_hazard)
        error = apply(lambda e: self.error(e, observed), log_time * np.exp(-log_scale))
        return error + (log_time + log_scale) * -observed

    def threshold(self, values: BaselineValues, exponential: Array) -> Array:
        (log_scale,) = values
        return np.exp(np.exp(log_scale) * self.error_quantile(exponential))

    def starting_values(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        log_rate, shape = rough_weibull(batch, follow_up)
        return [-log_rate / shape, -np.log(shape)]


class AcceleratedWeibull(Accelerated):
    """The error has the extreme value distribution, whose survival is exp(-exp(e))."""

    def error(self, e: Array, observed: Array) -> Derivatives:
        hazard = np.exp(e)
        return observed * e - hazard, observed - hazard, -hazard

    def error_quantile(self, cumulative_hazard: Array) -> Array:
        return np.log(cumulative_hazard)


class LogLogistic(Accelerated):
    """The error's survival is 1 / (1 + exp(e))."""

    def error(self, e: Array, observed: Array) -> Derivatives:
        value, first, second = softplus(e)
        count = 1 + observed
        return observed * e - count * value, observed - count * first, -count * second

    def error_quantile(self, cumulative_hazard: Array) -> Array:
        return np.log(np.expm1(cumulative_hazard))


class LogNormal(Accelerated):
    def error(self, e: Array, observed: Array) -> Derivatives:
        value, first, second = (np.where(observed, a, b) for a, b in zip(log_density(e), log_tail(e), strict=True))
        return value, first, second

    def error_quantile(self, cumulative_hazard: Array) -> Array:
        return tail_quantile(cumulative_hazard)
