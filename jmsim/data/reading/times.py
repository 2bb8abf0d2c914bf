"""The times in a table: of each row, and of each subject's entry and end, with those equal to round-off tied."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.io.table import Columns
from jmsim.data.reading.expressions import check_same_unit, check_units, operand, with_error
from jmsim.data.reading.intervals import Intervals
from jmsim.data.reading.layout import Derived, Layout, Reading
from jmsim.data.reading.roundoff import DOUBLE, TOLERANCE, Inexact, tied
from jmsim.data.reading.subjects import Subjects
from jmsim.errors import InputError, remedied_by
from jmsim.numerics.arrays import Array

_ONE_VALUE = "a subject has only one, so choose the rows in data.keep, or name the start of intervals in data.entry"


@dataclass(frozen=True)
class Times:
    """The times in a table; NaN where it gives none."""

    t: Array  # (row,)
    entry: Array  # (subject,)
    ends: dict[str, Array]  # (subject,) by event
    intervals: Intervals | None = None  # for start-stop rows


class TimeReader:
    def __init__(self, columns: Columns, follow_up: Columns, subjects: Subjects, layout: Layout, reading: Reading):
        self.columns, self.follow_up, self.subjects = columns, follow_up, subjects
        self.layout, self.reading = layout, reading
        self.has_t = layout.timed and layout.t.names <= columns.keys()
        self.start_stop = layout.start_stop or self._has_intervals()
        self.size = len(subjects.of_row) if self.start_stop else len(subjects)  # of an entry or an end

    def read(self) -> Times:
        layout, intervals = self.layout, None
        distinct = list(dict.fromkeys(event.time for event in layout.events.values()))
        of_follow_up = [(time, self.follow_up) for time in (*distinct, layout.entry) if time]
        check_same_unit([*of_follow_up, *[(layout.t, self.columns)] * self.has_t])
        visits, stops = self._visits(), list(map(self._end, distinct))
        start = self._of_follow_up(layout.entry) if layout.entry else Inexact(np.zeros(self.size))
        typical = _median_size(stops[0] if stops else visits)
        t, entry, *ends = tied([_zeroed(visits, typical), _zeroed(start, typical), *stops])
        if self.start_stop and layout.entry:
            intervals = Intervals(entry, ends[0], self.subjects, self.follow_up[min(layout.entry.names)])
            intervals.check(repeats=bool(layout.markers), open_ended=not layout.outcomes)
            entry, ends = intervals.entry, [intervals.end]
        if ends and self.has_t:
            # Among a great many times a chain of close ones is left untied, but a last visit is still at the end.
            end = Inexact(ends[0][self.subjects.of_row], np.max(stops[0].error))
            t = np.where(np.abs(t - end.values) <= visits.tolerance() + end.tolerance(), end.values, t)
        return Times(t, entry, {name: ends[distinct.index(e.time)] for name, e in layout.events.items()}, intervals)

    def _has_intervals(self) -> bool:
        """Whether the rows are start-stop intervals. A subject's only row is one if it has no other time."""
        layout, subjects = self.layout, self.subjects
        if not layout.entry:
            return False
        if len(subjects) < len(subjects.of_row):
            return any(subjects.varies(self.follow_up[name]).any() for name in layout.entry.names)
        return layout.timed and (not self.has_t or layout.t.names <= self.follow_up.keys())

    def _visits(self) -> Inexact:
        """(row,) each row's time; NaN also where the text is no time, which matters only on the rows that need one."""
        derived, rows = self.layout.t, len(self.subjects.of_row)
        if self.has_t:
            check_units(derived, self.columns, self.reading)
            operands = {name: operand(self.columns[name], derived, needed=False) for name in derived.names}
            return with_error(derived, operands, self.columns, rows)
        if self.layout.timed and not self.start_stop:
            problem = f"{self.reading.source} has no column '{min(derived.names - self.columns.keys())}'"
            raise InputError(f"{problem}; name the column that has each row's time", ("data", "t"))
        return Inexact(np.full(rows, np.nan))

    def _end(self, derived: Derived) -> Inexact:
        """The end of follow-up, or NaN if it is not needed and has no status: `time` may then be that of a visit."""
        statuses = any(event.status in self.follow_up for event in self.layout.events.values())
        given = (statuses or self.start_stop) and derived.names <= self.follow_up.keys()
        return self._of_follow_up(derived) if given or self.layout.outcomes else Inexact(np.full(self.size, np.nan))

    def _of_follow_up(self, derived: Derived) -> Inexact:
        """An entry or an end: (row,) for start-stop rows, and otherwise (subject,)."""
        columns = self.follow_up
        check_units(derived, columns, self.reading)
        operands = {name: operand(columns[name], derived) for name in derived.names}
        if not self.start_stop:
            with remedied_by("keep"):
                operands = {n: self.subjects.single(columns[n], x, _ONE_VALUE, TOLERANCE) for n, x in operands.items()}
        return with_error(derived, operands, columns, self.size)


def _median_size(times: Inexact) -> float:
    known = np.abs(times.values[np.isfinite(times.values)])
    return float(np.median(known)) if len(known) else 0.0


def _zeroed(times: Inexact, typical: float) -> Inexact:
    """The times with round-off about zero removed. A difference's error is in proportion to its terms, not to it."""
    return Inexact(np.where(np.abs(times.values) < DOUBLE * typical, 0.0, times.values), times.error)
