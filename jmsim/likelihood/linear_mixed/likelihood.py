"""The likelihood of a linear mixed model in closed form, by ML or REML (Lindstrom and Bates 1988).

The effects' covariance is sigma^2 D, with D = F F', so a subject's measurements have the covariance sigma^2 V, where
V = I + Z D Z'. The coefficients and sigma are profiled out, which leaves the entries of F. Write W for the inverse of
V, r for the residuals, n for the number of measurements (less that of the coefficients, under REML), and for a subject

    q = Z'W r,    A = Z'W Z,    B = Z'W X.

With every product summed over the subjects, C the inverse of X'W X, and sigma^2 = r'W r / n,

    l = -(n log(2 pi sigma^2) + n + log det V) / 2,    less log det(X'W X) / 2 under REML
    gradient in D = (q q' / sigma^2 - A) / 2,          plus B C B' / 2 under REML.

The Hessian in D, along the symmetric directions E and G, is

    tr(E A G A) / 2 - q'E A G q / sigma^2 + (B'E q)' C (B'G q) / sigma^2 + (q'E q)(q'G q) / (2 n sigma^4),

where the last two terms come from profiling out the coefficients and sigma, and each bracket is summed first. REML adds
tr(C B'E B C B'G B) / 2 - tr(E A G B C B').

With Z = Q R as in within_between.py, V is I + R D R' between subjects and the identity within them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.linear_mixed.within_between import WithinBetween
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.matrices import act, cholesky, diagonal, inner, invert, product, transpose


@dataclass(frozen=True)
class MixedProfile:
    """The profile likelihood at one F."""

    value: Array  # (dataset,) l
    coefficients: Array  # (fixed, dataset), measured from where the residuals were taken
    covariance: Array  # (fixed, fixed, dataset) theirs, C sigma^2
    variance: Array  # (dataset,) sigma^2
    q: Array  # (effect, dataset, subject); D q predicts the effects
    qq: Array  # (effect, effect, dataset) the sum of q q' / sigma^2
    a: Array  # (effect, effect, dataset, subject) A
    b: Array  # (effect, fixed, dataset, subject) B
    degrees_of_freedom: Array  # (dataset,) n


class LinearMixed:
    def __init__(self, model: JointModel, batch: Batch, coefficients: Sequence[Array], reml: bool) -> None:
        """For one marker, with residuals taken from these coefficients, each (subject,)."""
        (marker,) = model.markers
        self.model, self.size, self.reml = model, batch.size, reml
        self.has_sigma = bool(marker.family.parameters)  # Without it, sigma is one.
        self.sums = WithinBetween.of(marker, batch, coefficients)
        self.counts = batch.total(batch.markers[marker.name].counts())
        self.degrees_of_freedom = self.counts - reml * len(self.sums.xr)

    def __call__(self, entries: Array, datasets: Index) -> Derivatives:
        """l, with its gradient and Hessian in the entries of F."""
        factor = self.factor(entries)
        profile = self.profile(factor, datasets)
        return profile.value, *self.derivatives(factor, profile)

    def factor(self, entries: Array) -> Array:
        """F (effect, effect, dataset)."""
        unused = np.zeros((len(self.model.parameters), entries.shape[-1]))
        return self.model.covariance_factor(np.concatenate([unused, entries]))

    def jacobian(self, factor: Array) -> Array:
        """(entry, effect, effect, dataset) the derivative of D in each entry of F."""
        derivatives = np.zeros((len(self.model.loadings), *factor.shape))
        for derivative, (j, k) in zip(derivatives, self.model.loadings, strict=True):
            derivative[j] += factor[:, k]
            derivative[:, j] += factor[:, k]
        return derivatives

    def derivatives(self, factor: Array, profile: MixedProfile) -> tuple[Array, Array]:
        """The gradient and Hessian in the entries of F, by the chain rule from those in D."""
        jacobian, (rows, columns), gradient = self.jacobian(factor), self._entries(), self._gradient(profile)
        second_order = 2 * gradient[rows][:, rows] * (columns[:, None] == columns)[..., None]  # as D is quadratic in F
        return _linear_form(jacobian, gradient), _quadratic_form(jacobian, self._hessian(profile)) + second_order

    def given_sigma(self, log_sigma: Array, entries: Array, datasets: Index) -> Derivatives:
        """The value, gradient and Hessian in log sigma and the entries of F, with only the coefficients profiled out.

        With s^2 the best sigma^2 at F, the value is the profile's less n (x - 1 - log x) / 2, where x = s^2 / sigma^2.
        """
        factor = self.factor(entries)
        best = self.profile(factor, datasets)
        ratio, n = best.variance * np.exp(-2 * log_sigma), best.degrees_of_freedom
        at = replace(best, variance=best.variance / ratio, covariance=best.covariance / ratio, qq=best.qq * ratio)
        gradient, hessian = self.derivatives(factor, at)
        explained = _linear_form(self.jacobian(factor), at.qq)  # minus the gradient of n x in F
        hessian -= explained * explained[:, None] / (2 * n)  # which profiling out sigma had added
        top = np.concatenate([-2 * (n * ratio)[None], -explained])
        hessian = np.concatenate([top[None], np.concatenate([-explained[:, None], hessian], axis=1)])
        return best.value - n * (ratio - 1 - np.log(ratio)) / 2, np.vstack([n * (ratio - 1), gradient]), hessian

    def starting_values(self) -> tuple[Array, Index]:
        """Entries of F from one step of Fisher's scoring in D and sigma^2, which is exact in balanced data.

        Also the first effect whose variance the visits cannot tell from the others' and sigma, or -1.
        """
        (rows, columns), datasets = self._entries(), np.arange(len(self.counts))
        identity = np.eye(len(self.sums.r))[..., None] * np.ones(len(datasets))
        unit = self.size / self._total((self.sums.r**2).sum(axis=0)) * np.ones(len(datasets))
        if self.sums.precise.any():
            unit *= np.where(self.sums.precise, self._variance_ratio(identity * np.sqrt(unit), datasets), 1)
        profile = self.profile(identity * np.sqrt(unit), datasets)
        directions = self.jacobian(identity)[rows >= columns]
        traces = _linear_form(directions, self._total(profile.a)) * self.has_sigma
        information = _quadratic_form(directions, self._traces(profile.a, profile.a))
        inverse, pivots = invert(information - traces * traces[:, None] / self.degrees_of_freedom)
        aliased = np.vstack([pivots <= 1e-9 * diagonal(information), np.ones(len(datasets), bool)])
        step = 2 * act(inverse, _linear_form(directions, self._gradient(profile)))
        step /= np.maximum(1 - inner(traces, step) / self.degrees_of_freedom, 1e-8)
        guess = identity * unit + np.einsum("p...,pij...->ij...", step, directions)
        guess = np.where(np.isfinite(guess).all(axis=(0, 1)), guess, identity * unit)
        # Zero is a stationary point in F, so keep clear of it.
        factor = cholesky(guess, 0.01 * np.maximum(diagonal(guess), unit))
        return factor[rows, columns], np.append(rows[rows >= columns], -1)[aliased.argmax(axis=0)]

    def profile(self, factor: Array, datasets: Index) -> MixedProfile:
        sums, n = self.sums, self.degrees_of_freedom[datasets]
        whole = len(datasets) == len(self.counts)
        r, qx, qr = (x if whole or x.shape[-2] == 1 else x[..., datasets, :] for x in (sums.r, sums.qx, sums.qr))
        loaded = product(r, factor[..., None])
        between = product(loaded, transpose(loaded))
        diagonal(between)[:] += 1
        inverse, pivots = invert(between)
        solved_x, solved_r = product(inverse, qx), act(inverse, qr)
        c, fixed_pivots = invert(sums.xx[..., datasets] + self._total(product(transpose(qx), solved_x)))
        xr = sums.xr[:, datasets] + np.einsum("jjkd->kd", self._outer_total(solved_x, qr).swapaxes(1, 2))
        coefficients = act(c, xr)
        squares = sums.rr[datasets] + np.einsum("ids,ids->d", qr, solved_r) - inner(coefficients, xr)
        variance = squares / n if self.has_sigma else np.ones(len(datasets))
        logs = self._total(np.log(pivots).sum(axis=0)) + (np.log(fixed_pivots).sum(axis=0) if self.reml else 0)
        value = -0.5 * (n * np.log(2 * np.pi * variance) + squares / variance + logs)
        a, b = product(transpose(r), product(inverse, r)), product(transpose(r), solved_x)
        q = act(transpose(r), solved_r) - act(b, coefficients[..., None])
        return MixedProfile(value, coefficients, c * variance, variance, q, self._outer_total(q, q) / variance, a, b, n)

    def _variance_ratio(self, factor: Array, datasets: Index) -> Array:
        """Roughly the residuals' whole variance over sigma^2, which a very large F leaves by itself."""
        within = self.counts - self._total((diagonal(self.sums.r) > 0).sum(axis=0) * 1.0)
        squares = self.profile(1e8 * factor, datasets).variance * self.degrees_of_freedom
        variance = squares / within if self.has_sigma else 1.0
        return np.fmax(np.where(within > len(self.sums.xr), self.sums.total / self.counts / variance, 1), 1)

    def _gradient(self, at: MixedProfile) -> Array:
        """(effect, effect, dataset) in D."""
        doubled = at.qq - self._total(at.a)
        return 0.5 * (doubled + self._total(self._leverage(at)) if self.reml else doubled)

    def _hessian(self, at: MixedProfile) -> Array:
        """(effect, effect, effect, effect, dataset) in D."""
        c, bq = at.covariance / at.variance, self._outer_total(at.b, at.q)
        solved = np.einsum("kn...,lnm...->klm...", c / at.variance, bq)
        hessian = np.einsum("ikj...,klm...->ijlm...", bq, solved) + 0.5 * self._traces(at.a, at.a)
        hessian -= self._traces(at.a, at.q * at.q[:, None]) / at.variance
        if self.has_sigma:
            hessian += at.qq * at.qq[:, :, None, None] / (2 * at.degrees_of_freedom)
        if self.reml:
            cbb = np.einsum("ab...,ibjc...->aijc...", c, self._outer_total(at.b, at.b))
            hessian += 0.5 * np.einsum("aijc...,ckla...->ijkl...", cbb, cbb)
            hessian -= self._traces(at.a, self._leverage(at))
        return hessian

    def _leverage(self, at: MixedProfile) -> Array:
        """B C B', which estimating the coefficients takes from each subject's A."""
        return product(at.b, product((at.covariance / at.variance)[..., None], transpose(at.b)))

    def _entries(self) -> tuple[Index, Index]:
        rows, columns = np.array(self.model.loadings, dtype=np.intp).reshape(-1, 2).T
        return rows, columns

    def _total(self, values: Array) -> Array:
        """Sum over subjects, of whom one may stand for all."""
        return values[..., 0] * self.size if values.shape[-1] == 1 else np.einsum("...s->...", values)

    def _outer_total(self, a: Array, b: Array) -> Array:
        """The sum over subjects of the outer product of a and b, as (*a's axes, *b's axes, dataset)."""
        shape = (*a.shape[:-2], *b.shape[:-2], b.shape[-2])
        left, right = a.reshape(-1, *a.shape[-2:]), b.reshape(-1, *b.shape[-2:])
        if a.shape[-1] == 1:
            return (left[:, None, :, 0] * self._total(right)).reshape(shape)
        return (left.transpose(1, 0, 2) @ right.transpose(1, 2, 0)).transpose(1, 2, 0).reshape(shape)

    def _traces(self, a: Array, b: Array) -> Array:
        """The form that takes symmetric E and G to the sum over subjects of tr(E a G b)."""
        return self._outer_total(a, b).swapaxes(1, 2)


def _linear_form(directions: Array, gradient: Array) -> Array:
    return np.einsum("pij...,ij...->p...", directions, gradient)


def _quadratic_form(directions: Array, hessian: Array) -> Array:
    half = np.einsum("pij...,ijkl...->pkl...", directions, hessian)
    return np.einsum("pkl...,qkl...->pq...", half, directions)
