"""The checks that need generated data. `check`, `run`, `submit` and `power` all make them before any work."""

from collections.abc import Sequence

from jmsim.errors import InputError
from jmsim.spec.study.study import Study
from jmsim.study.cells.cell import PreparedCell
from jmsim.study.plan.schedule import MOST_REPLICATES

TRIAL_MEASUREMENTS = 1_000_000  # For the first cell. Up to 20 cells share as many, and further ones get as much each.
MAX_ESTIMATES = 10_000_000


def validate(study: Study, cells: Sequence[PreparedCell]) -> None:
    """Raise InputError if a cell's first replicates cannot be generated, or a method cannot take the first."""
    for prepared, affordable in zip(cells, trial_replicates(cells), strict=True):
        count = min(affordable, prepared.cell.scenario.replicates)
        with study.blame(prepared.cell):
            _check_estimates(prepared)
            check_methods(prepared)
            if count > 1:
                prepared.run(range(2, count + 1), [])


def check_methods(prepared: PreparedCell) -> None:
    """Raise InputError if a method cannot take the cell's first replicate."""
    first = prepared.simulate([1])
    for label, method in prepared.methods.items():
        method.estimator.check_data(label, first)


def _check_estimates(prepared: PreparedCell) -> None:
    """Refuse a cell with too many estimates, since up to `MOST_REPLICATES` replicates' are in memory at once."""
    counts = {label: len(method.parameters) for label, method in prepared.methods.items()}
    each = sum(counts.values())
    if each * min(prepared.cell.scenario.replicates, MOST_REPLICATES) > MAX_ESTIMATES:
        label = max(counts, key=counts.__getitem__)
        problem = f"reports {counts[label]:,} parameters, so the cell would have over {MAX_ESTIMATES:,} estimates"
        remedy = f"use fewer times, groups or terms, or at most {MAX_ESTIMATES // each:,} replicates"
        raise InputError(f"{problem}; {remedy}", ("methods", label))


def trial_replicates(cells: Sequence[PreparedCell]) -> list[int]:
    """For each cell, the replicates that can be generated in a moment. The first gets more, for `check` to time."""
    counts = []
    for number, prepared in enumerate(cells):
        design, markers = prepared.cell.scenario.design, prepared.cell.scenario.generating.markers
        measurements = max(design.N * max(sum(map(design.visit_count, markers)), 10), 500)
        counts.append(max(1, TRIAL_MEASUREMENTS // (min(len(cells), 20) if number else 1) // measurements))
    return counts
