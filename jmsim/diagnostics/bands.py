"""Reference bands for sums of residuals, which allow for the parameters' having been estimated.

Each subject contributes a term of mean zero to each point of a plot. What is left of these terms after
their regression on the subjects' scores is, to first order, untouched by estimation (Neyman's C(alpha)).
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from jmsim.numerics.arrays import Array, Index

Kind = Literal["trend", "spread", "errors", "effect", "baseline", "risk", "cox_snell"]

_SIMULATIONS = 40_000


@dataclass(frozen=True)
class Contrast:
    """Points that should lie at `expected`, and lie at `expected + terms.sum(axis=1)`."""

    of: str  # a marker, a random effect or an event
    kind: Kind
    x: Array  # (point,)
    expected: Array
    terms: Array  # (point, subject)


@dataclass(frozen=True)
class Check:
    """It is flagged exactly when some point is outside the band."""

    of: str
    kind: Kind
    x: Array
    observed: Array
    expected: Array
    lower: Array
    upper: Array
    statistic: float  # the largest deviation, as a normal deviate
    p: float  # of this check by itself
    flagged: bool


@dataclass(frozen=True)
class Remainder:
    """A contrast's sums, with their standard errors and skewness, once the scores are taken out."""

    contrast: Contrast
    total: Array
    se: Array  # zero where the fit leaves a point no freedom
    skew: Array
    correlation: Array  # among the other points

    @classmethod
    def of(cls, contrast: Contrast, basis: Array) -> Self:
        """`basis` (subject, column) is orthonormal, and spans the scores."""
        left = contrast.terms - contrast.terms @ basis @ basis.T
        # As in a jackknife, since a subject's own term pulls the regression towards itself.
        inflated = left / np.maximum(1 - (basis**2).sum(axis=1), 0.05)
        se = np.linalg.norm(inflated, axis=1)
        free = se > 1e-3 * np.linalg.norm(contrast.terms, axis=1) + 1e-12
        unit = inflated / np.where(free, se, np.inf)[:, None]
        # Estimation's second-order error, which matters where the first order leaves little.
        se = np.hypot(se, np.linalg.norm(contrast.terms, axis=1) * np.sqrt(basis.shape[1] / len(basis)))
        return cls(contrast, left.sum(axis=1), se * free, (unit**3).sum(axis=1), unit[free] @ unit[free].T)

    def judge(self, chance: float, rng: np.random.Generator) -> Check:
        """With a band that a correct model leaves anywhere with this chance."""
        contrast, free = self.contrast, self.se > 0
        sizes, axes = np.linalg.eigh(self.correlation)
        normal = axes * np.sqrt(sizes.clip(0)) @ rng.standard_normal((len(sizes), _SIMULATIONS))
        largest = np.abs(normal).max(axis=0)
        critical = np.quantile(largest, 1 - chance)
        statistic = float(np.abs(_unskewed(self.total[free] / self.se[free], self.skew[free])).max())
        lower, upper = (contrast.expected + self.se * _skewed(side * critical, self.skew) for side in (-1, 1))
        p = (1 + np.sum(largest >= statistic)) / (1 + _SIMULATIONS)
        observed = contrast.expected + self.total * free
        return Check(
            contrast.of,
            contrast.kind,
            contrast.x,
            observed,
            contrast.expected,
            lower,
            upper,
            statistic,
            float(p),
            bool(statistic > critical),
        )


def judge(
    contrasts: list[Contrast], scores: Array, level: float, rng: np.random.Generator, others: int = 0
) -> list[Check]:
    """The checks, and so many `others`, share the chance 1 - level of a false alarm equally.

    `scores` is (parameter, subject).
    """
    norms = np.linalg.norm(scores, axis=1)
    columns, sizes, _ = np.linalg.svd(scores[norms > 1e-9].T / norms[norms > 1e-9], full_matrices=False)
    remainders = [Remainder.of(contrast, columns[:, sizes > 1e-6]) for contrast in contrasts]
    testable = [remainder for remainder in remainders if remainder.se.any()]
    return [remainder.judge((1 - level) / (len(testable) + others), rng) for remainder in testable]


def cuts(values: Array, groups: int) -> Array:
    """Rising edges that share the values about equally among groups (edge, next edge], none of them empty."""
    edges = np.unique(np.quantile(values, np.arange(1, groups) / groups, method="lower"))
    return edges[edges < values.max()]


def by_group(group: Index, subject: Index, values: Array, subjects: int) -> Array:
    """(group, subject) sums."""
    sums = np.bincount(group * subjects + subject, values, (group.max() + 1) * subjects)
    return np.asarray(sums, float).reshape(-1, subjects)


def group_means(group: Index, values: Array) -> Array:
    return np.bincount(group, values) / np.bincount(group)


def _unskewed(t: Array, skew: Array) -> Array:
    """A studentised sum of skewed terms as a normal deviate: the inverse of `_skewed`."""
    return 2 * t / (1 + np.sqrt(1 + 4 * np.maximum(-skew * t / 3, 0)))


def _skewed(z: float, skew: Array) -> Array:
    """Cornish and Fisher's leading term, but only where it widens a band: the skewness is poorly known."""
    return z * (1 + np.maximum(-skew * z / 3, 0))
