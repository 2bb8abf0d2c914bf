"""Expressions in a table's columns, which may hold numbers, text to compare, dates or durations."""

from collections.abc import Mapping, Sequence

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.dates import SECONDS, UNITS
from jmsim.data.io.words import folded, listing
from jmsim.data.reading.layout import Derived, Reading, Tree
from jmsim.data.reading.levels import as_logical, holds
from jmsim.data.reading.roundoff import Inexact, as_decimals, storage_error
from jmsim.errors import InputError, suggest
from jmsim.numerics.arrays import Array, Mask

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def operand(column: DataColumn, derived: Derived, needed: Mask | bool = True) -> Array:
    """(row,) what a column stands for in an expression: numbers, days, or positions among its texts."""
    if column.name in derived.texts:
        positions = {text: position for position, text in enumerate(_levels(column, derived))}
        return column.each(positions.__getitem__)
    if not derived.compares:
        return column.amounts(needed)
    if not column.is_numeric and (logical := as_logical(column)) is not None:
        return logical
    values = column.amounts(needed)
    return values if (error := storage_error(values)) is None else as_decimals(values, error)


def evaluate(derived: Derived, operands: Mapping[str, Array], columns: Mapping[str, DataColumn], size: int) -> Array:
    """(row,) the expression's values. In a comparison with text, a blank is the empty text, as is an unset flag."""
    coded = derived.coded({name: _levels(columns[name], derived) for name in derived.texts})
    values = {name: np.nan_to_num(x) if name in derived.texts else x for name, x in operands.items()}
    with np.errstate(all="ignore"):
        return np.broadcast_to(coded.evaluate(values), size).astype(float)


def with_error(
    derived: Derived, operands: Mapping[str, Array], columns: Mapping[str, DataColumn], size: int
) -> Inexact:
    """The values, and the sum of the changes that each four-byte operand's own error would make to them."""
    values = evaluate(derived, operands, columns, size)
    total: Array | float = 0.0
    for name, x in operands.items():
        if columns[name].kind == "number" and (error := storage_error(x)) is not None:
            change = np.abs(evaluate(derived, {**operands, name: x + error}, columns, size) - values)
            total += np.where(
                change < 1e-3 * np.nanmax(np.abs(values), initial=0), change, 0
            )  # A step, as in round(), is no round-off.
    return Inexact(values, total)


def _levels(column: DataColumn, derived: Derived) -> list[str]:
    return list(dict.fromkeys(["", *column.sorted_labels, *derived.texts[column.name]]))


def check_texts(derived: Derived, columns: Mapping[str, DataColumn]) -> None:
    """Refuse a text that a column lacks or spells in two ways, which would silently pick the wrong rows."""
    for name, texts in derived.texts.items():
        column, meant = columns[name], [text for text in texts if text]
        if lacking := [text for text in meant if text not in column.sorted_labels]:
            remedy = (
                suggest(lacking[0], column.sorted_labels[:1000], loose=True)
                if column.sorted_labels
                else "the column is blank"
            )
            raise InputError(f"{name} is never '{listing(lacking[:1])}' in {column.origin}; {remedy}")
        spellings = {folded(text): text for text in meant}
        if alike := [text for text in column.sorted_labels if folded(text) in spellings and text not in meant]:
            problem = f"other rows say '{spellings[folded(alike[0])]}'"
            raise column.error(holds(column, alike[0]), f"{problem}; spell them alike, or compare with both")


def check_units(derived: Derived, columns: Mapping[str, DataColumn], reading: Reading) -> None:
    """Refuse dates that are not in differences, and note in the reading that those and durations are in days."""
    used = [columns[name] for name in sorted(derived.names & columns.keys() - derived.texts.keys())]
    for node in (node for node in derived.tree.walk() if node.op not in ("==", "!=")):
        if mixed := [arg.name for arg in node.args if arg.name in derived.texts]:
            raise InputError(f"{derived.text} takes {mixed[0]} for both text and a number; use it as only one")
    dated = [column for column in used if column.kind == "date"]
    dates = {column.name for column in used if column.kind == "date" or not column.present.any()}
    if dated and _dates_left(derived.tree, dates):
        remedy = "only differences of two dates are, so subtract another, such as that of the subject's time zero"
        raise dated[0].error(dated[0].present, f"a date, where {derived.text} must be a number; {remedy}")
    if len(used) > 1 and not derived.compares and all(map(_is_dates_as_digits, used)):
        raise used[0].error(used[0].present, "a date written as one number; write dates as 2024-01-31")
    if dated and not derived.compares:
        reading.tell(f"In {derived.text}, a difference of dates is in days.", always=True)
    for column in (column for column in used if column.kind == "duration"):
        unit = f" in {column.unit}" if column.unit else ""
        reading.tell(f"{column.name} is a duration{unit}, and was read in days.", always=True)


def check_same_unit(times: Sequence[tuple[Derived, Mapping[str, DataColumn]]]) -> None:
    """Refuse a duration in weeks, which is read in days, beside a plain number that is probably in weeks too."""
    bare = [columns[time.column] for time, columns in times if time.column and time.column in columns]
    plain = [column.name for column in bare if column.kind == "number" and column.present.any()]
    if plain and (column := next((column for column in bare if column.unit), None)) is not None:
        per_day = SECONDS / UNITS[column.unit]
        converted = f"{column.name} * {per_day:g}" if per_day > 1 else f"{column.name} / {1 / per_day:g}"
        problem = f"{column.name} is a duration in {column.unit}, which is read in days, but {plain[0]} has no unit"
        remedy = f"write {converted} if {plain[0]} is in {column.unit}, or {column.name} * 1 if it is in days"
        raise InputError(f"{column.origin}: {problem}; {remedy}")


def _dates_left(node: Tree, dates: set[str]) -> float:
    """1 for a date, 0 for a number such as a difference of dates, and NaN for what has no meaning."""
    counts = [_dates_left(arg, dates) for arg in node.args]
    if not counts:
        return float(node.name in dates)
    if node.op in ("+", "I"):
        return sum(counts)
    if node.op in ("-", "negate", *_COMPARISONS):
        difference = sum(counts[:-1]) - counts[-1]
        return np.nan if difference and node.op in _COMPARISONS else difference
    if node.op in ("min", "max") and len(set(counts)) == 1:
        return counts[0]
    return np.nan if any(counts) else 0.0


def _is_dates_as_digits(column: DataColumn) -> bool:
    """Whether every value looks like 20240131, whose differences are not days."""
    values = column.parsed[np.isfinite(column.parsed)]
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    return bool(len(values) and ((abs(year - 2000) <= 100) & (abs(month - 6.5) < 6) & (abs(day - 16) <= 15)).all())
