"""Find our counterpart of each published row, and measure the difference in Monte Carlo SEs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jmsim.errors import InputError, suggest
from jmsim.report.study.cells import cell_names, full_name, shared_settings
from jmsim.report.study.published import Published
from jmsim.report.study.summary import describe, grouped
from jmsim.study.measures.measures import DENOMINATORS, MEASURES, SHARES, Record
from jmsim.study.results.results import CellInfo, Results

AGREE = 3  # Two simulations agree when they differ by at most this many Monte Carlo SEs.
LISTED = 8  # cells in a message


@dataclass(frozen=True)
class Difference:
    ours: float | None
    ours_mcse: float | None
    theirs: float | None
    theirs_mcse: float | None
    rounding: float = 0.0  # the most by which printing can have moved theirs

    @property
    def z(self) -> float | None:
        """Ours less the nearest value that rounds to theirs, over the Monte Carlo SE of that difference."""
        if self.ours is None or self.theirs is None or self.ours_mcse is None or self.theirs_mcse is None:
            return None
        nearest = min(max(self.ours, self.theirs - self.rounding), self.theirs + self.rounding)
        gap, error = self.ours - nearest, math.hypot(self.ours_mcse, self.theirs_mcse)
        return gap / error if error else math.copysign(math.inf, gap) if gap else 0.0

    @property
    def disagrees(self) -> bool:
        return abs(self.z or 0) > AGREE


@dataclass(frozen=True)
class Comparison:
    published: Published
    ours: Record = field(default_factory=dict)
    differences: Mapping[str, Difference] = field(default_factory=dict)  # by measure
    unmatched: str | None = None  # why we have no counterpart


class _NoMatch(Exception):
    pass


def compare(results: Sequence[Results], published: Sequence[Published]) -> list[Comparison]:
    """One comparison for each published row, in order."""
    records = {study.path: grouped(study.summary.to_pylist(), lambda r: r["cell"]) for study in results}
    ignored = {study.path: ignored_settings(study, published) for study in results}
    comparisons = []
    for row in published:
        try:
            study = _study(row, results)
            record = _record(row, records[study.path].get(_cell(row, study, ignored[study.path]), []))
        except _NoMatch as reason:
            comparisons.append(Comparison(row, unmatched=str(reason)))
            continue
        differences = {name: _difference(name, row, record) for name in MEASURES if name in row.numbers}
        comparisons.append(Comparison(row, record, differences))
    return comparisons


def ignored_settings(study: Results, published: Sequence[Published]) -> dict[str, Any]:
    """What every cell was given alike. A setting that the paper varies still counts: its base is not ours."""
    shared = shared_settings(study.cells)
    varied = {
        full_name(setting.partition("=")[0].strip(), shared)
        for row in published
        if row.study in (None, study.name)
        for setting in row.settings
    }
    return {path: value for path, value in shared.items() if path not in varied}


def _difference(measure: str, row: Published, ours: Record) -> Difference:
    value, theirs = ours[measure], row.numbers[measure]
    errors = ours[f"{measure}_mcse"], _their_mcse(measure, row, ours)
    if measure in SHARES and value is not None and {value, theirs} & {0, 1}:
        # Such a share seems to have no Monte Carlo error, so pool the two, as a test of equal proportions does.
        counts = ours[DENOMINATORS[measure]], row.replicates
        pooled = (value * counts[0] + theirs * counts[1]) / sum(counts)
        errors = _share_mcse(pooled, counts[0]), _share_mcse(pooled, counts[1])
    return Difference(value, errors[0], theirs, errors[1], row.rounding[measure])


def _share_mcse(share: float, count: int) -> float:
    return math.sqrt(share * (1 - share) / count)


def _their_mcse(measure: str, row: Published, ours: Record) -> float | None:
    """As printed; or from what else they print; or else ours, rescaled to their replicates."""
    numbers, n = row.numbers, row.replicates
    if f"{measure}_mcse" in numbers:
        return numbers[f"{measure}_mcse"] or row.rounding[f"{measure}_mcse"]  # 0.00 is small, and not zero.
    if measure in SHARES:
        return _share_mcse(numbers[measure], n)
    if measure == "sample_se":
        return numbers[measure] / math.sqrt(2 * (n - 1))
    if measure in ("estimate", "bias") and "sample_se" in numbers:
        return numbers["sample_se"] / math.sqrt(n)
    error, used = ours[f"{measure}_mcse"], ours[DENOMINATORS.get(measure, "used")]
    return None if error is None else error * math.sqrt(used / n)


def _study(row: Published, results: Sequence[Results]) -> Results:
    candidates = [study for study in results if row.study in (None, study.name)]
    if not candidates:
        raise _NoMatch(f"no study '{row.study}'; {suggest(row.study or '', (s.name for s in results))}")
    if len(candidates) > 1:
        raise _NoMatch("several studies could be meant; name one in the design column, or report on its folder")
    return candidates[0]


def _cell(row: Published, study: Results, ignored: Collection[str]) -> str:
    if not row.theirs["setting"] and len(study.cells) == 1:
        return next(iter(study.cells))
    try:
        wanted = row.parsed_settings()
    except InputError:
        raise _NoMatch(f"the setting '{row.theirs['setting']}' is not path=value") from None
    candidates = [cell for cell, info in study.cells.items() if _is_cell(wanted, info, ignored)]
    if len(candidates) != 1:
        names = list(cell_names(study.cells, ignored).values())
        more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
        problem = f"{study.name} has {'several cells' if candidates else 'no cell'} '{describe(wanted) or 'base'}'"
        raise _NoMatch(f"{problem}; it has {', '.join(map(repr, names[:LISTED]))}{more}")
    return candidates[0]


def _is_cell(wanted: Mapping[str, Any], cell: CellInfo, ignored: Collection[str]) -> bool:
    """A cell given other settings besides, but for a seed or a method's options, is another experiment."""
    full = {full_name(path, cell.settings): value for path, value in wanted.items()}
    given = {path for path in cell.given if path.partition(".")[0] not in ("seed", "methods")}
    return full.items() <= cell.settings.items() and full.keys() >= given.difference(ignored)


def _record(row: Published, records: Sequence[Record]) -> Record:
    methods = grouped(records, lambda record: record["method"])
    if row.method not in methods:
        remedy = suggest(row.method, methods) if methods else "run the cell"
        raise _NoMatch(f"no results of a method '{row.method}'; {remedy}")
    parameters = {record["parameter"]: record for record in methods[row.method]}
    if (name := full_name(row.parameter, parameters)) not in parameters:
        raise _NoMatch(f"{row.method} has no parameter '{name}'; {suggest(name, parameters)}")
    ours, theirs = parameters[name]["truth"], row.numbers.get("truth")
    # A wrong translation usually shows here. The margin is for a truth that was rounded.
    margin = row.rounding.get("truth", 0.0) if theirs and theirs % 1 else 0.0
    if ours is not None and theirs is not None and not math.isclose(ours, theirs, rel_tol=0.05, abs_tol=margin):
        raise _NoMatch(f"their truth is {theirs:g}, but ours of {name} is {ours:g}")
    return parameters[name]
