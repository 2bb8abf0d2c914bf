"""The linear Gaussian markers' likelihood, and the normal posterior of all the random effects given them.

Each marker's measurements are first cut down to one for each of its effects (linear_mixed/within_between.py). What lies
within subjects is a plain regression. Between subjects, all markers' residuals r = Z b + e are stacked, and

    r ~ N(0, V),    V = Z D Z' + diag(sigma^2),    D = L L'.

Here the subject is the first axis of every array, as matrix products need. A `row` is one entry of r.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.linear_mixed.within_between import WithinBetween
from jmsim.model.joint import JointModel
from jmsim.model.markers.families.base import MEAN
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class Within:
    """One marker's log-likelihood within subjects, -df log sigma - r'r / (2 sigma^2), where r = y - X beta."""

    beta: Index  # its coefficients' places in theta
    sigma: list[int]  # and that of log sigma, if it has one
    log_sigma: Array  # (subject,)
    df: Array  # (subject,)
    xx: Array  # (subject, coefficient, coefficient) over sigma^2, as are the next two
    xr: Array
    rr: Array

    @property
    def log_likelihood(self) -> Array:
        return -self.df * self.log_sigma - self.rr / 2

    def add_scores(self, scores: Array) -> None:
        """To (subject, parameter)."""
        scores[:, self.beta] += self.xr
        scores[:, self.sigma] += (self.rr - self.df)[:, None]

    def add_hessian(self, hessian: Array, subjects: slice) -> None:
        """The sum over these subjects, to (parameter, parameter)."""
        hessian[np.ix_(self.beta, self.beta)] -= self.xx[subjects].sum(axis=0)
        for sigma in self.sigma:
            cross = 2 * self.xr[subjects].sum(axis=0)
            hessian[sigma, self.beta] -= cross
            hessian[self.beta, sigma] -= cross
            hessian[sigma, sigma] -= 2 * self.rr[subjects].sum()


@dataclass(frozen=True)
class GaussianMarkers:
    """At one value of theta for each subject."""

    within: tuple[Within, ...]
    z: Array  # (subject, row, effect)
    x: Array  # (subject, row, coefficient)
    residual: Array  # (subject, row)
    sigma: Array  # (subject, row)
    has_sigma: Array  # (row, sigma) 1 where the row is of the marker that has that sigma
    covariance_factor: Array  # (subject, effect, effect) L

    @classmethod
    def of(cls, markers: Sequence[MarkerModel], model: JointModel, batch: Batch, theta: Array) -> Self:
        """theta is (parameter, subject)."""
        subjects, values = batch.subjects, model.values(theta)
        alone, places = batch.subset(slice(None), subjects, 1), {p: place for place, p in enumerate(model.parameters)}
        effects = [[model.effects.index(c.effect) for c in marker.coefficients if c.effect] for marker in markers]
        coefficients = [[places[c.parameter] for c in marker.coefficients if c.parameter] for marker in markers]
        rows, columns = (np.cumsum([0, *map(len, sizes)]) for sizes in (effects, coefficients))
        z, x = np.zeros((subjects, rows[-1], len(model.effects))), np.zeros((subjects, rows[-1], columns[-1]))
        (residual, sigma), within, has_sigma = np.empty((2, subjects, rows[-1])), [], []
        for k, marker in enumerate(markers):
            sums = WithinBetween.of(marker, alone, marker.coefficient_values(values)[MEAN])
            sigmas = [places[item.parameter] for item in marker.inputs[len(marker.coefficients) :] if item.parameter]
            log_sigma, own = theta[sigmas].sum(axis=0), slice(rows[k], rows[k + 1])
            z[:, own, effects[k]] = _by_subject(sums.r[..., 0])
            x[:, own, columns[k] : columns[k + 1]] = _by_subject(sums.qx[..., 0])
            residual[:, own], sigma[:, own] = sums.qr[..., 0].T, np.exp(log_sigma)[:, None]
            has_sigma += [np.isin(np.arange(rows[-1]), range(own.start, own.stop))] * len(sigmas)
            squares = (_by_subject(total * np.exp(-2 * log_sigma)) for total in (sums.xx, sums.xr, sums.rr))
            df = batch.markers[marker.name].counts() - len(effects[k])
            within.append(Within(np.array(coefficients[k], np.intp), sigmas, log_sigma, df, *squares))
        indicators = np.array(has_sigma, float).reshape(len(has_sigma), rows[-1]).T
        return cls(tuple(within), z, x, residual, sigma, indicators, _by_subject(model.covariance_factor(theta)))

    @property
    def beta_places(self) -> list[int]:
        """In theta, for the columns of `x`."""
        return [place for marker in self.within for place in marker.beta.tolist()]

    @property
    def sigma_places(self) -> list[int]:
        """In theta, for the columns of `has_sigma`."""
        return [place for marker in self.within for place in marker.sigma]

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        """Factors of V^-1 and of the posterior covariance of u, and log det V. All come from one QR factorisation.

        Stack Z L / sigma on the identity, and let that be Q T. The posterior precision of u is T'T, so the identity's
        rows of Q hold its inverse factor. The other columns of Q, in the upper rows, are a factor of sigma^2 V^-1.
        Neither is a difference, so a precise marker keeps its digits.
        """
        subjects, rows, effects = self.z.shape
        identity = np.broadcast_to(np.eye(effects), (subjects, effects, effects))
        stacked = np.concatenate([self.z @ self.covariance_factor / self.sigma[..., None], identity], axis=1)
        q, t = np.linalg.qr(stacked, mode="complete")
        pivots = np.einsum("sii->si", t[:, :effects])
        log_determinant = 2 * (np.log(np.abs(pivots)).sum(axis=1) + np.log(self.sigma).sum(axis=1))
        posterior = q[:, rows:, :effects] * np.sign(pivots)[:, None]
        return q[:, :rows, effects:] / self.sigma[..., None], posterior, log_determinant

    @property
    def posterior_factor(self) -> Array:
        """(subject, effect, effect) times its transpose, it is the covariance of u given the markers."""
        return self._factors[1]

    @cached_property
    def inverse(self) -> Array:
        """(subject, row, row) V^-1."""
        return self._factors[0] @ self._factors[0].mT

    @cached_property
    def _whitened(self) -> Array:
        return self._factors[0].mT @ self.residual[..., None]

    @cached_property
    def solved(self) -> Array:
        """(subject, row, 1) V^-1 r."""
        return self._factors[0] @ self._whitened

    @cached_property
    def effect_score(self) -> Array:
        """(subject, effect, 1) Z'V^-1 r: the gradient of the log-likelihood in a mean of b."""
        return self.z.mT @ self.solved

    @cached_property
    def inverse_z(self) -> Array:
        """(subject, row, effect) V^-1 Z."""
        return self.inverse @ self.z

    @cached_property
    def effect_information(self) -> Array:
        """(subject, effect, effect) Z'V^-1 Z."""
        return self.z.mT @ self.inverse_z

    @cached_property
    def mean_of_u(self) -> Array:
        """(subject, effect, 1) given the markers: L'Z'V^-1 r."""
        return self.covariance_factor.mT @ self.effect_score

    @cached_property
    def mean_of_b(self) -> Array:
        """(effect, subject) given the markers, with the subject last as a model takes it."""
        return (self.covariance_factor @ self.mean_of_u)[..., 0].T

    @property
    def log_likelihood(self) -> Array:
        """(subject,) without its constant."""
        between = -(self._factors[2] + (self._whitened**2).sum(axis=(1, 2))) / 2
        return sum((marker.log_likelihood for marker in self.within), between)

    def scores(self, model: JointModel) -> Array:
        """(subject, parameter). With v = V^-1 r, a change in V adds tr((v v' - V^-1) dV) / 2, and one in beta v'X."""
        scores, v, g = np.zeros((len(self.z), model.size)), self.solved[..., 0], self.effect_score
        scores[:, self.beta_places] = (self.solved.mT @ self.x)[:, 0]
        scores[:, self.sigma_places] = self.sigma**2 * (v * v - np.einsum("sii->si", self.inverse)) @ self.has_sigma
        j, k = np.transpose(model.loadings)
        scores[:, len(model.parameters) :] = ((g * g.mT - self.effect_information) @ self.covariance_factor)[:, j, k]
        for marker in self.within:
            marker.add_scores(scores)
        return scores


def _by_subject(values: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(values, -1, 0))
