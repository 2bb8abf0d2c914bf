"""Twins' genetic, common and unique components, for one outcome or two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.columns.column import Column
from jmsim.model.effects.rooted import Rooted
from jmsim.model.parameters import Parameter, Scale, correlation, variance_component
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Quantity

COMPONENTS = ("genetic", "common", "unique")
RESIDUAL = np.pi**2 / 6  # the variance of the log of a unit exponential, which no twin shares


@dataclass(frozen=True)
class TwinModel(Rooted):
    """Each component has, at each level of `by`, a lower triangular factor of its covariance over outcomes.

    A pair's members are numbered by twin and then by outcome. Twins at different levels share the same
    standard factors, each through their own level's loadings.
    """

    zygosity: str = ""
    unique: float | None = 0.0  # None if it is estimated
    by: tuple[Column, ...] = ()

    @cached_property
    def entries(self) -> tuple[tuple[str, int, int, int], ...]:
        """Each root's component, level, row and column."""
        cells = [(row, column) for row in range(len(self.events)) for column in range(row + 1)]
        parts = COMPONENTS[: 2 + (self.unique is None)]
        return tuple((part, level, *cell) for level, part, cell in product(range(len(self.by) or 1), parts, cells))

    @cached_property
    def roots(self) -> tuple[str, ...]:
        return tuple(
            self.name(c, n, row) if row == column else self.correlation(c, n) for c, n, row, column in self.entries
        )

    @property
    def uniques(self) -> list[str]:
        return [self.name("unique", *place) for place in np.ndindex(len(self.by) or 1, len(self.events))]

    def name(self, component: str, level: int, outcome: int) -> str:
        return f"{self.events[outcome].name}.{component}" + (f"[{self.by[level].name}]" if self.by else "")

    def correlation(self, component: str, level: int) -> str:
        return f"rho({self.name(component, level, 0)}, {self.name(component, level, 1)})"

    def variances(self, roots: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        factor, found = dict(zip(self.entries, roots, strict=True)), dict[Parameter, Quantity]()
        for level, outcome in product(range(len(self.by) or 1), range(len(self.events))):
            own = {c: sum(x * x for key, x in factor.items() if key[:3] == (c, level, outcome)) for c, *_ in factor}
            found |= {variance_component(self.name(c, level, outcome)): value for c, value in own.items()}
            parts = own | {"unique": own.get("unique", self.unique or 0.0) + RESIDUAL}
            for component, value in parts.items():
                share = variance_component(self.name(f"share.{component}", level, outcome), Scale.LOG_LOG)
                found[share] = value / sum(parts.values())
            for c in own if outcome else ():
                first, second = factor[c, level, 0, 0], factor[c, level, 1, 0]
                between = (variance_component(self.name(c, level, each)) for each in (0, 1))
                found[correlation(self.correlation(c, level), *between)] = (
                    first * second / np.sqrt(first * first * own[c])
                )
        return found

    def true_roots(self, truth: Mapping[str, float]) -> list[float]:
        def root(component: str, level: int, row: int, column: int) -> float:
            rho = truth.get(self.correlation(component, level), 0.0) if row else 0.0
            return float(
                np.sqrt(truth[self.name(component, level, row)]) * (np.sqrt(1 - rho**2) if row == column else rho)
            )

        return [root(*entry) for entry in self.entries]

    def members(self, batch: Batch) -> tuple[Index, Index]:
        """Which twin each subject is (dataset, subject), and each pair's kind (dataset, pair) for `forms`."""
        pair, levels = self.clusters(batch), len(self.by) or 1
        datasets, twin = np.arange(batch.datasets)[:, None], np.zeros(pair.shape, np.intp)
        order = np.argsort(pair, axis=1, kind="stable")
        twin[datasets, order[:, 1:]] = np.diff(pair[datasets, order]) == 0
        level = sum((n * column.weight(batch.covariates) for n, column in enumerate(self.by)), np.zeros(pair.size))
        kinds = np.zeros((3, batch.datasets, pair.max() + 1), np.intp)
        kinds[twin, datasets, pair] = level.reshape(pair.shape)
        kinds[2, datasets, pair] = batch.covariates[self.zygosity].reshape(pair.shape)
        return twin, np.ravel_multi_index(tuple(kinds), (levels, levels, 2))

    @cached_property
    def forms(self) -> Array:
        """(kind, member, member, root, root): the covariance of a pair's effects is quadratic in the roots."""
        levels, outcomes, size = len(self.by) or 1, len(self.events), len(self.entries)
        forms = np.zeros((levels, levels, 2, 2, outcomes, 2, outcomes, size, size))
        pairs = list(product(enumerate(self.entries), repeat=2))
        for ((p, a), (q, b)), kind, (j, k) in product(pairs, np.ndindex(levels, levels, 2), np.ndindex(2, 2)):
            if a[0] == b[0] and a[3] == b[3] and (a[1], b[1]) == (kind[j], kind[k]):
                shared = {"genetic": (1 + kind[2]) / 2, "common": 1.0, "unique": 0.0}[a[0]]
                forms[(*kind, j, a[2], k, b[2], p, q)] = 1.0 if j == k else shared
        return ((forms + forms.swapaxes(-1, -2)) / 2).reshape(-1, 2 * outcomes, 2 * outcomes, size, size)

    def covariances(self, roots: Array) -> Array:
        """(dataset, kind, member, member) of a pair's effects on the log hazard, from roots (root, dataset)."""
        shared = np.tensordot(roots.T[:, None] * roots.T[..., None], self.forms, axes=((1, 2), (3, 4)))
        return shared + (self.unique or 0.0) * np.eye(2 * len(self.events))
