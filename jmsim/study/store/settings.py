"""The settings that tell a study's cells apart."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from jmsim.spec.sources.paths import parse_path
from jmsim.spec.sources.subject_data import withheld
from jmsim.study.store.plans import PlannedSeries

RENAMED = {"truth": "truth.*"}  # The summary has its own column of this name.


def cell_settings(study: Iterable[PlannedSeries]) -> dict[str, dict[str, Any]]:
    """Each cell's value of every setting that any cell was given, where its scenario states one.

    Subject-level data are withheld here too, since a scenario, or an older plan, holds them in full.
    """
    cells: dict[str, dict[str, PlannedSeries]] = {}
    for wanted in study:
        cells.setdefault(wanted.series.cell, {})[wanted.method] = wanted
    given = {cell: given_paths(methods) for cell, methods in cells.items()}
    paths = dict.fromkeys(path for cell_paths in given.values() for path in cell_paths)
    settings: dict[str, dict[str, Any]] = {cell: {} for cell in cells}
    for cell, methods in cells.items():
        for path in paths:
            value = _value(path, methods)
            if path in given[cell] or value is not None:
                settings[cell][RENAMED.get(path, path)] = withheld(parse_path(path), value)
    return settings


def given_paths(methods: Mapping[str, PlannedSeries]) -> list[str]:
    """The settings that `vary` or --set gave a cell with these methods, by label."""
    paths = dict.fromkeys(path for wanted in methods.values() for path in wanted.cell.settings if path != "replicates")
    return [path for path in paths if any(path in wanted.cell.settings for wanted in _concerned(path, methods))]


def _concerned(path: str, methods: Mapping[str, PlannedSeries]) -> list[PlannedSeries]:
    """The series whose plans decide a setting. A method's option is as it was when that method was last asked for."""
    section, *rest = parse_path(path)
    return [methods[rest[0]]] if section == "methods" and rest and rest[0] in methods else list(methods.values())


def _value(path: str, methods: Mapping[str, PlannedSeries]) -> Any:
    concerned = _concerned(path, methods)
    if path == "methods" and any(wanted.plan is not concerned[0].plan for wanted in concerned):
        return {wanted.method: wanted.entry for wanted in concerned}
    latest = max(concerned, key=lambda wanted: (path in wanted.cell.settings, wanted.plan.time))
    return latest.plan.setting(latest.series.cell, path)


def column(values: Sequence[Any]) -> pa.Array:
    """A setting's values as a column: typed if all are alike, and otherwise text as --set would take it."""
    kinds = {type(value) for value in values if value is not None}
    try:
        if kinds and (kinds <= {int, float} or kinds == {bool}):
            return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):
        pass  # A seed may be too long for any column of numbers.
    texts = [v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
    return pa.array(texts, pa.string())
