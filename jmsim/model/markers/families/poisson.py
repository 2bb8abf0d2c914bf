"""Counts, with a log link."""

from collections.abc import Mapping

import numpy as np

from jmsim.model.markers.families.base import LARGE_COUNT, MEAN, Family, Observed, Predictors, log_factorial, special
from jmsim.model.markers.families.links import LOG
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Quantity, times


class Poisson(Family):
    link = LOG
    discrete = bell_shaped = True
    expects = "a whole number, zero or more"
    unit = " (rate)"

    def log_density(self, data: Observed, eta: Predictors) -> Quantity:
        """y m - size exp(m); for a large count, less its `saturated` value."""
        m, large = eta[MEAN], data.y > LARGE_COUNT
        log_ratio = (m + np.log(np.where(large, data.size / np.maximum(data.y, 1), 1.0))) * large
        return (m * data.y - np.exp(m) * data.size) * ~large + (log_ratio - np.expm1(log_ratio)) * data.y

    def variance(self, data: Observed, eta: Predictors) -> Array:
        return np.exp(eta[MEAN])

    def distribution(self, y: Array, data: Observed, eta: Predictors) -> Array:
        return special().pdtr(y, np.exp(eta[MEAN]))

    def sample(self, generator: np.random.Generator, eta: Predictors, size: Array) -> Array:
        return np.asarray(
            generator.poisson(np.exp(np.minimum(eta[MEAN], 36.0))), float
        )  # Beyond that, counts are inexact.

    def constant(self, data: Observed) -> Quantity:
        return self.saturated(data.y, data.size) - log_factorial(data.y)

    def saturated(self, y: Array, size: Quantity) -> Array:
        """What `log_density` leaves out for a large count: the greatest value of y m - size exp(m)."""
        large = y > LARGE_COUNT
        return y * (np.log(np.where(large, y / size, 1.0)) - large)

    def log_likelihood(self, data: Observed, eta: Mapping[str, Expansion]) -> Quantity:
        if (data.y > LARGE_COUNT).any():
            return super().log_likelihood(data, eta)
        sums = PointSums(eta[MEAN])
        return sums.finish(sums.linear(data.seen * data.y) + sums.exponential(-times(data.seen, data.size)))

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        return data.y / np.exp(offset)
