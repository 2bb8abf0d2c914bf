"""Performance measures and their Monte Carlo standard errors (Morris, White and Crowther 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.methods.estimates import USABLE
from jmsim.numerics.arrays import Array, Index, Mask

MEASURES = ("estimate", "se", "sample_se", "bias", "coverage", "model_se", "rmse", "power")
COUNTS = ("replicates", "used", "used_se", "used_interval", "boundary", "failures")
COLUMNS = (
    "truth",
    *MEASURES,
    *(f"{name}_mcse" for name in MEASURES),
    *COUNTS,
)  # of a summary, after its keys
NO_ESTIMATE = "no_estimate"  # The failure of a row that has no finite estimate and gives no reason.


@dataclass(frozen=True)
class Moments:
    """Of some rows of each group; every field is (group,)."""

    count: Index
    mean: Array
    sd: Array

    @property
    def mcse(self) -> Array:
        """The Monte Carlo SE of the mean."""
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
            codes, values = _encode(table[name])
            group, _ = _encode(pa.chunked_array([group * len(values) + codes]))
        return cls(group, np.searchsorted(np.maximum.accumulate(group), np.arange(group.max(initial=-1) + 1)))

    def count(self, rows: Mask) -> Index:
        return np.bincount(self.group[rows], minlength=len(self.first))

    def moments(self, values: Array, rows: Mask) -> Moments:
        group, values, size = self.group[rows], values[rows], len(self.first)
        count = np.bincount(group, minlength=size)
        mean = np.bincount(group, values, size) / count
        squares = np.bincount(group, (values - mean[group]) ** 2, size)
        return Moments(count, mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan)))

    def share(self, hits: Mask, rows: Mask) -> tuple[Array, Array]:
        """The share of `rows` that are `hits`, and its Monte Carlo SE."""
        count = self.count(rows)
        share = self.count(hits & rows) / count
        return share, np.sqrt(share * (1 - share) / count)


def summarize(
    estimates: pa.Table, level: float = 0.95, by: Sequence[str] = ("cell", "method", "parameter")
) -> pa.Table:
    """One row of measures for each group of `estimates`, whose rows are replicates.

    Only `estimate` and the `by` columns must be there. A missing limit is estimate +- z se at `level`.
    The denominators are `used_se` for se and model_se, `used_interval` for coverage and power, and
    `used` for the rest. A measure that its replicates do not determine is null.
    """
    groups = Groups.of(estimates, by)
    estimate, truth, se = (_numbers(estimates, name) for name in ("estimate", "truth", "se"))
    status, statuses = _statuses(estimates, np.isfinite(estimate))
    used = np.isin(statuses, USABLE)[status]
    with np.errstate(all="ignore"):  # An empty denominator gives NaN, which is stored as null.
        margin = NormalDist().inv_cdf((1 + level) / 2) * np.where(np.isfinite(se), se, np.nan)
        lower, upper = _numbers(estimates, "lower"), _numbers(estimates, "upper")
        lower = np.where(np.isnan(lower), estimate - margin, lower)
        upper = np.where(np.isnan(upper), estimate + margin, upper)
        with_se, with_interval = used & np.isfinite(se), used & ~np.isnan(lower) & ~np.isnan(upper)
        measures = {
            **_accuracy(groups, estimate, truth, used),
            **_precision(groups, se, with_se),
            "coverage": groups.share((lower <= truth) & (truth <= upper), with_interval & ~np.isnan(truth)),
            "power": groups.share((lower > 0) | (upper < 0), with_interval),
        }
        # Measured from the first, so that a constant truth is reported to the last bit.
        origin = np.nan_to_num(truth[groups.first])
        mean_truth = origin + groups.moments(truth - origin[groups.group], ~np.isnan(truth)).mean
    tally = np.bincount(groups.group * len(statuses) + status, minlength=len(groups.first) * len(statuses))
    tally = tally.reshape(len(groups.first), len(statuses))
    return pa.table(
        {
            **{name: _plain(estimates[name].take(groups.first)) for name in by},
            "truth": _nullable(mean_truth),
            **{name: _nullable(measures[name][0]) for name in MEASURES},
            **{f"{name}_mcse": _nullable(measures[name][1]) for name in MEASURES},
            "replicates": tally.sum(1),
            "used": groups.count(used),
            "used_se": groups.count(with_se),
            "used_interval": groups.count(with_interval),
            "boundary": groups.count(used & (np.array(statuses) == "boundary")[status]),
            "failures": pa.array([_failures(statuses, counts) for counts in tally], pa.string()),
        }
    )


def _accuracy(groups: Groups, estimate: Array, truth: Array, used: Mask) -> dict[str, tuple[Array, Array]]:
    """The measures of the estimates, each with its Monte Carlo SE."""
    error, scored = estimate - truth, used & ~np.isnan(truth)
    values = groups.moments(estimate, used)
    errors, squares = groups.moments(error, scored), groups.moments(error**2, scored)
    return {
        "estimate": (values.mean, values.mcse),
        "sample_se": (values.sd, values.sd / np.sqrt(2 * (values.count - 1))),
        "bias": (errors.mean, errors.mcse),
        "rmse": _root(squares),
    }


def _precision(groups: Groups, se: Array, rows: Mask) -> dict[str, tuple[Array, Array]]:
    """The measures of the standard errors, each with its Monte Carlo SE."""
    values = groups.moments(se, rows)
    return {"se": (values.mean, values.mcse), "model_se": _root(groups.moments(se**2, rows))}


def _root(squares: Moments) -> tuple[Array, Array]:
    """A root mean square, and its Monte Carlo SE by the delta method."""
    root = np.sqrt(squares.mean)
    return root, np.where(root > 0, squares.mcse / (2 * root), squares.mcse)


def _statuses(estimates: pa.Table, finite: Mask) -> tuple[Index, list[str]]:
    """Each row's status, as a position in a list of distinct names."""
    codes, given = np.zeros(len(estimates), np.intp), ["ok"]
    if "status" in estimates.column_names:
        codes, values = _encode(estimates["status"])
        given = [status or "ok" for status in values]
    names = sorted({*given, NO_ESTIMATE})
    codes = np.array([names.index(status) for status in given], np.intp)[codes]
    return np.where(np.isin(names, USABLE)[codes] & ~finite, names.index(NO_ESTIMATE), codes), names


def _failures(statuses: Sequence[str], counts: Index) -> str:
    failed = [
        (name, n) for name, n in zip(statuses, counts.tolist(), strict=True) if n and name not in USABLE
    ]
    return ", ".join(f"{name}: {n}" for name, n in failed)


def _encode(column: pa.ChunkedArray) -> tuple[Index, list[Any]]:
    """Number a column's distinct values, null among them, in order of first appearance."""
    encoded = pc.dictionary_encode(_plain(column), null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_pylist()


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _numbers(table: pa.Table, name: str) -> Array:
    if name not in table.column_names:
        return np.full(len(table), np.nan)
    return table[name].cast(pa.float64()).to_numpy()


def _nullable(values: Array) -> pa.Array:
    return pa.array(values, pa.float64(), mask=np.isnan(values))
