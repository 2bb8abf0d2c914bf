"""Accelerated failure time (Cox and Oakes): log V(T) = scale * e, for an error e of known distribution."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.base import Baseline, Own, rough_weibull
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, apply, softplus
from jmsim.numerics.normal import log_density, log_tail, tail_quantile


@dataclass(frozen=True)
class Accelerated(Baseline):
    error: Callable[[Array, Array], Derivatives]  # log density at e where observed, else log survival
    quantile: Callable[[Array], Array]  # the e with a given cumulative hazard

    form = "aft"
    sign = -1.0
    intercept = True
    closed = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (positive("scale"),)

    def log_cumulative_hazard(self, own: Own, t: Array) -> Quantity:
        return np.log(t)

    def ending(self, own: Own, clock: Quantity, observed: Array) -> Quantity:
        log_cumulative_hazard = np.log(clock)
        error = apply(lambda e: self.error(e, observed), log_cumulative_hazard * np.exp(-own[0]))
        return error + (log_cumulative_hazard + own[0]) * -observed

    def threshold(self, own: Own, exponential: Array) -> Array:
        return np.exp(np.exp(own[0]) * self.quantile(exponential))

    def start(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        log_rate, shape = rough_weibull(batch, follow_up)
        return [-log_rate / shape, -np.log(shape)]


def _gumbel(e: Array, observed: Array) -> Derivatives:
    hazard = np.exp(e)
    return observed * e - hazard, observed - hazard, -hazard


def _logistic(e: Array, observed: Array) -> Derivatives:
    value, first, second = softplus(e)
    count = 1 + observed
    return observed * e - count * value, observed - count * first, -count * second


def _logistic_quantile(hazard: Array) -> Array:
    return np.log(np.expm1(hazard))


def _normal(e: Array, observed: Array) -> Derivatives:
    value, first, second = (np.where(observed, a, b) for a, b in zip(log_density(e), log_tail(e), strict=True))
    return value, first, second


WEIBULL = Accelerated(_gumbel, np.log)
LOGLOGISTIC = Accelerated(_logistic, _logistic_quantile)
LOGNORMAL = Accelerated(_normal, tail_quantile)
