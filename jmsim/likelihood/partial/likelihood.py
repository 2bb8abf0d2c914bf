"""Cox's (1972) partial likelihood, for terms that are constant in time or that follow known paths.

At each occurrence of the event let x be the terms of the subject who had it, and S0, S1 and S2 the sums of
exp(eta) times 1, x and x x' over those at risk. Summed over the occurrences,

    log-likelihood = eta - log S0,    score = x - S1 / S0,    information = S2 / S0 - (S1 / S0) (S1 / S0)'.

Under Efron's (1977) rule, the k-th of d occurrences that tie, from zero, has k / d of their own share taken out of each
sum. Under Breslow's they all meet the whole risk set.
"""

from functools import cached_property

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.episodes import Episodes, distinct_event_times
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, compact, members
from jmsim.numerics.matrices import diagonal, inner
from jmsim.numerics.quadrature.chebyshev import POINTS, interpolated
from jmsim.numerics.segments import Segments

_MOST_STEPS = 100  # of any one subject, since all are padded to as many
_PAIRS = 40_000  # of occurrence and subject at risk in hand at once, so that memory stays linear


class PartialLikelihood:
    """Terms that only step are cut into episodes, so that they cost a sort and not subjects times events.

    With `cut_at_events` all other terms are too, as `residuals` needs.
    """

    def __init__(self, event: EventModel, batch: Batch, efron: bool = True, cut_at_events: bool = False) -> None:
        follow_up, breaks = batch.observed_follow_up(event.name), event.breaks(batch.covariates, batch.subjects)
        stepwise = event.terms.stepwise and (breaks is None or len(breaks) <= _MOST_STEPS or cut_at_events)
        if not stepwise:
            breaks = distinct_event_times(batch, follow_up) if cut_at_events else None
        self.event, self.efron, self.episodes = event, efron, Episodes.of(batch, follow_up, breaks)
        self.constant_in_episodes = stepwise or cut_at_events
        # From here on a subject is an episode.
        self.batch = batch if breaks is None else self.episodes.as_batch(event.name)
        self.risk = RiskSets.of(self.batch, self.episodes.follow_up, event.stratum(batch)[self.episodes.subject])
        self.edges = np.searchsorted(self.risk.dataset, np.arange(batch.datasets + 1))
        at_stop = self.episodes.design(event.terms, batch.covariates)
        self.centre = self.batch.total(at_stop) / self.batch.size
        self.x = at_stop - self.batch.broadcast(self.centre)  # (column, episode)
        if self.constant_in_episodes:
            self.x_of_cases = self.x[:, self.risk.subject]
        else:
            cases = batch.subset(self.risk.subject, 1, len(self.risk.subject))
            self.x_of_cases = self._columns(cases, self.risk.time[None, None])[:, 0] - self.centre[:, self.risk.dataset]

    def __call__(self, coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        eta, sums, second = self._sums(coefficients, datasets)
        means = sums[1:] / sums[0]
        value, gradient = (
            self._total(part)[..., datasets] for part in (eta - np.log(sums[0]), self.x_of_cases - means)
        )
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
        """(column, episode) each one's share of the score: the integral of (x - S1 / S0) dM (Lin and Wei 1989)."""
        assert self.constant_in_episodes
        risk, (eta, sums, _) = self.risk, self._sums(coefficients, np.arange(self.batch.datasets))
        means = sums[1:] / sums[0]
        jumps = np.vstack([np.ones(len(eta)), means]) / sums[0]
        exposed = risk.exposures(jumps)
        total = np.exp(inner(self.batch.broadcast(coefficients), self.x)) * (exposed[1:] - self.x * exposed[0])
        # Those who tie share the mean that they are compared with, and under Efron's rule leave early.
        early = self._over_ties(jumps * self._share)
        of_cases = (
            self.x_of_cases
            - self._over_ties(means) / np.repeat(risk.tied, risk.tied)
            + np.exp(eta) * (self.x_of_cases * early[0] - early[1:])
        )
        np.add.at(total.T, risk.subject, of_cases.T)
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
        eta, size = inner(every[:, risk.dataset], self.x_of_cases), len(every)
        if self.constant_in_episodes:
            x = self.x.reshape(size, self.batch.datasets, self.batch.size)
            rows = np.empty((1 + size, len(risk.start)))
            np.exp(np.einsum("pd,pds->ds", every, x).ravel(), out=rows[0])
            np.multiply(rows[0], self.x, out=rows[1:])
            sums = risk.sums(rows)
        else:
            moments = np.ones((1 + size + size**2, len(eta)))
            for dataset in datasets.tolist():
                occurrences, subjects = (
                    slice(*self.edges[dataset : dataset + 2]),
                    members(np.array([dataset]), self.batch.size),
                )
                moments[:, occurrences] = self._varying(every[:, dataset], occurrences, subjects)
            sums, squares = moments[: 1 + size], moments[1 + size :].reshape(size, size, -1)
        early = np.zeros(len(eta))
        if self.efron and len(risk.ties) < len(eta):
            sums -= self._share * self._over_ties(np.exp(eta) * np.vstack([np.ones(len(eta)), self.x_of_cases]))
            early = np.exp(eta) * self._over_ties(self._share / sums[0])
        second = -self._outer_total(self.x_of_cases, self.x_of_cases * early)
        if self.constant_in_episodes:  # by subject, which spares a running sum for each pair of columns
            rows[1:] *= risk.exposures(1 / sums[:1])
            second += (rows[1:].reshape(x.shape).swapaxes(0, 1) @ x.transpose(1, 2, 0)).transpose(1, 2, 0)
        else:
            second += self._total(squares / sums[0])
        return eta, sums, second[..., datasets]

    def _varying(self, coefficients: Array, occurrences: slice, subjects: Index) -> Array:
        """(moment, occurrence) the sums of exp(eta) * (1, x, x x') over those of these subjects who are at risk.

        Those at risk throughout add up to a smooth function of time, which a few points may settle. The rest are
        passed on to each half of the occurrences, so the work is nearly linear in the subjects.
        """
        slots, t = self.risk.slot[occurrences], self.risk.time[occurrences]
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
            approximation = interpolated(lambda at: self._moments(coefficients, at, subjects[smooth], None), t)
            total, subjects = (total, subjects) if approximation is None else (approximation, subjects[~smooth])
        middle = (occurrences.start + occurrences.stop) // 2
        halves = slice(occurrences.start, middle), slice(middle, occurrences.stop)
        return total + np.hstack([self._varying(coefficients, half, subjects) for half in halves])

    def _moments(self, coefficients: Array, t: Array, subjects: Index, slots: Index | None) -> Array:
        """The same at each of these times, among those at risk in its slot; with no `slots`, among all."""
        size, step = len(coefficients), _PAIRS // len(t) + 1
        total = np.zeros((1 + size + size**2, len(t)))
        for group in (subjects[first : first + step] for first in range(0, len(subjects), step)):
            x = self._columns(self.batch.subset(compact(group), 1, len(group)), t[:, None, None])
            x -= self.centre[:, group[0] // self.batch.size, None, None]
            risk = np.exp(np.tensordot(coefficients, x, axes=1))
            if slots is not None:
                risk = np.where(
                    (self.risk.start[group] <= slots[:, None]) & (slots[:, None] < self.risk.stop[group]), risk, 0
                )
            weighted = x * risk
            second = weighted.transpose(1, 0, 2) @ x.transpose(1, 2, 0)
            total += np.vstack([risk.sum(axis=-1), weighted.sum(axis=-1), second.reshape(len(t), -1).T])
        return total

    @cached_property
    def _breaks(self) -> Array | None:
        return self.event.breaks(self.batch.covariates, len(self.risk.start))

    def _columns(self, batch: Batch, t: Array) -> Array:
        """(column, point, subject)."""
        terms = self.event.terms.each(t, batch.covariates)({})
        x = np.empty((len(terms), len(t), 1, batch.datasets * batch.size))
        for row, term in zip(x, terms, strict=True):
            row[:] = term.evaluate()
        return x[:, :, 0]
