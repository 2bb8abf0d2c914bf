"""What `jmsim check` prints of a study that has not been run."""

from tabulate import tabulate

from jmsim.report.writers import text
from jmsim.report.writers.layout import Items, Paragraph, one_line
from jmsim.spec.study.study import Study
from jmsim.study.cells.cell import PreparedCell, ReplicateResults
from jmsim.study.measures.precision import replicates_advice
from jmsim.study.plan.rehearsal import Timing


def preview(
    study: Study, cells: list[PreparedCell], trials: list[ReplicateResults], timing: Timing, mcse: float
) -> str:
    """The text for a valid study. `trials` holds a few data sets of each cell; `mcse` is the precision to advise on."""
    table = _averages(cells, trials)
    notes = dict.fromkeys(note for cell in cells for note in cell.notes)
    facts = [*notes, *timing.failures, *replicates_advice(study.cells[0].scenario, mcse), _run_time(cells, timing)]
    return "\n".join([text.write([Paragraph(_outline(study))]), table, text.write([Items(facts)])])


def _outline(study: Study) -> str:
    labels = dict.fromkeys(label for cell in study.cells for label in cell.scenario.methods)
    cells = f"{len(study.cells):,} cell{'s' * (len(study.cells) > 1)}"
    return f"{study.name} is valid: {cells}, fitted by {', '.join(labels)}. A data set holds on average:"


def _averages(cells: list[PreparedCell], trials: list[ReplicateResults]) -> str:
    rows = []
    for number, (prepared, data) in enumerate(zip(cells, trials, strict=True), 1):
        cell, size = prepared.cell, prepared.cell.scenario.design.N
        model = cell.scenario.generating
        rows.append(
            [
                one_line(f"{number}  {cell.description}" if len(cells) > 1 else "1"),
                f"{cell.scenario.replicates:,}",
                f"{size:,}",
                f"{data.events.mean():,.1f}" if model.events else "-",
                f"{data.censored.mean():.1%}" if model.events else "-",
                f"{data.visits.mean():.1f}" if model.markers else "-",
            ]
        )
    headers = ["Cell", "Replicates", "Subjects", "Events", "Censored", "Visits per subject"]
    return tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right"] * 5]) + "\n"


def _run_time(cells: list[PreparedCell], timing: Timing) -> str:
    seconds = timing.expected_seconds(cells)
    units = (86400, "days"), (3600, "hours"), (60, "minutes")
    size, unit = next(((size, unit) for size, unit in units if seconds >= 2 * size), (1, "seconds"))
    basis = f"timed on {timing.replicates:,} of cell 1's replicates" if timing.replicates else "not timed"
    return f"Expected run time: about {max(seconds / size, 2):,.0f} {unit} on one core ({basis})."
