"""A table of estimates as arrays, and which of its rows each performance measure uses."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from jmsim.fitting.results.estimates import USABLE
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.study.measures.groups import encode

LEFT_OUT = "not_common"  # The status of a usable row whose replicate some other method failed on, or lacks.
NO_ESTIMATE = "no_estimate"  # The failure of a row that has no finite estimate and gives no reason.


@dataclass(frozen=True)
class Replicates:
    """A table of estimates as arrays, each (row,), with NaN for what is missing."""

    estimate: Array
    truth: Array
    against: Array  # the value tested
    se: Array
    lower: Array
    upper: Array
    status: Index  # positions in `statuses`
    statuses: list[str]

    @classmethod
    def of(cls, table: pa.Table, level: float = 0.95) -> "Replicates":
        """A missing limit is estimate +- z se at `level`. With no column `against`, every row tests zero."""
        against = _numbers(table, "against") if "against" in table.column_names else np.zeros(len(table))
        names = ("estimate", "truth", "se", "lower", "upper")
        estimate, truth, se, lower, upper = (_numbers(table, name) for name in names)
        with np.errstate(all="ignore"):
            margin = NormalDist().inv_cdf((1 + level) / 2) * np.where(np.isfinite(se), se, np.nan)
            lower = np.where(np.isnan(lower), estimate - margin, lower)
            upper = np.where(np.isnan(upper), estimate + margin, upper)
        return cls(estimate, truth, against, se, lower, upper, *_statuses(table, np.isfinite(estimate)))

    @cached_property
    def used(self) -> Mask:
        """The rows whose fit is usable and has a finite estimate."""
        return np.isin(self.statuses, USABLE)[self.status]

    @cached_property
    def with_se(self) -> Mask:
        return self.used & np.isfinite(self.se)

    @cached_property
    def with_interval(self) -> Mask:
        return self.used & self._has_limits

    @cached_property
    def succeeded(self) -> Mask:
        """The rows that are used, and those left out only because another method failed."""
        return np.isin(self.statuses, (*USABLE, LEFT_OUT))[self.status]

    @cached_property
    def tested(self) -> Mask:
        """The rows that succeeded and have an interval, so that they can reject."""
        return self.succeeded & self._has_limits

    @cached_property
    def _has_limits(self) -> Mask:
        return ~np.isnan(self.lower) & ~np.isnan(self.upper)

    def contain(self, value: Array) -> Mask:
        """Whether each row's interval contains its `value`."""
        return (self.lower <= value) & (value <= self.upper)


def excludes(lower: Array, upper: Array, value: Array | float) -> Mask:
    """Whether each interval rejects the value. One that ends at the value does not, and nor does a missing one."""
    return (lower <= upper) & ((lower > value) | (upper < value))


def _statuses(estimates: pa.Table, finite: Mask) -> tuple[Index, list[str]]:
    """Each row's status, as a position in a list of distinct names."""
    codes, given = np.zeros(len(estimates), np.intp), ["ok"]
    if "status" in estimates.column_names:
        codes, values = encode(estimates["status"])
        given = [status or "ok" for status in values]
    names = sorted({*given, NO_ESTIMATE})
    codes = np.array([names.index(status) for status in given], np.intp)[codes]
    return np.where(np.isin(names, USABLE)[codes] & ~finite, names.index(NO_ESTIMATE), codes), names


def _numbers(table: pa.Table, name: str) -> Array:
    if name not in table.column_names:
        return np.full(len(table), np.nan)
    return table[name].cast(pa.float64()).to_numpy()
