"""A job: a scenario and a request, validated, and then put on record in the results folder."""

import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from jmsim.errors import InputError
from jmsim.methods.plugins import Plugins, Script, Sources, load, using
from jmsim.spec.document import plain
from jmsim.spec.dumper import Dumper
from jmsim.spec.pool_file import anchored
from jmsim.spec.source import FileOrMapping
from jmsim.spec.study import Settings, Study, load_study
from jmsim.study import files
from jmsim.study.cell import PreparedCell, prepare
from jmsim.study.compute import release, versions
from jmsim.study.pieces import Series
from jmsim.study.plans import Plan, PlannedCell, Request
from jmsim.study.store import Store
from jmsim.study.validation import validate


@dataclass(frozen=True)
class Job:
    study: Study
    cells: list[PreparedCell]
    plan: Plan
    store: Store
    plugins: Plugins

    @classmethod
    def load(
        cls,
        scenario: FileOrMapping,
        out: Path,
        settings: Settings = (),
        methods: Sequence[str] | None = None,
        replicates: int | None = None,
        plugins: Sources = (),
    ) -> "Job":
        """Check every cell and the folder, and change nothing."""
        study = load_study(scenario, settings, methods, replicates)
        store = Store(out / study.name)
        store.check()
        loaded = load(plugins)
        cells = list(_prepared(study, {cell.id for cell in study.cells}, loaded))
        validate(study, cells)
        scripts = dict.fromkeys(str(p.code.path) for p in loaded.values() if isinstance(p.code, Script))
        file = study.source.file
        plan = Plan(
            name=study.name,
            edition=edition(study.source.data),
            file=str(file.absolute()) if file else None,
            request=Request(
                settings=anchored(typed(settings), file),
                methods=tuple(methods or ()),
                replicates=replicates,
                plugins=tuple(scripts),
            ),
            document=study.document,
            cells={cell.cell.id: _planned(cell) for cell in cells},
        )
        return cls(study, cells, plan, store, loaded)

    @property
    def source(self) -> bytes:
        """The scenario as a file that gives the same edition."""
        return _yaml(self.study.source.data)

    def record(self) -> None:
        """Make this job's scenario the study's current one."""
        store, earlier = self.store, self.store.read_plans()
        if not store.manifest.exists():
            store.write_manifest(self.plan.name, versions())
        store.update(store.source_path(self.plan), self.source)
        # Later than every plan in sight, even if another machine's clock is ahead.
        now = max([time.time_ns(), *(plan.time + 1 for plan in earlier)])
        for plan in [*self._kept(earlier), self.plan.model_copy(update={"time": now})]:
            files.write(store.plan_path(plan), plan.model_dump_json(indent=1).encode())
        store.publish(store.path / "scenario.yaml", _yaml(self.study.document))

    def _kept(self, earlier: Sequence[Plan]) -> Iterator[Plan]:
        """Of each request made before the scenario was edited, the part that the edit has not changed."""
        known = {plan.request.id for plan in (*earlier, self.plan) if plan.edition == self.plan.edition}
        requests: dict[str, dict[str, PlannedCell]] = {}
        latest: dict[str, Plan] = {}
        for plan in sorted(earlier, key=lambda plan: plan.time):
            if plan.request.id not in known:
                requests.setdefault(plan.request.id, {}).update(plan.cells)
                latest[plan.request.id] = plan
        for old, before in zip(latest.values(), requests.values(), strict=True):
            try:
                study = load_study(self.study.source.data, old.request.settings, old.request.methods or None)
                prepared = _prepared(study, before, self.plugins)
                cells = {c.cell.id: _shared(_planned(c), before[c.cell.id]) for c in prepared}
            except InputError:
                continue  # The request means nothing for the scenario as it now is.
            if cells := {cell: planned for cell, planned in cells.items() if planned.methods}:
                update = {"request": old.request, "time": old.time, "kept": True, "document": study.document}
                yield self.plan.model_copy(update=update | {"cells": cells})


def edition(scenario: Mapping[str, Any]) -> str:
    """Changes with anything but comments and layout. Order counts, as it does for covariates."""
    return files.digest([json.dumps(scenario), release()])


def series(cell: PreparedCell, label: str) -> Series:
    return Series(cell.cell.id, files.digest([label, cell.methods[label].fingerprint]))


def _prepared(study: Study, ids: Collection[str], plugins: Plugins) -> Iterator[PreparedCell]:
    for cell in study.cells:
        if cell.id in ids:
            with study.blame(cell), using(plugins):
                prepared = prepare(cell)
            yield prepared


def _planned(cell: PreparedCell) -> PlannedCell:
    return PlannedCell(
        settings=cell.cell.settings,
        notes=cell.notes,
        replicates=cell.cell.scenario.replicates,
        level=cell.cell.scenario.level,
        methods={label: series(cell, label).key for label in cell.methods},
        against={
            label: {name: value for name, value in method.against.items() if value != 0}
            for label, method in cell.methods.items()
        },
    )


def _shared(now: PlannedCell, before: PlannedCell) -> PlannedCell:
    methods = {label: key for label, key in now.methods.items() if before.methods.get(label) == key}
    return now.model_copy(update={"methods": methods, "replicates": before.replicates})


def typed(settings: Settings) -> tuple[str, ...]:
    """Settings as they are typed after --set."""
    if isinstance(settings, Mapping):
        return tuple(f"{path}={json.dumps(value, ensure_ascii=False)}" for path, value in plain(settings).items())
    return (settings,) if isinstance(settings, str) else tuple(settings)


def _yaml(data: Mapping[str, Any]) -> bytes:
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
