"""Counting how often one method rejects a value of one parameter, as one setting changes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from jmsim.errors import JmsimError
from jmsim.fitting.results.estimates import USABLE
from jmsim.methods.plugins.loading import Plugins, using
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.study import load_study
from jmsim.study.backends.workers import locally
from jmsim.study.cells.cell import PreparedCell, ReplicateResults, prepare
from jmsim.study.measures.replicates import NO_ESTIMATE, excludes
from jmsim.study.plan.schedule import Task, cut
from jmsim.study.power.null_hypothesis import null_settings
from jmsim.study.power.tally import Tally
from jmsim.study.store.pieces import message

_TASKS = 12  # in a round, whatever the number of workers, so that the answer does not depend on it


@dataclass
class Experiment:
    """Simulations of one test at chosen values of a setting. No replicate is used twice, so counts are independent."""

    source: FileOrMapping
    settings: Sequence[str]
    plugins: Plugins
    label: str
    parameter: str
    against: float
    over: str
    jobs: int | None
    advance: Callable[[int], object]  # told of each number of replicates done
    used: int = 0
    messages: list[str] = field(default_factory=list)  # of a user's method that failed

    def cell(self, value: float, more: Sequence[str] = ()) -> PreparedCell:
        """The scenario with the setting at this value, and with `more` settings."""
        study = load_study(self.source, [*self.settings, f"{self.over}={value!r}", *more], [self.label])
        with study.blame(), using(self.plugins):
            return prepare(study.cells[0])

    def truth(self, cell: PreparedCell) -> float | None:
        """The true value of the tested parameter in this cell, if it has one for the method."""
        method = cell.methods[self.label]
        return method.truths[method.parameters.index(self.parameter)]

    def null_settings(self, cell: PreparedCell, given: Sequence[str]) -> list[str]:
        """The further settings under which the null hypothesis is true, ending with those `given`."""
        return null_settings(cell, self.label, self.parameter, self.against, given)

    def simulate(self, counts: Mapping[float, int], more: Sequence[str] = ()) -> dict[float, Tally]:
        """Run so many new replicates at each value, and count their rejections."""
        wholes = {}
        for value, count in counts.items():
            replicates = range(self.used + 1, self.used + count + 1)
            wholes[value], self.used = Task(self.cell(value, more), replicates, (self.label,)), replicates[-1]
        size = max(1, sum(task.microseconds for task in wholes.values()) // _TASKS)
        tasks = [task for whole in wholes.values() for task in cut(whole, size)]
        tallies = dict.fromkeys(counts, Tally())
        with closing(locally(tasks, self.jobs)) as finished:
            for task, result in finished:
                if isinstance(result, BaseException):
                    raise result if isinstance(result, JmsimError) else JmsimError(f"{task}: {result!r}")
                value = next(value for value, whole in wholes.items() if task.replicates[0] in whole.replicates)
                tallies[value] += self._tally(task, result.outcome)
                self.advance(len(task.replicates))
        return tallies

    def _tally(self, task: Task, outcome: ReplicateResults) -> Tally:
        estimates = outcome.estimates[self.label]
        row = estimates.parameters.index(self.parameter)
        lower, upper = estimates.lower[row], estimates.upper[row]
        usable = np.isin(estimates.status, USABLE) & np.isfinite(estimates.estimate[row])
        failures = Counter(NO_ESTIMATE if status in USABLE else str(status) for status in estimates.status[~usable])
        if first := message(task.replicates, estimates):
            self.messages.append(first[1])
        rejections = int((usable & excludes(lower, upper, self.against)).sum())
        without_interval = int((usable & ~(lower <= upper)).sum())
        return Tally(len(task.replicates), rejections, float(outcome.events.sum()), failures, without_interval)
