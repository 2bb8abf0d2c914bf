"""Twins' additive genetic, common and unique components of the log hazard (Xu 2004), for one outcome or two.

Within a pair the genetic components have a correlation of 1 if the twins are monozygotic and 1/2 if not, the common
components one of 1, and the unique components one of 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.covariates import Known
from jmsim.errors import InputError, under
from jmsim.model.columns.column import Column, check_levels, levels_of
from jmsim.model.effects.dependence import Dependence
from jmsim.model.parameters import Parameter, Role, Scale, correlation, variance
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.spec.clusters import Twins

PARTS = ("genetic", "common", "unique")
RESIDUAL = np.pi**2 / 6  # the variance of the log of a unit exponential, which no twin shares
MAX_LEVELS_OF_BY = 6  # of `by`


class Root(NamedTuple):
    """An entry of the lower triangular factor of one part's covariance over the outcomes, at one level of `by`."""

    part: str
    level: int
    row: int
    column: int


@dataclass(frozen=True)
class TwinComponents(Dependence):
    """A pair's members are numbered by twin and then by outcome.

    Twins at different levels of `by` share the same standard normal factors, each through their own level's roots.
    """

    predicts_from_cluster = False  # A pair's posterior holds the twin's own outcome.

    outcomes: tuple[str, ...]
    zygosity: str  # the covariate that is 1 for monozygotic twins
    unique: float | None  # the value at which that variance is fixed; None if it is estimated
    by: tuple[Column, ...]

    @classmethod
    def build(cls, outcomes: Sequence[str], spec: Twins, known: Known) -> Self:
        with under("events", outcomes[0], "twins", "by"):
            by = levels_of(spec.by, known) if spec.by else ()
            if len(by) > MAX_LEVELS_OF_BY:
                raise InputError(f"has {len(by)} levels, and the limit is {MAX_LEVELS_OF_BY}; merge some")
        return cls(tuple(outcomes), spec.zygosity, None if isinstance(spec.unique, str) else spec.unique, by)

    def check(self, batch: Batch) -> None:
        with under("events", self.outcomes[0], "twins", "by"):
            check_levels(self.by, batch.covariates)

    @property
    def notes(self) -> tuple[str, ...]:
        shares = "Shares are of the three variances plus pi^2/6, which counts as unique."
        if self.unique is None:
            return (shares,)
        return f"The unique component is barely identified, so it is fixed at {self.unique:g}.", shares

    @property
    def levels(self) -> int:
        return len(self.by) or 1

    @cached_property
    def entries(self) -> tuple[Root, ...]:
        cells = [(row, column) for row in range(len(self.outcomes)) for column in range(row + 1)]
        parts = PARTS if self.unique is None else PARTS[:2]
        return tuple(Root(part, level, *cell) for level, part, cell in product(range(self.levels), parts, cells))

    @cached_property
    def roots(self) -> tuple[Parameter, ...]:
        return tuple(
            self._variance(part, level, row) if row == column else self._correlation(part, level)
            for part, level, row, column in self.entries
        )

    def variance_components(self, roots: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        factor, reported = dict(zip(self.entries, roots, strict=True)), dict[Parameter, Quantity]()
        for level, outcome in product(range(self.levels), range(len(self.outcomes))):
            variances = {
                part: sum(x * x for entry, x in factor.items() if entry[:3] == (part, level, outcome))
                for part, *_ in factor
            }
            reported |= {self._variance(part, level, outcome): value for part, value in variances.items()}
            whole = variances | {"unique": variances.get("unique", self.unique or 0.0) + RESIDUAL}
            reported |= {self._share(part, level, outcome): x / sum(whole.values()) for part, x in whole.items()}
            for part in variances if outcome else ():
                first, second = factor[Root(part, level, 0, 0)], factor[Root(part, level, 1, 0)]
                reported[self._correlation(part, level)] = first * second / np.sqrt(first * first * variances[part])
        return reported

    def true_roots(self, truth: Mapping[str, float]) -> list[float]:
        def root(part: str, level: int, row: int, column: int) -> float:
            rho = truth.get(self._correlation(part, level).name, 0.0) if row else 0.0
            sd = np.sqrt(truth[self._variance(part, level, row).name])
            return float(sd * (np.sqrt(1 - rho**2) if row == column else rho))

        return [root(*entry) for entry in self.entries]

    def for_generating(self) -> tuple[Self, dict[str, float]]:
        if self.unique is None:
            return self, {}
        uniques = [self._variance("unique", *place).name for place in np.ndindex(self.levels, len(self.outcomes))]
        return replace(self, unique=None), dict.fromkeys(uniques, self.unique)

    def members(self, pair: Index, batch: Batch) -> tuple[Index, Index]:
        """From each subject's pair (dataset, subject): which twin they are, and each pair's kind (dataset, pair).

        A pair's kind numbers its twins' two levels of `by` and its zygosity.
        """
        datasets, twin = np.arange(batch.datasets)[:, None], np.zeros(pair.shape, np.intp)
        order = np.argsort(pair, axis=1, kind="stable")
        twin[datasets, order[:, 1:]] = np.diff(pair[datasets, order]) == 0
        level = sum((n * column.weight(batch.covariates) for n, column in enumerate(self.by)), np.zeros(pair.size))
        kinds = np.zeros((3, batch.datasets, pair.max() + 1), np.intp)
        kinds[twin, datasets, pair] = level.reshape(pair.shape)
        kinds[2, datasets, pair] = batch.covariates[self.zygosity].reshape(pair.shape)
        return twin, np.ravel_multi_index(tuple(kinds), (self.levels, self.levels, 2))

    @cached_property
    def quadratic_forms(self) -> Array:
        """(kind, member, member, root, root) A, such that the covariance of two members' effects is roots' A roots."""
        outcomes, size = len(self.outcomes), len(self.entries)
        forms = np.zeros((self.levels, self.levels, 2, 2, outcomes, 2, outcomes, size, size))
        pairs, kinds = list(product(enumerate(self.entries), repeat=2)), np.ndindex(self.levels, self.levels, 2)
        for ((p, a), (q, b)), kind, (j, k) in product(pairs, kinds, np.ndindex(2, 2)):
            if a.part == b.part and a.column == b.column and (a.level, b.level) == (kind[j], kind[k]):
                between_twins = {"genetic": (1 + kind[2]) / 2, "common": 1.0, "unique": 0.0}[a.part]
                forms[(*kind, j, a.row, k, b.row, p, q)] = 1.0 if j == k else between_twins
        return ((forms + forms.swapaxes(-1, -2)) / 2).reshape(-1, 2 * outcomes, 2 * outcomes, size, size)

    def covariances(self, roots: Array) -> Array:
        """(dataset, kind, member, member) of a pair's effects on the log hazard, from roots (root, dataset)."""
        estimated = np.tensordot(roots.T[:, None] * roots.T[..., None], self.quadratic_forms, axes=((1, 2), (3, 4)))
        return estimated + (self.unique or 0.0) * np.eye(2 * len(self.outcomes))

    def _variance(self, part: str, level: int, outcome: int) -> Parameter:
        return variance(self.outcomes[outcome], part + self._suffix(level), part)

    def _share(self, part: str, level: int, outcome: int) -> Parameter:
        owner = self.outcomes[outcome]
        return Parameter(f"{owner}.share.{part}{self._suffix(level)}", Role.SHARE, owner, part, Scale.LOG_LOG)

    def _correlation(self, part: str, level: int) -> Parameter:
        first, second = (self._variance(part, level, outcome) for outcome in (0, 1))
        return correlation(first.name, second.name, first, second)

    def _suffix(self, level: int) -> str:
        return f"[{self.by[level].name}]" if self.by else ""
