"""Cox's partial likelihood, for terms that are time_constant or that follow known paths."""

from functools import cached_property

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, compact, members
from jmsim.numerics.matrices import diagonal, inner
from jmsim.numerics.quadrature.chebyshev import POINTS, interpolated
from jmsim.numerics.segments import Segments

_PAIRS = 40_000  # of occurrence and subject at risk in hand at once, so that memory stays linear


class PartialLikelihood:
    def __init__(self, event: EventModel, batch: Batch, efron: bool = True) -> None:
        self.event, self.batch, self.efron = event, batch, efron
        follow_up = batch.events[event.name]
        self.risk = RiskSets.of(batch, follow_up, event.stratum(batch))
        self.edges = np.searchsorted(self.risk.dataset, np.arange(batch.datasets + 1))
        ends = self._columns(batch, follow_up.time[None, None])[:, 0]
        self.centre = batch.total(ends) / batch.size
        cases = batch.subset(self.risk.subject, 1, len(self.risk.subject))
        self.own = self._columns(cases, self.risk.time[None, None])[:, 0] - self.centre[:, self.risk.dataset]
        self.time_constant = ends - batch.broadcast(self.centre)  # (column, subject), if the terms are

    def __call__(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        eta, sums, second = self._sums(coefficients, datasets)
        means = sums[1:] / sums[0]
        value, gradient = (self._total(part)[..., datasets] for part in (eta - np.log(sums[0]), self.own - means))
        squares = self._outer_total(means, means)[..., datasets]
        # A term that is the same for all at risk has no information, and what rounding leaves must not pass for some.
        informed = diagonal(second - squares) > 1e-10 * diagonal(second)
        return value, gradient * informed, (squares - second) * (informed & informed[:, None])

    def breslow(self, coefficients: Array) -> Steps:
        """The baseline of a batch of one data set."""
        risk, sums = self.risk, self._sums(coefficients, np.arange(1))[1]
        order = np.argsort(risk.time[risk.ties], kind="stable")
        rising, means = risk.ties[order], sums[1:] / sums[0] + self.centre
        log_jumps = np.log(self._over_ties(1 / sums[0])[rising]) - inner(coefficients, self.centre)
        return Steps(
            risk.time[rising], risk.stratum[rising], log_jumps, risk.tied[order].astype(float), -means[:, rising]
        )

    def residuals(self, coefficients: Array) -> Array:
        """(column, subject) each one's share of the score (Lin and Wei 1989), for time_constant terms."""
        risk, (eta, sums, _) = self.risk, self._sums(coefficients, np.arange(self.batch.datasets))
        means = sums[1:] / sums[0]
        jumps = np.vstack([np.ones(len(eta)), means]) / sums[0]
        exposed = risk.exposures(jumps)
        total = np.exp(inner(self.batch.broadcast(coefficients), self.time_constant)) * (
            exposed[1:] - self.time_constant * exposed[0]
        )
        # Those who tie share the mean that they are compared with, and under Efron's rule leave early.
        early = self._over_ties(jumps * self._share)
        own = (
            self.own
            - self._over_ties(means) / np.repeat(risk.tied, risk.tied)
            + np.exp(eta) * (self.own * early[0] - early[1:])
        )
        np.add.at(total.T, risk.subject, own.T)
        return total

    @property
    def _share(self) -> Array:
        """(occurrence,) how much of those who tie with it has left the risk set: by equal parts, for Efron."""
        risk = self.risk
        return (
            self.efron * (np.arange(len(risk.time)) - np.repeat(risk.ties, risk.tied)) / np.repeat(risk.tied, risk.tied)
        )

    def _over_ties(self, values: Array) -> Array:
        """(..., occurrence) summed over those at the same time."""
        return np.repeat(np.add.reduceat(values, self.risk.ties, axis=-1), self.risk.tied, axis=-1)

    def _total(self, values: Array) -> Array:
        """Sum (..., occurrence) to (..., dataset)."""
        totals, present = np.zeros((*values.shape[:-1], self.batch.datasets)), np.flatnonzero(np.diff(self.edges))
        totals[..., present] = np.add.reduceat(values, self.edges[present], axis=-1)
        return totals

    def _outer_total(self, a: Array, b: Array) -> Array:
        """Sum a b' to (column, column, dataset), without holding it for each occurrence."""
        totals, present = np.zeros((len(a), len(b), self.batch.datasets)), np.flatnonzero(np.diff(self.edges))
        occurrences = Segments(present, np.append(self.edges[present], self.edges[-1]))
        totals[..., present] = occurrences.gram(a[:, None], b[:, None])
        return totals

    def _sums(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        """For each occurrence its eta, and the sums of exp(eta) * (1, x) over those at risk; and for each of
        these data sets the sum over its occurrences of the mean of x x' among those at risk."""
        risk, every = self.risk, np.zeros((len(coefficients), self.batch.datasets))
        every[:, datasets] = coefficients
        eta, size = inner(every[:, risk.dataset], self.own), len(every)
        if self.event.terms.time_constant:
            x = self.time_constant.reshape(size, self.batch.datasets, self.batch.size)
            rows = np.empty((1 + size, len(risk.start)))
            np.exp(np.einsum("pd,pds->ds", every, x).ravel(), out=rows[0])
            np.multiply(rows[0], self.time_constant, out=rows[1:])
            sums = risk.sums(rows)
        else:
            moments = np.ones((1 + size + size**2, len(eta)))
            for dataset in datasets.tolist():
                own, subjects = slice(*self.edges[dataset : dataset + 2]), members(np.array([dataset]), self.batch.size)
                moments[:, own] = self._varying(every[:, dataset], own, subjects)
            sums, squares = moments[: 1 + size], moments[1 + size :].reshape(size, size, -1)
        early = np.zeros(len(eta))
        if self.efron and len(risk.ties) < len(eta):
            sums -= self._share * self._over_ties(np.exp(eta) * np.vstack([np.ones(len(eta)), self.own]))
            early = np.exp(eta) * self._over_ties(self._share / sums[0])
        second = -self._outer_total(self.own, self.own * early)
        if self.event.terms.time_constant:  # by subject, which spares a running sum for each pair of columns
            rows[1:] *= risk.exposures(1 / sums[:1])
            second += (rows[1:].reshape(x.shape).swapaxes(0, 1) @ x.transpose(1, 2, 0)).transpose(1, 2, 0)
        else:
            second += self._total(squares / sums[0])
        return eta, sums, second[..., datasets]

    def _varying(self, coefficients: Array, some: slice, subjects: Index) -> Array:
        """(moment, occurrence) the sums of exp(eta) * (1, x, x x') over those of these subjects who are at risk.

        Those at risk throughout add up to a smooth function of time, which a few points may settle. The rest are
        passed on to each half of the occurrences, so the work is nearly linear in the subjects.
        """
        slots, t = self.risk.slot[some], self.risk.time[some]
        total = np.zeros((1 + len(coefficients) * (1 + len(coefficients)), len(t)))
        if not len(t):
            return total
        subjects = subjects[(self.risk.start[subjects] <= slots[-1]) & (slots[0] < self.risk.stop[subjects])]
        if len(t) * len(subjects) <= _PAIRS or len(t) <= 2 * POINTS:
            return self._moments(coefficients, t, subjects, slots)
        smooth = (self.risk.start[subjects] <= slots[0]) & (slots[-1] < self.risk.stop[subjects])
        if self._breaks is not None:
            breaks = self._breaks[:, subjects]
            smooth &= ~((t.min() <= breaks) & (breaks < t.max())).any(axis=0)
        if smooth.any():
            found = interpolated(lambda at: self._moments(coefficients, at, subjects[smooth], None), t)
            total, subjects = (total, subjects) if found is None else (found, subjects[~smooth])
        middle = (some.start + some.stop) // 2
        halves = slice(some.start, middle), slice(middle, some.stop)
        return total + np.hstack([self._varying(coefficients, half, subjects) for half in halves])

    def _moments(self, coefficients: Array, t: Array, subjects: Index, slots: Index | None) -> Array:
        """The same at each of these times, among those at risk in its slot; with no `slots`, among all."""
        size, step = len(coefficients), _PAIRS // len(t) + 1
        total = np.zeros((1 + size + size**2, len(t)))
        for who in (subjects[first : first + step] for first in range(0, len(subjects), step)):
            x = self._columns(self.batch.subset(compact(who), 1, len(who)), t[:, None, None])
            x -= self.centre[:, who[0] // self.batch.size, None, None]
            risk = np.exp(np.tensordot(coefficients, x, axes=1))
            if slots is not None:
                risk = np.where(
                    (self.risk.start[who] <= slots[:, None]) & (slots[:, None] < self.risk.stop[who]), risk, 0
                )
            weighted = x * risk
            second = weighted.transpose(1, 0, 2) @ x.transpose(1, 2, 0)
            total += np.vstack([risk.sum(axis=-1), weighted.sum(axis=-1), second.reshape(len(t), -1).T])
        return total

    @cached_property
    def _breaks(self) -> Array | None:
        return self.event.edges(self.batch.covariates, len(self.risk.start))

    def _columns(self, batch: Batch, t: Array) -> Array:
        """(column, point, subject)."""
        terms = self.event.terms.each(t, batch.covariates)({})
        x = np.empty((len(terms), len(t), 1, batch.datasets * batch.size))
        for row, term in zip(x, terms, strict=True):
            row[:] = term.evaluate()
        return x[:, :, 0]
