"""Reference bands for sums of residuals, which allow for the parameters' having been estimated.

Each independent unit, a subject or a cluster, contributes a term of mean zero to each point of a plot. With Q an
orthonormal basis of the units' scores, the adjusted terms (I - Q Q') terms are to first order unaffected by estimation
(Neyman's C(alpha)). Their sums, over their standard errors, are about normal with the terms' correlation. A band's
half-width is the quantile of the largest of those in absolute value, which is found by simulation.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from jmsim.numerics.arrays import Array, Index

CheckKind = Literal["trend", "time_left", "spread", "errors", "effect", "baseline", "risk", "cox_snell"]

_SIMULATIONS = 40_000


@dataclass(frozen=True)
class ResidualSums:
    """Points that should lie at `expected`, and lie at `expected + terms.sum(axis=1)`."""

    of: str  # a marker, a random effect or an event
    kind: CheckKind
    x: Array  # (point,)
    expected: Array
    terms: Array  # (point, unit)


@dataclass(frozen=True)
class Check:
    """It is flagged exactly when some point is outside the band."""

    of: str
    kind: CheckKind
    x: Array
    observed: Array
    expected: Array
    lower: Array
    upper: Array
    statistic: float  # the largest deviation, as a normal deviate
    p: float  # of this check by itself
    flagged: bool


@dataclass(frozen=True)
class AdjustedSums:
    """Sums of residuals after their regression on the scores, with their standard errors and skewness."""

    sums: ResidualSums
    total: Array
    se: Array  # zero where the fit leaves a point no freedom
    skew: Array
    correlation: Array  # among the points whose standard error is not zero

    @classmethod
    def of(cls, sums: ResidualSums, basis: Array) -> Self:
        """`basis` (unit, column) is orthonormal, and spans the scores."""
        adjusted = sums.terms - sums.terms @ basis @ basis.T
        # As in a jackknife, since a unit with high leverage has too small a residual.
        inflated = adjusted / np.maximum(1 - (basis**2).sum(axis=1), 0.05)
        se = np.linalg.norm(inflated, axis=1)
        free = se > 1e-3 * np.linalg.norm(sums.terms, axis=1) + 1e-12
        unit = inflated / np.where(free, se, np.inf)[:, None]
        # Estimation's second-order error, which matters where little is left of the first-order variance.
        se = np.hypot(se, np.linalg.norm(sums.terms, axis=1) * np.sqrt(basis.shape[1] / len(basis)))
        return cls(sums, adjusted.sum(axis=1), se * free, (unit**3).sum(axis=1), unit[free] @ unit[free].T)

    def judge(self, chance: float, rng: np.random.Generator) -> Check:
        """With a simultaneous band, which the points of a correct model leave with this chance."""
        sums, free = self.sums, self.se > 0
        eigenvalues, axes = np.linalg.eigh(self.correlation)
        normal = axes * np.sqrt(eigenvalues.clip(0)) @ rng.standard_normal((len(eigenvalues), _SIMULATIONS))
        largest = np.abs(normal).max(axis=0)
        critical = np.quantile(largest, 1 - chance)
        statistic = float(np.abs(_unskewed(self.total[free] / self.se[free], self.skew[free])).max())
        lower, upper = (sums.expected + self.se * _skewed(side * critical, self.skew) for side in (-1, 1))
        p = (1 + np.sum(largest >= statistic)) / (1 + _SIMULATIONS)
        observed = sums.expected + self.total * free
        return Check(
            sums.of,
            sums.kind,
            sums.x,
            observed,
            sums.expected,
            lower,
            upper,
            statistic,
            float(p),
            bool(statistic > critical),
        )


def judge(
    sums: list[ResidualSums], scores: Array, level: float, rng: np.random.Generator, others: int = 0
) -> list[Check]:
    """The checks, and so many `others`, share the chance 1 - level of a false alarm equally.

    `scores` is (parameter, unit).
    """
    norms = np.linalg.norm(scores, axis=1)
    columns, singular_values, _ = np.linalg.svd(scores[norms > 1e-9].T / norms[norms > 1e-9], full_matrices=False)
    adjusted = [AdjustedSums.of(each, columns[:, singular_values > 1e-6]) for each in sums]
    testable = [each for each in adjusted if each.se.any()]
    return [each.judge((1 - level) / (len(testable) + others), rng) for each in testable]


def cuts(values: Array, groups: int) -> Array:
    """Rising edges that share the values about equally among groups (edge, next edge], none of them empty."""
    edges = np.unique(np.quantile(values, np.arange(1, groups) / groups, method="lower"))
    return edges[edges < values.max()]


def by_group(group: Index, unit: Index, values: Array, units: int) -> Array:
    """(group, unit) sums."""
    sums = np.bincount(group * units + unit, values, (group.max() + 1) * units)
    return np.asarray(sums, float).reshape(-1, units)


def group_means(group: Index, values: Array) -> Array:
    return np.bincount(group, values) / np.bincount(group)


def _unskewed(t: Array, skew: Array) -> Array:
    """A studentised sum of skewed terms as a normal deviate: the inverse of `_skewed`."""
    return 2 * t / (1 + np.sqrt(1 + 4 * np.maximum(-skew * t / 3, 0)))


def _skewed(z: float, skew: Array) -> Array:
    """Cornish and Fisher's leading term, but only where it widens a band: the skewness is poorly known."""
    return z * (1 + np.maximum(-skew * z / 3, 0))
