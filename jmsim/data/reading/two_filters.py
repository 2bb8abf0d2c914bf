"""Apply each filter to whichever of two tables it is about, before they are joined."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from jmsim.data.io.table import Columns
from jmsim.data.io.words import listing
from jmsim.data.reading.filters import belongs_to_rows, failing_rows, refuse_mixed_parameters, take
from jmsim.data.reading.layout import PARAMETER, Condition, Layout, Reading
from jmsim.data.reading.subjects import Subjects
from jmsim.errors import InputError
from jmsim.numerics.arrays import Mask


def filter_both(long: Columns, short: Columns, layout: Layout, reading: Reading) -> tuple[Columns, Columns, Layout]:
    """Both tables filtered, and the layout with only the conditions that are still to be applied."""
    places = {condition: _tables_for(condition, long, short, layout) for condition in layout.filters}
    on_long, on_short = ([c for c in places if table in places[c]] for table in ("measurements", "subjects"))
    if on_long or on_short:
        long, short = _apply(on_long, long, on_short, short, layout, reading)
    rest = tuple(condition for condition in layout.keep if not places.get(condition))
    refuse_mixed_parameters(long, {PARAMETER, *_compared(on_short)} - _compared([*on_long, *rest]), layout)
    return long, short, replace(layout, keep=rest)


def _apply(
    on_long: list[Condition], long: Columns, on_short: list[Condition], short: Columns, layout: Layout, reading: Reading
) -> tuple[Columns, Columns]:
    """Filter both tables. A subject whose own values fail a condition leaves both; one who only loses rows stays."""
    measured, listed = Subjects(long[layout.id]), Subjects(short[layout.id])
    of_short, of_long = failing_rows(on_short, short, layout, reading), failing_rows(on_long, long, layout, reading)
    failed = {name for c, fails in of_short.items() for name in _failing_subjects(c, fails, short, listed, layout)}
    for condition in (condition for condition in on_long if not condition.table):
        failed.update(lost := _failing_subjects(condition, of_long[condition], long, measured, layout))
        if lost and condition not in on_short and (unknown := set(listed.ids).difference(measured.ids, failed)):
            problem = f"{condition.test.text} is unknown for id {listing(sorted(unknown))}, with no measurements"
            raise InputError(f"{problem}; put its columns in the table of subjects", condition.key)

    def left(columns: Columns, subjects: Subjects, failures: dict[Condition, Mask]) -> Columns:
        gone = np.array([name in failed for name in subjects.ids])[subjects.of_row]
        if (fails := np.any([gone, *failures.values()], axis=0)).all():
            problem = "nothing is left to fit; nobody has rows in both that meet data.keep"
            raise InputError(f"{reading.source}: {problem}", setting="keep")
        return take(columns, ~fails)

    return left(long, measured, of_long), left(short, listed, of_short)


def _failing_subjects(
    condition: Condition, fails: Mask, columns: Columns, subjects: Subjects, layout: Layout
) -> list[str]:
    """The ids of the subjects who fail. None do if the condition chooses among their rows, as one on PARAMCD does."""
    if any(belongs_to_rows(columns[name], subjects, condition.test, layout) for name in condition.test.names):
        return []
    return [subjects.ids[i] for i in np.flatnonzero(subjects.having(fails))]


def _compared(conditions: Iterable[Condition]) -> set[str]:
    return {name for condition in conditions for name in condition.test.texts}


def _tables_for(condition: Condition, long: Columns, short: Columns, layout: Layout) -> list[str]:
    """The tables that a filter is applied to, or none if it must wait until they are joined."""
    if condition.table:
        return [condition.table]
    test, tables = condition.test, {"measurements": long, "subjects": short}
    able = [t for t in tables if all(name in tables[t] and layout.tables.get(name, t) == t for name in test.names)]
    if len(able) < 2 or not test.texts:
        return able if len(able) < 2 else []
    known = [
        t for t in able if all({*texts} <= {"", *tables[t][name].sorted_labels} for name, texts in test.texts.items())
    ]
    return known or ["subjects"]
