"""What a column's values mean as the levels of a factor, as yes and no, or as an event's codes."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.words import folded, listing
from jmsim.data.limits import MAX_LEVELS
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask

MAX_UNDECLARED_LEVELS = 20

_LOGICAL = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(("false", "f", "no", "n"), 0.0)


def as_factor(column: DataColumn, first: Sequence[str] = ()) -> tuple[Array, tuple[str, ...]]:
    """Each row's position among the levels, and the levels, which start with those of `first`."""
    remedy, labels = f"list its levels under data.factors.{column.name}", column.sorted_labels
    if first and first[0] not in labels:
        problem = f"{column.name} has no level '{first[0]}'; use one of {listing(labels)}"
        raise InputError(problem, ("data", "factors", column.name))
    if len(labels) > (MAX_LEVELS if first or column.order else MAX_UNDECLARED_LEVELS):
        problem = f"the column holds {len(labels):,} different texts; if it is a factor"
        raise column.error(column.present, f"{problem} of at most {MAX_LEVELS} levels, {remedy}", setting="factors")
    levels = tuple(level for level in dict.fromkeys([*first, *(column.order or ()), *labels]) if level in labels)
    spellings: dict[str, str] = {}
    for level in levels:
        if (twin := spellings.setdefault(folded(level), level)) != level and level not in first:
            problem = f"other rows say '{listing([twin])}'; spell them alike or, if they differ, {remedy}"
            raise column.error(holds(column, level), problem, setting="factors")
    return column.each(levels.index), levels


def holds(column: DataColumn, text: str) -> Mask:
    return column.each(text.__eq__) == 1


def among(column: DataColumn, levels: Sequence[str]) -> Array:
    """Each row's position among levels that a fit has settled. A number, or a yes, may be spelt another way."""
    positions = column.each(lambda text: levels.index(text) if text in levels else -1)
    if (positions < 0).any():
        meanings = as_yes_or_number(column)
        for position, level in enumerate(levels):
            positions[(positions < 0) & (meanings == _LOGICAL.get(level.casefold(), _number(level)))] = position
    if (positions < 0).any():
        raise column.error(positions < 0, f"the fit never met that level; use one of {listing(levels, 20)}")
    return positions


def as_yes_or_number(column: DataColumn) -> Array:
    """(row,) numbers, where yes is 1 and no is 0; NaN for anything else."""
    if column.is_numeric:
        return column.parsed
    words = column.each(lambda text: _LOGICAL.get(text.casefold(), math.nan))
    return np.where(np.isnan(words) & (column.kind == "number"), column.parsed, words)


def as_logical(column: DataColumn) -> Array | None:
    """The column as 0 and 1, if it holds only 0/1, true/false or yes/no."""
    values = as_yes_or_number(column)
    return values if np.isin(values[column.present], (0, 1)).all() else None


def has_code(column: DataColumn, code: str | bool) -> Mask:
    """Where the column holds `code`, however a number or a yes is spelt."""
    if isinstance(code, bool):
        return as_yes_or_number(column) == code
    meant = folded(code)
    return (column.each(lambda text: folded(text) == meant) == 1) | (as_yes_or_number(column) == _number(code))


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return math.nan
