"""Start-stop rows, as from R's `tmerge`: each is an interval (start, stop] of one subject's follow-up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.reading.subjects import Subjects
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask


@dataclass(frozen=True)
class Intervals:
    """The rows' intervals of follow-up. A row that has neither a start nor a stop is only a visit."""

    start: Array  # (row,)
    stop: Array  # (row,)
    subjects: Subjects
    column: DataColumn  # that of the start, whose rows are named in messages

    @cached_property
    def rows(self) -> Mask:
        return ~np.isnan(self.start)

    @property
    def entry(self) -> Array:
        return self.subjects.range_of(self.start)[0]

    @property
    def end(self) -> Array:
        """(subject,) the stop of the last interval; NaN if it has none."""
        unfinished = self.subjects.having(self.rows & np.isnan(self.stop))
        return np.where(unfinished, np.nan, self.subjects.range_of(self.stop)[1])

    @cached_property
    def successive(self) -> tuple[Index, Index]:
        """Each row that another of its subject's follows, and that other."""
        rows, owner = np.flatnonzero(self.rows), self.subjects.of_row
        order = rows[np.lexsort((self.stop[rows], self.start[rows], owner[rows]))]
        same = np.diff(owner[order]) == 0
        return order[:-1][same], order[1:][same]

    @property
    def repeated(self) -> Mask:
        """For each pair of `successive` rows, whether they are the same interval."""
        earlier, later = self.successive
        return (self.start[later] == self.start[earlier]) & (self.stop[later] == self.stop[earlier])

    def check(self, repeats: bool, open_ended: bool) -> None:
        """Refuse gaps and overlaps. With `repeats`, an interval may be on several rows; an open one needs no stop."""
        start, stop = self.start, self.stop
        self._refuse(~self.rows & ~np.isnan(stop), "an interval has no start", "fill it in")
        self._refuse(self.rows & np.isnan(stop) & (not open_ended), "an interval has no stop", "fill it in")
        self._refuse(stop < start, "an interval stops before it starts", "correct its times")
        earlier, later = self.successive
        repeated = repeats & self.repeated
        for bad, problem, remedy in (
            (~repeated & (start[later] < stop[earlier]), "intervals overlap", "start each where the last one stops"),
            (
                start[later] > stop[earlier],
                "follow-up has a gap",
                "gaps are not available, so close it",
            ),
        ):
            if bad.any():
                times = f"one stops at {stop[earlier[bad][0]]:.10g} and the next starts at {start[later[bad][0]]:.10g}"
                self._refuse(np.isin(np.arange(len(start)), later[bad]), problem, f"{times}; {remedy}", later[bad][0])

    def _refuse(self, bad: Mask, problem: str, remedy: str, row: int | None = None) -> None:
        if bad.any():
            place = self.column.at(int(bad.argmax()) if row is None else row)
            raise InputError(f"{place}: {problem} for {self.subjects.naming(self.subjects.having(bad))}; {remedy}")
