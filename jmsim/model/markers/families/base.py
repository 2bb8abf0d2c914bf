"""How measurements scatter around a marker's trajectory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.numerics.streams import Streams

# A count beyond this has a log-likelihood that is a small difference of huge terms. It is then measured from that of
# the saturated model, which fits each count exactly, and the constant takes up the rest.
LARGE_COUNT = 1e4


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
    unit = ""  # of `mean`, for an axis
    binary = False
    normal = False  # whether measurements are m plus normal errors
    squares = False  # whether its log-likelihood is a sum of squares
    smooth = True  # whether a subject's likelihood is near enough to a bell for few nodes

    def invalid(self, y: Array, trials: Quantity) -> Mask:
        return ~np.isfinite(y)

    def loglik(self, m: Expansion, data: Observed, dispersion: Sequence[Quantity]) -> Quantity:
        raise NotImplementedError

    def constant(self, data: Observed) -> Quantity:
        """The rest of each measurement's log density."""
        raise NotImplementedError

    def draw(self, streams: Streams, purpose: str, m: Array, size: Quantity, dispersion: Sequence[Array]) -> Array:
        """Measurements (visit, subject) around `m` of that shape."""
        raise NotImplementedError

    def rough(self, data: Observed) -> Array:
        """A finite m for each measurement taken alone."""
        raise NotImplementedError

    def working(self, m: Array, data: Observed) -> tuple[Array, Quantity]:
        """The residual and weight of the Gaussian measurement that stands in for each one near `m`."""
        raise NotImplementedError

    def moments(self, m: Array, data: Observed, dispersion: Sequence[Array]) -> tuple[Array, Array]:
        """The mean and variance of what is recorded."""
        raise NotImplementedError

    def deviates(self, m: Array, data: Observed, dispersion: Sequence[Array], share: Array) -> Array:
        """Quantile residuals (Dunn and Smyth 1996). `share` is uniform, and spreads a value that has mass."""
        raise NotImplementedError

    def mean(self, m: Array) -> Array:
        """The inverse of the link."""
        raise NotImplementedError

    def plotted(self, data: Observed, offset: Quantity) -> Array:
        """Each measurement on the scale of `mean`, less its offset."""
        raise NotImplementedError


def special() -> ModuleType:
    import scipy.special  # slow to import, and Gaussian studies never need it

    return scipy.special


def not_counts(y: Array) -> Mask:
    return ~np.isfinite(y) | (y < 0) | (y != np.round(y))


def log_factorial(count: Quantity) -> Array:
    return special().gammaln(count + 1.0)


def deviate(chance: Array) -> Array:
    return special().ndtri(np.clip(chance, 1e-15, 1 - 1e-15))


def between(distribution: Callable[[Array], Array], count: Array, share: Array) -> Array:
    """The normal deviate that lies `share` of the way through a count's own probability."""
    return deviate(share * distribution(count) + (1 - share) * np.where(count > 0, distribution(count - 1), 0.0))
