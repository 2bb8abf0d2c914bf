"""A few replicates, run before a study to preview its data and to time its methods."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jmsim.errors import InputError
from jmsim.fitting.results.estimates import STATUSES, USABLE
from jmsim.study.cells.cell import PreparedCell, ReplicateResults

TIMING_SECONDS = 0.5  # Timed batches grow until one takes this long.
SLOWEST_TIMED = 10.0  # Seconds a replicate, past which the methods' rough costs stand in for a timing.


def trial_data(prepared: PreparedCell, count: int) -> ReplicateResults:
    """The cell's first `count` data sets, with no method fitted.

    That may be more than the study asks for, to give more precise averages. A fault in those further ones is no error.
    """
    try:
        return prepared.run(range(1, count + 1), [])
    except InputError:
        return prepared.run(range(1, min(count, prepared.cell.scenario.replicates) + 1), [])


@dataclass(frozen=True)
class Timing:
    replicates: int  # how many were timed, if any
    pace: float  # seconds taken for each second of rough cost
    failures: tuple[str, ...] = ()  # a sentence for each way in which a method failed

    def expected_seconds(self, cells: Sequence[PreparedCell]) -> float:
        """The time that all the replicates of these cells would take on one core."""
        return self.pace * sum(_rough_cost(cell) * cell.cell.scenario.replicates for cell in cells)


def _rough_cost(cell: PreparedCell) -> float:
    return sum(method.cost for method in cell.methods.values())


def time_methods(cell: PreparedCell, most: int) -> Timing:
    """Time the cell's methods on growing batches of at most `most` replicates.

    A study fits many replicates at once, so a timing of one alone would mislead.
    """
    if _rough_cost(cell) > SLOWEST_TIMED:
        return Timing(0, 1.0)
    count, planned = 1, min(most, cell.cell.scenario.replicates)
    while True:
        start = _cpu_seconds()
        outcome = cell.run(range(1, count + 1), list(cell.methods))
        seconds = _cpu_seconds() - start
        if count == planned or seconds > (TIMING_SECONDS if count > 1 else 4 * TIMING_SECONDS):
            return Timing(count, seconds / count / _rough_cost(cell), tuple(_failures(outcome, count)))
        count = min(4 * count, planned)


def _cpu_seconds() -> float:
    """The CPU time of this process, and of any programs that a user's method has run."""
    return sum(os.times()[:4])


def _failures(outcome: ReplicateResults, count: int) -> Iterator[str]:
    for label, estimates in outcome.estimates.items():
        for status, times in Counter(estimates.status).items():
            if status not in USABLE:
                reason = next(filter(None, estimates.diagnostics.get("message", ())), STATUSES[status])
                yield f"{label} failed in {times} of {count} trial replicates of cell 1: {reason}."
