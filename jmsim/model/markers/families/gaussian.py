"""Normal errors, with or without a limit of detection."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from jmsim.model.markers.families.base import MEAN, Family, Observed, Predictors, normal_quantile, special
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics import normal
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, apply, times
from jmsim.numerics.streams import Streams

SIGMA = "sigma"


def normal_log_likelihood(half_squares: Quantity, count: Quantity, log_sigma: Quantity) -> Quantity:
    """-S / (2 sigma^2) - n log sigma, for n errors whose sum of squares is S."""
    return half_squares * -np.exp(-2 * log_sigma) + log_sigma * -count


class Gaussian(Family):
    """A measurement's variance is sigma^2 over its weight."""

    parameters: ClassVar[tuple[Parameter, ...]] = (positive(SIGMA),)
    normal = least_squares = bell_shaped = True

    def log_density(self, data: Observed, eta: Predictors) -> Quantity:
        error = eta[MEAN] - data.y
        return normal_log_likelihood(error * error * (0.5 * data.size), 1.0, eta.get(SIGMA, 0.0))

    def variance(self, data: Observed, eta: Predictors) -> Array:
        return np.exp(2 * eta[SIGMA]) + 0 * eta[MEAN]

    def constant(self, data: Observed) -> Quantity:
        return 0.5 * np.log(data.size / (2 * np.pi))

    def log_likelihood(self, data: Observed, eta: Mapping[str, Expansion]) -> Quantity:
        if not (log_sigma := eta.get(SIGMA, Expansion())).is_constant:
            return super().log_likelihood(data, eta)

        def half_square(mean: Array) -> tuple[Array, Array, Quantity]:
            error = mean - data.y
            return 0.5 * error * error, error, 1.0

        sums = PointSums(eta[MEAN])
        half_squares = sums.finish(sums.of(half_square, times(data.seen, data.size)))
        return normal_log_likelihood(half_squares, data.seen.sum(0), log_sigma.evaluate())

    def draw(self, streams: Streams, purpose: str, eta: Predictors, size: Array) -> Array:
        return eta[MEAN] + np.exp(eta[SIGMA]) * streams.normal(purpose, len(eta[MEAN]))

    def working_response(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        return data.y - m, data.size

    def quantile_residuals(self, data: Observed, eta: Predictors, uniform: Array) -> Array:
        return (data.y - eta[MEAN]) * np.exp(-eta[SIGMA])


class UnitGaussian(Gaussian):
    """A working response whose weights are its whole precision."""

    parameters = ()


class Censored(Gaussian):
    """A measurement at or below the limit of detection contributes the chance of that (Tobin 1958)."""

    least_squares = bell_shaped = False

    def log_density(self, data: Observed, eta: Predictors) -> Quantity:
        z = (eta[MEAN] - np.maximum(data.y, data.limit)) * np.exp(-eta[SIGMA]) + 0 * data.y
        return apply(lambda z: _standard_log_density(z, data), z) + eta[SIGMA] * -1.0 * (data.y > data.limit)

    def constant(self, data: Observed) -> Quantity:
        return -0.5 * np.log(2 * np.pi) * (data.y > data.limit)

    def log_likelihood(self, data: Observed, eta: Mapping[str, Expansion]) -> Quantity:
        if not eta[SIGMA].is_constant:
            return Family.log_likelihood(self, data, eta)
        log_sigma, recorded = eta[SIGMA].evaluate(), Expansion(terms={"y": (-1.0, np.maximum(data.y, data.limit))})
        sums = PointSums((eta[MEAN] + recorded).scaled(np.exp(-log_sigma)))
        detected = (data.seen * (data.y > data.limit)).sum(0)
        return sums.finish(sums.of(lambda z: _standard_log_density(z, data), data.seen)) + log_sigma * -detected

    def moments(self, data: Observed, eta: Predictors) -> tuple[Array, Array]:
        """Those of the larger of the measurement and the limit."""
        sigma = np.exp(eta[SIGMA])
        above = (eta[MEAN] - data.limit) / sigma
        chance, density = special().ndtr(above), np.exp(normal.log_density(above)[0])
        first, second = above * chance + density, (1 + above**2) * chance + above * density
        return data.limit + sigma * first, sigma**2 * np.maximum(second - first**2, 0)

    def quantile_residuals(self, data: Observed, eta: Predictors, uniform: Array) -> Array:
        z = super().quantile_residuals(data, eta, uniform)
        return np.where(data.y > data.limit, z, normal_quantile(uniform * special().ndtr(z)))


def _standard_log_density(z: Array, data: Observed) -> Derivatives:
    """-z^2 / 2, or log P(Z > z) below the limit, with its derivatives; z = (mean - what is recorded) / sigma."""
    parts = (-0.5 * z * z, -z, np.full_like(z, -1.0))
    below = np.broadcast_to((data.y <= data.limit) & (data.seen > 0), z.shape)
    for part, values in zip(parts, normal.log_tail(z[below]), strict=True):
        part[below] = values
    return parts
