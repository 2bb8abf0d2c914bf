"""A family: the distribution of a marker's measurements, given its linear predictors.

The predictors have names. "mean" is the trajectory plus any offset, on the scale of the link. Each of the family's
`parameters` is a further predictor under its own name, on its stored scale: `eta["sigma"]` is log sigma.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from jmsim.model.markers.families.links import IDENTITY, Link
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity, transform
from jmsim.numerics.streams import Streams

MEAN = "mean"
Predictors = Mapping[str, Quantity]  # by name; each broadcasts against the measurements

# A count beyond this has a log-likelihood that is a small difference of huge terms. It is then measured from that of
# the saturated model, which fits each count exactly, and the constant takes up the rest.
LARGE_COUNT = 1e4


@dataclass(frozen=True)
class Observed:
    """Measurements as a family sees them, each (visit, 1, strip) or a shape that broadcasts to it."""

    y: Array
    seen: Array  # 1, or 0 in a slot that only pads the array
    size: Quantity  # binomial trials, a count's exposure, or the weight of a Gaussian measurement; otherwise 1
    limit: Quantity = None  # of detection, at or below which a value is known no better


@dataclass(frozen=True)
class Family:
    """A new family sets the attributes that differ, and defines the four methods under "What every family defines".

    It also defines `invalid` unless any number is a valid measurement. The rest follows from those.
    """

    link: ClassVar[Link] = IDENTITY
    parameters: ClassVar[tuple[Parameter, ...]] = ()  # named without the marker's prefix, as in positive("sigma")
    discrete: ClassVar[bool] = False  # whether measurements are whole numbers
    expects: ClassVar[str] = "a number"  # what a measurement must be, for the error about one that is `invalid`
    unit: ClassVar[str] = ""  # of the mean, for an axis
    binary: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    normal: ClassVar[bool] = False  # whether measurements are the mean plus normal errors
    least_squares: ClassVar[bool] = False  # whether its log-likelihood is a sum of squares
    bell_shaped: ClassVar[bool] = False  # whether a subject's likelihood is near enough to normal for few nodes

    # What every family defines

    def log_density(self, data: Observed, eta: Predictors) -> Quantity:
        """log f(y | eta) for each measurement, less `constant`.

        Write it with the functions that numerics/autodiff/jet.py lists, such as np.log and its `log_gamma`. The
        predictors may be jets, which then carry the derivatives through it.
        """
        raise NotImplementedError

    def variance(self, data: Observed, eta: Predictors) -> Array:
        raise NotImplementedError

    def distribution(self, y: Array, data: Observed, eta: Predictors) -> Array:
        """P(Y <= y)."""
        raise NotImplementedError

    def sample(self, generator: np.random.Generator, eta: Predictors, size: Array) -> Array:
        """One measurement for each entry of the predictors, which all have the shape of `size`."""
        raise NotImplementedError

    # What follows from those

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        """Which values it cannot have."""
        return not_counts(y) if self.discrete else ~np.isfinite(y)

    def constant(self, data: Observed) -> Quantity:
        """Any part of each log density that `log_density` leaves out because no parameter enters it."""
        return 0.0

    def log_likelihood(self, data: Observed, eta: Mapping[str, Expansion]) -> Quantity:
        """(node, strip) the sum of `log_density` over the visits. A family overrides it only for speed."""
        # An unseen slot may hold anything, so it takes the value of a measurement that was seen.
        seen = np.broadcast_to(data.seen > 0, data.y.shape)
        y = data.y if seen.all() or not seen.any() else np.where(seen, data.y, data.y[seen][0])
        filled = Observed(y, data.seen, data.size, data.limit)
        each = self.log_density(filled, {name: predictor.evaluate() for name, predictor in eta.items()})
        return transform(lambda values: np.where(seen, values, 0.0).sum(axis=0), each)

    def draw(self, streams: Streams, purpose: str, eta: Predictors, size: Array) -> Array:
        """Measurements (visit, subject), each data set's from its own stream."""
        shape = np.shape(eta[MEAN])
        by_subject, sizes = (
            {name: np.broadcast_to(x, shape).T for name, x in eta.items()},
            np.broadcast_to(size, shape).T,
        )
        return streams.draw(
            purpose, lambda rng, run: self.sample(rng, {name: x[run] for name, x in by_subject.items()}, sizes[run])
        )

    def rough_predictor(self, data: Observed) -> Array:
        """A finite mean predictor for each measurement taken alone, to start from."""
        return self.link.function(data.y + 0.5 * self.discrete)

    def working_response(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        """The residual and weight of the Gaussian measurement that stands in for each one near the mean predictor m.

        With mu the mean, they are (y - mu) / mu' and mu'^2 / variance (McCullagh and Nelder 1989, section 2.5). The
        family's own parameters are taken at zero on their stored scales.
        """
        mean, variance = self.moments(data, {MEAN: m, **{parameter.name: 0.0 for parameter in self.parameters}})
        derivative = self.link.inverse_derivative(m)
        return (data.y - mean) / derivative, derivative / variance * derivative

    def moments(self, data: Observed, eta: Predictors) -> tuple[Array, Array]:
        """The mean and variance of what is recorded."""
        return self.link.inverse(eta[MEAN]), self.variance(data, eta)

    def quantile_residuals(self, data: Observed, eta: Predictors, uniform: Array) -> Array:
        """Phi^-1(F(y)), drawn by `uniform` from between F(y - 1) and F(y) for a count (Dunn and Smyth 1996)."""
        chance = self.distribution(data.y, data, eta)
        if self.discrete:
            below = np.where(data.y > 0, self.distribution(data.y - 1, data, eta), 0.0)
            chance = uniform * chance + (1 - uniform) * below
        return normal_quantile(chance)

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        """Each measurement on the scale of the mean, less its offset."""
        return self.link.inverse(self.link.function(data.y) - offset)


def special() -> ModuleType:
    """`scipy.special`, which is slow to import and which Gaussian studies never need."""
    import scipy.special

    return scipy.special


def not_counts(y: Array) -> Mask:
    return ~np.isfinite(y) | (y < 0) | (y != np.round(y))


def log_factorial(count: Quantity) -> Array:
    return special().gammaln(count + 1.0)


def normal_quantile(chance: Array) -> Array:
    return special().ndtri(np.clip(chance, 1e-15, 1 - 1e-15))
