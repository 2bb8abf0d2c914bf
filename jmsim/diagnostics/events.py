"""An event's residuals.

The Cox-Snell residual is a subject's cumulative hazard while at risk, and the martingale residual is their number of
events less that (Therneau, Grambsch and Fleming 1990).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.diagnostics.effects import CompleteData, parts
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class EventResiduals:
    """Each (subject,)."""

    time: Array
    count: Array
    cox_snell: Array  # the cumulative hazard from entry to the end of follow-up
    risk: Array  # see `risk`

    @classmethod
    def of(cls, event: EventModel, complete: CompleteData) -> Self:
        follow_up = complete.batch.events[event.name]
        expected = expected_counts(event, complete, np.zeros(0))[0]
        return cls(follow_up.stop, follow_up.counts(), expected, risk(event, complete))

    @property
    def martingale(self) -> Array:
        return self.count - self.cox_snell


def entries(batch: Batch) -> Array:
    return np.zeros(len(batch.end)) if batch.entry is None else batch.entry


def expected_counts(event: EventModel, complete: CompleteData, edges: Array) -> Array:
    """(period, subject) the cumulative hazard while at risk in each period between the edges."""
    end, edges = complete.batch.events[event.name].stop, np.concatenate([[0], edges, [np.inf]])
    counts = np.empty((len(edges) - 1, len(end)))
    for subjects in parts(end, complete.model.time_points(POINTS[3])):
        part = complete.take(subjects)
        times = np.clip(edges[:, None], entries(part.batch), end[subjects])
        counts[:, subjects] = increments(event, part, times, POINTS[3])[:, 0]
    return counts


def increments(event: EventModel, complete: CompleteData, times: Array, points: int) -> Array:
    """(period, node, subject) the cumulative hazard between rising times (time, subject), whether at risk or not."""
    values, size = complete.values, complete.batch.size

    def until(t: Array) -> Array:
        batch = replace(complete.batch, events={event.name: FollowUp.censored(t)}, entry=None)
        hazard = -event.bind(batch, complete.model.values(complete.theta), points)(values)
        return np.broadcast_to(hazard, (complete.b.shape[1] if complete.b.ndim == 3 else 1, size))

    return np.diff([until(t) for t in times], axis=0).clip(0)


def risk(event: EventModel, complete: CompleteData) -> Array:
    """(subject,) the sum of the terms at the median event time, with the covariates as they were at entry.

    It is higher for subjects whose event should come sooner, and uses nothing that follow-up revealed.
    """
    batch, start = complete.batch, entries(complete.batch)
    known = batch.covariates.as_known_at(start)
    for feature in event.terms.features.values():
        known = feature.trajectory.as_known_at(known, start)
    t = np.full((1, 1, len(start)), np.median(occurrences(event, batch)[1]) - event.origin)
    return (event.linear_predictor(t, known)(complete.values).evaluate() + 0 * t).ravel()


def occurrences(event: EventModel, batch: Batch) -> tuple[Index, Array]:
    return batch.events[event.name].occurrences()
