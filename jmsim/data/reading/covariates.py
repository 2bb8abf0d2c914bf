"""Read covariates from a table's rows: numbers or factors, fixed or changing."""

from dataclasses import replace

import numpy as np

from jmsim.data.histories import history
from jmsim.data.io.columns import Column
from jmsim.data.reading.layout import Pinned
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.subjects import repeated
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array


def read_covariate(name: str, rows: Rows) -> dict[str, Array]:
    """Its entries in a batch. A factor's levels go in the reading."""
    column, first = rows.columns[name], rows.layout.factors.get(name, ())
    if name in rows.layout.strata and not (first or column.order or rows.layout.pinned):
        column = _as_strata(column, rows)
    if rows.layout.pinned:
        values = _as_pinned(column, rows.layout.pinned, rows)
    elif first or column.order or column.is_text:
        values, levels = column.factor(first)
        if len(levels) < 2:
            raise InputError(f"{rows.reading.source}: {name} is '{levels[0]}' for all; remove its terms")
        rows.reading.levels[name] = levels
    else:
        values = column.numbers(f"correct it or, for a factor, name its reference in data.factors.{name}")
    if name in rows.layout.varying:
        return _history(column, values, rows)
    remedy = "use its baseline value or, if it changes over time, list it in data.varying"
    if name in rows.layout.strata:
        remedy = "a subject stays in one stratum"
    return {name: rows.subjects.single(column, values, remedy)}


def _as_pinned(column: Column, pinned: Pinned, rows: Rows) -> Array:
    if levels := pinned.levels.get(column.name):
        rows.reading.levels[column.name] = levels
        return column.among(levels)
    if column.name in rows.layout.strata:
        return column.among(("0", "1"))
    return column.numbers("it was a number in the fit")


def _as_strata(column: Column, rows: Rows) -> Column:
    """Numbers become levels, but for 0 and 1, which serve as both."""
    if not column.is_numeric:
        return replace(column, order=tuple(column.found))
    numbers = column.numbers()
    if set(np.unique(numbers[column.present])) == {0, 1}:
        return column
    if (key := rows.layout.covariates[column.name])[-1] != "strata":
        problem = f"{column.name} is a number here and a factor in `strata`"
        raise InputError(f"{problem}; make it a factor in both with data.factors.{column.name}", key)
    _, shown = np.unique(numbers, return_index=True)
    return replace(column, order=tuple(column.text(row) for row in shown))


def _history(column: Column, values: Array, rows: Rows) -> dict[str, Array]:
    given = np.flatnonzero(column.present)
    owner, t, values = rows.subjects.of_row[given], rows.times(column.present)[given], values[given]
    later, earlier = repeated(owner, t)
    if (differs := values[later] != values[earlier]).any():
        row, other = given[later[differs][0]], given[earlier[differs][0]]
        problem = f"{column.name} is {column.shown(row)} here and {column.shown(other)} at {column.at(other)}"
        raise InputError(f"{column.at(row)}: {problem}, for one subject and time; keep one")
    if rows.layout.pinned:
        first = rows.subjects.spread_of(np.where(column.present, rows.times(column.present), np.nan))[0]
        rows.reading.known_from = np.maximum(first, rows.reading.known_from)
    return history(column.name, owner, t, values)
