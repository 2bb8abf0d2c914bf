"""Cox's partial likelihood, for terms that are steady or that follow known paths."""

from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.event import EventModel
from jmsim.numerics.arrays import Array, Index

_PAIRS = 60_000  # of event and subject at risk in hand at once, so that memory stays linear


class PartialLikelihood:
    """Subjects are sorted by falling time, so those at risk at an event come first in their data set."""

    def __init__(self, event: EventModel, batch: Batch, efron: bool = True) -> None:
        follow_up, shape = batch.events[event.name], (batch.datasets, batch.size)
        order = np.lexsort((follow_up.observed.reshape(shape), -follow_up.time.reshape(shape)))
        offsets = np.arange(batch.datasets)[:, None] * batch.size
        self.event, self.batch = event, batch.subset((order + offsets).ravel(), *shape)
        follow_up = self.batch.events[event.name]
        self.time, self.observed = follow_up.time.reshape(shape), follow_up.observed.reshape(shape)
        # Events that tie lie together at the end of their time's subjects: find each one's first and last.
        tied = self.observed[:, :-1] & (self.time[:, 1:] == self.time[:, :-1])
        place, edge = np.arange(batch.size), np.zeros((batch.datasets, 1), bool)
        self.first = np.maximum.accumulate(np.where(np.hstack([edge, tied]), 0, place), axis=1)
        ends = np.where(np.hstack([tied, edge]), batch.size, place)
        self.last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
        self.share = (place - self.first) / (self.last - self.first + 1) * efron
        own = self._columns(self.batch, self.time.reshape(1, 1, -1)).reshape(-1, *shape)
        self.centre = own.mean(axis=-1)
        self.own = own - self.centre[..., None]  # (column, dataset, subject), at each one's own time

    def __call__(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        observed, size = self.observed[datasets], len(coefficients)
        eta, sums = self._risk_sums(coefficients, datasets)
        mass = np.where(observed, sums[0], 1.0)
        means = sums[1:] * (observed / mass)
        first, second = means[:size], means[size:].sum(axis=-1).reshape(size, size, len(datasets))
        value = ((eta - np.log(mass)) * observed).sum(axis=-1)
        gradient = (self.own[:, datasets] * observed - first).sum(axis=-1)
        return value, gradient, np.einsum("ids,jds->ijd", first, first) - second

    def breslow(self, coefficients: Array, dataset: int) -> tuple[Array, Array]:
        """One data set's distinct event times, rising, and the log of the baseline's jump at each."""
        mass = self._risk_sums(coefficients[:, None], np.array([dataset]))[1][0, 0]
        observed = self.observed[dataset]
        times, which = np.unique(self.time[dataset, observed], return_inverse=True)
        return times, np.log(np.bincount(which, 1 / mass[observed])) - coefficients @ self.centre[:, dataset]

    def _risk_sums(self, coefficients: Array, datasets: Index) -> tuple[Array, Array]:
        """eta, and the sums of exp(eta) * (1, x, x x') over those at risk at each subject's own time."""
        own = self.own[:, datasets]
        eta = np.einsum("id,ids->ds", coefficients, own)
        pairs = (own * own[:, None]).reshape(-1, *eta.shape)
        each = np.exp(eta) * np.concatenate([np.ones((1, *eta.shape)), own, pairs])
        share, last = self.share[datasets], self.last[None, datasets]
        tied = bool((last != np.arange(self.batch.size)).any())
        running = each.cumsum(axis=-1)
        if self.event.steady:
            sums = np.take_along_axis(running, last, axis=-1) if tied else running
        else:
            sums = np.zeros_like(each)
            for position, dataset in enumerate(datasets):
                for events, part in self._varying_sums(coefficients[:, position], dataset):
                    sums[:, position, events] = part
        if tied:  # Efron: tied events leave the risk set by equal parts
            for position in np.flatnonzero(share.any(axis=1)).tolist():
                starts, group = np.unique(self.first[datasets[position]], return_inverse=True)
                sums[:, position] -= (
                    share[position] * np.add.reduceat(each[:, position], starts, axis=1)[:, group]
                )
        return eta, sums

    def _varying_sums(self, coefficients: Array, dataset: int) -> Iterator[tuple[Index, Array]]:
        all_events, size = np.flatnonzero(self.observed[dataset]), self.batch.size
        step = max(8, _PAIRS // size)
        for start in range(0, len(all_events), step):
            events = all_events[start : start + step]
            last = self.last[dataset, events]
            count = int(last[-1]) + 1
            at_risk = self.batch.subset(slice(dataset * size, dataset * size + count), 1, count)
            x = self._columns(at_risk, self.time[dataset, events, None, None])
            x -= self.centre[:, dataset, None, None]
            risk = np.exp(np.tensordot(coefficients, x, axes=1))
            risk[:, last[0] :][np.arange(last[0], count) > last[:, None]] = 0.0
            weighted = x * risk
            second = (weighted.transpose(1, 0, 2) @ x.transpose(1, 2, 0)).reshape(len(events), -1)
            yield events, np.vstack([risk.sum(axis=-1), weighted.sum(axis=-1), second.T])

    def _columns(self, batch: Batch, t: Array) -> Array:
        """(column, point, subject)."""
        terms = self.event.terms(t, batch.covariates)({})
        x = np.empty((len(terms), len(t), 1, batch.datasets * batch.size))
        for row, term in zip(x, terms, strict=True):
            row[:] = term.evaluate()
        return x[:, :, 0]
