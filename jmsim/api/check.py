"""Validate a file, and preview the study that it describes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tabulate import tabulate
from threadpoolctl import threadpool_limits

from jmsim.api.layout import table_layout
from jmsim.errors import InputError, under
from jmsim.fitting.results.estimates import STATUSES, USABLE
from jmsim.methods.plugins.loading import Sources, load, using
from jmsim.methods.registry import read_method
from jmsim.model.build import build_without_data
from jmsim.report.writers import text
from jmsim.report.writers.layout import Items, Paragraph, one_line
from jmsim.spec.sources.source import FileOrMapping, Source
from jmsim.spec.study.methods import MethodSpec
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import Settings, Study, load_study
from jmsim.study.cells.cell import Outcome, PreparedCell, prepare
from jmsim.study.measures.precision import check_mcse, replicates_advice
from jmsim.study.plan.validation import trial_replicates, validate

TIMING_SECONDS = 0.5  # Timed batches grow until one takes this long.
SLOWEST_TIMED = 10.0  # Seconds a replicate, past which the methods' rough costs stand in for a timing.


def check(
    file: FileOrMapping,
    *,
    settings: Settings = (),
    methods: Sequence[str] | None = None,
    replicates: int | None = None,
    plugins: Sources = (),
    mcse: float = 0.01,
) -> str:
    """Raise InputError, or return what `jmsim check` prints."""
    check_mcse(mcse)
    with using(load(plugins)):
        if not Source.open(file).data.keys() & {"truth", "design"}:
            return _check_model(file, settings, methods)
        return _check_study(load_study(file, settings, methods, replicates), mcse)


def _check_study(study: Study, mcse: float) -> str:
    with threadpool_limits(1):
        cells = []
        for cell in study.cells:
            with study.blame(cell):
                cells.append(prepare(cell))
        validate(study, cells)
        counts = trial_replicates(cells)
        table = _preview(cells, counts)
        timing = _time(cells[0], counts[0])
    notes = dict.fromkeys(note for cell in cells for note in cell.notes)
    facts = [*notes, *timing.failures, *replicates_advice(study.cells[0].scenario, mcse), _run_time(cells, timing)]
    return "\n".join([text.write([Paragraph(_outline(study))]), table, text.write([Items(facts)])])


def _check_model(file: FileOrMapping, settings: Settings, methods: Sequence[str] | None) -> str:
    columns: dict[str, object] = {}
    for label in methods or load_model(file, settings).labels:
        model = load_model(file, settings, label)
        with model.blame():
            wanted = table_layout(model.method.model, model.data).wanted()
            _check_method(label, model.method, wanted.keys() - {"t"})
        columns |= wanted
    return text.write(
        [
            Paragraph("This is a model file: it has no `truth` and `design` to simulate from."),
            Paragraph(f"`jmsim fit` will look for the columns {', '.join(columns)}, and check the rest then."),
        ]
    )


def _check_method(label: str, spec: MethodSpec, columns: Iterable[str]) -> None:
    """As far as can be without data."""
    method = read_method(label, spec)
    with under("model"):
        model = build_without_data(method.adapt(spec.model), columns)
    with under("methods", label):
        method.parameters(model)


def _outline(study: Study) -> str:
    labels = dict.fromkeys(label for cell in study.cells for label in cell.scenario.methods)
    cells = f"{len(study.cells):,} cell{'s' * (len(study.cells) > 1)}"
    return f"{study.name} is valid: {cells}, fitted by {', '.join(labels)}. A data set holds on average:"


def _preview(cells: list[PreparedCell], counts: list[int]) -> str:
    rows = []
    for number, (prepared, count) in enumerate(zip(cells, counts, strict=True), 1):
        cell, size = prepared.cell, prepared.cell.scenario.design.N
        model = cell.scenario.generating
        data = _trial_data(prepared, count)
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


def _trial_data(prepared: PreparedCell, count: int) -> Outcome:
    """Averages are steadier over more replicates than a small study has, but those further ones refuse nothing."""
    try:
        return prepared.run(range(1, count + 1), [])
    except InputError:
        return prepared.run(range(1, min(count, prepared.cell.scenario.replicates) + 1), [])


@dataclass(frozen=True)
class Timing:
    replicates: int  # how many were timed, if any
    pace: float  # seconds taken for each second of rough cost
    failures: tuple[str, ...] = ()


def _cost(cell: PreparedCell) -> float:
    return sum(method.cost for method in cell.methods.values())


def _time(cell: PreparedCell, most: int) -> Timing:
    """A study fits many replicates at once, so a timing of one alone would mislead."""
    if _cost(cell) > SLOWEST_TIMED:
        return Timing(0, 1.0)
    count, planned = 1, min(most, cell.cell.scenario.replicates)
    while True:
        start = _cpu_seconds()
        outcome = cell.run(range(1, count + 1), list(cell.methods))
        seconds = _cpu_seconds() - start
        if count == planned or seconds > (TIMING_SECONDS if count > 1 else 4 * TIMING_SECONDS):
            return Timing(count, seconds / count / _cost(cell), tuple(_failures(outcome, count)))
        count = min(4 * count, planned)


def _cpu_seconds() -> float:
    """With those of the programs that a user's method has run."""
    return sum(os.times()[:4])


def _failures(outcome: Outcome, count: int) -> Iterator[str]:
    for label, estimates in outcome.estimates.items():
        for status, times in Counter(estimates.status).items():
            if status not in USABLE:
                reason = next(filter(None, estimates.diagnostics.get("message", ())), STATUSES[status])
                yield f"{label} failed in {times} of {count} trial replicates of cell 1: {reason}."


def _run_time(cells: list[PreparedCell], timing: Timing) -> str:
    seconds = timing.pace * sum(_cost(cell) * cell.cell.scenario.replicates for cell in cells)
    units = (86400, "days"), (3600, "hours"), (60, "minutes")
    size, unit = next(((size, unit) for size, unit in units if seconds >= 2 * size), (1, "seconds"))
    basis = f"timed on {timing.replicates:,} of cell 1's replicates" if timing.replicates else "not timed"
    return f"Expected run time: about {max(seconds / size, 2):,.0f} {unit} on one core ({basis})."
