"""The likelihood of a linear mixed model in closed form, by ML or REML.

The effects' covariance is sigma^2 D, with D = F F'. The coefficients and sigma are profiled out, which leaves the
entries of F. A subject's measurements have covariance sigma^2 V, where V = I + Z D Z'. With Z = Q R as in
within_between.py, V is M = I + R D R' between subjects and the identity within them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.linear_mixed.within_between import WithinBetween
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, cholesky, diagonal, inner, invert, product, transpose


@dataclass(frozen=True)
class Profile:
    """The profile likelihood at one F. The last axis is the data set."""

    value: Array
    coefficients: Array  # (fixed, dataset), measured from where the residuals were taken
    covariance: Array  # (fixed, fixed, dataset) theirs, (X' V^-1 X)^-1 sigma^2
    variance: Array  # sigma^2
    scores: Array  # (effect, dataset, subject) Z' V^-1 r: D times this predicts the effects
    seen: Array  # (effect, effect, dataset) the scores' cross-products over sigma^2
    wzx: Array  # (effect, fixed, dataset, subject) Z' V^-1 X
    wzz: Array  # (effect, effect, dataset, subject) Z' V^-1 Z
    freedom: Array


class LinearMixed:
    def __init__(self, model: JointModel, batch: Batch, coefficients: Sequence[Array], reml: bool) -> None:
        """For one marker, with residuals taken from these coefficients, each (subject,)."""
        (marker,) = model.markers
        self.model, self.size, self.reml = model, batch.size, reml
        self.scaled = bool(marker.family.parameters)
        self.sums = WithinBetween.of(marker, batch, coefficients)
        self.counts = batch.total(batch.markers[marker.name].counts())
        self.freedom = self.counts - reml * len(self.sums.xr)

    def __call__(self, entries: Array, datasets: Index) -> tuple[Array, Array, Array]:
        """The value, gradient and Hessian in the entries of F."""
        lower = self.factor(entries)
        profile = self.profile(lower, datasets)
        return profile.value, *self.derivatives(lower, profile)

    def factor(self, entries: Array) -> Array:
        return self.model.covariance_factor(
            np.concatenate([np.zeros((len(self.model.parameters), entries.shape[-1])), entries])
        )

    def directions(self, lower: Array) -> Array:
        """(entry, effect, effect, dataset) the slope of D in each entry of F."""
        slopes = np.zeros((len(self.model.loadings), *lower.shape))
        for slope, (j, k) in zip(slopes, self.model.loadings, strict=True):
            slope[j] += lower[:, k]
            slope[:, j] += lower[:, k]
        return slopes

    def derivatives(self, lower: Array, profile: Profile) -> tuple[Array, Array]:
        """The gradient and Hessian in the entries of F."""
        directions, (rows, columns) = self.directions(lower), self._entries()
        slope = self._slope(profile)
        bend = 2 * slope[rows][:, rows] * (columns[:, None] == columns)[..., None]
        return _along(directions, slope), _between(directions, self._curvature(profile)) + bend

    def given_sigma(self, log_sigma: Array, entries: Array, datasets: Index) -> tuple[Array, Array, Array]:
        """The value, gradient and Hessian in log sigma and the entries of F, with only the coefficients profiled out.

        With s^2 the best sigma^2 at F, the value is the profile's less n (x - 1 - log x) / 2, where x = s^2 / sigma^2.
        """
        lower = self.factor(entries)
        best = self.profile(lower, datasets)
        ratio, n = best.variance * np.exp(-2 * log_sigma), best.freedom
        at = replace(best, variance=best.variance / ratio, covariance=best.covariance / ratio, seen=best.seen * ratio)
        gradient, hessian = self.derivatives(lower, at)
        explained = _along(self.directions(lower), at.seen)  # minus the slope of n x in F
        hessian -= explained * explained[:, None] / (2 * n)  # which profiling out sigma had added
        top = np.concatenate([-2 * (n * ratio)[None], -explained])
        hessian = np.concatenate([top[None], np.concatenate([-explained[:, None], hessian], axis=1)])
        return best.value - n * (ratio - 1 - np.log(ratio)) / 2, np.vstack([n * (ratio - 1), gradient]), hessian

    def start(self) -> tuple[Array, Index]:
        """Entries of F from one scoring step in D and sigma^2, which is exact in balanced data.

        Also the first effect whose variance the visits cannot tell from the others' and sigma, or -1.
        """
        rows, columns = self._entries()
        datasets, identity = (
            np.arange(len(self.counts)),
            np.eye(len(self.sums.r))[..., None] * np.ones(len(self.counts)),
        )
        unit = self.size / self._total((self.sums.r**2).sum(axis=0)) * np.ones(len(datasets))
        if self.sums.precise.any():
            unit *= np.where(self.sums.precise, self._variance_ratio(identity * np.sqrt(unit), datasets), 1)
        profile = self.profile(identity * np.sqrt(unit), datasets)
        directions = self.directions(identity)[rows >= columns]
        traces = _along(directions, self._total(profile.wzz)) * self.scaled
        information = _between(directions, self._traces(profile.wzz, profile.wzz))
        inverse, pivots = invert(information - traces * traces[:, None] / self.freedom)
        aliased = np.vstack([pivots <= 1e-9 * diagonal(information), np.ones(len(datasets), bool)])
        step = 2 * act(inverse, _along(directions, self._slope(profile)))
        step /= np.maximum(1 - inner(traces, step) / self.freedom, 1e-8)
        guess = identity * unit + np.einsum("p...,pij...->ij...", step, directions)
        guess = np.where(np.isfinite(guess).all(axis=(0, 1)), guess, identity * unit)
        # Zero is a stationary point in F, so keep clear of it.
        factor = cholesky(guess, 0.01 * np.maximum(diagonal(guess), unit))
        return factor[rows, columns], np.append(rows[rows >= columns], -1)[aliased.argmax(axis=0)]

    def profile(self, lower: Array, datasets: Index) -> Profile:
        sums, freedom = self.sums, self.freedom[datasets]
        whole = len(datasets) == len(self.counts)
        r, qx, qr = (x if whole or x.shape[-2] == 1 else x[..., datasets, :] for x in (sums.r, sums.qx, sums.qr))
        loaded = product(r, lower[..., None])
        between = product(loaded, transpose(loaded))
        diagonal(between)[:] += 1
        inverse, pivots = invert(between)
        solved_x, solved_r = product(inverse, qx), act(inverse, qr)
        spread, fixed_pivots = invert(sums.xx[..., datasets] + self._total(product(transpose(qx), solved_x)))
        xr = sums.xr[:, datasets] + np.einsum("jjkd->kd", self._pooled(solved_x, qr).swapaxes(1, 2))
        coefficients = act(spread, xr)
        squares = sums.rr[datasets] + np.einsum("ids,ids->d", qr, solved_r) - inner(coefficients, xr)
        variance = squares / freedom if self.scaled else np.ones(len(datasets))
        logs = self._total(np.log(pivots).sum(axis=0)) + (np.log(fixed_pivots).sum(axis=0) if self.reml else 0)
        value = -0.5 * (freedom * np.log(2 * np.pi * variance) + squares / variance + logs)
        wzx, wzz = product(transpose(r), solved_x), product(transpose(r), product(inverse, r))
        scores = act(transpose(r), solved_r) - act(wzx, coefficients[..., None])
        seen = self._pooled(scores, scores) / variance
        return Profile(value, coefficients, spread * variance, variance, scores, seen, wzx, wzz, freedom)

    def _variance_ratio(self, lower: Array, datasets: Index) -> Array:
        """Roughly the residuals' whole variance over sigma^2, which a very large F leaves by itself."""
        within = self.counts - self._total((diagonal(self.sums.r) > 0).sum(axis=0) * 1.0)
        variance = self.profile(1e8 * lower, datasets).variance * self.freedom / within if self.scaled else 1.0
        return np.fmax(np.where(within > len(self.sums.xr), self.sums.total / self.counts / variance, 1), 1)

    def _slope(self, at: Profile) -> Array:
        """(effect, effect, dataset) of the value in D."""
        slope = at.seen - self._total(at.wzz)
        return 0.5 * (slope + self._total(self._leverage(at)) if self.reml else slope)

    def _curvature(self, at: Profile) -> Array:
        """(effect, effect, effect, effect, dataset) of the value in D."""
        spread = at.covariance / at.variance
        shift = self._pooled(at.wzx, at.scores)  # how the coefficients' equations move with D
        moved = np.einsum("kn...,lnm...->klm...", spread / at.variance, shift)
        curvature = np.einsum("ikj...,klm...->ijlm...", shift, moved) + 0.5 * self._traces(at.wzz, at.wzz)
        curvature -= self._traces(at.wzz, at.scores * at.scores[:, None]) / at.variance
        if self.scaled:
            curvature += at.seen * at.seen[:, :, None, None] / (2 * at.freedom)
        if self.reml:
            change = np.einsum("ab...,ibjc...->aijc...", spread, self._pooled(at.wzx, at.wzx))
            curvature += 0.5 * np.einsum("aijc...,ckla...->ijkl...", change, change)
            curvature -= self._traces(at.wzz, self._leverage(at))
        return curvature

    def _leverage(self, at: Profile) -> Array:
        """What estimating the coefficients takes from each subject's Z' V^-1 Z."""
        return product(at.wzx, product((at.covariance / at.variance)[..., None], transpose(at.wzx)))

    def _entries(self) -> tuple[Index, Index]:
        rows, columns = np.array(self.model.loadings, dtype=np.intp).reshape(-1, 2).T
        return rows, columns

    def _total(self, values: Array) -> Array:
        """Sum over subjects, of whom one may stand for all."""
        return values[..., 0] * self.size if values.shape[-1] == 1 else np.einsum("...s->...", values)

    def _pooled(self, a: Array, b: Array) -> Array:
        """The sum over subjects of the outer product of a and b, as (*a's axes, *b's axes, dataset)."""
        shape = (*a.shape[:-2], *b.shape[:-2], b.shape[-2])
        left, right = a.reshape(-1, *a.shape[-2:]), b.reshape(-1, *b.shape[-2:])
        if a.shape[-1] == 1:
            return (left[:, None, :, 0] * self._total(right)).reshape(shape)
        return (left.transpose(1, 0, 2) @ right.transpose(1, 2, 0)).transpose(1, 2, 0).reshape(shape)

    def _traces(self, a: Array, b: Array) -> Array:
        """The form that takes symmetric E and G to the sum over subjects of trace(E a G b)."""
        return self._pooled(a, b).swapaxes(1, 2)


def _along(directions: Array, slope: Array) -> Array:
    return np.einsum("pij...,ij...->p...", directions, slope)


def _between(directions: Array, form: Array) -> Array:
    half = np.einsum("pij...,ijkl...->pkl...", directions, form)
    return np.einsum("pkl...,qkl...->pq...", half, directions)
