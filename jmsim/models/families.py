"""How measurements scatter around a marker's trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jmsim.errors import InputError, suggest
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.expansion import Expansion, PointSums
from jmsim.numerics.jet import Derivatives, Quantity, softplus, times
from jmsim.numerics.normal import log_tail
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class Observed:
    """Measurements as a family sees them, each (visit, 1, strip) or a shape that broadcasts to it."""

    y: Array
    seen: Array  # 1 or 0
    size: Quantity  # binomial trials, a count's exposure, or the weight of a Gaussian measurement
    limit: Quantity = None  # of detection, at or below which a value is known no better


@dataclass(frozen=True)
class Family:
    """`m` is the trajectory plus any offset: the mean on the scale of the link."""

    dispersion: ClassVar[tuple[str, ...]] = ()  # names of its positive parameters, which arrive as logs
    expects = "a number"
    binary = False
    smooth = True  # whether a subject's likelihood is near enough to a bell for few nodes

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return ~np.isfinite(y)

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        raise NotImplementedError

    def constant(self, data: Observed) -> Quantity:
        """The rest of each measurement's log density."""
        raise NotImplementedError

    def draw(
        self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]
    ) -> Array:
        """Measurements (visit, subject) around `m` of that shape."""
        raise NotImplementedError

    def rough(self, data: Observed) -> Array:
        """A finite m for each measurement taken alone."""
        raise NotImplementedError

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        """The residual and weight of the Gaussian measurement that stands in for each one near `m`."""
        raise NotImplementedError


class Gaussian(Family):
    dispersion: ClassVar[tuple[str, ...]] = ("sigma",)

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        def half_square(mean: Array) -> tuple[Array, Array, Quantity]:
            error = mean - data.y
            return 0.5 * error * error, error, 1.0

        sums = PointSums(m)
        squares = sums.finish(sums.of(half_square, times(data.seen, data.size)))
        return self.from_squares(squares, data.seen.sum(0), dispersion)

    def from_squares(self, half_squares: Quantity, count: Array, dispersion: Sequence[Quantity]) -> Quantity:
        log_sigma = dispersion[0] if dispersion else 0.0
        return half_squares * -np.exp(-2 * log_sigma) + log_sigma * -count

    def constant(self, data: Observed) -> Quantity:
        return 0.5 * np.log(data.size / (2 * np.pi))

    def draw(
        self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]
    ) -> Array:
        return m + np.exp(dispersion[0]) * streams.normal(purpose, len(m))

    def rough(self, data: Observed) -> Array:
        return data.y

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        return data.y - m, data.size


class UnitGaussian(Gaussian):
    """A working response whose weights are its whole precision."""

    dispersion = ()


class Censored(Family):
    """Gaussian, with a limit of detection."""

    dispersion = ("sigma",)
    smooth = False
    draw, rough, working = Gaussian.draw, Gaussian.rough, Gaussian.working

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        below = (data.y <= data.limit) & (data.seen > 0)

        def each(error: Array) -> Derivatives:
            parts, tail = (
                (-0.5 * error * error, -error, np.full_like(error, -1.0)),
                np.broadcast_to(below, error.shape),
            )
            for part, values in zip(parts, log_tail(error[tail]), strict=True):
                part[tail] = values
            return parts

        measured = Expansion(terms={"y": (-1.0, np.maximum(data.y, data.limit))})
        sums = PointSums((m + measured).scaled(np.exp(-dispersion[0])))
        return sums.finish(sums.of(each, data.seen)) + dispersion[0] * -(data.seen * ~below).sum(0)

    def constant(self, data: Observed) -> Quantity:
        return -0.5 * np.log(2 * np.pi) * (data.y > data.limit)


class Poisson(Family):
    expects = "a whole number, zero or more"

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return ~np.isfinite(y) | (y < 0) | (y != np.round(y))

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        sums = PointSums(m)
        return sums.finish(sums.linear(data.seen * data.y) + sums.exponential(-times(data.seen, data.size)))

    def constant(self, data: Observed) -> Quantity:
        return -_log_factorial(data.y)

    def draw(
        self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]
    ) -> Array:
        mean = np.exp(np.minimum(m, 36.0)).T  # beyond which counts are not exact in floating point
        return streams.draw(purpose, lambda rng, run: rng.poisson(mean[run]))  # type: ignore[arg-type, return-value]

    def rough(self, data: Observed) -> Array:
        return np.log(data.y + 0.5)

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        mean = np.exp(m)
        return data.y / mean - 1, mean


class Binomial(Family):
    expects = "a whole number from 0 to the number of trials"
    smooth = False

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return Poisson().invalid(y, None) | (y > (1 if trials is None else trials))

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        sums = PointSums(m)
        return sums.finish(sums.linear(data.seen * data.y) + sums.of(softplus, -times(data.seen, data.size)))

    def constant(self, data: Observed) -> Quantity:
        return _log_factorial(data.size) - _log_factorial(data.y) - _log_factorial(data.size - data.y)

    def draw(
        self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]
    ) -> Array:
        chance, trials = softplus(m)[1].T, np.broadcast_to(size, m.shape).astype(int).T
        return streams.draw(purpose, lambda rng, run: rng.binomial(trials[run], chance[run]))  # type: ignore[arg-type, return-value]

    def rough(self, data: Observed) -> Array:
        return np.log((data.y + 0.5) / (data.size - data.y + 0.5))

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        _, chance, variance = softplus(np.clip(m, -30, 30))
        return (data.y / data.size - chance) / variance, data.size * variance


class Bernoulli(Binomial):
    expects = "0 or 1"
    binary = True

    def constant(self, data: Observed) -> Quantity:
        return 0.0

    def draw(
        self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]
    ) -> Array:
        return (streams.uniform(purpose, len(m)) < softplus(m)[1]).astype(float)


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "bernoulli": Bernoulli(),
    "binomial": Binomial(),
}


def family(name: str) -> Family:
    if name not in FAMILIES:
        # A longer name, such as negative binomial, is another family and no slip of the pen.
        other = len(name) > max(map(len, FAMILIES)) + 2
        remedy = f"use one of {', '.join(FAMILIES)}" if other else suggest(name, FAMILIES)
        raise InputError(f"unknown family '{name}'; {remedy}", ("family",))
    return FAMILIES[name]


def _log_factorial(count: Quantity) -> Array:
    from scipy.special import gammaln  # slow to import, and Gaussian studies never need it

    return gammaln(count + 1.0)
