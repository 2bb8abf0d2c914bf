"""The conditional score equation of Tsiatis and Davidian (2001).

The hazard is h0(t) exp(gamma m(t) + eta'z). At an event time t, subject j has a least-squares value x_j with variance
sigma^2 theta_j, and dN_j is 1 if they fail at t. Then

    S_j = x_j + gamma sigma^2 theta_j dN_j

is sufficient for their random effects. Given it, their hazard is proportional to

    w_j = exp(gamma S_j - gamma^2 sigma^2 theta_j / 2 + eta'z_j).

With v_j = (S_j, z_j), the score sums over the events i, and over the subjects j in the risk set of each:

    U = sum_i [ v_i - sum_j w_j v_j / sum_j w_j ].

At sigma = 0 this is the score of Cox's partial likelihood with x as a covariate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.two_stage.subject_least_squares import SubjectFits
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, Mask, compact

_PAIRS_AT_ONCE = 100_000  # pairs of an event and a subject
_PAIRS_CACHED = 5_000_000  # up to this many, the risk sets are computed only once
_TIMES_MEDIAN = 1.5  # A subject whose theta is within this multiple of the risk set's median is never left out.


class _RiskSetBlock(NamedTuple):
    """The risk sets of a few events. Each array but `cases` is (event, subject), and holds only the last subjects."""

    cases: Index  # (event,) the subject who has it, counted from the end
    fitted: Array  # x
    theta: Array
    at_risk: Mask
    failing: Mask  # dN


class ScoreEquation:
    """U for one data set whose subjects are sorted by the end of their follow-up.

    A subject is left out of a risk set while their theta exceeds both `max_theta` and a multiple of its median there.
    """

    def __init__(self, event: EventModel, batch: Batch, fits: SubjectFits, max_theta: float) -> None:
        self.max_theta = max_theta
        self.batch, self.fits, self.stratum = batch, fits, event.stratum(batch)
        follow_up = batch.events[event.name]
        self.observed, (self.cases, self.times) = follow_up.observed, follow_up.occurrences()
        self.efron_fraction = self._efron_fractions()
        self.association = next(place for place, column in enumerate(event.terms.columns) if column.association)
        self.centre = event.terms.columns[self.association].association_centre
        self.z = np.array(
            [np.broadcast_to(c.weight(batch.covariates) * (not c.association), batch.size) for c in event.terms.columns]
        )
        self.z = self.z - self.z.mean(axis=1, keepdims=True)
        self._theta_limits: dict[int, Array] = {}  # by the first event of a block
        self._cached = list(self._risk_sets()) if (batch.size - self.cases).sum() < _PAIRS_CACHED else None

    def partly_corrected(self, variance: float, coefficients: Array, share: float) -> tuple[Array, Array, Array]:
        """U at this share of the error variance, with its derivatives in the coefficients and in the share."""
        score, jacobian, _ = self(coefficients, share * variance)
        return score, jacobian[:, :-1], jacobian[:, -1] * variance

    def __call__(self, coefficients: Array, variance: float, residuals: bool = False) -> tuple[Array, Array, Array]:
        """U (coefficient,), its Jacobian in the coefficients and then sigma^2, and the score residuals.

        The residuals (coefficient, subject) sum to U. They are left at zero unless `residuals` is true.
        """
        m, gamma, size = self.association, coefficients[self.association], len(coefficients)
        score, jacobian, score_residuals = np.zeros(size), np.zeros((size, size + 1)), np.zeros(self.z.shape)
        for cases, fitted, theta, at_risk, failing in self._cached or self._risk_sets():
            rows, z = np.arange(len(cases)), self.z[:, -theta.shape[1] :]
            correction = theta * (failing - 0.5)  # log w = eta'z + gamma x + gamma^2 sigma^2 correction
            log_weights = coefficients @ z + gamma * fitted + gamma**2 * variance * correction
            log_weights = np.where(at_risk, log_weights, -np.inf)
            weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
            if self.efron_fraction.any():
                weights *= 1 - failing * self.efron_fraction[cases, None]
            weights /= weights.sum(axis=1, keepdims=True)
            v = np.repeat(z[:, None], len(cases), axis=1)
            v[m] = fitted + gamma * variance * theta * failing
            v -= np.einsum("pes,es->pe", v, weights)[..., None]
            score += v[:, rows, cases].sum(axis=1)
            # The Jacobian is minus the weighted covariance of v with the derivatives of log w, plus the terms from S.
            weighted = v * weights
            covariance = np.column_stack([weighted.sum(axis=1) @ z.T, gamma**2 * np.tensordot(weighted, correction)])
            covariance[:, m] = np.tensordot(weighted, fitted + 2 * gamma * variance * correction)
            jacobian -= covariance
            excess_theta = theta[rows, cases].sum() - np.vdot(weights, theta * failing)
            jacobian[m, [m, -1]] += excess_theta * np.array([variance, gamma])
            if residuals:
                score_residuals[:, -z.shape[1] :] -= weighted.sum(axis=1)
                score_residuals[:, cases] += v[:, rows, cases]
        return score, jacobian, score_residuals

    def _efron_fractions(self) -> Array:
        """(subject,) k / d for the k-th of d tied events, counted from zero.

        By Efron's (1977) rule, the d subjects each have the weight 1 - k / d in the risk set of that event.
        """
        keys, fractions = self.stratum[self.cases] + 1j * self.times, np.zeros(self.batch.size)
        order = np.argsort(keys, kind="stable")
        first, past = (np.searchsorted(keys[order], keys[order], side) for side in ("left", "right"))
        fractions[self.cases[order]] = (np.arange(len(keys)) - first) / (past - first)
        return fractions

    def _risk_sets(self) -> Iterator[_RiskSetBlock]:
        """The risk sets, a few at a time. An event is skipped if its own subject is not in its risk set."""
        batch, step = self.batch, max(8, _PAIRS_AT_ONCE // self.batch.size)
        for start in range(0, len(self.cases), step):
            cases, t = self.cases[start : start + step] - batch.size, self.times[start : start + step, None]
            first = int(np.searchsorted(batch.end, t[0, 0]))
            fitted, theta, at_risk = self.fits.at(t, batch, first)
            at_risk &= (batch.end[first:] >= t) & (self.stratum[first:] == self.stratum[cases, None])
            at_risk &= batch.entry is None or batch.entry[first:] < t
            if start not in self._theta_limits:
                self._theta_limits[start] = np.maximum(self.max_theta, _TIMES_MEDIAN * _lower_median(theta, at_risk))
            at_risk &= theta <= self._theta_limits[start]
            failing = (batch.end[first:] == t) & self.observed[first:]
            if len(counted := np.flatnonzero(at_risk[np.arange(len(cases)), cases])):
                kept = compact(counted)
                yield _RiskSetBlock(cases[kept], fitted[kept] - self.centre, theta[kept], at_risk[kept], failing[kept])


def _lower_median(values: Array, present: Mask) -> Array:
    """(time, 1) the median of the values (time, subject) that are present; of an even number, the lower middle one."""
    ordered = np.sort(np.where(present, values, np.inf), axis=1)
    return np.take_along_axis(ordered, (present.sum(axis=1, keepdims=True) - 1) // 2, axis=1)
