"""Finding the study's counterpart of each published row."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jmsim.errors import InputError, suggest
from jmsim.report.study.cells import cell_names, full_name, shared_settings
from jmsim.report.study.published import PublishedRow
from jmsim.report.study.records import describe, grouped
from jmsim.study.measures.agreement import Difference, difference
from jmsim.study.measures.measures import MEASURES, Record
from jmsim.study.results.results import Results
from jmsim.study.results.summaries import CellInfo

LISTED = 8  # cells in a message


@dataclass(frozen=True)
class RowComparison:
    """A published row, and its counterpart in the study."""

    published: PublishedRow
    record: Record = field(default_factory=dict)  # the study's row of the summary
    differences: Mapping[str, Difference] = field(default_factory=dict)  # by measure
    unmatched: str | None = None  # why the study has no counterpart


class _NoMatch(Exception):
    pass


def compare(results: Sequence[Results], published: Sequence[PublishedRow]) -> list[RowComparison]:
    """One comparison for each published row, in order."""
    records = {study.path: grouped(study.summary.to_pylist(), lambda r: r["cell"]) for study in results}
    ignored = {study.path: ignored_settings(study, published) for study in results}
    comparisons = []
    for row in published:
        try:
            study = _study(row, results)
            record = _record(row, records[study.path].get(_cell(row, study, ignored[study.path]), []))
        except _NoMatch as reason:
            comparisons.append(RowComparison(row, unmatched=str(reason)))
            continue
        differences = {name: difference(name, record, row) for name in MEASURES if name in row.numbers}
        comparisons.append(RowComparison(row, record, differences))
    return comparisons


def ignored_settings(study: Results, published: Sequence[PublishedRow]) -> dict[str, Any]:
    """The settings that every cell was given alike, except any that the paper varies, whose base is another cell."""
    shared = shared_settings(study.cells)
    varied = {
        full_name(setting.partition("=")[0].strip(), shared)
        for row in published
        if row.study in (None, study.name)
        for setting in row.settings
    }
    return {path: value for path, value in shared.items() if path not in varied}


def _study(row: PublishedRow, results: Sequence[Results]) -> Results:
    candidates = [study for study in results if row.study in (None, study.name)]
    if not candidates:
        raise _NoMatch(f"no study '{row.study}'; {suggest(row.study or '', (s.name for s in results))}")
    if len(candidates) > 1:
        raise _NoMatch("several studies could be meant; name one in the design column, or report on its folder")
    return candidates[0]


def _cell(row: PublishedRow, study: Results, ignored: Collection[str]) -> str:
    if not row.printed["setting"] and len(study.cells) == 1:
        return next(iter(study.cells))
    try:
        wanted = row.parsed_settings()
    except InputError:
        raise _NoMatch(f"the setting '{row.printed['setting']}' is not path=value") from None
    candidates = [cell for cell, info in study.cells.items() if _is_cell(wanted, info, ignored)]
    if len(candidates) != 1:
        names = list(cell_names(study.cells, ignored).values())
        more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
        problem = f"{study.name} has {'several cells' if candidates else 'no cell'} '{describe(wanted) or 'base'}'"
        raise _NoMatch(f"{problem}; it has {', '.join(map(repr, names[:LISTED]))}{more}")
    return candidates[0]


def _is_cell(wanted: Mapping[str, Any], cell: CellInfo, ignored: Collection[str]) -> bool:
    """Whether the cell was given these settings and no others, apart from a seed or a method's options."""
    full = {full_name(path, cell.settings): value for path, value in wanted.items()}
    given = {path for path in cell.given if path.partition(".")[0] not in ("seed", "methods")}
    return full.items() <= cell.settings.items() and full.keys() >= given.difference(ignored)


def _record(row: PublishedRow, records: Sequence[Record]) -> Record:
    methods = grouped(records, lambda record: record["method"])
    if row.method not in methods:
        remedy = suggest(row.method, methods) if methods else "run the cell"
        raise _NoMatch(f"no results of a method '{row.method}'; {remedy}")
    parameters = {record["parameter"]: record for record in methods[row.method]}
    if (name := full_name(row.parameter, parameters)) not in parameters:
        raise _NoMatch(f"{row.method} has no parameter '{name}'; {suggest(name, parameters)}")
    truth, printed = parameters[name]["truth"], row.numbers.get("truth")
    # A wrong translation usually shows here. The margin is for a truth that was rounded.
    margin = row.rounding.get("truth", 0.0) if printed and printed % 1 else 0.0
    if truth is not None and printed is not None and not math.isclose(truth, printed, rel_tol=0.05, abs_tol=margin):
        raise _NoMatch(f"their truth is {printed:g}, but ours of {name} is {truth:g}")
    return parameters[name]
