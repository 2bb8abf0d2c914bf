"""What becomes of a study's earlier requests when the scenario, a pool or the code changes.

What an edit of the scenario or of a pool has changed leaves the study. What only the code has changed, by an upgrade
or an edit of a plugin, stays in it, and must be computed again.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jmsim.errors import InputError
from jmsim.methods.plugins.code import Script
from jmsim.methods.plugins.loading import Plugins, using
from jmsim.spec.study.study import Cell, Study, load_study
from jmsim.study.cells.cell import PreparedCell, code_of, is_available, prepare_methods
from jmsim.study.plan.editions import same_analysis
from jmsim.study.plan.planning import planned, series
from jmsim.study.store.moves import folder_then, request_now
from jmsim.study.store.plans import Plan, PlannedCell, PlannedSeries, Request


@dataclass(frozen=True)
class EarlierRequests:
    """Earlier requests, as a new job sees them."""

    plan: Plan  # The new job's.
    scenario: Mapping[str, Any]  # As it is written now.
    plugins: Plugins
    folder: Path

    def revised(self, plans: Sequence[Plan]) -> list[Plan]:
        """The plans to write: one for each request that this edition lacks, and any of its own that are stale.

        A plan has no cells if nothing is left of its request.
        """
        # A kept plan has the time of its request, so editions are put in the order in which they were last run.
        last_run = {plan.edition: plan.time for plan in sorted(plans, key=lambda plan: plan.time)}
        plans = sorted(plans, key=lambda plan: (last_run[plan.edition], plan.time))
        present = [plan for plan in plans if plan.edition == self.plan.edition]
        known = {plan.request.id for plan in (*present, self.plan)}
        histories: dict[str, list[Plan]] = {}
        for plan in plans:
            if plan.request.id not in known:
                histories.setdefault(plan.request.id, []).append(plan)
        with using(self.plugins):
            kept = (self._revised(history, kept=True) for history in histories.values())
            stale = (plan for plan in present if self._is_stale(plan))
            rewritten = (self._revised([plan], plan.kept) for plan in stale)
            return list(filter(None, [*kept, *rewritten]))

    def prepared(self, plan: Plan, wanted: Sequence[PlannedSeries]) -> list[PreparedCell]:
        """Cells that compute these series of a plan, as far as the code for them is at hand."""
        cells, keys = [], {entry.series for entry in wanted}
        with using(self.plugins), suppress(InputError):
            for cell in load_study(plan.document).cells:
                labels = [w.method for w in wanted if w.series.cell == cell.id]
                if not (labels := [label for label in labels if is_available(cell.scenario.methods[label].use)]):
                    continue
                scenario = replace(cell.scenario, replicates=plan.cells[cell.id].replicates)
                ready = prepare_methods(replace(cell, scenario=scenario), labels)
                if methods := {label: ready.methods[label] for label in labels if series(ready, label) in keys}:
                    cells.append(replace(ready, methods=methods))
        return cells

    def _is_stale(self, plan: Plan) -> bool:
        """Whether a plan of this edition is out of date. An edition covers neither code nor a pool named by --set."""
        if plan.request.id == self.plan.request.id and not plan.kept:
            return False  # The new job's plan replaces it.
        cells = plan.cells.values()
        if any(cell.methods.keys() - cell.code.keys() for cell in cells):
            return True
        for code in {code for cell in cells for code in cell.code.values()}:
            with suppress(InputError):  # An installed method that cannot be loaded says nothing of its results.
                if is_available(code.use) and code != code_of(code.use, code.prediction is not None):
                    return True
        if any("pool" in setting for setting in plan.request.settings) and (study := self._study(plan)):
            return not plan.cells.keys() <= {cell.id for cell in study.cells}
        return False

    def _study(self, plan: Plan) -> Study | None:
        """The study that the plan's request asks for now. None if the request does not suit the present scenario."""
        request = request_now(plan, self.folder)
        try:
            return load_study(self.scenario, request.settings, request.methods or None)
        except InputError:
            return None

    def _revised(self, history: Sequence[Plan], kept: bool) -> Plan | None:
        """One request's plan for this edition, from the `history` of its plans, oldest first.

        Reverting an edit can bring back a cell from any of them.
        """
        old = history[-1]
        if (study := self._study(old)) is None:
            return None
        asked, stored = (
            _asked(old),
            {cell: planned_cell for plan in history for cell, planned_cell in plan.cells.items()},
        )
        if stored.keys().isdisjoint(asked):  # This release gives the cells other ids.
            stored |= dict(zip(asked, old.cells.values(), strict=True)) if len(asked) == len(old.cells) else {}
        cells = {}
        for cell in (cell for cell in study.cells if cell.id in stored):
            with suppress(InputError):
                cells[cell.id] = _revised_cell(cell, asked.get(cell.id), stored[cell.id])
        cells = {cell: planned_cell for cell, planned_cell in cells.items() if planned_cell.methods}
        redo = any(planned_cell.methods.items() - stored[cell].methods.items() for cell, planned_cell in cells.items())
        return self.plan.model_copy(
            update={
                "request": self._with_present_plugins(old.request, cells),
                "folder": folder_then(old, self.folder),
                "time": old.time,
                "kept": kept,
                "redo": old.redo or redo or bool(cells.keys() - {cell for plan in history for cell in plan.cells}),
                "document": study.document | {"name": self.plan.name},
                "cells": cells,
            }
        )

    def _with_present_plugins(self, request: Request, cells: Mapping[str, PlannedCell]) -> Request:
        """The request with this job's plugins, so that repeating it does not restore another file's version."""
        uses = {code.use for cell in cells.values() for code in cell.code.values() if code.digest}
        scripts = {name for name, plugin in self.plugins.items() if isinstance(plugin.code, Script)}
        if not uses or not uses <= scripts or any(cell.methods.keys() - cell.code.keys() for cell in cells.values()):
            return request
        return request.model_copy(update={"plugins": self.plan.request.plugins, "functions": ()})


def _asked(plan: Plan) -> dict[str, Cell]:
    """The plan's cells as they were written then."""
    try:
        return {cell.id: cell for cell in load_study(plan.document).cells}
    except InputError:
        return {}


def _revised_cell(cell: Cell, before: Cell | None, stored: PlannedCell) -> PlannedCell:
    """The cell with the methods that are asked for as before. One whose plugin is not loaded keeps its key."""
    labels = [label for label in cell.scenario.methods if label in stored.methods]
    now = planned(prepare_methods(cell, (label for label in labels if is_available(cell.scenario.methods[label].use))))
    sources = {
        label: now if label in now.methods else stored
        for label in labels
        if now.methods.get(label) == stored.methods[label] or same_analysis(before, cell, label)
    }
    return now.model_copy(
        update={
            "replicates": stored.replicates,
            "methods": {label: source.methods[label] for label, source in sources.items()},
            "against": {label: source.against[label] for label, source in sources.items() if label in source.against},
            "code": {label: source.code[label] for label, source in sources.items() if label in source.code},
        }
    )
