"""One data set as a long table, which `read_table` reads back."""

from collections.abc import Mapping
from functools import reduce
from itertools import count

import numpy as np
import pyarrow as pa

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array, Index, Mask

NEVER_AT_RISK = 1e-100  # the time written for an empty follow-up, since a table's times must be above zero

Coding = Mapping[str, tuple[str, str]]  # each event's status column, and its code there
Entries = tuple[Index, Array, dict[str, Array]]  # subjects and times in that order, and the values there


def to_table(batch: Batch, coding: Coding | None = None, times: Mapping[str, str] | None = None) -> pa.Table:
    """Columns `id`, `t`, the markers, covariates, `entry`, `time` and the statuses.

    There is a row for each time at which a subject has a visit, a recurrence or a change of covariate. A
    subject with none keeps one row, whose `t` is null. `times` names the time columns of separate events.
    """
    subject, t, values = _merge(_entries(batch), batch.size)
    columns = {"id": pa.array(subject + 1)} | ({} if np.isnan(t).all() else {"t": _numbers(t)})
    for name, marker in batch.markers.items():
        columns |= {column: _numbers(values[column]) for column in (name, *marker.columns)}
        if marker.missed:
            columns[f"{name}_missed"] = _numbers(np.nan_to_num(values[f"{name}_missed"]))
    by_row = batch.covariates.map(lambda x: np.broadcast_to(x, (*x.shape[:-1], batch.size))[..., subject])
    for name, covariate in by_row.at(t, before=False).items():
        if name in batch.levels:
            columns[name] = pa.DictionaryArray.from_arrays(covariate.astype(np.int32), list(batch.levels[name]))
        else:
            columns[name] = _numbers(covariate)
    if batch.entry is not None:
        columns["entry"] = pa.array(batch.entry[subject])
    marked: dict[str, dict[str, Mask]] = {}
    for name, (column, code) in (coding or _usual_coding(batch)).items():
        event = batch.events[name]
        columns[(times or {}).get(name, "time")] = pa.array(np.maximum(event.stop, NEVER_AT_RISK)[subject])
        marked.setdefault(column, {})[code] = values[name] == 1 if event.recurrences else event.observed[subject]
    return pa.table(columns | {column: _status(codes) for column, codes in marked.items()})


def _usual_coding(batch: Batch) -> Coding:
    competing = [name for name, event in batch.events.items() if not event.recurrences]
    return {n: ("status", str(competing.index(n) + 1)) if n in competing else (n, "1") for n in batch.events}


def _entries(batch: Batch) -> list[Entries]:
    entries: list[Entries] = []
    for name, marker in batch.markers.items():
        subject, t, y, columns = marker.rows()
        entries.append((subject, t, {name: y} | columns))
        if marker.missed:
            subject, t, _, columns = marker.missed.rows()
            entries.append((subject, t, {f"{name}_missed": np.ones(len(t))} | columns))
    for name, event in batch.events.items():
        if event.recurrences:
            subject, t, _, _ = event.recurrences.rows()
            entries.append((subject, t, {name: np.ones(len(t))}))
    last = reduce(np.maximum, (event.stop for event in batch.events.values()), np.zeros(batch.size))
    for subject, t, _ in entries:
        np.maximum.at(last, subject, t)
    for change_times in batch.covariates.change_times.values():
        starts = change_times + np.zeros(batch.size)
        second = starts[1:].min(axis=0, initial=np.inf)
        starts[0] = np.where(second > 0, 0.0, second - 1)  # The first value needs a row before any change.
        subject, step = np.nonzero((starts <= last).T)
        entries.append((subject, starts[step, subject], {}))
    return entries


def _merge(entries: list[Entries], size: int) -> Entries:
    """Entries at one time share a row, unless they are repeats of one kind."""
    idle = np.setdiff1d(np.arange(size), np.concatenate([np.zeros(0, np.intp), *(e[0] for e in entries)]))
    entries = [*entries, (idle, np.full(len(idle), np.inf), {})]
    keys = np.concatenate([[subject, t, _repeats(subject, t)] for subject, t, _ in entries], axis=1)
    order = np.lexsort(keys[::-1])
    new = np.append(True, (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0))
    row = np.empty(len(order), np.intp)
    row[order] = np.cumsum(new) - 1
    values: dict[str, Array] = {}
    for (*_, columns), rows in zip(entries, np.split(row, np.cumsum([len(e[0]) for e in entries])), strict=False):
        for name, column in columns.items():
            values.setdefault(name, np.full(new.sum(), np.nan))[rows] = column
    subject, t, _ = keys[:, order[new]]
    return subject.astype(np.intp), np.where(np.isinf(t), np.nan, t), values


def _repeats(subject: Index, t: Array) -> Index:
    """How many entries before each have its subject and time."""
    position, new = np.arange(len(t)), np.ones(len(t), bool)
    new[1:] = (subject[1:] != subject[:-1]) | (t[1:] != t[:-1])
    return position - np.maximum.accumulate(position * new)


def _status(codes: Mapping[str, Mask]) -> pa.Array:
    """Censoring is 0 or, where that marks an event as in ADaM's CNSR, the least number that is free."""
    numbers = [int(code) for code in codes if code.isdecimal() and len(code) < 10]
    censored = next(number for number in count() if number not in numbers)
    labels = pa.array([censored, *numbers] if len(numbers) == len(codes) else ["censored", *codes])
    return labels.take(np.select(list(codes.values()), list(range(1, len(labels)))))


def _numbers(values: Array) -> pa.Array:
    """Counts and indicators as integers, which is how other programs expect them. NaN is null."""
    missing = np.isnan(values)
    values = np.where(missing, 0.0, values)
    whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
    return pa.array(values.astype(np.int64) if whole else values, mask=missing)
