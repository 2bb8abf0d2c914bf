"""Which scenario files a results folder belongs to. Each has a record in `origins/`."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from jmsim.errors import InputError
from jmsim.spec.sources.source import ScenarioSource
from jmsim.study.store import files
from jmsim.study.store.moves import folder_then, followed, moved_along, same
from jmsim.study.store.plans import Plan, current
from jmsim.study.store.store import Store

LOOKS, PAUSE = 100, 0.05  # How often, and after how many seconds, to look for a record that another job is writing.


class Origin(BaseModel):
    file: str | None  # None for a mapping.
    folder: str  # Where the results were when it was run.
    scenario: str = ""  # The hash of what it said. Empty if that is not known.

    @classmethod
    def of(cls, source: ScenarioSource, store: Store) -> "Origin":
        file = os.path.abspath(source.file) if source.file else None
        return cls(file=file, folder=os.path.abspath(store.path), scenario=content_hash(source.data))

    def place(self, store: Store) -> str | None:
        """Where the file is now. In a copied project that is the copy."""
        place = self.file and followed(self.file, self.folder, store.path)
        if self.file and place == self.file and (moved := moved_along(self.file, self.folder, store.path)) != place:
            # The results alone may have moved, or the whole project, with another file put at its old path.
            place = moved if self._says(moved) and not self._says(place) else place
        return place if place and os.path.isfile(place) else None

    def _says(self, file: str) -> bool:
        """Whether the file has the scenario that was run."""
        return content_hash(content(file) or {}) == self.scenario

    def is_of(self, file: Path | None, store: Store) -> bool:
        """Whether this is the file's record. After a move, a file that has taken the old path is a different one."""
        place = self.place(store) or self.file
        return bool(file and place and same(file, place))

    def path(self, store: Store) -> Path:
        return store.origins / f"{files.digest([self.file, self.folder])}.json"


def content_hash(scenario: Mapping[str, Any]) -> str:
    return files.digest(json.dumps(scenario))


def content(file: str | Path) -> dict[str, Any] | None:
    """What a scenario file says, or None if it cannot be read."""
    try:
        return ScenarioSource.open(file).data
    except InputError:
        return None


def read_origins(store: Store) -> list[Origin]:
    """The folder's records. One from release 0.2.0 or earlier has none, but its plans name their files."""
    return _records(store) or [_from_plan(plan, store) for plan in current(store.read_plans())]


def add_origin(store: Store, source: ScenarioSource) -> None:
    for origin in *read_origins(store), Origin.of(source, store):
        store.update(origin.path(store), origin.model_dump_json(indent=1).encode())


def remove_origin(store: Store, file: Path | None) -> None:
    for origin in _records(store):
        if origin.is_of(file, store):
            files.remove(origin.path(store))


def claim(store: Store) -> bool:
    """Take a folder that seemed vacant. False if another job was quicker, whose record can then be read.

    Of jobs that make one folder at the same moment exactly one succeeds, on any file system.
    """
    try:
        store.origins.mkdir()
    except FileExistsError:
        for _ in range(LOOKS):
            if _records(store):
                return False
            time.sleep(PAUSE)
    return True


def _records(store: Store) -> list[Origin]:
    origins = []
    for path in sorted(store.origins.glob("[!.]*.json")):
        with suppress(files.Vanished, ValidationError):  # The next run of its file writes it again.
            origins.append(Origin.model_validate_json(files.read(path)))
    return origins


def _from_plan(plan: Plan, store: Store) -> Origin:
    if plan.file and Path(plan.file).parent.name == plan.edition:  # It ran the folder's own copy, as `submit` does.
        usual = os.path.abspath(store.path / ".." / ".." / f"{plan.name}.yaml")
        return Origin(file=usual, folder=os.path.abspath(store.path))
    return Origin(file=plan.file, folder=folder_then(plan, store.path))
