"""The folder in which a scenario is stored.

That is `out/<name>`, unless it holds another scenario of the same name. Then it is `out/<name>+<hash>`, so that the
two never displace each other. docs/results.md has the rules.
"""

import glob
import itertools
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jmsim.errors import InputError
from jmsim.spec.sources.source import ScenarioSource
from jmsim.spec.study.study import load_study
from jmsim.study.plan.compute import versions
from jmsim.study.plan.editions import edition, only_adds
from jmsim.study.store import files
from jmsim.study.store.code import CodeVersion
from jmsim.study.store.moves import same
from jmsim.study.store.origins import Origin, add_origin, claim, content, content_hash, read_origins, remove_origin
from jmsim.study.store.pieces import Series
from jmsim.study.store.plans import Plan, current, latest_code
from jmsim.study.store.store import Store

DIGITS = 6

log = logging.getLogger("jmsim")


def given_name(folder_name: str) -> str:
    """The name without any hash that sets it apart."""
    return re.sub(rf"\+[0-9a-f]{{{DIGITS}}}$", "", folder_name)


@dataclass(frozen=True)
class Placement:
    out: Path
    name: str
    source: ScenarioSource
    code: Mapping[str, CodeVersion]  # Of the methods that are to run, by `use`.
    cells: frozenset[str]  # The ids of those that are to run.

    def find(self) -> Store:
        """The folder that the scenario would take. Nothing is changed."""
        return self._choose(self._folders()).store

    def take(self) -> Store:
        """Find the folder, and record that it is this scenario's."""
        while True:
            folders = self._folders()
            chosen = self._choose(folders)
            store = chosen.store
            if not store.manifest.exists():
                store.write_manifest(store.path.name, versions())
            if chosen.holds_the_file:
                return store
            if chosen.origins or claim(store):
                break
        add_origin(store, self.source)
        for folder in folders:
            if folder is not chosen:
                remove_origin(folder.store, self.source.file)
        if not chosen.origins and store.path.name != self.name:
            log.warning(
                f"{self.out / self.name} holds another scenario of the same name, so this one is stored in "
                f"{store.path}. To choose its folder, give it a `name`"
            )
        return store

    def reuse(self, store: Store, plan: Plan) -> None:
        """Copy in what other scenarios of this name have computed of the plan: equal keys mean equal results."""
        others = [Store(path, writes=False) for path in self._paths() if path.is_dir() and path != store.path]
        asked = {
            Series(cell, key): planned.replicates
            for cell, planned in plan.cells.items()
            for key in planned.methods.values()
        }
        lacking = asked.keys() - store.pieces().keys() if others else set()
        for other in others:
            stored = other.pieces()
            for series in lacking & stored.keys():
                for piece in (piece for piece in stored[series] if piece.replicates[-1] <= asked[series]):
                    with suppress(files.Damaged, files.Vanished):
                        files.write_in_data_set(store.estimates / piece.path.name, piece.content())
                        lacking.discard(series)

    def _paths(self) -> list[Path]:
        return [self.out / self.name, *sorted(self.out.glob(f"{glob.escape(self.name)}+{'[0-9a-f]' * DIGITS}"))]

    def _folders(self) -> list["_Folder"]:
        return list(map(self._folder, self._paths()))

    def _folder(self, path: Path) -> "_Folder":
        store = Store(path)
        store.check()
        return _Folder(store, read_origins(store), self)

    def _choose(self, folders: list["_Folder"]) -> "_Folder":
        hashes = (files.digest([content_hash(self.source.data), n])[:DIGITS] for n in itertools.count())
        further = (self._folder(self.out / f"{self.name}+{text}") for text in hashes)
        return next(
            itertools.chain(
                (folder for folder in folders if folder.holds_the_file),
                (folder for folder in folders if folder.belongs_to_the_file),
                (folder for folder in folders if folder.holds_the_same_study),
                (folder for folder in folders if folder.can_be_continued),
                # Another shard may have taken one of these since they were listed.
                (f for f in itertools.chain(folders[:1], further) if not f.origins or f.holds_the_same_study),
            )
        )


@dataclass(frozen=True)
class _Folder:
    """A results folder, and how it stands to a scenario."""

    store: Store
    origins: list[Origin]
    placement: Placement

    @property
    def source(self) -> ScenarioSource:
        return self.placement.source

    @property
    def holds_the_file(self) -> bool:
        """Whether the scenario is one of the folder's own copies."""
        if self.source.file is None or not self.store.is_study():
            return False
        file = self.source.file.resolve()
        return same(file, self.store.scenario) or same(file.parent.parent, self.store.plans)

    @property
    def belongs_to_the_file(self) -> bool:
        """Whether the folder is this file's, and no other file that lacks its edits shares the results."""
        if not any(origin.is_of(self.source.file, self.store) for origin in self.origins):
            return False
        if self._has_rival_plugins:
            return False
        return all(content(file) == self.source.data for file in self._other_files) or self._holds_the_scenario

    @property
    def holds_the_same_study(self) -> bool:
        """Whether it has this scenario and these plugins, as it does for a shard in another checkout."""
        return self._holds_the_scenario and not self._has_rival_plugins

    @property
    def _has_rival_plugins(self) -> bool:
        """Whether another file has results here from another version of a plugin that is to run."""
        stored = latest_code(self._plans)
        differs = any(stored.get(use, code).digest != code.digest for use, code in self.placement.code.items())
        return differs and bool(self._other_files)

    @property
    def can_be_continued(self) -> bool:
        """Whether the scenario only adds to a study whose file has gone, or a mapping to a mapping's study."""
        of_a_file = any(origin.file for origin in self.origins)
        shares_a_cell = any(not self.placement.cells.isdisjoint(plan.cells) for plan in self._plans)
        if self._other_files or of_a_file != bool(self.source.file) or not shares_a_cell or self._scenario is None:
            return False
        try:
            return only_adds(load_study(self._scenario), load_study(self.source.data))
        except InputError:  # One of them is whole only with --set.
            return False

    @property
    def _holds_the_scenario(self) -> bool:
        wanted = content_hash(self.source.data)
        if not self._plans:  # The job that took the folder has not got so far.
            return any(origin.scenario == wanted for origin in self.origins)
        if self._plans[-1].edition == edition(self.source.data):
            return True
        # Another release gives another edition. The records spare reading the scenario of every folder of this name.
        possible = any(origin.scenario in ("", wanted) for origin in self.origins)
        return possible and content_hash(self._scenario or {}) == wanted

    @cached_property
    def _other_files(self) -> list[str]:
        places = (origin.place(self.store) for origin in self.origins if not origin.is_of(self.source.file, self.store))
        return list(filter(None, places))

    @cached_property
    def _plans(self) -> list[Plan]:
        return current(self.store.read_plans())

    @cached_property
    def _scenario(self) -> dict[str, Any] | None:
        return content(self.store.source_path(self._plans[-1])) if self._plans else None
