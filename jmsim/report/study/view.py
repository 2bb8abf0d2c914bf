"""The selected part of a stored study, or of another program's table, in one form."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.errors import InputError, suggest
from jmsim.report.study.cells import Cells, cell_names, shared_settings
from jmsim.report.study.ordering import in_order
from jmsim.report.study.records import describe, grouped
from jmsim.report.study.selection import ResultSelection, chosen_cells, named
from jmsim.study.measures.common import may_differ, on_common, with_common, without_common
from jmsim.study.measures.groups import Groups
from jmsim.study.measures.measures import Record, summarize
from jmsim.study.measures.paired import keep_common, with_gain
from jmsim.study.results.results import Results
from jmsim.study.results.summaries import CellInfo, compared_on_common

UNNAMED = "Parameter"  # of a table that has no such column
KEYS = ("method", "parameter")
NOTHING = "no results have that parameter, method and cell together; leave out one of the filters"


@dataclass(frozen=True)
class View:
    name: str
    summary: pa.Table
    records: Sequence[Record]  # the summary's rows, each with a parameter and a key of `cells`
    cells: Cells
    names: dict[str, str]  # of the cells
    rows: Callable[[str], pa.Table]  # a cell's estimates
    stored: Results | None = None  # with the same summary and cells

    @cached_property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(record["method"] for record in self.records))

    @cached_property
    def parameters(self) -> dict[str, list[Record]]:
        """The records of each parameter, associations first."""
        groups = grouped(self.records, lambda record: record["parameter"])
        return {name: groups[name] for name in in_order(groups)}


def view_studies(results: Sequence[Results], selection: ResultSelection) -> list[View]:
    """A filter must match in some study, and studies in which it matches nothing are left out."""
    methods, parameters = _kept([study.summary for study in results], selection)
    chosen = chosen_cells(selection.cells, [study.cells for study in results])
    views = [
        _view_study(study, cells, methods, parameters, selection) for study, cells in zip(results, chosen, strict=True)
    ]
    if selection.parameters or selection.methods or selection.cells:
        views = [view for view in views if view.records]
        if not views:
            raise InputError(NOTHING)
    return views


def view_table(name: str, estimates: pa.Table, by: Sequence[str], level: float, selection: ResultSelection) -> View:
    """Summarise estimates in groups of `by`. Its columns other than the method and parameter define the cells."""
    keys = [key for key in by if key not in KEYS]
    if "parameter" not in by:
        estimates = estimates.append_column("parameter", pa.repeat(UNNAMED, len(estimates)))
    methods, parameters = _kept([estimates], selection)
    settings = estimates.select(keys).take(Groups.of(estimates, keys).first).to_pylist() if keys else [{}]
    every = {describe(values): CellInfo(values, selection.notes, None, 0, tuple(keys), level) for values in settings}
    (cells,) = chosen_cells(selection.cells, [every])
    wanted = np.array([describe(values) in cells for values in settings])[Groups.of(estimates, keys).group]
    estimates = _prepared(estimates.filter(wanted), by, methods, selection)
    summary = _among(_measured(estimates, by, level, selection), method=methods)
    if "parameter" in by:
        summary = _among(summary, parameter=parameters)
    if not len(summary):
        raise InputError(NOTHING)
    if not selection.common and may_differ(summary, by).any():
        summary = with_common(summary, by, on_common(_among(estimates, method=methods), by, level))
    records = [
        {"parameter": UNNAMED} | record | {"cell": describe({key: record[key] for key in keys})}
        for record in summary.to_pylist()
    ]

    def rows(cell: str) -> pa.Table:
        return _among(estimates, **{key: [value] for key, value in cells[cell].settings.items()})

    return View(name, summary, records, cells, cell_names(every, shared_settings(every)), rows)


def _view_study(
    study: Results, cells: Cells, methods: Collection[str], parameters: Collection[str], selection: ResultSelection
) -> View:
    def rows(cell: str) -> pa.Table:
        return _prepared(study.rows.read(cell), KEYS, methods, selection)

    summary = _among(study.summary, cell=cells)
    if (selection.common or selection.reference) and len(summary):
        heads = summary.select(["scenario", "cell", *study.settings]).take(Groups.of(summary, ["cell"]).first)
        parts = [_measured(rows(c), KEYS, cells[c].level, selection) for c in heads["cell"].to_pylist()]
        heads, body = heads.take(np.repeat(np.arange(len(parts)), list(map(len, parts)))), pa.concat_tables(parts)
        summary = pa.table([*heads.columns, *body.columns], [*heads.column_names, *body.column_names])
    summary = _among(summary, method=methods, parameter=parameters)
    if not selection.common and (selection.methods or selection.reference):  # What is common depends on the methods.
        summary = compared_on_common(without_common(summary), study.cells, study.rows)
    noted = {cell: replace(info, notes=info.notes + selection.notes) for cell, info in cells.items()}
    names = cell_names(study.cells, shared_settings(study.cells))
    selected = replace(study, summary=summary, cells=noted)
    return View(study.name, summary, summary.to_pylist(), noted, names, rows, selected)


def _kept(tables: Sequence[pa.Table], selection: ResultSelection) -> tuple[set[str], set[str]]:
    """The methods and the parameters that are asked for."""
    methods, parameters = (
        dict.fromkeys(name for table in tables for name in pc.unique(table[key]).to_pylist()) for key in KEYS
    )
    if (reference := selection.reference) is not None and reference not in methods:
        raise InputError(f"the reference '{reference}' is not one of the methods; {suggest(reference, methods)}")
    return named("method", selection.methods, methods), named("parameter", selection.parameters, parameters)


def _prepared(rows: pa.Table, by: Sequence[str], methods: Collection[str], selection: ResultSelection) -> pa.Table:
    rows = _among(rows, method=[*methods, *filter(None, [selection.reference])])
    return keep_common(rows, by) if selection.common else rows


def _measured(rows: pa.Table, by: Sequence[str], level: float, selection: ResultSelection) -> pa.Table:
    summary = summarize(rows, level, by)
    return with_gain(summary, rows, by, selection.reference) if selection.reference else summary


def _among(table: pa.Table, /, **allowed: Collection[str]) -> pa.Table:
    for name, values in allowed.items():
        table = table.filter(pc.is_in(table[name], pa.array(list(values), pa.string())))
    return table
