"""Event times, by inverting each subject's cumulative hazard (Bender, Augustin and Blettner 2005)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.model.component import Values
from jmsim.model.events.baselines.base import BaselineValues
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, Selection, pick
from jmsim.numerics.optimise.roots import bisect, invert_integral
from jmsim.numerics.quadrature.time_rules import time_rule

_PIECE_POINTS = 24  # between two breaks; where there are dozens the pieces are short, and take fewer
_SUBJECTS = 8192  # in hand at once

# Log2 of the times, relative to a typical one, at which the plugin rule looks for its first root.
_SCAN: Array = np.concatenate([np.arange(-200, -12, 2), np.arange(-12, 12, 1 / 16), np.arange(12, 100, 2)])


@dataclass(frozen=True)
class SubjectHazards:
    """What drives an event, for each subject."""

    event: EventModel
    values: Values
    covariates: Covariates

    def take(self, which: Selection) -> Self:
        values = {name: [pick(value, which) for value in inputs] for name, inputs in self.values.items()}
        return type(self)(self.event, values, self.covariates.map(lambda x: pick(x, which)))

    def cumulative_hazard(self, start: Array | float, end: Array, points: int) -> tuple[Array, Array]:
        """Between times (subject,) with no break between them; and the hazard at the end."""
        if self.event.closed_form and not np.any(start):
            t = end[None, None]
            log_cumulative, log_hazard = self.event.closed_form_hazards(t, self.covariates)(self.values)
            return np.exp(log_cumulative)[0, 0], np.exp(log_hazard + 0 * t)[0, 0]
        t, weights = time_rule(start, end, points, self.event.baseline.power_at_zero(self.baseline_values))
        hazard = np.exp(self.log_hazard(t))
        return np.einsum("pns,pns->s", hazard[:-1], weights[:-1]), hazard[-1, 0]

    def log_hazard(self, t: Array) -> Array:
        return np.broadcast_to(self.event.log_hazard(t, self.covariates)(self.values).evaluate(), t.shape)

    @property
    def baseline_values(self) -> BaselineValues:
        return self.event.baseline_values(self.values, self.covariates)


def event_times(subjects: SubjectHazards, exponential: Array, typical: Array, limit: Array, sampler: str) -> Array:
    """(subject,) the times at which H(T) = `exponential`; infinity if that is not reached by `limit`.

    `typical` is a time of the right order, from which the search starts.
    """
    origin = subjects.event.origin  # The hazard is zero until then, and the search is in time since then.
    begun, limit = limit > origin, np.where(limit > origin, limit - origin, typical)
    threshold = subjects.event.baseline.threshold(subjects.baseline_values, exponential)
    solve, step = (_exact, _SUBJECTS // subjects.event.terms.bulk) if sampler == "exact" else (_plugin, _SUBJECTS // 16)
    times = np.empty(len(threshold))
    for first in range(0, len(times), step):
        chunk = slice(first, first + step)
        times[chunk] = solve(subjects.take(chunk), threshold[chunk], typical[chunk], limit[chunk])
    return np.where(begun, origin + times, np.inf)


def _exact(subjects: SubjectHazards, threshold: Array, typical: Array, limit: Array) -> Array:
    endless = np.flatnonzero(np.isinf(limit))
    if len(endless):
        limit = limit.copy()
        limit[endless] = _horizon(subjects.take(endless), threshold[endless], typical[endless])
    edges = subjects.event.breaks(subjects.covariates, len(limit))
    if edges is None:
        return _invert(subjects, 0.0, threshold, typical, limit)
    start, end, threshold = _last_piece(subjects, threshold, edges, limit)
    return _invert(subjects, start, threshold, typical, end)


def _invert(subjects: SubjectHazards, start: Array | float, threshold: Array, typical: Array, end: Array) -> Array:
    def integral(elapsed: Array, which: Index, points: int) -> tuple[Array, Array]:
        pending = subjects if len(which) == len(end) else subjects.take(which)
        origin = start if isinstance(start, float) else start[which]
        return pending.cumulative_hazard(origin, origin + elapsed, points)

    return start + invert_integral(integral, threshold, typical, end - start)


def _horizon(subjects: SubjectHazards, threshold: Array, typical: Array) -> Array:
    """A time after which the cumulative hazard all but stops rising, as it does when the total hazard is finite."""
    t = typical * 4.0 ** np.arange(50)[:, None]
    gains = subjects.log_hazard(t[:, None])[:, 0] + np.log(t)
    return np.max(4 * t, axis=0, where=~(gains < np.log(1e-12 * threshold)), initial=0.0).clip(min=typical)


def _last_piece(subjects: SubjectHazards, threshold: Array, edges: Array, limit: Array) -> tuple[Array, Array, Array]:
    """The piece between breaks in which the cumulative hazard passes the threshold, and what is then left of that."""
    start, end, threshold = np.zeros(len(limit)), limit.copy(), threshold.copy()
    for number, edge in enumerate(np.sort(edges, axis=0)):
        which = np.flatnonzero((edge > start) & (edge < end))
        if not len(which):
            continue
        gained = subjects.take(which).cumulative_hazard(start[which], edge[which], _PIECE_POINTS if number < 12 else 8)[
            0
        ]
        passed = gained < threshold[which]
        start[which[passed]], end[which[~passed]] = edge[which[passed]], edge[which[~passed]]
        threshold[which[passed]] -= gained[passed]
    return start, end, threshold


def _plugin(subjects: SubjectHazards, threshold: Array, typical: Array, limit: Array) -> Array:
    """Ye's (2012) rule: the first root, with the terms' current values where their integral belongs."""

    def gap(exponent: Array) -> Array:
        t = (typical * np.exp2(exponent))[:, None]
        eta = subjects.event.linear_predictor(t, subjects.covariates)(subjects.values).evaluate()
        return (subjects.event.baseline.log_cumulative_hazard(subjects.baseline_values, t) + eta)[:, 0] - np.log(
            threshold
        )

    passed = gap(_SCAN[:, None]) >= 0
    first = passed.argmax(axis=0)[None]
    times = typical * np.exp2(bisect(gap, _SCAN[np.maximum(first - 1, 0)], _SCAN[first], steps=40)[0])
    return np.where(passed.any(axis=0) & (times <= limit), times, np.inf)
