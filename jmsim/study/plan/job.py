"""A job: a scenario and a request, validated, and then put on record in the results folder."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from jmsim.errors import InputError, JmsimError
from jmsim.methods.plugins.code import Script
from jmsim.methods.plugins.loading import Plugins, Sources, load, using
from jmsim.spec.sources.pool_file import anchored
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.study import Settings, Study, load_study
from jmsim.spec.yaml.document import plain
from jmsim.spec.yaml.dumper import Dumper
from jmsim.study.cells.cell import PreparedCell, prepare
from jmsim.study.plan.earlier import EarlierRequests
from jmsim.study.plan.editions import edition
from jmsim.study.plan.placement import Placement
from jmsim.study.plan.planning import planned
from jmsim.study.plan.validation import check_methods, validate
from jmsim.study.shell import command_line, quoted
from jmsim.study.store import files
from jmsim.study.store.plans import Plan, Request
from jmsim.study.store.store import Store

log = logging.getLogger("jmsim")


@dataclass(frozen=True)
class Job:
    study: Study
    cells: list[PreparedCell]
    plan: Plan
    store: Store
    plugins: Plugins
    placement: Placement
    on_record: bool = False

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
        study, loaded = load_study(scenario, settings, methods, replicates), load(plugins)
        cells = list(_prepared(study, loaded))
        code = {method.code.use: method.code for cell in cells for method in cell.methods.values()}
        placement = Placement(out, study.name, study.source, code, frozenset(cell.id for cell in study.cells))
        store, file = placement.find(), study.source.file
        validate(study, cells)
        plan = Plan(
            name=study.name,
            edition=edition(study.source.data),
            file=str(file.absolute()) if file else None,
            request=Request(
                settings=anchored(typed_settings(settings), file),
                methods=tuple(methods or ()),
                replicates=replicates,
                plugins=tuple(dict.fromkeys(str(p.code.path) for p in loaded.values() if isinstance(p.code, Script))),
                functions=tuple(name for name in code if name in loaded and not isinstance(loaded[name].code, Script)),
            ),
            document=study.document,
            cells={cell.cell.id: planned(cell) for cell in cells},
        )
        return cls(study, cells, plan, store, loaded, placement)._in(store)

    @property
    def source(self) -> bytes:
        """The scenario as a file that gives the same edition."""
        return _yaml(self.study.source.data)

    def recorded(self) -> "Job":
        """Make this job's scenario the current one in its folder, which another may have taken since it was loaded."""
        job = self._in(self.placement.take())
        store, earlier = job.store, job.store.read_plans()
        store.update(store.source_path(job.plan), job.source)
        # Later than every plan in sight, even if another machine's clock is ahead.
        now = max([time.time_ns(), *(plan.time + 1 for plan in earlier)])
        for plan in [*job._earlier.revised(earlier), job.plan.model_copy(update={"time": now})]:
            if plan.cells:
                files.write(store.plan_path(plan), plan.model_dump_json(indent=1).encode())
            else:
                files.remove(store.plan_path(plan))
        self.placement.reuse(store, job.plan)
        store.publish(store.scenario, _yaml(job.plan.document))
        return replace(job, on_record=True)

    def record(self) -> None:
        """Record the job, and raise if its folder has changed, for a caller that relies on that folder."""
        if not self.on_record and self.recorded().store.path != self.store.path:
            raise JmsimError(f"another scenario of the same name has just taken {self.store.path}; repeat the command")

    def repeats(self) -> Iterator["Job"]:
        """Jobs that compute again what earlier requests have lost to an upgrade, or to an edit of a plugin.

        A run that asks for part of the study, or for fewer replicates, does no more than it was asked.
        """
        if not self.plan.request.is_plain:
            return
        contents, most = self.store.contents(), self.plan.request.replicates
        lost = [w for s, w in contents.wanted.items() if w.plan.redo and contents.missing(s)]
        for plan in {id(wanted.plan): wanted.plan for wanted in lost}.values():
            of_plan = [w for w in lost if w.plan is plan and (most is None or w.cell.replicates <= most)]
            if not (cells := self._earlier.prepared(plan, of_plan)):
                continue
            options = " ".join(map(quoted, plan.request.shown.arguments()))
            try:
                for cell in cells:
                    check_methods(cell)
            except InputError as error:
                forget = command_line(["jmsim", "clean", self.store.path, "--forget", plan.request.id])
                log.warning(f"What was added by {options} is refused: {error}. To withdraw it:\n  {forget}")
                continue
            log.warning(f"Computing again, with the present code, what was added by {options}")
            yield replace(self, cells=cells, plan=plan)

    @property
    def _earlier(self) -> EarlierRequests:
        return EarlierRequests(self.plan, self.study.source.data, self.plugins, self.store.path)

    def _in(self, store: Store) -> "Job":
        """The job in this results folder, whose name the study takes."""
        name = store.path.name
        update = {"name": name, "folder": os.path.abspath(store.path), "document": self.plan.document | {"name": name}}
        return replace(self, store=store, plan=self.plan.model_copy(update=update))


def _prepared(study: Study, plugins: Plugins) -> Iterator[PreparedCell]:
    for cell in study.cells:
        with study.blame(cell), using(plugins):
            prepared = prepare(cell)
        yield prepared


def typed_settings(settings: Settings) -> tuple[str, ...]:
    """Settings as they are typed after --set."""
    if isinstance(settings, Mapping):
        return tuple(f"{path}={json.dumps(value, ensure_ascii=False)}" for path, value in plain(settings).items())
    return (settings,) if isinstance(settings, str) else tuple(settings)


def _yaml(data: Mapping[str, Any]) -> bytes:
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
