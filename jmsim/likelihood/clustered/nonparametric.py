"""Clustered events with an unspecified baseline.

The baseline has a jump at each event time, and the jumps are profiled out.

Their information is never formed: with rows in time order it acts on a vector through two running sums,
so conjugate gradients solve with it in linear time and memory. A jump sits on the first row at its time.

Breslow's rule exposes everyone who ties to the whole jump, and the midpoint rule exposes each of d to (d + 1) / 2d of
it. Grouped times have the working counts and exposures of working_counts.py.
"""

from collections.abc import Callable, Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.clustered.frailty import Frailty, unpool
from jmsim.likelihood.clustered.likelihood import ClusterLikelihood
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.optimise.nuisance import Bordered, Profiled


class Nonparametric(ClusterLikelihood):
    """Its rows are sorted by stratum and time within each data set."""

    def __init__(self, events: Sequence[EventModel], batch: Batch, frailty: Frailty, theta: Array, ties: str) -> None:
        super().__init__(events, batch, frailty)
        shape, strata = (batch.datasets, batch.size), np.cumsum([0, *(len(e.baselines) for e in events)])
        stratum = np.hstack(
            [(first + e.stratum(batch)).reshape(shape) for first, e in zip(strata, events, strict=False)]
        )
        keys = stratum + 1j * np.hstack([batch.events[e.name].stop.reshape(shape) for e in events])
        order = np.argsort(keys, axis=1, kind="stable")

        def arranged(values: Array) -> Array:
            return np.take_along_axis(values, order.reshape((1,) * (values.ndim - 2) + order.shape), axis=-1)

        self.keys, self.strata = arranged(keys), strata
        self.group = np.take_along_axis(frailty.group, order, 1)
        self.cluster = np.take_along_axis(frailty.cluster, order, 1)
        self.observed = arranged(self.observed)
        x, self.centre = _design(events, batch)
        self.x, self.edges = arranged(x), _runs(self.keys.real) if strata[-1] > 1 else None
        self.first = _runs(self.keys)[0]
        self.deaths, tied = self._tied_events()
        self.exposed = arranged(self.exposed)
        self.in_interval = self.exposed < 1
        if ties == "midpoint":
            self.exposed = 1 - self.observed * (0.5 - 0.5 / np.maximum(tied, 1))
        risk = self._sums(np.arange(batch.datasets))[1](np.exp(np.einsum("pd,pdr->dr", theta[: len(x)], self.x)))
        self.jumps = Profiled(self._bordered, theta, np.log(np.where(self.deaths > 0, self.deaths / risk, 1.0)))

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        return self.jumps(theta, datasets)

    def _recount(self, slots: Index) -> None:
        super()._recount(slots)
        self.deaths = self._tied_events()[0]
        self.jumps.best[:] = -np.inf  # Values under other working counts cannot be compared.

    def _tied_events(self) -> tuple[Array, Array]:
        """(dataset, row) the events at each time: on its first row alone, and on all of its rows."""
        first = self.first + np.arange(len(self.first))[:, None] * self.first.shape[1]
        deaths = np.bincount(first.ravel(), self.observed.ravel(), first.size).reshape(first.shape).astype(float)
        return deaths, deaths.take(first)

    def baselines(self, theta: Array) -> dict[str, Steps]:
        """Of a batch of one data set, at covariates and effects of zero."""
        log_jumps, keys, found, done = self.jumps.predicted(theta, np.arange(1))[0], self.keys[0], {}, 0
        for event, low, high in zip(self.model.events, self.strata, self.strata[1:], strict=False):
            rows = np.flatnonzero((self.deaths[0] > 0) & (keys.real >= low) & (keys.real < high))
            rows = rows[np.argsort(keys.imag[rows], kind="stable")]
            own = slice(done, done := done + len(event.terms.columns))
            shift, slopes = theta[own, 0] @ self.centre[own, 0], self.jumps.slopes[:, 0, rows]
            slopes[own] -= self.centre[own]
            strata = (keys.real[rows] - low).astype(np.intp)
            found[event.name] = Steps(keys.imag[rows], strata, log_jumps[rows] - shift, self.deaths[0, rows], slopes)
        return found

    def _bordered(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        x, observed, deaths = self.x[:, datasets], self.observed[datasets], self.deaths[datasets]
        slots = self.frailty.slots(self.group[datasets], self.cluster[datasets])
        (so_far, at_risk) = self._sums(datasets)
        eta, jumps = np.einsum("pd,pdr->dr", theta[: len(x)], x), np.exp(log_jumps) * (deaths > 0)
        relative = np.exp(eta)
        hazard = so_far(jumps) * relative
        if self.in_interval.any():
            self.within[datasets] = np.take_along_axis(jumps, self.first[datasets], axis=1) * relative
        at = self._integrate(theta, datasets, hazard, slots)
        mean = unpool(at.mean[None], slots)[0]
        value = (observed * eta + deaths * log_jumps).sum(axis=-1)
        given = (
            value,
            np.einsum("pdr,dr->pd", x, observed - hazard * mean),
            -np.einsum("pdr,qdr->pqd", x * (hazard * mean), x),
        )
        own, pulled = self._combine(given, x * hazard, at, slots)
        rows = np.concatenate([-mean[None], unpool(pulled, slots)])
        rows[1 : 1 + len(x)] -= x * mean
        sides = jumps * at_risk(rows * relative)  # minus the expected deaths, and their slopes in theta
        expected = np.where(deaths > 0, -sides[0], 1.0)
        sides[0] += deaths

        def information(v: Array) -> Array:
            pooled = self.frailty.pool(so_far(jumps * v) * relative, slots)
            return expected * v - jumps * at_risk(unpool(at.covariance_times(pooled), slots) * relative)

        return Bordered(own, sides, information, expected)

    def _sums(self, datasets: Index) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """From jumps to each row's cumulative hazard, and from rows to their sum at risk at each jump."""
        edges, unexposed = self.edges and [edge[datasets] for edge in self.edges], 1 - self.exposed[datasets]
        tied = unexposed.any()
        first = self.first[datasets] + np.arange(len(datasets))[:, None] * unexposed.shape[1]

        def within(sums: Array, values: Array, side: int) -> Array:
            if not edges:
                return sums
            places = edges[side].reshape((1,) * (sums.ndim - 2) + edges[side].shape)
            return sums - np.take_along_axis(sums - values, places, axis=-1)

        def so_far(v: Array) -> Array:
            sums = within(v.cumsum(axis=-1), v, 0)
            return sums - unexposed * v.reshape(*v.shape[:-2], -1).take(first, axis=-1) if tied else sums

        def at_risk(v: Array) -> Array:
            sums = within(v[..., ::-1].cumsum(axis=-1)[..., ::-1], v, 1)
            if not tied:
                return sums
            early = [np.bincount(first.ravel(), row, first.size) for row in (v * unexposed).reshape(-1, first.size)]
            return sums - np.reshape(early, v.shape)

        return so_far, at_risk


def _design(events: Sequence[EventModel], batch: Batch) -> tuple[Array, Array]:
    """Centred columns (parameter, dataset, row), each zero on other outcomes' rows; and their centres."""
    columns = [(outcome, column) for outcome, event in enumerate(events) for column in event.terms.columns]
    x = np.zeros((len(columns), batch.datasets, len(events), batch.size))
    centre = np.zeros((len(columns), batch.datasets))
    for place, (outcome, column) in enumerate(columns):
        values = column.weight(batch.covariates).reshape(batch.datasets, -1)
        centre[place] = values.mean(axis=1)
        x[place, :, outcome] = values - centre[place, :, None]
    return x.reshape(len(columns), batch.datasets, len(events) * batch.size), centre


def _runs(keys: Array) -> tuple[Index, Index]:
    """For sorted rows (dataset, row), the first and the last row with the same key."""
    place, same = np.arange(keys.shape[1]), np.pad(keys[:, 1:] == keys[:, :-1], ((0, 0), (1, 1)))
    last = np.minimum.accumulate(np.where(same[:, 1:], len(place), place)[:, ::-1], axis=1)[:, ::-1]
    return np.maximum.accumulate(np.where(same[:, :-1], 0, place), axis=1), last
