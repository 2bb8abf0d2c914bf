"""Read a table of subjects and a table of measurements, filter each, and join them by id."""

from dataclasses import replace

import numpy as np

from jmsim.data.io.arrays import from_texts
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.header import absent
from jmsim.data.io.spreadsheets import check_cells
from jmsim.data.io.table import Columns, DataTable
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import PARAMETER, Layout, Reading
from jmsim.data.reading.subjects import Subjects, check_ids
from jmsim.data.reading.two_filters import filter_both
from jmsim.errors import InputError
from jmsim.numerics.arrays import Index, Mask


def read_joined(
    first: DataTable, second: DataTable, layout: Layout, reading: Reading
) -> tuple[Columns, Columns, Layout]:
    """The columns of one long table, and apart from them those of follow-up, which may reuse a name.

    The layout that is returned keeps only the conditions that are still to be applied.
    """
    long, short = _read(first, second, layout)
    long, short, layout = filter_both(long, short, layout, reading)
    needed = {*layout.wanted(), *layout.optional}
    long, short = ({name: column for name, column in part.items() if name in needed} for part in (long, short))
    check_cells(long.values())
    check_cells(short.values())
    long, short, layout = _aligned(long, short, layout)
    for name in sorted(long.keys() & short.keys() - layout.per_visit):
        if name in layout.tables:
            del (short if layout.tables[name] == "measurements" else long)[name]
        else:
            _require_agreement(long[name], short[name])
    joined = long | short
    follow_up = {name: joined[name] for name in layout.follow_up if name in joined}
    return joined | {name: long[name] for name in layout.per_visit & long.keys()}, follow_up, layout


def _read(first: DataTable, second: DataTable, layout: Layout) -> tuple[Columns, Columns]:
    wanted = layout.wanted()
    either = [name for name in wanted if name not in layout.only_per_visit or name in layout.follow_up]
    of_first, of_second = ({layout.id: wanted[layout.id]} for _ in range(2))
    of_first |= {name: key for name, key in wanted.items() if name in layout.only_per_visit}
    for condition in layout.keep:
        if condition.table:
            target = of_first if condition.table == "measurements" else of_second
            target |= dict.fromkeys(layout.columns_of(condition.test), condition.key)
    for name in (name for name in wanted if name not in of_first | of_second):
        if not (first.name_of(name) or second.name_of(name)):
            problem = f"'{name}' is not in {first.origin}, and {second.origin} has no column '{name}'"
            raise InputError(f"{problem}; {absent(name, [*second.header, *first.header], wanted)}", wanted[name])
    filtered = [name for condition in layout.filters for name in condition.test.names]
    long = first.read(of_first, [*either, *filtered, *layout.optional, PARAMETER], layout.id, layout.remedies)
    return long, second.read(of_second, [*either, *filtered, *layout.spared], layout.id)


def _aligned(long: Columns, short: Columns, layout: Layout) -> tuple[Columns, Columns, Layout]:
    """Both tables with a row for each measurement, and then one for each start-stop row or unmeasured subject."""
    ids, listed = long.pop(layout.id), short.pop(layout.id)
    check_ids(ids)
    check_ids(listed)
    subjects = Subjects(listed)
    first = np.unique(subjects.of_row, return_index=True)[1]
    rows = _rows_of(ids, listed, dict(zip(subjects.ids, first.tolist(), strict=True)), layout)
    differing = {name: _unlike(column, first[subjects.of_row]) for name, column in short.items()}
    timed = {*layout.varying, *(event.status for event in layout.recurrent)} & short.keys() - long.keys()
    if layout.entry and (timed or any(subjects.varies(short[name]).any() for name in layout.entry.names & {*short})):
        layout, added = replace(layout, start_stop=True), np.arange(len(listed))
        # The start and stop of an interval, and what happens in it, are not also those of a visit.
        of_intervals = {*timed, *(name for name in short if differing[name].any())}
        of_intervals |= set(layout.follow_up) - layout.t.names
    else:
        _refuse_further_rows(listed, short, differing, first[subjects.of_row])
        added, of_intervals = np.setdiff1d(first, rows), set()
    blank = np.full(len(ids), -1)
    padded = np.append(np.arange(len(ids)), np.full(len(added), -1))
    long = {name: column.gather(padded) for name, column in long.items()} | {layout.id: _every_id(ids, listed, added)}
    return long, {n: c.gather(np.append(blank if n in of_intervals else rows, added)) for n, c in short.items()}, layout


def _rows_of(ids: DataColumn, listed: DataColumn, first: dict[str, int], layout: Layout) -> Index:
    """(measurement,) its subject's first row in the table of subjects, or -1."""
    rows = ids.each(lambda text: first.get(text, -1)).astype(np.intp)
    if (rows < 0).all() or ((rows < 0).any() and layout.incomplete != "drop"):
        problem = f"{listed.origin} has no row for id {listing(ids.take(rows < 0).sorted_labels)} of {ids.origin}"
        remedy = "ids are text, so 007 is not 7; add the rows, or leave these out with data.incomplete: drop"
        raise InputError(f"{problem}; {remedy}", setting="incomplete")
    return rows


def _every_id(ids: DataColumn, listed: DataColumn, added: Index) -> DataColumn:
    (texts, positions), (others, places) = ids.labels, listed.labels
    codes, rows = np.append(positions, len(texts) + places[added]), np.append(ids.rows, np.zeros_like(added))
    return replace(ids, values=from_texts([*texts, *others]), codes=codes, rows=rows).take(slice(None))


def _unlike(column: DataColumn, others: Index) -> Mask:
    """(row,) where the value, or its absence, is not that on another row."""
    return column.distinct[1] != column.distinct[1][others]


def _refuse_further_rows(ids: DataColumn, columns: Columns, differing: dict[str, Mask], first: Index) -> None:
    """Refuse a subject's further rows unless they only repeat the first."""
    if (name := next((name for name in columns if differing[name].any()), None)) is not None:
        row = int(differing[name].argmax())
        problem = f"id {ids.shown(row)} is also at {ids.at(first[row])}, with another {name}"
        remedy = "give each subject one row, choose it in data.keep.subjects, or name intervals' start in data.entry"
        raise InputError(f"{ids.at(row)}: {problem}; {remedy}", setting="keep")


def _require_agreement(long: DataColumn, short: DataColumn) -> None:
    if (differs := long.differs(short)).any():
        row, name = int(differs.argmax()), long.name
        problem = f"{name} is {long.shown(row)} here but {short.shown(row)} for the same id at {short.at(row)}"
        remedy = f"say which is meant, with data.table.{name}: subjects or measurements"
        raise InputError(f"{long.at(row)}: {problem}; {remedy}", setting="table")
