"""Counts, with a log link."""

from collections.abc import Sequence

import numpy as np

from jmsim.model.markers.families.base import LARGE_COUNT, Family, Observed, between, log_factorial, not_counts, special
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, times
from jmsim.numerics.streams import Streams


class Poisson(Family):
    expects = "a whole number, zero or more"
    unit = " (rate)"

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return not_counts(y)

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        sums = PointSums(m)
        if not (large := data.y > LARGE_COUNT).any():
            return sums.finish(sums.linear(data.seen * data.y) + sums.exponential(-times(data.seen, data.size)))
        y = np.where(large, data.y, 1.0)

        def each(m: Array) -> Derivatives:
            mean, gap = data.size * np.exp(m), m + np.log(data.size / y)
            return np.where(large, y * (gap - np.expm1(gap)), data.y * m - mean), data.y - mean, -mean

        return sums.finish(sums.of(each, data.seen))

    def constant(self, data: Observed) -> Quantity:
        return self.saturated(data.y, data.size) - log_factorial(data.y)

    def saturated(self, y: Array, size: Quantity) -> Array:
        """What `loglik` leaves out for a large count: the greatest value of y m - size exp(m)."""
        large = y > LARGE_COUNT
        return y * (np.log(np.where(large, y / size, 1.0)) - large)

    def draw(self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]) -> Array:
        mean = np.exp(np.minimum(m, 36.0)).T  # beyond which counts are not exact in floating point
        return streams.draw(purpose, lambda rng, run: rng.poisson(mean[run]))  # type: ignore[arg-type, return-value]

    def rough(self, data: Observed) -> Array:
        return np.log(data.y + 0.5)

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        mean = np.exp(m)
        return data.y / mean - 1, mean

    def moments(self, m: Array, data: Observed, dispersion: Sequence[Array]) -> tuple[Array, Array]:
        return np.exp(m), np.exp(m)

    def deviates(self, m: Array, data: Observed, dispersion: Sequence[Array], share: Array) -> Array:
        return between(lambda y: special().pdtr(y, np.exp(m)), data.y, share)

    def mean(self, m: Array) -> Array:
        return np.exp(m)

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        return data.y / np.exp(offset)
