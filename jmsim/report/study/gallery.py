"""Which figures a report has, and what their captions say."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc
from matplotlib.figure import Figure

from jmsim.errors import InputError
from jmsim.report.study import plots
from jmsim.report.study.example import SUBJECTS, example
from jmsim.report.study.measures import defined
from jmsim.report.study.ordering import event_coefficients
from jmsim.report.study.records import grouped
from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.view import View
from jmsim.report.study.zip_plot import INTERVALS, zip_plot
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare_data
from jmsim.study.measures.measures import Record
from jmsim.study.measures.replicates import Replicates
from jmsim.study.store.plans import Plan

PLOTTED = ("bias", "sample_se", "coverage")
PANELS = 4  # the most measures in a figure
FEATURED, ASKED = 3, 12  # the most parameters with figures: by default, and with --parameter
ROWS = 30  # of cells and methods in a figure, or twice as many if that shows all


@dataclass(frozen=True)
class Drawing:
    name: str  # what it is, for a file's name
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Gallery:
    parameters: dict[str, list[Drawing]]
    example: Drawing | str | None  # or why a stored study has none

    @classmethod
    def of(cls, view: View, selection: ResultSelection) -> "Gallery":
        names = featured(view, selection)
        return cls({name: list(_drawings(view, name, selection)) for name in names}, _example(view))

    def files(self, prefix: str, taken: set[str]) -> Iterator[tuple[str, Figure]]:
        """Each figure under a name that is safe on any file system. Names are added to `taken`."""
        drawings = [drawing for of_parameter in self.parameters.values() for drawing in of_parameter]
        for drawing in [*drawings, *([self.example] if isinstance(self.example, Drawing) else [])]:
            stem = name = re.sub(r"[\W_]+", "-", f"{prefix[:25]} {drawing.name}").strip("-").lower()
            copy = 1
            while name in taken:
                name = f"{stem}-{(copy := copy + 1)}"
            taken.add(name)
            yield name, drawing.figure


def featured(view: View, selection: ResultSelection) -> list[str]:
    """The parameters that are asked for, or else the events' coefficients, or else the first few."""
    names = list(view.parameters)
    if selection.parameters:
        return names[:ASKED]
    return (event_coefficients(names) or names)[:FEATURED]


def plan_of(view: View, cell: str) -> Plan:
    """The request that a stored study's cell came from."""
    assert view.stored
    return next(entry.plan for series, entry in view.stored.contents.wanted.items() if series.cell == cell)


def _drawings(view: View, name: str, selection: ResultSelection) -> Iterator[Drawing]:
    records = [record for record in view.parameters[name] if record["used"]]
    if not records:
        return
    asked = selection.shown if selection.measures and "all" not in selection.measures else PLOTTED
    measures = defined(asked, records)[:PANELS]
    most = len(records) if len(records) <= 2 * ROWS else ROWS // len({record["method"] for record in records})
    few, which = _most_informative(records, max(2, most))
    covered = [record for record in records if record["coverage"] is not None]
    zipped, which_zipped = _most_informative(covered, 2)
    rows = _replicates(view, name, [*few, *zipped])
    stem = name[-30:]
    if (cells := len({record["cell"] for record in records})) > 1:
        caption = f"Nested-loop plot of {cells:,} cells. Each grey line steps through a setting's values."
        yield Drawing(f"{stem} nested loop", plots.nested_loop(view, records, measures), caption)
    caption = "Estimates by method: the median, the middle half (bar) and the middle 95% (line)."
    yield Drawing(f"{stem} estimates", plots.estimates(view, few, rows), caption + which)
    caption = "Lollipop plot: sticks start at zero or the nominal level; bars are 95% Monte Carlo intervals."
    yield Drawing(f"{stem} lollipop", plots.lollipop(view, few, measures), caption + which)
    if zipped:
        caption = "Zip plot: confidence intervals ranked by how nearly they miss the truth, under their coverage."
        if any(record["used_interval"] > INTERVALS for record in zipped):
            caption += f" {INTERVALS} of each method's are drawn, evenly by rank."
        yield Drawing(f"{stem} zip", zip_plot(view, zipped, rows), caption + which_zipped)


def _most_informative(records: Sequence[Record], most: int) -> tuple[list[Record], str]:
    """The records of at most this many cells, and a sentence that says which."""
    cells = grouped(records, lambda record: record["cell"])
    if len(cells) <= most:
        return list(records), ""
    first, *others = cells
    scored = any(record["coverage"] is not None for record in records)
    others.sort(key=lambda cell: min((r["coverage"] for r in cells[cell] if r["coverage"] is not None), default=1))
    kept = {first, *others[: most - 1]}
    rest = "the one" if most == 2 else f"the {most - 1}"
    which = f"the first and {rest} with the lowest coverage" if scored else f"the first {most}"
    sentence = f" Of {len(cells):,} cells, these are {which}; --cell chooses others."
    return [record for record in records if record["cell"] in kept], sentence


def _replicates(view: View, name: str, records: Sequence[Record]) -> dict[tuple[str, str], Replicates]:
    replicates = {}
    for cell in dict.fromkeys(record["cell"] for record in records):
        rows = view.rows(cell)
        rows = rows.filter(pc.equal(rows["parameter"], name))
        for method in view.methods:
            replicates[cell, method] = Replicates.of(
                rows.filter(pc.equal(rows["method"], method)), view.cells[cell].level
            )
    return replicates


def _example(view: View) -> Drawing | str | None:
    if not view.stored:
        return None
    first = next(iter(view.cells))
    try:
        cells = {cell.id: cell for cell in load_study(plan_of(view, first).document).cells}
        if first not in cells:
            return "This version of jmsim would generate other data from the scenario, so none are drawn."
        batch = prepare_data(cells[first]).simulate([1])
    except InputError as error:
        return f"The data cannot be generated again here: {error}"
    where = f" of the cell {view.names[first]}" if len(view.names) > 1 else ""
    caption = f"Replicate 1{where}, with {batch.size:,} subjects."
    if private := cells[first].scenario.design.holds_subject_data:
        caption += " Times may be a pilot study's own, so only means and curves on an even grid of times are drawn."
    elif batch.markers:
        caption += f" Grey lines are up to {SUBJECTS} subjects; a heavy line is the mean of all who were measured."
    return Drawing("example", example(batch, private), caption)
