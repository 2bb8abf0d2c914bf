"""Short names for a study's cells, and the settings that tell them apart."""

from collections.abc import Collection, Mapping
from typing import Any

from jmsim.report.study.records import as_typed, describe
from jmsim.study.results.summaries import CellInfo

Cells = Mapping[str, CellInfo]
UNSET = "as written"


def shared_settings(cells: Cells) -> dict[str, Any]:
    """The settings that every cell was given alike, as by a --set on the whole study."""
    given = [{path: info.settings[path] for path in info.given} for info in cells.values()]
    return {
        path: value
        for first in given[:1]
        for path, value in first.items()
        if all(path in settings and settings[path] == value for settings in given)
    }


def cell_names(cells: Cells, ignored: Collection[str]) -> dict[str, str]:
    """A name for each cell from the settings that it alone was given, with their paths shortened."""
    short = short_paths({path for info in cells.values() for path in info.given})
    words = {path: brief_values(cells, path) for path in short}

    def name(info: CellInfo) -> str:
        paths = (path for path in info.given if path not in ignored)
        return describe({short[path]: words[path][value_in(info, path)] for path in paths}) or "base"

    return {cell: name(info) for cell, info in cells.items()}


def brief_values(cells: Cells, path: str) -> dict[str, str]:
    """A word for each value of a setting: a mapping's type or first key, if that tells it from the others."""
    words = {}
    for info in cells.values():
        text, value = value_in(info, path), info.settings.get(path)
        words[text] = str(value.get("type", next(iter(value)))) if value and isinstance(value, dict) else text
    return words if len(set(words.values())) == len(words) > 1 else {text: text for text in words}


def short_paths(paths: Collection[str]) -> dict[str, str]:
    """`N` for `design.N`, unless that would confuse two paths."""
    cut = {}
    for path in paths:
        section, _, rest = path.partition(".")
        cut[path] = rest if rest and section in ("design", "truth", "model", "departures") else path
    return cut if len(set(cut.values())) == len(cut) else {path: path for path in paths}


def factors(cells: Cells) -> dict[str, list[str]]:
    """The values of each setting that varies: numbers in rising order, others as they first appear."""
    varied = {}
    for path in dict.fromkeys(path for info in cells.values() for path in info.settings):
        values = list(dict.fromkeys(value_in(info, path) for info in cells.values()))
        if len(values) > 1:
            numeric = all(as_number(value) is not None for value in values)
            varied[path] = sorted(values, key=float) if numeric else values
    return varied


def value_in(cell: CellInfo, path: str) -> str:
    return as_typed(cell.settings.get(path, UNSET))


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def full_name(name: str, known: Collection[str]) -> str:
    """`N` stands for `design.N` when no other dotted name ends that way."""
    candidates = [other for other in known if other.endswith(f".{name}")]
    return candidates[0] if name not in known and len(candidates) == 1 else name
