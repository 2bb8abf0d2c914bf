"""Read when each subject was at risk, and their events, from a table's rows."""

from itertools import combinations

import numpy as np

from jmsim.data.batch import FollowUp, Measurements
from jmsim.data.io.columns import Column, listing
from jmsim.data.reading.layout import Derived, EventLayout
from jmsim.data.reading.rows import ROUNDING, Rows
from jmsim.data.reading.subjects import evaluate, repeated
from jmsim.errors import InputError, under
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.rounding import rough_range


def read_events(rows: Rows) -> tuple[dict[str, FollowUp], Array | None]:
    """Each event's follow-up, and (subject,) the entry times unless all are zero."""
    if not rows.layout.events:
        return {}, None
    end, reading = _end(next(iter(rows.layout.events.values())), rows), rows.reading
    entry, events = _entry(rows, end), {}
    for name, event in rows.layout.events.items():
        end = _end(event, rows) if rows.layout.separate else end
        if not event.recurrent and event.status not in rows.follow_up:
            events[name] = FollowUp(end, np.zeros(len(end), bool))
            continue
        column = (rows.columns if event.recurrent else rows.follow_up)[event.status]
        with under("model", "events", name, "code"):
            status = _status(event, column, rows)
        if event.recurrent:
            events[name] = FollowUp(end, np.zeros(len(end), bool), _recurrences(name, status == 1, entry, end, rows))
        else:
            events[name] = FollowUp(end, rows.subjects.single(column, status) == 1)
        marks, others = (listing(column.take(status == value).found) or "none" for value in (1, 0))
        reading.codings[name] = f"{column.name} = {marks}, against {others}"
        reading.events[name] = int(events[name].counts().sum())
        reading.times[name] = float(end.min()), float(end.max())
        timeless = events[name].observed & np.isinf(end)
        _refuse(timeless, f"{name} has no {event.time.text}", rows, "give the time, or remove these subjects")
        early = events[name].observed & (end <= event.origin)
        _refuse(early, f"{name} is not after its origin, {event.origin:g},", rows, "lower `origin`")
        if rows.layout.revival and not (reading.events[name] or rows.layout.pinned):
            problem = f"there are no deaths in {column.name}, so the revival model cannot be fitted"
            raise InputError(f"{reading.source}: {problem}; it needs some subjects whose time of death is known")
    for first, second in () if rows.layout.separate else combinations(events, 2):
        both = events[first].observed & events[second].observed
        _refuse(both, f"{first} and {second} both occur", rows, "they compete, so mark only the first")
    return events, entry if entry.any() else None


def recurrence_rows(event: EventLayout, rows: Rows) -> Mask:
    return _status(event, rows.columns[event.status], rows) == 1


def _refuse(bad: Mask, problem: str, rows: Rows, remedy: str = "correct the times, or remove these subjects") -> None:
    if bad.any():
        raise InputError(f"{rows.reading.source}: {problem} for {rows.subjects.naming(bad)}; {remedy}")


def _time(derived: Derived, rows: Rows) -> Array:
    columns = rows.follow_up
    parts = {part: rows.subjects.single(columns[part], columns[part].numbers()) for part in derived.names}
    return evaluate(derived, parts, len(rows.subjects))


def _end(event: EventLayout, rows: Rows) -> Array:
    """Infinite where it need not be given, and is not. Without a status, a time may be that of a visit."""
    derived, optional = event.time, not rows.layout.outcomes
    statuses = {other.status for other in rows.layout.events.values()} & rows.follow_up.keys()
    if optional and not (statuses and derived.names <= rows.follow_up.keys()):
        return np.full(len(rows.subjects), np.inf)
    end = _time(derived, rows)
    blank = np.isnan(end) & optional
    _refuse(~(blank | (np.isfinite(end) & (end > 0))), f"{derived.text} is zero or less", rows)
    return np.where(blank, np.inf, end)


def _entry(rows: Rows, end: Array) -> Array:
    if not (derived := rows.layout.entry):
        return np.zeros(len(end))
    entry = _time(derived, rows)
    _refuse(~(entry >= 0), f"{derived.text} is less than zero", rows)
    _refuse(entry >= end, f"{derived.text} is not before the end of follow-up", rows, "count both from one origin")
    late = f"{np.count_nonzero(entry):,} subjects enter after time zero"
    rows.reading.notes.append(f"{late}; {derived.text} is {rough_range(entry.min(), entry.max())}.")
    return entry


def _status(event: EventLayout, column: Column, rows: Rows) -> Array:
    """(row,) 1 for the event, 0 for anything else, and NaN for a blank."""
    status = column.logical() if event.code is None else column.equals(event.code)
    if status is None or (event.code is not None and not ((status == 1).any() or rows.layout.pinned)):
        problem = f"{column.name} in {rows.reading.source} holds {listing(column.found)}"
        raise InputError(f"{problem}; set `code` to the one that marks the event")
    return status


def _recurrences(name: str, marked: Mask, entry: Array, end: Array, rows: Rows) -> Measurements:
    owner, t, column = rows.subjects.of_row, rows.times(marked), rows.blamed(rows.layout.t)
    if (bad := marked & ((t <= entry[owner]) | (t > end[owner] * (1 + ROUNDING)))).any():
        who = owner[bad.argmax()]
        span = f"after {entry[who]:g} and by {end[who]:g}"
        raise column.error(bad, f"this subject is at risk of {name} only {span}; correct the time")
    owner, t = owner[marked], np.minimum(t, end[owner])[marked]
    if len(twice := repeated(owner, t)[0]):
        bad[np.flatnonzero(marked)[twice]] = True
        raise column.error(bad, f"this subject has {name} twice at that time; mark it on one row")
    return Measurements.from_rows(len(end), owner, t, np.ones(len(t)), {})
