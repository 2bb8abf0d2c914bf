"""A marker's residuals, and the measurements that dropout prevented (Rizopoulos et al. 2010)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from jmsim.diagnostics.bands import by_group, cuts, group_means
from jmsim.diagnostics.effects import Given
from jmsim.diagnostics.visits import Rows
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
    fitted: Array  # the mean at the subject's own
    sd: Array  # around that
    whitened: Array  # NaN unless the measurement was made, of a linear Gaussian marker

    @classmethod
    def of(cls, marker: MarkerModel, means: Given, draws: Given | None, seed: int) -> Self:
        """`draws` has a copy of the data for each imputation."""
        made = Rows.of(marker, means)
        found = [_columns(made, 0 * made.subject, made.observed.y, made.population_mean(), _whitened(made))]
        if draws and len((lost := _prevented(marker, draws, seed)).t):
            copy, subject = np.divmod(lost.subject, means.batch.size)
            population = replace(lost, given=replace(lost.given, theta=means.theta)).population_mean()
            lost = replace(lost, subject=subject)
            found.append(_columns(lost, copy + 1, lost.draw(seed), population, np.nan * lost.t))
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def marginal(self) -> Array:
        return self.y - self.population

    @property
    def own(self) -> Array:
        return self.y - self.fitted

    @property
    def standardised(self) -> Array:
        return self.own / np.maximum(self.sd, 1e-100)

    def trend(self, level: float) -> tuple[Array, Array, Array, Array]:
        """By period: its time, the mean marginal residual as observed and as completed, and a margin."""
        made, subjects = self.imputation == 0, self.subject.max() + 1
        period = np.searchsorted(cuts(self.t[made], _PERIODS), self.t)
        means, variances = [], []
        for number in range(1, max(1, self.imputation.max()) + 1):
            kept = made | (self.imputation == number)
            own, residual = period[kept], self.marginal[kept]
            means.append(group_means(own, residual))
            sums = by_group(own, self.subject[kept], residual - means[-1][own], subjects)
            variances.append((sums**2).sum(axis=1) / np.bincount(own) ** 2)
        between = np.var(means, axis=0, ddof=1) * (1 + 1 / len(means)) if len(means) > 1 else 0.0
        return (
            group_means(period[made], self.t[made]),
            group_means(period[made], self.marginal[made]),
            np.mean(means, axis=0),
            ndtri(0.5 + level / 2) * np.sqrt(np.mean(variances, axis=0) + between),  # Rubin's rule
        )


def _columns(rows: Rows, imputation: Index, y: Array, population: Array, whitened: Array) -> list[np.ndarray]:
    mean, variance = rows.moments()
    return [rows.subject, imputation, rows.t, y, population, mean, np.sqrt(variance), whitened]


def _prevented(marker: MarkerModel, draws: Given, seed: int) -> Rows:
    """Visits after each subject's follow-up, borrowed from those who were followed for longer."""
    batch = replace(draws.batch, markers={marker.name: draws.batch.markers[marker.name]})
    streams = Streams(seed, [(copy,) for copy in range(batch.datasets)], [batch.size] * batch.datasets)
    rows = Rows.of(marker, draws, untruncated(batch, batch.end, streams).markers[marker.name])
    return rows.take(np.flatnonzero(rows.t > batch.end[rows.subject]))


def _whitened(rows: Rows) -> Array:
    """Standardised errors of prediction from the subject's earlier measurements, by Kalman's filter."""
    marker, given = rows.marker, rows.given
    if not marker.linear_gaussian:
        return np.nan * rows.t
    lower, design = given.model.covariance_factor(given.theta[:, 0]), np.zeros((len(given.b), len(rows.t)))
    slopes = marker.linearise(given.batch, given.values[marker.name][: len(marker.coefficients)])[1]
    for item, slope in zip(marker.coefficients, slopes, strict=True):
        if item.effect:
            design += lower[given.model.effects.index(item.effect), :, None] * np.ravel(slope)
    result, subjects = rows.observed.y - rows.population_mean(), rows.subject.max() + 1
    mean, covariance = np.zeros((len(lower), subjects)), np.tile(np.eye(len(lower))[..., None], subjects)
    rank = np.arange(len(result)) - np.searchsorted(rows.subject, rows.subject)
    for now in np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1]):
        who, z = rows.subject[now], design[:, now]
        shared = act(covariance[..., who], z)
        sd = np.sqrt(inner(z, shared) + rows.sigma[now] ** 2)
        result[now] = (result[now] - inner(z, mean[:, who])) / sd
        mean[:, who] += shared / sd * result[now]
        covariance[..., who] -= shared[:, None] * shared / sd**2
    return result
