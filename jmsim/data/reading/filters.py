"""Leave out the rows of one table that fail `data.keep`, before anything else in them is read."""

from collections.abc import Iterable, Sequence

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.spreadsheets import check_cells
from jmsim.data.io.table import Columns
from jmsim.data.io.words import listing
from jmsim.data.reading.expressions import check_texts, check_units, evaluate, operand
from jmsim.data.reading.layout import Condition, Derived, Layout, Reading
from jmsim.data.reading.subjects import Subjects
from jmsim.errors import InputError, under
from jmsim.numerics.arrays import Array, Mask


def kept_rows(conditions: Sequence[Condition], columns: Columns, layout: Layout, reading: Reading) -> Mask:
    """(row,) where all the conditions hold."""
    failures = failing_rows(conditions, columns, layout, reading).values()
    return ~np.any([np.zeros(len(columns[layout.id]), bool), *failures], axis=0)


def failing_rows(
    conditions: Sequence[Condition], columns: Columns, layout: Layout, reading: Reading
) -> dict[Condition, Mask]:
    """(row,) the rows that each condition leaves out. Those on text come first; each sees only the rows left."""
    kept, failures = np.ones(len(columns[layout.id]), bool), {}
    for condition in sorted(conditions, key=lambda condition: condition.test.names != condition.test.texts.keys()):
        test = condition.test
        if not layout.pinned:
            with under(*condition.key):
                check_texts(test, columns)
        fails = failures[condition] = kept.copy()
        fails[kept] = ~_passes(test, take({n: columns[n] for n in (layout.id, *test.names)}, kept), layout, reading)
        kept &= ~fails
        note = f"{fails.sum():,} rows fail {test.text} and were left out."
        if not kept.any():
            raise InputError(f"{reading.source}: nothing is left to fit. {note}")
        if fails.any():
            reading.tell(note, always=True)
    return failures


def take(columns: Columns, rows: Mask) -> Columns:
    return columns if rows.all() else {name: column.take(rows) for name, column in columns.items()}


def _passes(condition: Derived, columns: Columns, layout: Layout, reading: Reading) -> Mask:
    check_cells([columns[name] for name in condition.names])
    check_units(condition, columns, reading)
    operands = {name: _filled(columns[name], columns[layout.id], condition, layout) for name in condition.names}
    result = evaluate(condition, operands, columns, len(columns[layout.id]))
    for name in sorted(condition.names - condition.texts.keys()):
        if (bad := np.isnan(result) & np.isnan(operands[name])).any():
            raise columns[name].error(bad, f"{condition.text} needs it; fill it in, or remove the row")
    if np.isnan(result).any():
        raise columns[min(condition.names)].error(np.isnan(result), f"{condition.text} is then neither true nor false")
    return result == 1


def _filled(column: DataColumn, ids: DataColumn, condition: Derived, layout: Layout) -> Array:
    """(row,) the column's values, with a subject's one value on all their rows where only some have it."""
    values = operand(column, condition)
    if column.present.all():
        return values
    subjects = Subjects(ids)
    if not belongs_to_rows(column, subjects, condition, layout):
        return subjects.range_of(values)[0][subjects.of_row]
    return np.nan_to_num(values) if _is_flag(column, condition) else values


def belongs_to_rows(column: DataColumn, subjects: Subjects, condition: Derived, layout: Layout) -> bool:
    """Whether a column tells a subject's rows apart, or holds one value for the subject that some rows leave blank."""
    if subjects.varies(column).any():
        return True
    if column.name in layout.covariates or not subjects.having(column.present)[subjects.of_row][~column.present].any():
        return False
    if _is_flag(column, condition):
        return True
    first = np.unique(subjects.of_row, return_index=True)[1]
    late = subjects.having(column.present) & ~column.present[first] & (column.name in condition.texts)
    if late.any() and "" not in condition.texts[column.name]:  # ADaM's DTYPE == "" picks the rows that are not imputed.
        problem = "that may stand for the value on the subject's other rows, or for none"
        raise column.error(np.isin(np.arange(len(column)), first[late]), f"{problem}; fill it in on every row")
    return bool(late.any())


def _is_flag(column: DataColumn, condition: Derived) -> bool:
    """Whether it has one value or a blank, as do ADaM's ANL01FL, which is Y, and ANL01FN, which is 1."""
    values = operand(column, condition)[column.present]
    return len(column.sorted_labels) < 2 and (column.name in condition.texts or bool((values == 1).all()))


def refuse_mixed_parameters(columns: Columns, names: Iterable[str], layout: Layout) -> None:
    """Refuse a marker whose column mixes several tests' results, as in ADaM's ADLB, where another names the test."""
    for name in sorted(set(names) & columns.keys() - {*layout.covariates, *layout.per_visit}):
        for marker in layout.markers.values():
            measured = np.all([columns[part].present for part in marker.response.names - {"t"}], axis=0)
            tests = columns[name].take(measured)
            if Subjects(columns[layout.id].take(measured)).varies(tests).any():
                problem = (
                    f"{marker.response.text} in {tests.origin} mixes the {name} values {listing(tests.sorted_labels)}"
                )
                remedy = f'choose one in data.keep, as in {{measurements: {name} == "{tests.sorted_labels[0]}"}}'
                raise InputError(f"{problem}; {remedy}", setting="keep")
