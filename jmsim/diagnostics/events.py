"""An event's cumulative hazards, and the residuals made of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.diagnostics.effects import Given, parts
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class EventResiduals:
    """Each (subject,)."""

    time: Array
    count: Array
    cox_snell: Array  # the cumulative hazard from entry to the end of follow-up
    risk: Array

    @classmethod
    def of(cls, event: EventModel, given: Given) -> Self:
        follow_up = given.batch.events[event.name]
        expected = expected_counts(event, given, np.zeros(0))[0]
        return cls(follow_up.stop, follow_up.counts(), expected, risk(event, given))

    @property
    def martingale(self) -> Array:
        return self.count - self.cox_snell


def entries(batch: Batch) -> Array:
    return np.zeros(len(batch.end)) if batch.entry is None else batch.entry


def expected_counts(event: EventModel, given: Given, edges: Array) -> Array:
    """(period, subject) the hazard while at risk in each period that the edges part."""
    end, edges = given.batch.end, np.concatenate([[0], edges, [np.inf]])
    found = np.empty((len(edges) - 1, len(end)))
    for some in parts(end, given.model.time_points(POINTS[3])):
        own = given.take(some)
        times = np.clip(edges[:, None], entries(own.batch), own.batch.end)
        found[:, some] = increments(event, own, times, POINTS[3])[:, 0]
    return found


def increments(event: EventModel, given: Given, times: Array, points: int) -> Array:
    """(period, node, subject) the hazard between rising times (time, subject), whether at risk or not."""
    values, size = given.values, given.batch.size

    def until(t: Array) -> Array:
        batch = replace(given.batch, events={event.name: FollowUp.censored(t)}, entry=None)
        hazard = -event.bind(batch, given.model.values(given.theta), points)(values)
        return np.broadcast_to(hazard, (given.b.shape[1] if given.b.ndim == 3 else 1, size))

    return np.diff([until(t) for t in times], axis=0).clip(0)


def risk(event: EventModel, given: Given) -> Array:
    """(subject,) the sum of the terms at the median event time, with the covariates as they were at entry.

    It is higher for those whose event should come sooner, and knows nothing of when it came.
    """
    batch, start = given.batch, entries(given.batch)
    known = batch.covariates.as_known_at(start)
    t = np.full((1, 1, len(start)), np.median(occurrences(event, batch)[1]) - event.origin)
    return (event.linear_predictor(t, known)(given.values).evaluate() + 0 * t).ravel()


def occurrences(event: EventModel, batch: Batch) -> tuple[Index, Array]:
    return batch.events[event.name].occurrences()
