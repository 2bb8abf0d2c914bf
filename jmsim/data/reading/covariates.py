"""Read covariates from a table's rows: numbers or factors, fixed or changing."""

from dataclasses import replace

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.data.io.columns import DataColumn
from jmsim.data.reading.expressions import check_units
from jmsim.data.reading.layout import Pinned
from jmsim.data.reading.levels import among, as_factor
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.subjects import repeated
from jmsim.errors import InputError, remedied_by
from jmsim.numerics.arrays import Array, Mask


def changing_covariates(rows: Rows) -> set[str]:
    """The covariates declared to change and, unless a fit has settled them, those that differ between intervals."""
    free = _may_change(rows)
    return {*rows.layout.varying, *(name for name in free if rows.subjects.varies(rows.columns[name]).any())}


def _may_change(rows: Rows) -> list[str]:
    layout = rows.layout
    if layout.pinned or not rows.times.intervals:
        return []
    fixed = {*layout.strata, *((layout.cluster.name, layout.cluster.zygosity) if layout.cluster else ())}
    return [name for name in layout.covariates if name not in fixed]


def require_first_values(rows: Rows) -> None:
    """Refuse a covariate that changes and is unknown when a subject's follow-up starts.

    Carrying a later value back would give an exposure that the subject had to survive to reach (immortal time bias),
    and leaving such subjects out would bias the fit too. A table that is read for an earlier fit is left to the
    command, which knows from when it needs the values.
    """
    layout, intervals = rows.layout, rows.times.intervals
    if layout.pinned:
        return
    on_intervals = [n for n in _may_change(rows) if intervals and rows.columns[n].present[intervals.rows].any()]
    for name in sorted(changing_covariates(rows).union(on_intervals)):
        if (late := _first_known(rows.columns[name], rows) > _first_needed(name, rows)).any():
            problem = f"{name} is unknown at the start of follow-up for {rows.subjects.naming(late)}"
            remedy = "a later value is not carried back, so give one for that time, such as 0 before a treatment"
            raise InputError(f"{rows.reading.source}: {problem}; {remedy}")


def _first_known(column: DataColumn, rows: Rows) -> Array:
    return rows.subjects.range_of(np.where(column.present, rows.change_times(column.present), np.nan))[0]


def _first_needed(name: str, rows: Rows) -> Array:
    """(subject,) when the covariate is first needed: at entry, or at any earlier measurement if a marker has it."""
    layout = rows.layout
    start = rows.times.entry if layout.events else np.full(len(rows.subjects), np.inf)
    if "markers" not in layout.covariates[name][:2]:
        return start
    responses = {part for marker in layout.markers.values() for part in layout.columns_of(marker.response)}
    measured: Mask = np.any([rows.columns[part].present for part in responses], axis=0)
    return np.fmin(start, rows.subjects.range_of(np.where(measured, rows.times.t, np.nan))[0])


def read_covariate(name: str, rows: Rows, changing: bool) -> Covariates:
    """One covariate's values or history. A factor's levels go in the reading."""
    column, first = rows.columns[name], rows.layout.factors.get(name, ())
    if name in rows.layout.strata and not (first or column.order or rows.layout.pinned):
        column = _as_strata(column, rows)
    if rows.layout.pinned:
        values = _as_pinned(column, rows.layout.pinned, rows)
    elif first or column.order or column.is_text:
        values, levels = as_factor(column, first)
        if len(levels) < 2:
            raise InputError(f"{rows.reading.source}: {name} is '{levels[0]}' for all; remove its terms")
        rows.reading.levels[name] = levels
    else:
        values = _numbers(column, rows, f"correct it or, for a factor, name its reference in data.factors.{name}")
    if changing:
        return _history(column, values, rows)
    setting: str | None = "varying"
    remedy = "use its baseline value or, if it changes over time, list it in data.varying"
    if name in rows.layout.strata:
        setting, remedy = None, "a subject stays in one stratum"
    with remedied_by(setting):
        return Covariates({name: rows.subjects.single(column, values, remedy)})


def _numbers(column: DataColumn, rows: Rows, remedy: str) -> Array:
    """(row,) a numeric covariate. Dates are days, which the model's terms may use only in differences."""
    for term in (term for term in rows.layout.terms if column.name in term.names and column.kind != "number"):
        columns = {name: rows.columns[name] for name in term.names if name in rows.layout.covariates}
        check_units(term, columns, rows.reading)
    return column.amounts(remedy=remedy)


def _as_pinned(column: DataColumn, pinned: Pinned, rows: Rows) -> Array:
    if levels := pinned.levels.get(column.name):
        rows.reading.levels[column.name] = levels
        return among(column, levels)
    if column.name in rows.layout.strata:
        return among(column, ("0", "1"))
    return _numbers(column, rows, "it was a number in the fit")


def _as_strata(column: DataColumn, rows: Rows) -> DataColumn:
    """The column as a factor. Numbers become levels, except 0 and 1, which serve as both."""
    if not column.is_numeric:
        return replace(column, order=tuple(column.sorted_labels))
    numbers = column.numbers()
    if set(np.unique(numbers[column.present])) == {0, 1}:
        return column
    if (key := rows.layout.covariates[column.name])[-1] != "strata":
        problem = f"{column.name} is a number here and a factor in `strata`"
        raise InputError(f"{problem}; make it a factor in both with data.factors.{column.name}", key, setting="factors")
    _, shown = np.unique(numbers, return_index=True)
    return replace(column, order=tuple(column.text(row) for row in shown))


def _history(column: DataColumn, values: Array, rows: Rows) -> Covariates:
    given = np.flatnonzero(column.present)
    owner, t, values = rows.subjects.of_row[given], rows.change_times(column.present)[given], values[given]
    later, earlier = repeated(owner, t)
    if (differs := values[later] != values[earlier]).any():
        row, other = given[later[differs][0]], given[earlier[differs][0]]
        subject_id = rows.subjects.ids[rows.subjects.of_row[row]]
        problem = f"{column.name} is {column.shown(row)} here and {column.shown(other)} at {column.at(other)}"
        raise InputError(f"{column.at(row)}: {problem}, for one subject and time, of id {subject_id}; keep one")
    if rows.layout.pinned:
        rows.reading.known_from = np.maximum(_first_known(column, rows), rows.reading.known_from)
    elif column.name not in rows.layout.varying:
        rows.reading.tell(f"{column.name} differs between a subject's intervals, so is taken to change over time.")
    return Covariates.history(column.name, owner, t, values)
