"""Join a table of subjects to a table of measurements, by id."""

from dataclasses import replace
from typing import Any

import numpy as np

from jmsim.data.io.columns import Column, listing
from jmsim.data.io.files import describe, read_request
from jmsim.data.io.header import Request
from jmsim.data.reading.layout import Layout
from jmsim.data.reading.subjects import check_ids
from jmsim.errors import InputError
from jmsim.numerics.arrays import Index

Columns = dict[str, Column]


def read_joined(source: Any, subjects: Any, layout: Layout, encoding: str | None) -> tuple[Columns, Columns]:
    """The columns of one long table, and apart from them those of follow-up, which may reuse a name."""
    wanted, per_visit = layout.wanted(), layout.per_visit
    either = [name for name in wanted if name not in per_visit or name in layout.follow_up] + layout.spared
    needed = {name: key for name, key in wanted.items() if name == layout.id or name in per_visit}
    origin, other = describe(source), describe(subjects, "the table of subjects")
    long = read_request(source, Request(origin, needed, [*either, *layout.optional]), encoding)
    short = read_request(subjects, Request(other, {layout.id: wanted[layout.id]}, either), encoding)
    for name in (name for name in wanted if name not in long and name not in short):
        try:  # Asking for it outright finds the nearest name.
            read_request(subjects, Request(other, {layout.id: wanted[layout.id], name: wanted[name]}), encoding)
        except InputError as error:
            raise InputError(f"'{name}' is not in {origin}, and {error.message}", error.key) from None
    long, short = _aligned(long, short, layout, origin, other)
    for name in sorted(long.keys() & short.keys() - per_visit):
        if name in layout.tables:
            del (short if layout.tables[name] == "measurements" else long)[name]
        else:
            _require_agreement(long[name], short[name])
    own = long | short
    follow_up = {name: own[name] for name in layout.follow_up if name in own}
    return own | {name: long[name] for name in per_visit}, follow_up


def _aligned(long: Columns, short: Columns, layout: Layout, origin: str, other: str) -> tuple[Columns, Columns]:
    """Both with a row for each measurement, and then one for each subject who has none."""
    ids, listed = long[layout.id], short[layout.id]
    check_ids(ids)
    check_ids(listed)
    places = _places(listed, short)
    rows = ids.each(lambda text: places.get(text, -1)).astype(np.intp)
    if (rows < 0).all() or ((rows < 0).any() and layout.incomplete != "drop"):
        problem = f"{other} has no row for id {listing(ids.take(rows < 0).found)} of {origin}"
        remedy = "ids are text, so 007 is not 7; add the rows, or leave these out with data.incomplete: drop"
        raise InputError(f"{problem}; {remedy}")
    unmeasured = np.setdiff1d(list(places.values()), rows)
    padded = np.append(np.arange(len(rows)), np.full(len(unmeasured), -1))
    every_id = replace(
        ids,
        texts=[*ids.texts, *(listed.text(row) for row in unmeasured)],
        codes=np.append(ids.codes, len(ids.texts) + np.arange(len(unmeasured))),
        rows=np.append(ids.rows, np.zeros_like(unmeasured)),
    )
    return _gathered(long, padded, layout.id) | {layout.id: every_id}, _gathered(
        short, np.append(rows, unmeasured), layout.id
    )


def _gathered(columns: Columns, rows: Index, skipped: str) -> Columns:
    return {name: column.gather(rows) for name, column in columns.items() if name != skipped}


def _places(ids: Column, columns: Columns) -> dict[str, int]:
    """Each subject's row. Further rows may only repeat it."""
    places: dict[str, int] = {}
    for row, code in enumerate(ids.codes.tolist()):
        first = places.setdefault(ids.texts[code], row)
        if first != row and any(column.text(first) != column.text(row) for column in columns.values()):
            problem = f"id {ids.shown(row)} is also at {ids.at(first)}, with other values"
            raise InputError(f"{ids.at(row)}: {problem}; give each subject one row")
    return places


def _require_agreement(long: Column, short: Column) -> None:
    if (differs := long.differs(short)).any():
        row, name = int(differs.argmax()), long.name
        problem = f"{name} is {long.shown(row)} here but {short.shown(row)} for the same id at {short.at(row)}"
        remedy = f"say which is meant, with data.table.{name}: subjects or measurements"
        raise InputError(f"{long.at(row)}: {problem}; {remedy}")
