"""A scenario file and its command-line settings, as a study of validated cells."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jmsim.errors import InputError
from jmsim.spec.fields import show
from jmsim.spec.sources.file_names import forbidden
from jmsim.spec.sources.paths import assign, parse_settings, path_text
from jmsim.spec.sources.pool_file import with_pools
from jmsim.spec.sources.source import Change, FileOrMapping, ScenarioSource
from jmsim.spec.sources.subject_data import withheld
from jmsim.spec.sources.vary import Choice, cross, is_axis_of, override_axis, read_axes
from jmsim.spec.study.methods import method_entries, select_methods
from jmsim.spec.study.scenario import Scenario

Settings = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    id: str
    settings: dict[str, Any]  # by dotted path: what `vary` and `--set` gave it, less any subject-level data
    scenario: Scenario
    varied: Choice = field(default=(), repr=False, compare=False)

    @property
    def description(self) -> str:
        """What sets it apart from the study's other cells."""
        return _describe(self.varied) or "as written"


@dataclass(frozen=True)
class Study:
    name: str
    cells: tuple[Cell, ...]
    document: dict[str, Any]  # plain data from which `load_study` makes the same cells
    source: ScenarioSource = field(repr=False)
    changes: tuple[Change, ...] = field(repr=False)

    def blame(self, cell: Cell | None = None) -> AbstractContextManager[None]:
        """Rewrite an InputError that has a key as "file:line: key: message"."""
        return _blame(self.source, self.changes, cell.varied if cell else ())


def load_study(
    source: FileOrMapping, settings: Settings = (), methods: Sequence[str] | None = None, replicates: int | None = None
) -> Study:
    """Read a scenario. `settings`, `methods` and `replicates` override what it says."""
    origin = ScenarioSource.open(source)
    changes = read_changes(settings, origin.file)
    count = () if replicates is None else read_changes({"replicates": replicates})
    with origin.blame(changes + count):
        base, choices = _resolve(origin.data, changes + count)
        name = _name(base.get("name"), origin)
    cells: dict[str, Cell] = {}
    for choice in choices:
        with _blame(origin, changes + count, choice):
            document = apply(base, choice)
            scenario = Scenario.read(select_methods(document, methods) if methods else document)
            given = _shown(choice)
            given |= {text: value for text, value in _shown(filter(_is_setting, changes)).items() if text not in given}
            cell = Cell(_identify(scenario, choice), given, scenario, choice)
            if cell.id in cells:
                twin = cells[cell.id].description
                raise InputError(f"repeats the data of the cell {twin}; remove one", ("vary",))
            cells[cell.id] = cell
    document = (select_methods(base, methods) if methods else base) | {"name": name}
    if any(choices):
        document["vary"] = [{path_text(c.path): c.value for c in choice} for choice in choices]
    return Study(name, tuple(cells.values()), document, origin, changes + count)


def read_changes(settings: Settings, scenario: Path | None = None) -> tuple[Change, ...]:
    """What `--set` asks for. A pool's path starts from the scenario's folder here too."""
    return tuple(Change(path, with_pools(path, value, scenario)) for path, value in parse_settings(settings))


def apply(document: dict[str, Any], changes: Sequence[Change]) -> dict[str, Any]:
    for change in changes:
        if change.path[0] == "methods" and len(change.path) > 1:
            document = document | {"methods": method_entries(document.get("methods"))}
        for part in change.written_out(document):
            document = assign(document, part.path, part.value)
    return document


def _is_setting(change: Change) -> bool:
    return change.path[0] not in ("name", "vary")


def _resolve(data: dict[str, Any], changes: Sequence[Change]) -> tuple[dict[str, Any], list[Choice]]:
    """The file's data with `--set` applied and without `vary`, and each cell's own changes."""
    for change in changes:
        if change.path[0] == "vary":
            listed = isinstance(data.get("vary"), list)
            data = assign(data, change.path if listed else change.as_varied or change.path, change.value)
    axes = read_axes(data.get("vary"))
    base = {key: value for key, value in data.items() if key != "vary"}
    for change in changes:
        if change.path[0] != "vary":
            axes = [override_axis(axis, change, base) for axis in axes]
            if not any(is_axis_of(axis, change.path) for axis in axes):
                base = apply(base, [change])
    return base, cross(axes)


def _name(written: Any, source: ScenarioSource) -> str:
    """The study's name, which is also that of its results folder."""
    name = str(written) if written is not None else source.file.stem if source.file else "study"
    plain = name.isprintable() and name.strip() and not set(name) & set("/\\") and name[0] != "."
    if not plain or len(name.encode()) > 100:
        remedy = "give a short `name` that has no slashes and does not start with a dot"
        raise InputError(f"{show(name)} cannot name a folder; {remedy}", ("name",))
    if problem := forbidden(name):
        raise InputError(f"{show(name)} cannot name a folder: {problem}; give another `name`", ("name",))
    return name


def _identify(scenario: Scenario, choice: Choice) -> str:
    settings = scenario.data_settings()
    # Cells that vary a method's option share their data, and must still be told apart.
    for change in choice:
        if change.path == ("level",) or (change.path[0] == "methods" and len(change.path) > 1):
            settings[path_text(change.path)] = change.value
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def _shown(changes: Iterable[Change]) -> dict[str, Any]:
    return {path_text(change.path): withheld(change.path, change.value) for change in changes}


def _describe(choice: Choice) -> str:
    return ", ".join(f"{text}={show(value)}" for text, value in _shown(choice).items())


def _blame(source: ScenarioSource, changes: Sequence[Change], choice: Choice) -> AbstractContextManager[None]:
    return source.blame([*choice, *changes], f" (in the cell {_describe(choice)})" if choice else "")
