"""Clustered events with an unspecified baseline, whose jumps are profiled out.

The baseline has a jump exp(a_k) at each time t_k of an event, with d_k events there. A row at risk over (start, stop]
has the cumulative hazard exp(eta) (H0(stop) - H0(start)), so it is held as two points in time, with weights 1 and -1. A
recurrence is a point with no weight. With R_k = exp(a_k) times the sum of exp(eta) E[r] over those at risk at t_k,

    score in a_k = d_k - R_k,    information in a = diag(R) - J' Cov[r] J,

where J is the derivative of the groups' cumulative hazards in a. That matrix is never formed. With the points in time
order J and J' are running sums, so conjugate gradients solve with it in linear time and memory.

Breslow's rule exposes everyone who ties to the whole jump, and the midpoint rule exposes each of d to (d + 1) / 2d of
it. Grouped times have the working counts and exposures of working_counts.py.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jmsim.likelihood.clustered.frailty import FrailtyIntegral
from jmsim.likelihood.clustered.likelihood import ClusterLikelihood, expected_frailty, with_frailty
from jmsim.likelihood.clustered.members import Members
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import ONE, Derivatives, Quantity, times
from jmsim.numerics.optimise.nuisance import Bordered, Profiled


class NonparametricClusters(ClusterLikelihood):
    """Its rows are the points, by stratum and time within each data set. A jump sits on the first row at its time."""

    def __init__(
        self, members: Members, frailty_of: Callable[[Members], FrailtyIntegral], coefficients: Array, ties: str
    ) -> None:
        super().__init__(members, frailty_of)
        events, points = self.model.events, _points(members)
        self.strata = np.cumsum([0, *(len(event.baselines) for event in events)])  # where each outcome's begin
        strata = [first + e.stratum(members.batch) for first, e in zip(self.strata, events, strict=False)]
        stratum = members.rows([s[episodes.subject] for s, episodes in zip(strata, members.episodes, strict=True)])
        keys = np.take_along_axis(stratum, points.row, 1) + 1j * points.time  # These sort by one part, then the other.
        order = np.argsort(keys, axis=1, kind="stable")
        self.keys, rows = np.take_along_axis(keys, order, 1), np.take_along_axis(points.row, order, 1)
        self.rearrange(rows)
        self.events = np.take_along_axis(points.events, order, 1)
        self.weights = None if points.weight is None else np.take_along_axis(points.weight, order, 1)
        x, self.centre = _design(members)
        self.x = np.take_along_axis(x, rows[None], 2)
        self.stratum_ends = _runs(self.keys.real) if self.strata[-1] > 1 else None
        self.first = _runs(self.keys)[0]
        self.deaths, tied = self._tied_events()
        self.in_interval &= self.events > 0
        self.exposed = 1 - self.events * (
            0.5 - 0.5 / np.maximum(tied, 1) if ties == "midpoint" else 0.5 * self.in_interval
        )
        self.jumps = self._profiled(coefficients)

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        return self.jumps(theta, datasets)

    def baselines(self, theta: Array) -> dict[str, Steps]:
        """At covariates and effects of zero."""
        log_jumps, keys, baselines, done = self.jumps.predicted(theta, np.arange(1))[0], self.keys[0], {}, 0
        for event, low, high in zip(self.model.events, self.strata, self.strata[1:], strict=False):
            rows = np.flatnonzero((self.deaths[0] > 0) & (keys.real >= low) & (keys.real < high))
            rows = rows[np.argsort(keys.imag[rows], kind="stable")]
            columns = slice(done, done := done + len(event.terms.columns))
            shift, slopes = theta[columns, 0] @ self.centre[columns, 0], self.jumps.slopes[:, 0, rows]
            slopes[columns] -= self.centre[columns]
            strata = (keys.real[rows] - low).astype(np.intp)
            baselines[event.name] = Steps(
                keys.imag[rows], strata, log_jumps[rows] - shift, self.deaths[0, rows], slopes
            )
        return baselines

    def _profiled(self, coefficients: Array) -> Profiled:
        """Starting from Breslow's estimate at these coefficients, with no frailty."""
        datasets, theta = np.arange(len(self.deaths)), np.vstack([coefficients, self.frailty.starting_values()])
        relative = times(np.exp(np.einsum("pd,pdr->dr", coefficients, self.x)), self._weights(datasets))
        at_risk = self._running_sums(datasets)[1](
            relative if self.before_entry is None else relative * ~self.before_entry
        )
        log_jumps = np.log(np.where(self.deaths > 0, self.deaths / at_risk, 1.0))
        return Profiled(self._bordered, theta, log_jumps)

    def _recount(self, slots: Index) -> None:
        super()._recount(slots)
        self.deaths = self._tied_events()[0]
        self.jumps.best[:] = -np.inf  # Values under other working counts cannot be compared.

    def _tied_events(self) -> tuple[Array, Array]:
        """(dataset, row) the events at each time: on its first row alone, and on all of its rows."""
        first = self.first + np.arange(len(self.first))[:, None] * self.first.shape[1]
        deaths = np.bincount(first.ravel(), self.events.ravel(), first.size).reshape(first.shape).astype(float)
        return deaths, deaths.take(first)

    def _weights(self, datasets: Index) -> Quantity:
        return ONE if self.weights is None else self.weights[datasets]

    def _bordered(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        x, events, deaths = self.x[:, datasets], self.events[datasets], self.deaths[datasets]
        cumulative, over_risk_set = self._running_sums(datasets)
        eta, jumps = np.einsum("pd,pdr->dr", theta[: len(x)], x), np.exp(log_jumps) * (deaths > 0)
        relative = times(np.exp(eta), self._weights(datasets))
        hazard = cumulative(jumps) * relative
        if self.in_interval.any():
            self.interval_hazard[datasets] = np.take_along_axis(jumps, self.first[datasets], axis=1) * relative
        terms = self._integrate(theta, datasets, hazard)
        mean = expected_frailty(terms)
        given = (
            (events * eta + deaths * log_jumps).sum(axis=-1),
            np.einsum("pdr,dr->pd", x, events - hazard * mean),
            -np.einsum("pdr,qdr->pqd", x * (hazard * mean), x),
        )
        in_theta, changes = with_frailty(given, x * hazard, terms)
        by_row = np.concatenate(
            [-mean[None], _sum([t.by_row(change) for t, change in zip(terms, changes, strict=True)])]
        )
        by_row[1 : 1 + len(x)] -= x * mean
        border = jumps * over_risk_set(by_row * relative)  # -R, and its derivatives in theta
        expected = np.where(deaths > 0, -border[0], 1.0)
        border[0] += deaths

        def information(v: Array) -> Array:
            shifts = cumulative(jumps * v) * relative
            moved = _sum([term.by_row(term.posterior.covariance_times(term.pool(shifts))) for term in terms])
            return expected * v - jumps * over_risk_set(moved * relative)

        if len(terms) == 1:
            return Bordered(in_theta, border, information, expected)
        return Bordered(in_theta, border, information, np.maximum(expected, deaths)).damped()

    def _running_sums(self, datasets: Index) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """From jumps to their sum up to each row; and from rows to their sum from each jump on."""
        ends, unexposed = self.stratum_ends and [end[datasets] for end in self.stratum_ends], 1 - self.exposed[datasets]
        tied = unexposed.any()
        first = self.first[datasets] + np.arange(len(datasets))[:, None] * unexposed.shape[1]

        def within_strata(sums: Array, values: Array, side: int) -> Array:
            if not ends:
                return sums
            places = ends[side].reshape((1,) * (sums.ndim - 2) + ends[side].shape)
            return sums - np.take_along_axis(sums - values, places, axis=-1)

        def cumulative(v: Array) -> Array:
            sums = within_strata(v.cumsum(axis=-1), v, 0)
            return sums - unexposed * v.reshape(*v.shape[:-2], -1).take(first, axis=-1) if tied else sums

        def over_risk_set(v: Array) -> Array:
            sums = within_strata(v[..., ::-1].cumsum(axis=-1)[..., ::-1], v, 1)
            if not tied:
                return sums
            early = [np.bincount(first.ravel(), row, first.size) for row in (v * unexposed).reshape(-1, first.size)]
            return sums - np.reshape(early, v.shape)

        return cumulative, over_risk_set


class _Points(NamedTuple):
    """Each is (dataset, point)."""

    row: Index  # of the members' rows
    time: Array
    weight: Array | None  # None if all are one
    events: Array


def _points(members: Members) -> _Points:
    """The stop of each row, then its start if any are late, and then any recurrences."""
    follow_ups, (datasets, size) = [episodes.follow_up for episodes in members.episodes], members.events.shape
    row, stop = np.tile(np.arange(size), (datasets, 1)), members.rows([f.stop for f in follow_ups])
    observed = members.rows([f.observed for f in follow_ups]).astype(float)
    if all(f.start is None and f.recurrences is None for f in follow_ups):
        return _Points(row, stop, None, observed)
    start = members.rows([np.zeros(len(f.stop)) if f.start is None else f.start for f in follow_ups])
    at_risk = (start < stop).astype(float)
    parts = [(row, stop, at_risk, observed), *([(row, start, -at_risk, 0 * observed)] if start.any() else [])]
    if follow_ups[0].recurrences:  # A recurrent event is a model's only outcome.
        episode, t = follow_ups[0].occurrences()
        counts = np.bincount(episode // size, minlength=datasets)
        used = np.arange(counts.max()) < counts[:, None]
        rows, times = np.zeros(used.shape, np.intp), np.zeros(used.shape)
        rows[used], times[used] = episode % size, t
        parts.append((rows, times, np.zeros(used.shape), used.astype(float)))
    return _Points(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))


def _design(members: Members) -> tuple[Array, Array]:
    """Centred columns (parameter, dataset, row), each zero on other outcomes' rows; and their centres."""
    x, done = np.zeros((members.fixed_model.size, *members.events.shape)), 0
    centre = np.zeros(x.shape[:2])
    for outcome, (event, episodes) in enumerate(zip(members.model.events, members.episodes, strict=True)):
        columns = slice(done, done := done + len(event.terms.columns))
        values = episodes.design(event.terms, members.batch.covariates).reshape(-1, episodes.datasets, episodes.size)
        centre[columns] = values.mean(axis=2)
        x[columns, :, members.outcome == outcome] = values - centre[columns, :, None]
    return x, centre


def _sum(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])


def _runs(keys: Array) -> tuple[Index, Index]:
    """For sorted rows (dataset, row), the first and the last row with the same key."""
    place, same = np.arange(keys.shape[1]), np.pad(keys[:, 1:] == keys[:, :-1], ((0, 0), (1, 1)))
    last = np.minimum.accumulate(np.where(same[:, 1:], len(place), place)[:, ::-1], axis=1)[:, ::-1]
    return np.maximum.accumulate(np.where(same[:, :-1], 0, place), axis=1), last
