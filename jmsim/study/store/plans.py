"""Plans record what each run asked for. Together they say what the study is now.

Every request has its own file, so jobs never have to agree on one, and folders can be copied together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from jmsim.spec.sources.paths import parse_path, parse_settings
from jmsim.spec.sources.shorthand import Shorthand, shared_value
from jmsim.spec.sources.subject_data import withheld_setting
from jmsim.spec.study.methods import method_entries
from jmsim.study.store.code import CodeVersion
from jmsim.study.store.files import digest
from jmsim.study.store.pieces import Series

FORMAT = 1
# Besides `level`, the parts of a scenario that bear on all of a cell's methods and need not change its data.
SHARED = ("model", "estimands", "prediction")


class Request(BaseModel):
    """What a command line adds to a scenario file."""

    model_config = ConfigDict(frozen=True)

    settings: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()  # None given: the scenario's own.
    replicates: int | None = None
    plugins: tuple[str, ...] = ()  # Files. They are only ever printed: stored results load no code.
    functions: tuple[str, ...] = ()  # The names of any that were given from Python, which no command can repeat.

    @property
    def id(self) -> str:
        """A hash of the settings and methods. Asking for another number of replicates revises the same request."""
        return digest([self.settings, self.methods])[:8]

    @property
    def is_plain(self) -> bool:
        """Whether it asks for the cells and methods of the scenario as it is written."""
        return not self.methods and all(path == ("name",) for path, _ in parse_settings(self.settings))

    @property
    def shown(self) -> "Request":
        """The request without any subject-level data that were typed after --set."""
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
    code: dict[str, CodeVersion] = {}  # By label. Nor did it write these.
    method_notes: dict[str, tuple[str, ...]] = {}  # By label, those of `notes` that are about one method.


class Plan(BaseModel):
    format_version: int = FORMAT
    name: str
    edition: str  # A hash of the scenario as written and of jmsim's version.
    file: str | None  # Where the scenario was read from.
    folder: str | None = None  # Where the results were. Release 0.2.0 wrote none.
    request: Request
    time: int = 0  # Nanoseconds since 1970; later plans overrule earlier ones.
    kept: bool = False  # True of what an edit of the scenario left standing of an earlier request.
    redo: bool = False  # True of an earlier request whose results must be computed again, since code has changed.
    document: dict[str, Any]  # The resolved scenario.
    cells: dict[str, PlannedCell]

    def setting(self, cell: str, path: str) -> Any:
        """The cell's value at a dotted path. None if the scenario leaves it to the default, or it is given in parts."""
        settings = self.cells[cell].settings
        if path in settings or any(other.startswith(f"{path}.") for other in settings):
            return settings.get(path)
        if len(Shorthand(self.document).setting(parse_path(path), None)) > 1:  # It lists markers.
            return shared_value(self.document, parse_path(path))
        parent = max((other for other in settings if path.startswith(f"{other}.")), key=len, default=None)
        value, rest = (settings[parent], path[len(parent) + 1 :]) if parent else (self.document, path)
        for key in parse_path(rest):
            entries = {str(i): entry for i, entry in enumerate(value)} if isinstance(value, list) else value
            value = entries.get(key) if isinstance(entries, dict) else None
        return value


@dataclass(frozen=True)
class PlannedSeries:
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

    @property
    def entry(self) -> Any:
        """What the scenario says under the method's label."""
        return method_entries(self.plan.document.get("methods")).get(self.method)

    @property
    def notes(self) -> list[str]:
        """The cell's notes, less those that are only about other methods."""
        by_label = self.cell.method_notes
        others = {note for notes in by_label.values() for note in notes}.difference(by_label.get(self.method, ()))
        return [note for note in self.cell.notes if note not in others]


def current(plans: Sequence[Plan]) -> list[Plan]:
    """The plans made for the edition of the scenario that was run last, oldest first."""
    ordered = sorted(plans, key=lambda plan: (plan.time, plan.edition, plan.request.id))
    return [plan for plan in ordered if plan.edition == ordered[-1].edition]


def latest_code(plans: Sequence[Plan]) -> dict[str, CodeVersion]:
    """By `use`, the code that these plans, given oldest first, asked for last."""
    return {code.use: code for plan in plans for cell in plan.cells.values() for code in cell.code.values()}


def wanted(plans: Sequence[Plan]) -> dict[Series, PlannedSeries]:
    """The study's series, in the order of its tables. A label means what it meant last in its cell.

    One caption must be true of all that stands under it. So a cell leaves out what was asked for under other shared
    settings than its latest, and the study leaves out what was asked of other code than a method's latest.
    """
    plans = current(plans)
    newest_code, last = latest_code(plans), {cell: plan for plan in plans for cell in plan.cells}
    cells: dict[str, dict[str, PlannedSeries]] = {cell: {} for cell in last}
    for plan in plans:
        for cell, planned in plan.cells.items():
            for label, key in planned.methods.items() if _share_settings(plan, last[cell], cell) else ():
                code = planned.code.get(label)
                if code is None or code.same_method(newest_code[code.use]):
                    cells[cell][label] = PlannedSeries(Series(cell, key), label, plan)
    plans.sort(key=_reading_order)
    order = dict.fromkeys(cell for plan in plans for cell in plan.cells)
    plans.sort(key=lambda plan: bool(plan.request.methods))
    labels = dict.fromkeys(label for plan in plans for cell in plan.cells.values() for label in cell.methods)
    ordered = (cells[cell][label] for cell in order for label in labels if label in cells[cell])
    return {entry.series: entry for entry in ordered}


def _share_settings(one: Plan, other: Plan, cell: str) -> bool:
    if one is other:
        return True
    given = (path for plan in (one, other) for path in plan.cells[cell].settings if parse_path(path)[0] in SHARED)
    return one.cells[cell].level == other.cells[cell].level and all(
        one.setting(cell, path) == other.setting(cell, path) for path in given
    )


def _reading_order(plan: Plan) -> tuple[list[Any], bool, bool, str]:
    """A sort key: the file's cells first, then N=50 before N=200, whichever job happened to start first."""
    parts = re.split(r"(-?[0-9]+(?:\.[0-9]+)?)", " ".join(plan.request.settings))
    settings = [float(part) if i % 2 else part for i, part in enumerate(parts)]
    return settings, plan.kept, bool(plan.request.methods), plan.request.id
