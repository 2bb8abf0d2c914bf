"""A marker's residuals, and the measurements that dropout prevented (Rizopoulos et al. 2010)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from jmsim.diagnostics.bands import by_group, cuts, group_means
from jmsim.diagnostics.effects import CompleteData
from jmsim.diagnostics.visits import MarkerRows
from jmsim.generate.resampling import untruncated
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, inner
from jmsim.numerics.streams import Streams

_PERIODS = 10


@dataclass(frozen=True)
class MarkerResiduals:
    """Each (row,): the measurements that were made, and then the imputed ones."""

    subject: Index
    imputation: Index  # counting from 1; 0 for a measurement that was made
    t: Array
    y: Array
    population: Array  # the mean over all random effects
    fitted: Array  # the mean given the subject's effects
    sd: Array  # given those
    whitened: Array  # NaN unless the measurement was made, of a linear Gaussian marker

    @classmethod
    def of(cls, marker: MarkerModel, means: CompleteData, draws: CompleteData | None, seed: int) -> Self:
        """`draws` has a copy of the data for each imputation."""
        measured = MarkerRows.of(marker, means)
        y, whitened = measured.observed.y, _whitened(measured)
        blocks = [_columns(measured, 0 * measured.subject, y, measured.population_mean(), whitened)]
        if draws and len((imputed := _prevented(marker, draws, seed)).t):
            copy, subject = np.divmod(imputed.subject, means.batch.size)
            at_estimates = replace(imputed.complete, theta=means.theta)
            population = replace(imputed, complete=at_estimates).population_mean()
            imputed = replace(imputed, subject=subject)
            blocks.append(_columns(imputed, copy + 1, imputed.draw(seed), population, np.nan * imputed.t))
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def marginal(self) -> Array:
        return self.y - self.population

    @property
    def conditional(self) -> Array:
        """Given the subject's effects."""
        return self.y - self.fitted

    @property
    def standardised(self) -> Array:
        return self.conditional / np.maximum(self.sd, 1e-100)

    def trend(self, level: float) -> tuple[Array, Array, Array, Array]:
        """By period: its time, the mean marginal residual as observed and as completed, and a margin."""
        measured, subjects = self.imputation == 0, self.subject.max() + 1
        period = np.searchsorted(cuts(self.t[measured], _PERIODS), self.t)
        means, variances = [], []
        for number in range(1, max(1, self.imputation.max()) + 1):
            kept = measured | (self.imputation == number)
            periods, residual = period[kept], self.marginal[kept]
            means.append(group_means(periods, residual))
            sums = by_group(periods, self.subject[kept], residual - means[-1][periods], subjects)
            variances.append((sums**2).sum(axis=1) / np.bincount(periods) ** 2)
        between = np.var(means, axis=0, ddof=1) * (1 + 1 / len(means)) if len(means) > 1 else 0.0
        return (
            group_means(period[measured], self.t[measured]),
            group_means(period[measured], self.marginal[measured]),
            np.mean(means, axis=0),
            ndtri(0.5 + level / 2) * np.sqrt(np.mean(variances, axis=0) + between),  # Rubin's rule
        )


def _columns(rows: MarkerRows, imputation: Index, y: Array, population: Array, whitened: Array) -> list[np.ndarray]:
    mean, variance = rows.moments()
    return [rows.subject, imputation, rows.t, y, population, mean, np.sqrt(variance), whitened]


def _prevented(marker: MarkerModel, draws: CompleteData, seed: int) -> MarkerRows:
    """Visits after each subject's follow-up, borrowed from those who were followed for longer."""
    batch = replace(draws.batch, markers={marker.name: draws.batch.markers[marker.name]})
    streams = Streams(seed, [(copy,) for copy in range(batch.datasets)], [batch.size] * batch.datasets)
    rows = MarkerRows.of(marker, draws, untruncated(batch, batch.end, streams).markers[marker.name])
    return rows.take(np.flatnonzero(rows.t > batch.end[rows.subject]))


def _whitened(rows: MarkerRows) -> Array:
    """C^-1 (y - X beta), where C is the Cholesky factor of each subject's marginal covariance.

    These are the standardised errors of prediction from the earlier measurements, which Kalman's filter gives.
    """
    marker, complete = rows.marker, rows.complete
    if not marker.linear_gaussian:
        return np.nan * rows.t
    factor, design = complete.model.covariance_factor(complete.theta[:, 0]), np.zeros((len(complete.b), len(rows.t)))
    derivatives = marker.linearise(complete.batch, complete.values[marker.name][: len(marker.coefficients)])[1]
    for item, derivative in zip(marker.coefficients, derivatives, strict=True):
        if item.effect:
            design += factor[complete.model.effects.index(item.effect), :, None] * np.ravel(derivative)
    result, subjects = rows.observed.y - rows.population_mean(), rows.subject.max() + 1
    mean, covariance = np.zeros((len(factor), subjects)), np.tile(np.eye(len(factor))[..., None], subjects)
    rank = np.arange(len(result)) - np.searchsorted(rows.subject, rows.subject)
    for now in np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1]):
        subject, z = rows.subject[now], design[:, now]
        cross = act(covariance[..., subject], z)
        sd = np.sqrt(inner(z, cross) + rows.sigma[now] ** 2)
        result[now] = (result[now] - inner(z, mean[:, subject])) / sd
        mean[:, subject] += cross / sd * result[now]
        covariance[..., subject] -= cross[:, None] * cross / sd**2
    return result
