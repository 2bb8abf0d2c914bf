"""Event times that are recorded on a coarse grid, such as whole years.

Each event is then known only to lie between its recorded time and the grid's point before. Its likelihood is
S(left) (1 - exp(-x)), where x is the cumulative hazard over that interval (Prentice and Gloeckler 1978). Breslow's rule
has x exp(-x) in place of the bracket, which shrinks every effect when x is not small.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.model.events.time_grid import Grid, is_coarse, tied_events
from jmsim.numerics.arrays import Array, Index


def tie_rules(events: Sequence[EventModel], batch: Batch, asked: str | None) -> NDArray[np.object_]:
    """(dataset,) how tied times are treated. By default they are "grouped" if those of any event are coarse.

    Otherwise an unspecified baseline takes the rule `asked`, or "breslow", and a parametric one takes times as "exact".
    The rule is empty where there are no ties and none was asked to be grouped.
    """
    terminal = [event for event in events if not event.recurrent]
    coarse, tied = np.full(batch.datasets, asked == "grouped"), np.zeros(batch.datasets, bool)
    for follow_up in (batch.events[event.name] for event in terminal):
        times = np.where(follow_up.observed, follow_up.stop, np.nan).reshape(batch.datasets, -1)
        for dataset in np.flatnonzero(tied_events(times)):
            tied[dataset] = True
            coarse[dataset] |= asked is None and is_coarse(times[dataset][np.isfinite(times[dataset])], batch.size)
    rule = (asked or "breslow") if any(event.baseline.unspecified for event in terminal) else "exact"
    return np.select([coarse, tied], ["grouped", rule], "").astype(object)


@dataclass(frozen=True)
class Grouping:
    """Of one data set: the grid of each event whose times are coarse."""

    events: Sequence[EventModel]  # those that end follow-up
    batch: Batch
    grids: Mapping[str, Grid]

    @classmethod
    def of(cls, events: Sequence[EventModel], batch: Batch) -> Self:
        """Events whose times mostly lie on one grid share it. If none is coarse, all have been asked to be grouped."""
        terminal = [event for event in events if not event.recurrent]
        times = {event.name: batch.events[event.name].occurrences()[1] for event in terminal}
        times = dict(sorted(((n, t) for n, t in times.items() if len(t)), key=lambda item: -len(item[1])))
        grids: dict[str, Grid] = {}
        for name in [name for name in times if is_coarse(times[name], batch.size)] or times:
            if name not in grids:
                alike = [other for other in times if other not in grids and _on_one_grid(times[other], times[name])]
                grids |= dict.fromkeys(alike, Grid.of(np.concatenate([times[other] for other in alike])))
        return cls(terminal, batch, grids)

    def intervals(self, name: str) -> tuple[Array, Array]:
        """(subject,) the ends of the interval in which this event came; both are the time itself for anybody else."""
        follow_up = self.batch.events[name]
        left, right = follow_up.stop.copy(), follow_up.stop.copy()
        if name in self.grids:
            left[follow_up.observed], right[follow_up.observed] = self.grids[name].intervals(
                follow_up.stop[follow_up.observed]
            )
        return left, right

    def data(self, competing: bool = True) -> Batch:
        """With those intervals. Unless the events are `competing` each has its own follow-up, as twins' outcomes do."""
        batch, follow_ups = self.batch, dict(self.batch.events)
        entry = np.zeros(batch.size) if batch.entry is None else batch.entry
        follow_ups |= {
            name: self._recurrent(follow_up, entry) for name, follow_up in batch.events.items() if follow_up.recurrences
        }
        for event in self.events:
            follow_ups[event.name] = follow_up = self._follow_up(event, competing)
            entry = np.minimum(entry, np.nextafter(follow_up.stop, 0))
        for event in self.events:
            if (follow_up := follow_ups[event.name]).left is not None:
                left = follow_up.left
                if event.baseline.unspecified:
                    follow_up = _without_certain_events(follow_up, left, event.stratum(batch), entry)
                follow_ups[event.name] = replace(follow_up, left=np.clip(left, entry, follow_up.stop))
        return replace(batch, events=follow_ups, entry=None if batch.entry is None else entry)

    def with_intervals(self, baselines: Mapping[str, Steps]) -> dict[str, Steps]:
        """The baselines fitted to `data`, each jump with the interval that it stands for."""
        return {
            name: replace(steps, intervals=np.array(self.grids[name].intervals(steps.times)))
            if name in self.grids
            else steps
            for name, steps in baselines.items()
        }

    def _recurrent(self, follow_up: FollowUp, entry: Array) -> FollowUp:
        """Exactly timed recurrences can go on until halfway through what is left of the last interval."""
        subjects, times = follow_up.occurrences()
        if not len(times) or is_coarse(times, self.batch.size):
            return follow_up
        alive = np.maximum(entry, np.min([self.intervals(event.name)[0] for event in self.events], axis=0))
        np.maximum.at(alive, subjects, times)
        return replace(follow_up, stop=(alive + follow_up.stop) / 2)

    def _follow_up(self, event: EventModel, competing: bool) -> FollowUp:
        grid, follow_up = self.grids.get(event.name), self.batch.events[event.name]
        left, time = follow_up.stop, follow_up.stop
        for cause in self.events if competing else [event]:
            start, end = self.intervals(cause.name)
            ended, middle, shared = start < end, (start + end) / 2, self.grids.get(cause.name) is grid
            # An event on another grid, or on none, is censored in the middle of the interval. That is also where an
            # unspecified baseline has its jump, which then meets the terms as they are there.
            left = np.where(ended, start if shared else middle, left)
            time = np.where(ended, end if shared and not event.baseline.unspecified else middle, time)
        return FollowUp(time, follow_up.observed, left=None if grid is None else left)


def _on_one_grid(times: Array, others: Array) -> bool:
    """Whether these times are nearly all among the others, and would not leave most of their grid empty by design."""
    shared = np.isin(times, others).mean() >= 0.75
    return bool(shared and (len(times) < 20 or np.isin(others, times).mean() >= 0.5))


def _without_certain_events(follow_up: FollowUp, left: Array, stratum: Index, entry: Array) -> FollowUp:
    """Where all those at risk have the event, the jump is infinite and its factor is one. They stop before it."""
    certain = np.zeros(len(follow_up.stop), bool)
    for number in np.unique(stratum[follow_up.observed]):
        members = stratum == number
        cases = np.flatnonzero(members & follow_up.observed)
        times, place, deaths = np.unique(follow_up.stop[cases], return_inverse=True, return_counts=True)
        at_risk = np.searchsorted(np.sort(entry[members]), times) - np.searchsorted(
            np.sort(follow_up.stop[members]), times
        )
        certain[cases] = (deaths == at_risk)[place]
    stop = np.maximum(left, entry)
    return FollowUp(np.where(certain, stop, follow_up.stop), follow_up.observed & ~certain)
