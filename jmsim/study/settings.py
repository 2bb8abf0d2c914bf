"""The settings that tell a study's cells apart."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from jmsim.spec.paths import parse_path
from jmsim.spec.subject_data import withheld
from jmsim.study.plans import Plan, Wanted

RENAMED = {"truth": "truth.*"}  # The summary has its own column of this name.


def cell_settings(study: Iterable[Wanted]) -> dict[str, dict[str, Any]]:
    """Each cell's value of every setting that any cell was given, where its scenario states one.

    Subject-level data are withheld here too, since a scenario, or an older plan, holds them in full.
    """
    given: dict[str, dict[str, Any]] = {}
    plans: dict[str, Plan] = {}
    for wanted in study:
        given.setdefault(wanted.series.cell, {}).update(wanted.cell.settings)
        plans[wanted.series.cell] = wanted.plan
    paths = dict.fromkeys(path for own in given.values() for path in own if path != "replicates")
    found: dict[str, dict[str, Any]] = {cell: {} for cell in given}
    for cell, own in given.items():
        for path in paths:
            value = own[path] if path in own else _implied(path, own, plans[cell].document)
            if path in own or value is not None:
                found[cell][RENAMED.get(path, path)] = withheld(parse_path(path), value)
    return found


def column(values: Sequence[Any]) -> pa.Array:
    """Numbers, truth values or text if all are alike, and otherwise text as --set would take it."""
    kinds = {type(value) for value in values if value is not None}
    try:
        if kinds and (kinds <= {int, float} or kinds == {bool}):
            return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):
        pass  # A seed may be too long for any column of numbers.
    texts = [v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
    return pa.array(texts, pa.string())


def _implied(path: str, own: Mapping[str, Any], document: dict[str, Any]) -> Any:
    """The value at a path that only other cells were given."""
    if any(other.startswith(f"{path}.") for other in own):
        return None
    parent = max((other for other in own if path.startswith(f"{other}.")), key=len, default=None)
    value, rest = (own[parent], path[len(parent) + 1 :]) if parent else (document, path)
    for key in parse_path(rest):
        entries = {str(i): entry for i, entry in enumerate(value)} if isinstance(value, list) else value
        value = entries.get(key) if isinstance(entries, dict) else None
    return value
