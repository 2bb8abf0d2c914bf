"""Event times that are recorded on a coarse grid, such as whole years.

Each event is then known only to lie between its recorded time and the grid's point before. Its likelihood is
S(left) (1 - exp(-x)), where x is the cumulative hazard over that interval (Prentice and Gloeckler 1978). Breslow's rule
has x exp(-x) in place of the bracket, which shrinks every effect when x is not small.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jmsim.data.batch import Batch, FollowUp
from jmsim.models.baselines.unspecified import Steps, Unspecified
from jmsim.models.event import INSTANT, EventModel
from jmsim.numerics.arrays import Array, Index


def tie_rules(events: Sequence[EventModel], batch: Batch, asked: str | None) -> NDArray[np.object_]:
    """(dataset,) how tied times are treated. By default they are "grouped" if most events repeat an earlier one's time.

    Otherwise an unspecified baseline takes the rule `asked`, or "breslow", and a parametric one takes times as "exact".
    The rule is empty where there are no ties and none was asked to be grouped.
    """
    endings = [event for event in events if not event.recurrent]
    times = [np.where(batch.events[e.name].observed, batch.events[e.name].time, np.nan) for e in endings]
    ordered = np.sort(
        np.hstack([np.empty((batch.datasets, 0)), *(t.reshape(batch.datasets, -1) for t in times)]), axis=1
    )
    repeats = (np.diff(ordered, axis=1) == 0).sum(axis=1)
    coarse = (
        2 * repeats > np.isfinite(ordered).sum(axis=1) if asked is None else np.full(batch.datasets, asked == "grouped")
    )
    rule = (asked or "breslow") if any(isinstance(event.baseline, Unspecified) for event in endings) else "exact"
    return np.select([coarse, repeats > 0], ["grouped", rule], "").astype(object)


def grouped(events: Sequence[EventModel], batch: Batch, competing: bool = True) -> Batch:
    """One data set, with the interval in which each subject's follow-up ended, if an event ended it.

    Unless the events are `competing`, each has a follow-up of its own, as two outcomes of twins do.
    """
    endings, follow_ups = [event for event in events if not event.recurrent], dict(batch.events)
    entry = np.zeros(batch.size) if batch.entry is None else batch.entry
    for event in endings:
        own = batch.events[event.name]
        ended = np.any([batch.events[other.name].observed for other in endings], axis=0) if competing else own.observed
        left = own.time.copy()
        left[ended] = _previous_points(own.time[ended])
        if isinstance(event.baseline, Unspecified):
            # Its jump lies in the middle of the interval, and meets the terms as they are there.
            own = FollowUp((left + own.time) / 2, own.observed)
            entry = np.minimum(entry, np.nextafter(own.time, 0))
            own = _without_certain_events(own, left, event.stratum(batch), entry)
        follow_ups[event.name] = replace(own, left=np.clip(left, entry, own.time))
    return replace(batch, events=follow_ups, entry=None if batch.entry is None else entry)


def with_recorded_times(baselines: Mapping[str, Steps], batch: Batch) -> dict[str, Steps]:
    """With the time at which each jump's interval ends, from the data as they were before `grouped`."""
    found = {}
    for name, steps in baselines.items():
        recorded = np.unique(batch.events[name].occurrences()[1])
        found[name] = replace(steps, recorded=recorded[np.searchsorted(recorded, steps.times)])
    return found


def _previous_points(times: Array) -> Array:
    """One step earlier if the times lie on a regular grid; otherwise the distinct time before, or zero."""
    distinct, place = np.unique(times, return_inverse=True)
    before, gaps = np.append(0.0, distinct[:-1]), np.diff(distinct)
    if len(gaps) > 1 and np.allclose(steps := distinct / gaps.min(), np.round(steps), rtol=0, atol=0.01):
        before = np.maximum(before, (np.round(steps) - 1) * gaps.min())
    return before[place]


def _without_certain_events(own: FollowUp, left: Array, stratum: Index, entry: Array) -> FollowUp:
    """Where all those at risk have the event, the jump is infinite and its factor is one. They stop before it."""
    certain = np.zeros(len(own.time), bool)
    for number in np.unique(stratum[own.observed]):
        members = stratum == number
        cases = np.flatnonzero(members & own.observed)
        times, place, deaths = np.unique(own.time[cases], return_inverse=True, return_counts=True)
        at_risk = np.searchsorted(np.sort(entry[members]), times) - np.searchsorted(np.sort(own.time[members]), times)
        certain[cases] = (deaths == at_risk)[place]
    stop = np.maximum(np.maximum(left, entry), INSTANT * own.time)
    return FollowUp(np.where(certain, stop, own.time), own.observed & ~certain)
