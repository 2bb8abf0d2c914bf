"""Plans record what each run asked for. Together they say what the study is now.

Every request has its own file, so jobs never have to agree on one, and folders can be copied together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from jmsim.spec.subject_data import withheld_setting
from jmsim.study.files import digest
from jmsim.study.pieces import Series

FORMAT = 1


class Request(BaseModel):
    """What a command line adds to a scenario file."""

    model_config = ConfigDict(frozen=True)

    settings: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()  # None given: the scenario's own.
    replicates: int | None = None
    plugins: tuple[str, ...] = ()  # Files. They are only ever printed: stored results load no code.

    @property
    def id(self) -> str:
        """Leaves out the replicates: asking for another number revises the request."""
        return digest([self.settings, self.methods])[:8]

    @property
    def shown(self) -> "Request":
        """Without any subject-level data that were typed after --set."""
        return self.model_copy(update={"settings": tuple(map(withheld_setting, self.settings))})

    def arguments(self) -> list[str]:
        return [
            *(f"--set={setting}" for setting in self.settings),
            *([f"--methods={','.join(self.methods)}"] if self.methods else []),
            *([f"--replicates={self.replicates}"] if self.replicates else []),
            *(f"--plugin={file}" for file in self.plugins),
        ]


class PlannedCell(BaseModel):
    settings: dict[str, Any]
    notes: tuple[str, ...]
    replicates: int
    level: float
    methods: dict[str, str]  # Label to key.
    # By label, the parameters that are not tested against zero, and their values. Release 0.2.0 wrote none.
    against: dict[str, dict[str, float | None]] = {}


class Plan(BaseModel):
    format_version: int = FORMAT
    name: str
    edition: str  # A hash of the scenario as written and of jmsim's version.
    file: str | None  # Where the scenario was read from.
    request: Request
    time: int = 0  # Nanoseconds since 1970; later plans overrule earlier ones.
    kept: bool = False  # True of what an edit of the scenario left standing of an earlier request.
    document: dict[str, Any]  # The resolved scenario.
    cells: dict[str, PlannedCell]


@dataclass(frozen=True)
class Wanted:
    """A series that belongs to the study."""

    series: Series
    method: str
    plan: Plan  # The latest to ask for it.

    @property
    def cell(self) -> PlannedCell:
        return self.plan.cells[self.series.cell]

    @property
    def replicates(self) -> range:
        return range(1, self.cell.replicates + 1)


def current(plans: Sequence[Plan]) -> list[Plan]:
    """The plans made for the edition of the scenario that was run last, oldest first."""
    ordered = sorted(plans, key=lambda plan: (plan.time, plan.edition, plan.request.id))
    return [plan for plan in ordered if plan.edition == ordered[-1].edition]


def wanted(plans: Sequence[Plan]) -> dict[Series, Wanted]:
    """The study's series, in the order of its tables. A label means what it meant last in its cell."""
    plans = current(plans)
    cells: dict[str, dict[str, Wanted]] = {}
    for plan in plans:
        for cell, planned in plan.cells.items():
            # A cell's methods are compared at one level of confidence.
            earlier = {label: w for label, w in cells.get(cell, {}).items() if w.cell.level == planned.level}
            asked = {label: Wanted(Series(cell, key), label, plan) for label, key in planned.methods.items()}
            cells[cell] = earlier | asked
    plans.sort(key=_reading_order)
    order = dict.fromkeys(cell for plan in plans for cell in plan.cells)
    plans.sort(key=lambda plan: bool(plan.request.methods))
    labels = dict.fromkeys(label for plan in plans for cell in plan.cells.values() for label in cell.methods)
    found = (cells[cell][label] for cell in order for label in labels if label in cells[cell])
    return {entry.series: entry for entry in found}


def _reading_order(plan: Plan) -> tuple[list[Any], bool, bool, str]:
    """The file's own cells first, then N=50 before N=200, whichever job happened to start first."""
    parts = re.split(r"(-?[0-9]+(?:\.[0-9]+)?)", " ".join(plan.request.settings))
    settings = [float(part) if i % 2 else part for i, part in enumerate(parts)]
    return settings, plan.kept, bool(plan.request.methods), plan.request.id
