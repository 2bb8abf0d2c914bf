"""Read when each subject was at risk, and their events, from a table's rows."""

from itertools import combinations

import numpy as np

from jmsim.data.batch import FollowUp, Measurements
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import EventLayout
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.status import check_coding, read_status
from jmsim.data.reading.subjects import repeated
from jmsim.errors import InputError, under
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.rounding import rough_range


def read_events(rows: Rows) -> tuple[dict[str, FollowUp], Array | None]:
    """Each event's follow-up, and (subject,) the entry times unless all are zero."""
    if not rows.layout.events:
        return {}, None
    ends = {name: _end(name, event, rows) for name, event in rows.layout.events.items()}
    entry = _entry(rows, np.min(list(ends.values()), axis=0))
    events = {name: _follow_up(name, entry, end, rows) for name, end in ends.items()}
    for first, second in () if rows.layout.separate else combinations(events, 2):
        both = events[first].observed & events[second].observed
        _refuse(both, f"{first} and {second} both occur", rows, "they compete, so mark only the first")
    return events, entry if entry.any() else None


def recurrence_rows(event: EventLayout, rows: Rows) -> Mask:
    return read_status(event, rows.columns[event.status]) == 1


def _follow_up(name: str, entry: Array, end: Array, rows: Rows) -> FollowUp:
    event, reading = rows.layout.events[name], rows.reading
    if not event.recurrent and event.status not in rows.follow_up:
        return FollowUp(end, np.zeros(len(end), bool))
    column = (rows.columns if event.recurrent else rows.follow_up)[event.status]
    with under("model", "events", name, "code"):
        if not rows.layout.pinned:
            check_coding(event, column, reading)
        status = read_status(event, column)
    if event.recurrent:
        follow_up = FollowUp(end, np.zeros(len(end), bool), _recurrences(name, status == 1, entry, end, rows))
    else:
        follow_up = FollowUp(end, _observed(name, column, status, end, rows))
    marks, others = (listing(column.take(status == value).sorted_labels) or "none" for value in (1, 0))
    reading.codings[name] = f"{column.name} = {marks}, against {others}"
    reading.events[name] = int(follow_up.counts().sum())
    reading.times[name] = float(end.min()), float(end.max())
    timeless = follow_up.observed & np.isinf(end)
    _refuse(timeless, f"{name} has no {event.time.text}", rows, "give the time, or remove these subjects")
    early = follow_up.observed & (end <= event.origin)
    _refuse(early, f"{name} is not after its origin, {event.origin:g},", rows, "lower `origin`")
    if rows.layout.revival and not (reading.events[name] or rows.layout.pinned):
        problem = f"there are no deaths in {column.name}, so the revival model cannot be fitted"
        raise InputError(f"{reading.source}: {problem}; it needs some subjects whose time of death is known")
    return follow_up


def _observed(name: str, column: DataColumn, status: Array, end: Array, rows: Rows) -> Mask:
    """(subject,) whether each had an event that ends follow-up."""
    subjects = rows.subjects
    if not (intervals := rows.times.intervals):
        return subjects.single(column, status) == 1
    last = ~(intervals.stop < end[subjects.of_row]) & intervals.rows
    if (early := (status == 1) & ~last).any():
        problem = f"follow-up goes on after {name} for {subjects.naming(subjects.having(early))}"
        raise column.error(early, f"{problem}; mark only the last interval or, if it can recur, set `recurrent: true`")
    if rows.layout.outcomes and (blank := last & ~subjects.having(last & column.present)[subjects.of_row]).any():
        raise column.error(blank, f"this is the last interval of {subjects.naming(subjects.having(blank))}; fill it in")
    return subjects.having(status == 1)


def _refuse(bad: Mask, problem: str, rows: Rows, remedy: str = "correct the times, or remove these subjects") -> None:
    if bad.any():
        raise InputError(f"{rows.reading.source}: {problem} for {rows.subjects.naming(bad)}; {remedy}")


def _end(name: str, event: EventLayout, rows: Rows) -> Array:
    """(subject,) the end of follow-up; infinite where it need not be given, and is not."""
    end = rows.times.ends[name]
    blank = np.isnan(end) & (not rows.layout.outcomes)
    _refuse(~(blank | (np.isfinite(end) & (end > 0))), f"{event.time.text} is zero or less", rows)
    return np.where(blank, np.inf, end)


def _entry(rows: Rows, end: Array) -> Array:
    entry, layout = rows.times.entry, rows.layout
    if not (derived := layout.entry):
        return entry
    _refuse(~(entry >= 0), f"{derived.text} is less than zero", rows)
    _refuse(entry >= end, f"{derived.text} is not before the end of follow-up", rows, "count both from one origin")
    if intervals := rows.times.intervals:
        rows.reading.tell(f"{intervals.rows.sum():,} rows are intervals of follow-up that start at {derived.text}.")
    if entry.any() or not intervals:
        late = f"{np.count_nonzero(entry):,} subjects enter after time zero"
        rows.reading.tell(f"{late}; {derived.text} is {rough_range(entry.min(), entry.max())}.")
    return entry


def _recurrences(name: str, marked: Mask, entry: Array, end: Array, rows: Rows) -> Measurements:
    owner, marked = rows.subjects.of_row, marked.copy()
    if intervals := rows.times.intervals:
        t = np.where(intervals.rows, intervals.stop, rows.visit_times(marked & ~intervals.rows))
        column, (earlier, later) = intervals.column, intervals.successive
        # An interval that is repeated for each visit in it still ends in only one recurrence.
        marked[later[marked[earlier] & intervals.repeated]] = False
    else:
        t, column = rows.visit_times(marked), rows.blamed(rows.layout.t)
    if (bad := marked & ~((t > entry[owner]) & (t <= end[owner]))).any():
        subject = owner[bad.argmax()]
        span = f"after {entry[subject]:g} and by {end[subject]:g}"
        raise column.error(bad, f"id {rows.subjects.ids[subject]} is at risk of {name} only {span}; correct the time")
    owner, t = owner[marked], t[marked]
    if len(twice := repeated(owner, t)[0]):
        bad[np.flatnonzero(marked)[twice]] = True
        subjects = rows.subjects.naming(rows.subjects.having(bad))
        raise column.error(bad, f"there is {name} twice at one time for {subjects}; mark it on one row")
    return Measurements.from_rows(len(end), owner, t, np.ones(len(t)), {})
