"""Read which cluster or pair each subject is in, and the pairs' zygosity."""

from collections.abc import Mapping

import numpy as np

from jmsim.data.batch import FollowUp
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.words import folded, listing, natural_order
from jmsim.data.reading.layout import ClusterLayout
from jmsim.data.reading.levels import as_yes_or_number
from jmsim.data.reading.rows import Rows
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask

_ZYGOSITY = {"mz": 1.0, "monozygotic": 1.0, "dz": 0.0, "dizygotic": 0.0}


class ClusterReader:
    """The subjects' clusters, numbered in the order of their labels, which are text, as ids are."""

    def __init__(self, layout: ClusterLayout, rows: Rows) -> None:
        self.layout, self.rows, self.column = layout, rows, rows.columns[layout.name]
        known = rows.layout.pinned.clusters if rows.layout.pinned else ()
        self.labels = tuple(dict.fromkeys([*known, *natural_order(self.column.sorted_labels)]))
        numbers = self.column.each({label: i for i, label in enumerate(self.labels)}.__getitem__)
        self.of_subject: Index = rows.subjects.single(self.column, numbers, "a subject is in one cluster").astype(
            np.intp
        )
        self.sizes = np.bincount(self.of_subject)

    def read(self, events: Mapping[str, FollowUp]) -> dict[str, Array]:
        """The covariates of cluster and zygosity."""
        name, notes = self.layout.name, self.rows.reading.notes
        if len(self.labels) < 2 and not self.rows.layout.pinned:
            problem = f"{name} is '{listing(self.labels)}' for all, and a single cluster shows no variation"
            raise InputError(f"{self.rows.reading.source}: {problem}; name another column, or remove `cluster`")
        if len({folded(label) for label in self.labels}) < len(self.labels):
            notes.append(f"Some labels of {name} differ only in capitals or spaces; each is its own cluster.")
        covariates = {name: self.of_subject.astype(float)}
        if self.layout.zygosity:
            return covariates | {self.layout.zygosity: self._twins(self.rows.columns[self.layout.zygosity])}
        if self.rows.layout.pinned:
            return covariates
        low, high = self.sizes.min(), self.sizes.max()
        sizes = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        quiet = np.count_nonzero(self._totals(sum(event.counts() for event in events.values())) == 0)
        notes.append(f"{name}: {len(self.labels):,} clusters, of size {sizes}; {quiet:,} with no event.")
        return covariates

    def _twins(self, column: DataColumn) -> Array:
        if (crowded := self.sizes > 2).any():
            problem = f"this pair has {self.sizes[crowded][0]} members"
            raise self._error(crowded, f"{problem}; give each pair its own label, and keep two of triplets")
        values = column.each(lambda text: _ZYGOSITY.get(text.casefold(), np.nan))
        values = np.where(np.isnan(values), as_yes_or_number(column), values)
        if (bad := column.present & ~np.isin(values, (0, 1))).any():
            raise column.error(bad, "write MZ, 1 or true for monozygotic, and DZ, 0 or false for dizygotic")
        identical = self.rows.subjects.single(column, values)
        if (mixed := self._totals(identical) % np.maximum(self.sizes, 1) > 0).any():
            raise self._error(mixed, f"{column.name} differs within this pair; both twins have one zygosity")
        if self.rows.layout.pinned:
            return identical
        whole, monozygotic = self.sizes == 2, self._totals(identical) > 0
        mz, dz = np.count_nonzero(whole & monozygotic), np.count_nonzero(whole & ~monozygotic)
        pairs = f"{mz:,} monozygotic and {dz:,} dizygotic pairs"
        if not (mz and dz):
            problem = f"there are {pairs}, and one zygosity alone cannot tell genes from common environment"
            remedy = "add the others, or use `random: 1` in place of `twins`"
            raise InputError(f"{self.rows.reading.source}: {problem}; {remedy}")
        alone = f", and {np.count_nonzero(~whole):,} with one twin only" * (not whole.all())
        self.rows.reading.notes.append(f"{self.layout.name}: {pairs}{alone}.")
        return identical

    def _totals(self, values: Array | Mask | int) -> Array:
        return np.bincount(self.of_subject, values).astype(float)

    def _error(self, clusters: Mask, problem: str) -> InputError:
        return self.column.error(clusters[self.of_subject][self.rows.subjects.of_row], problem)
