"""Successes in some trials, with a logit link."""

from collections.abc import Mapping

import numpy as np

from jmsim.model.markers.families.base import (
    LARGE_COUNT,
    MEAN,
    Family,
    Observed,
    Predictors,
    log_factorial,
    not_counts,
    special,
)
from jmsim.model.markers.families.links import LOGIT
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.expansion import Expansion, PointSums
from jmsim.numerics.autodiff.jet import Derivatives, Quantity, apply, softplus, times
from jmsim.numerics.streams import Streams


class Binomial(Family):
    link = LOGIT
    discrete = has_trials = True
    expects = "a whole number from 0 to the number of trials"
    unit = " (chance)"

    def log_density(self, data: Observed, eta: Predictors) -> Quantity:
        """y m - n log(1 + exp(m)); for very many trials, less its value at the `rough_predictor`."""
        centre = self.rough_predictor(data)

        def with_derivatives(m: Array) -> Derivatives:
            value, chance, variance = softplus(m)
            relative = data.y * (m - centre) - data.size * np.log1p(LOGIT.inverse(centre) * np.expm1(m - centre))
            log_density = np.where(data.size > LARGE_COUNT, relative, data.y * m - data.size * value)
            return log_density, data.y - data.size * chance, -data.size * variance

        return apply(with_derivatives, eta[MEAN])

    def variance(self, data: Observed, eta: Predictors) -> Array:
        return data.size * LOGIT.inverse_derivative(eta[MEAN])

    def distribution(self, y: Array, data: Observed, eta: Predictors) -> Array:
        return special().bdtr(y, data.size.astype(int), LOGIT.inverse(eta[MEAN]))

    def sample(self, generator: np.random.Generator, eta: Predictors, size: Array) -> Array:
        return np.asarray(generator.binomial(size.astype(int), LOGIT.inverse(eta[MEAN])), float)

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return not_counts(y) | (y > (1 if trials is None else trials))

    def constant(self, data: Observed) -> Quantity:
        centre = self.rough_predictor(data)
        saturated = (data.y * centre - data.size * softplus(centre)[0]) * (data.size > LARGE_COUNT)
        return saturated + log_factorial(data.size) - log_factorial(data.y) - log_factorial(data.size - data.y)

    def log_likelihood(self, data: Observed, eta: Mapping[str, Expansion]) -> Quantity:
        if np.any(data.size > LARGE_COUNT):
            return super().log_likelihood(data, eta)
        sums = PointSums(eta[MEAN])
        return sums.finish(sums.linear(data.seen * data.y) + sums.of(softplus, -times(data.seen, data.size)))

    def rough_predictor(self, data: Observed) -> Array:
        return np.log((data.y + 0.5) / (data.size - data.y + 0.5))

    def working_response(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        _, chance, variance = softplus(np.clip(m, -30, 30))
        return (data.y / data.size - chance) / variance, data.size * variance

    def moments(self, data: Observed, eta: Predictors) -> tuple[Array, Array]:
        return data.size * LOGIT.inverse(eta[MEAN]), self.variance(data, eta)

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        return data.y / data.size


class Bernoulli(Binomial):
    expects = "0 or 1"
    binary = True
    has_trials = False

    def constant(self, data: Observed) -> Quantity:
        return 0.0

    def draw(self, streams: Streams, purpose: str, eta: Predictors, size: Array) -> Array:
        return (streams.uniform(purpose, len(eta[MEAN])) < LOGIT.inverse(eta[MEAN])).astype(float)
