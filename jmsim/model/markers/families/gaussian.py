"""Normal errors, with or without a limit of detection."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from jmsim.model.markers.families.base import Family, Observed, deviate, special
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, times
from jmsim.numerics.normal import log_density, log_tail
from jmsim.numerics.streams import Streams


def from_squares(half_squares: Quantity, count: Array, dispersion: Sequence[Quantity]) -> Quantity:
    """The log-likelihood of `count` normal errors."""
    log_sigma = dispersion[0] if dispersion else 0.0
    return half_squares * -np.exp(-2 * log_sigma) + log_sigma * -count


class Gaussian(Family):
    dispersion: ClassVar[tuple[str, ...]] = ("sigma",)
    normal = squares = True

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        def half_square(mean: Array) -> tuple[Array, Array, Quantity]:
            error = mean - data.y
            return 0.5 * error * error, error, 1.0

        sums = PointSums(m)
        squares = sums.finish(sums.of(half_square, times(data.seen, data.size)))
        return from_squares(squares, data.seen.sum(0), dispersion)

    def constant(self, data: Observed) -> Quantity:
        return 0.5 * np.log(data.size / (2 * np.pi))

    def draw(self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]) -> Array:
        return m + np.exp(dispersion[0]) * streams.normal(purpose, len(m))

    def rough(self, data: Observed) -> Array:
        return data.y

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        return data.y - m, data.size

    def moments(self, m: Array, data: Observed, dispersion: Sequence[Array]) -> tuple[Array, Array]:
        return m, np.exp(2 * dispersion[0]) + 0 * m

    def deviates(self, m: Array, data: Observed, dispersion: Sequence[Array], share: Array) -> Array:
        return (data.y - m) * np.exp(-dispersion[0])

    def mean(self, m: Array) -> Array:
        return m

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        return data.y - offset


class UnitGaussian(Gaussian):
    """A working response whose weights are its whole precision."""

    dispersion = ()


class Censored(Gaussian):
    """With a limit of detection."""

    smooth = squares = False

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        below = (data.y <= data.limit) & (data.seen > 0)

        def each(error: Array) -> Derivatives:
            parts = (-0.5 * error * error, -error, np.full_like(error, -1.0))
            tail = np.broadcast_to(below, error.shape)
            for part, values in zip(parts, log_tail(error[tail]), strict=True):
                part[tail] = values
            return parts

        measured = Expansion(terms={"y": (-1.0, np.maximum(data.y, data.limit))})
        sums = PointSums((m + measured).scaled(np.exp(-dispersion[0])))
        return sums.finish(sums.of(each, data.seen)) + dispersion[0] * -(data.seen * ~below).sum(0)

    def constant(self, data: Observed) -> Quantity:
        return -0.5 * np.log(2 * np.pi) * (data.y > data.limit)

    def moments(self, m: Array, data: Observed, dispersion: Sequence[Array]) -> tuple[Array, Array]:
        sigma = np.exp(dispersion[0])
        above = (m - data.limit) / sigma
        chance, density = special().ndtr(above), np.exp(log_density(above)[0])
        first, second = above * chance + density, (1 + above**2) * chance + above * density
        return data.limit + sigma * first, sigma**2 * np.maximum(second - first**2, 0)

    def deviates(self, m: Array, data: Observed, dispersion: Sequence[Array], share: Array) -> Array:
        z = super().deviates(m, data, dispersion, share)
        return np.where(data.y > data.limit, z, deviate(share * special().ndtr(z)))
