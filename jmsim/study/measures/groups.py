"""Counts, means, medians and proportions within groups of a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.numerics.arrays import Array, Index, Mask


@dataclass(frozen=True)
class Moments:
    """The count, mean and standard deviation (divisor count - 1) of chosen rows in each group; each is (group,)."""

    count: Index
    mean: Array
    sd: Array

    @property
    def mcse(self) -> Array:
        """The Monte Carlo SE of the mean, sd / sqrt(count)."""
        return self.sd / np.sqrt(self.count)


@dataclass(frozen=True)
class Groups:
    """Rows grouped by some columns, and numbered in order of first appearance."""

    group: Index  # (row,)
    first: Index  # (group,) each group's first row

    @classmethod
    def of(cls, table: pa.Table, by: Sequence[str]) -> "Groups":
        group = np.zeros(len(table), np.intp)
        for name in by:
            codes, values = encode(table[name])
            group, _ = encode(pa.chunked_array([group * len(values) + codes]))
        return cls(group, np.searchsorted(np.maximum.accumulate(group), np.arange(group.max(initial=-1) + 1)))

    def count(self, rows: Mask) -> Index:
        """(group,) the number of the chosen rows in each group."""
        return np.bincount(self.group[rows], minlength=len(self.first))

    def first_known(self, values: Array) -> Array:
        """Each group's first value that is not NaN, or NaN if it has none."""
        first = values[self.first]
        if np.isnan(first).any():
            known = np.flatnonzero(~np.isnan(values))
            groups, places = np.unique(self.group[known], return_index=True)
            first[groups] = values[known[places]]
        return first

    def moments(self, values: Array, rows: Mask) -> Moments:
        group, values, size = self.group[rows], values[rows], len(self.first)
        count = np.bincount(group, minlength=size)
        mean = np.bincount(group, values, size) / count
        squares = np.bincount(group, (values - mean[group]) ** 2, size)
        return Moments(count, mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan)))

    def medians(self, values: Array, rows: Mask) -> Array:
        """(group,) the median of the chosen rows' values; NaN for a group that has none."""
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(self.group[rows].astype(np.min_scalar_type(len(self.first))), kind="stable")
        parts = np.split(values[rows][order], np.cumsum(self.count(rows)))[:-1]
        return np.array([_median(part) for part in parts], float)

    def share(self, hits: Mask, rows: Mask) -> tuple[Array, Array]:
        """(group,) the proportion p of the B chosen `rows` that are `hits`, and its MCSE, sqrt(p (1 - p) / B)."""
        count = self.count(rows)
        share = self.count(hits & rows) / count
        return share, np.sqrt(share * (1 - share) / count)


def _median(values: Array) -> float:
    """The median, which reorders `values`. It is several times quicker than np.median, as a long study needs."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[middle] + values[:middle].max()) / 2


def encode(column: pa.ChunkedArray) -> tuple[Index, list[Any]]:
    """Number a column's distinct values, null among them, in order of first appearance."""
    encoded = pc.dictionary_encode(decoded(column), null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_pylist()


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column without any dictionary encoding."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
