"""Cox's partial likelihood, for terms that are steady or that follow known paths."""

from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.event import EventModel
from jmsim.models.risk_sets import RiskSets
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import diagonal, inner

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
        self.steady = ends - batch.spread(self.centre)  # (column, subject), if the terms are
        if not event.terms.steady:  # those at risk at any time are then among the first of their data set
            order = np.argsort(self.risk.start, kind="stable")
            self.sorted = batch.subset(order, batch.datasets, batch.size)
            self.start, self.stop = self.risk.start[order], self.risk.stop[order]

    def __call__(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        eta, sums, second = self._sums(coefficients, datasets)
        means = sums[1:] / sums[0]
        parts = eta - np.log(sums[0]), self.own - means, means * means[:, None]
        value, gradient, squares = (self._total(part)[..., datasets] for part in parts)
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
        """(column, subject) each one's share of the score (Lin and Wei 1989), for steady terms."""
        risk, (eta, sums, _) = self.risk, self._sums(coefficients, np.arange(self.batch.datasets))
        means = sums[1:] / sums[0]
        jumps = np.vstack([np.ones(len(eta)), means]) / sums[0]
        exposed = risk.exposures(jumps)
        total = np.exp(inner(self.batch.spread(coefficients), self.steady)) * (exposed[1:] - self.steady * exposed[0])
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
        totals, present = (np.zeros((*values.shape[:-1], self.batch.datasets)), np.flatnonzero(np.diff(self.edges)))
        totals[..., present] = np.add.reduceat(values, self.edges[present], axis=-1)
        return totals

    def _sums(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        """For each occurrence its eta, and the sums of exp(eta) * (1, x) over those at risk; and for each of
        these data sets the sum over its occurrences of the mean of x x' among those at risk."""
        risk, every = self.risk, np.zeros((len(coefficients), self.batch.datasets))
        every[:, datasets] = coefficients
        eta, size = inner(every[:, risk.dataset], self.own), len(every)
        if self.event.terms.steady:
            relative = np.exp(inner(self.batch.spread(every), self.steady))
            sums = risk.sums(np.vstack([relative, relative * self.steady]))
        else:
            sums, squares = np.ones((1 + size, len(eta))), np.zeros((size, size, len(eta)))
            for dataset in datasets.tolist():
                for some, first, second in self._varying_sums(every[:, dataset], dataset):
                    sums[:, some], squares[..., some] = first, second
        early = np.zeros(len(eta))
        if self.efron and len(risk.ties) < len(eta):
            sums -= self._share * self._over_ties(np.exp(eta) * np.vstack([np.ones(len(eta)), self.own]))
            early = np.exp(eta) * self._over_ties(self._share / sums[0])
        second = -self._total(self.own * self.own[:, None] * early)
        if self.event.terms.steady:  # by subject, which spares a running sum for each pair of columns
            x = self.steady.reshape(size, self.batch.datasets, self.batch.size).swapaxes(0, 1)
            weights = (relative * risk.exposures(1 / sums[:1])[0]).reshape(len(x), 1, -1)
            second += ((x * weights) @ x.swapaxes(1, 2)).transpose(1, 2, 0)
        else:
            second += self._total(squares / sums[0])
        return eta, sums, second[..., datasets]

    def _varying_sums(self, coefficients: Array, dataset: int) -> Iterator[tuple[slice, Array, Array]]:
        size, (low, high) = self.batch.size, self.edges[dataset : dataset + 2]
        step, own = max(4, _PAIRS // size), slice(dataset * size, (dataset + 1) * size)
        for some in (slice(first, min(first + step, high)) for first in range(low, high, step)):
            slots = self.risk.slot[some, None]
            first, last = (
                np.argmax(self.stop[own] > slots[0]),
                np.searchsorted(self.start[own], slots[-1, 0], "right"),
            )
            places = slice(own.start + int(first), own.start + int(last))
            x = self._columns(self.sorted.subset(places, 1, int(last - first)), self.risk.time[some, None, None])
            x -= self.centre[:, dataset, None, None]
            at_risk = (self.start[places] <= slots) & (slots < self.stop[places])
            risk = np.where(at_risk, np.exp(np.tensordot(coefficients, x, axes=1)), 0.0)
            weighted = x * risk
            second = (weighted.transpose(1, 0, 2) @ x.transpose(1, 2, 0)).transpose(1, 2, 0)
            yield some, np.vstack([risk.sum(axis=-1), weighted.sum(axis=-1)]), second

    def _columns(self, batch: Batch, t: Array) -> Array:
        """(column, point, subject)."""
        terms = self.event.terms.each(t, batch.covariates)({})
        x = np.empty((len(terms), len(t), 1, batch.datasets * batch.size))
        for row, term in zip(x, terms, strict=True):
            row[:] = term.evaluate()
        return x[:, :, 0]
