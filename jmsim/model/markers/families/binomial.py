"""Successes in some trials, with a logit link."""

from collections.abc import Sequence

import numpy as np

from jmsim.model.markers.families.base import LARGE_COUNT, Family, Observed, between, log_factorial, not_counts, special
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, softplus, times
from jmsim.numerics.streams import Streams


class Binomial(Family):
    expects = "a whole number from 0 to the number of trials"
    unit = " (chance)"
    smooth = False

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return not_counts(y) | (y > (1 if trials is None else trials))

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        sums = PointSums(m)
        if not np.any(large := data.size > LARGE_COUNT):
            return sums.finish(sums.linear(data.seen * data.y) + sums.of(softplus, -times(data.seen, data.size)))
        centre = self.rough(data)
        chance = self.mean(centre)

        def each(m: Array) -> Derivatives:
            value, first, second = softplus(m)
            # y m - n softplus(m), less its value at the centre
            relative = data.y * (m - centre) - data.size * np.log1p(chance * np.expm1(m - centre))
            return (
                np.where(large, relative, data.y * m - data.size * value),
                data.y - data.size * first,
                -data.size * second,
            )

        return sums.finish(sums.of(each, data.seen))

    def constant(self, data: Observed) -> Quantity:
        centre = self.rough(data)
        saturated = (data.y * centre - data.size * softplus(centre)[0]) * (data.size > LARGE_COUNT)
        return saturated + log_factorial(data.size) - log_factorial(data.y) - log_factorial(data.size - data.y)

    def draw(self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]) -> Array:
        chance, trials = self.mean(m).T, np.broadcast_to(size, m.shape).astype(int).T
        return streams.draw(purpose, lambda rng, run: rng.binomial(trials[run], chance[run]))  # type: ignore[arg-type, return-value]

    def rough(self, data: Observed) -> Array:
        return np.log((data.y + 0.5) / (data.size - data.y + 0.5))

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        _, chance, variance = softplus(np.clip(m, -30, 30))
        return (data.y / data.size - chance) / variance, data.size * variance

    def moments(self, m: Array, data: Observed, dispersion: Sequence[Array]) -> tuple[Array, Array]:
        _, chance, variance = softplus(m)
        return data.size * chance, data.size * variance

    def deviates(self, m: Array, data: Observed, dispersion: Sequence[Array], share: Array) -> Array:
        trials, chance = data.size.astype(int), self.mean(m)
        return between(lambda y: special().bdtr(y, trials, chance), data.y, share)

    def mean(self, m: Array) -> Array:
        return softplus(m)[1]

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        return data.y / data.size


class Bernoulli(Binomial):
    expects = "0 or 1"
    binary = True

    def constant(self, data: Observed) -> Quantity:
        return 0.0

    def draw(self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]) -> Array:
        return (streams.uniform(purpose, len(m)) < self.mean(m)).astype(float)
