"""Fitting a Gaussian marker whose trajectory is linear in its coefficients."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.likelihood.linear_mixed.likelihood import LinearMixed, MixedProfile
from jmsim.model.effects.rotation import with_rotations_fixed
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, diagonal, invert, product, transpose
from jmsim.numerics.optimise.newton import maximise


def fit_linear(
    model: JointModel, batch: Batch, reml: bool = False, near: Array | None = None, warm: Array | None = None
) -> ModelFit:
    """`near` (fixed, dataset) are rough coefficients; residuals from them keep sums of squares exact.

    `warm` is a theta that fits nearly the same data, to start from.
    """
    near, aliased = _least_squares(model, batch) if near is None else (near, np.full(batch.datasets, -1))
    mixed = _mixed_model(model, batch, reml, near)
    first = len(model.parameters)
    if warm is None:
        start, effect = mixed.starting_values()
        taus = np.array(
            [model.labels.index(model.standard_deviation(j).name) for j in range(len(model.effects))] + [-1]
        )
        aliased = np.where(aliased >= 0, aliased, taus[effect])
    else:
        start = warm[first:] / (np.exp(warm[first - 1]) if mixed.has_sigma else 1)
    maximum = maximise(with_rotations_fixed(mixed, model.loadings), start, noise=1e-3)
    factor = mixed.factor(maximum.x)
    profile = mixed.profile(factor, np.arange(batch.datasets))
    sigma, size = np.sqrt(profile.variance), len(near)
    theta = np.vstack([near + profile.coefficients, *[np.log(sigma)] * mixed.has_sigma, sigma * maximum.x])
    covariance = np.zeros((len(theta), *theta.shape))
    covariance[:size, :size] = profile.covariance
    covariance[size:, size:] = _variance_covariance(mixed, maximum.x, maximum.covariance, profile)
    u = act(transpose(factor / sigma)[..., None], profile.q).reshape(len(factor), batch.datasets * batch.size)
    maximum = replace(maximum, x=theta, covariance=covariance, value=profile.value)
    fit = ModelFit.at(model, maximum, u, model.entries[len(model.parameters) :])
    fit.diagnostics["unidentified"][aliased >= 0] = np.array(model.labels)[aliased[aliased >= 0]]
    return fit.failing(aliased >= 0, "unidentified")


def linear_likelihood(fit: ModelFit, batch: Batch, reml: bool) -> LogLikelihood:
    """That of a fit by `fit_linear`, in log sigma (if there is one) and F = L / sigma."""
    model, first = fit.model, len(fit.model.parameters)
    fixed = fit.theta[: first - len(model.markers[0].family.parameters)]
    mixed, unused = _mixed_model(model, batch, reml, fixed), [0.0] * first
    if not mixed.has_sigma:
        return LogLikelihood(with_rotations_fixed(mixed, model.loadings), fit.theta[first:], lambda x: [*unused, *x])
    return LogLikelihood(
        with_rotations_fixed(lambda x, datasets: mixed.given_sigma(x[0], x[1:], datasets), model.loadings),
        np.vstack([fit.theta[first - 1], fit.theta[first:] / np.exp(fit.theta[first - 1])]),
        lambda x: [*unused, *(np.exp(x[0]) * entry for entry in x[1:])],
    )


def _mixed_model(model: JointModel, batch: Batch, reml: bool, near: Array) -> LinearMixed:
    return LinearMixed(model, batch, _padded(model, batch.broadcast(near)), reml)


def _padded(model: JointModel, fixed: Array) -> list[Array]:
    """All the marker's coefficients: those that are only random have mean zero."""
    return [*fixed, *[np.zeros(1)] * (len(model.markers[0].coefficients) - len(fixed))]


def _least_squares(model: JointModel, batch: Batch) -> tuple[Array, Index]:
    """Coefficients that ignore the random effects, and the first whose column repeats earlier ones, or -1."""
    (marker,) = model.markers
    size = sum(c.parameter is not None for c in marker.coefficients)
    squares = marker.squares(batch, _padded(model, np.zeros((size, 1))))
    xx = batch.total(squares.xx[:size, :size])
    inverse, pivots = invert(xx)
    aliased = pivots <= 1e-12 * diagonal(xx)
    coefficients = np.where(aliased.any(axis=0), np.nan, act(inverse, batch.total(squares.xr[:size])))
    return coefficients, np.where(aliased.any(axis=0), aliased.argmax(axis=0), -1)


def _variance_covariance(mixed: LinearMixed, entries: Array, of_entries: Array, profile: MixedProfile) -> Array:
    """That of log sigma and L = sigma F, from that of F, given which log sigma has variance 1 / 2n."""
    if not mixed.has_sigma:
        return of_entries
    variance, directions = profile.variance, mixed.jacobian(mixed.factor(entries))
    of_log_sigma = -np.einsum("pijd,ijd->pd", directions, profile.qq) / (2 * mixed.degrees_of_freedom)
    by_log_sigma = np.vstack([np.ones(len(variance)), np.sqrt(variance) * entries])  # the slope in log sigma
    jacobian = by_log_sigma[:, None] * of_log_sigma
    diagonal(jacobian[1:])[:] += np.sqrt(variance)
    return product(product(jacobian, of_entries), transpose(jacobian)) + by_log_sigma * by_log_sigma[:, None] / (
        2 * mixed.degrees_of_freedom
    )
