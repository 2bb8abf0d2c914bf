"""Fitting a Gaussian marker whose trajectory is linear in its coefficients."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit
from jmsim.models.joint import JointModel
from jmsim.models.linear_mixed import LinearMixed, Profile
from jmsim.models.rotation import steadied
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, diagonal, invert, product, transpose
from jmsim.numerics.newton import maximise


def fit_linear(
    model: JointModel, batch: Batch, reml: bool = False, near: Array | None = None, warm: Array | None = None
) -> Fit:
    """`near` (fixed, dataset) are rough coefficients; residuals from them keep sums of squares exact.

    `warm` is a theta that fits nearly the same data, to start from.
    """
    (marker,) = model.markers
    near, aliased = _least_squares(model, batch) if near is None else (near, np.full(batch.datasets, -1))
    counts = batch.total(batch.markers[marker.name].counts())
    mixed = LinearMixed(model, marker.squares(batch, _padded(model, batch.spread(near))), counts, batch.size, reml)

    def objective(entries: Array, datasets: Index) -> tuple[Array, Array, Array]:
        lower = mixed.factor(entries)
        profile = mixed.profile(lower, datasets)
        return profile.value, *mixed.derivatives(lower, profile)

    first = len(model.parameters)
    if warm is None:
        start, effect = mixed.start()
        taus = np.array([model.labels.index(model.tau(j)) for j in range(len(model.effects))] + [-1])
        aliased = np.where(aliased >= 0, aliased, taus[effect])
    else:
        start = warm[first:] / (np.exp(warm[first - 1]) if mixed.scaled else 1)
    # A very precise marker's sums of squares lose digits.
    found = maximise(steadied(objective, model.loadings), start, noise=1e-3)
    lower = mixed.factor(found.x)
    profile = mixed.profile(lower, np.arange(batch.datasets))
    sigma, size = np.sqrt(profile.variance), len(near)
    theta = np.vstack([near + profile.coefficients, *[np.log(sigma)] * mixed.scaled, sigma * found.x])
    covariance = np.zeros((len(theta), *theta.shape))
    covariance[:size, :size] = profile.covariance
    covariance[size:, size:] = _variance_covariance(mixed, found.x, found.covariance, profile)
    u = act(transpose(lower / sigma)[..., None], profile.scores).reshape(len(lower), batch.datasets * batch.size)
    found = replace(found, x=theta, covariance=covariance, value=profile.value)
    fit = Fit.at(model, found, u, model.labels[len(model.parameters) :])
    fit.diagnostics["unidentified"][aliased >= 0] = np.array(model.labels)[aliased[aliased >= 0]]
    return fit.failing(aliased >= 0, "unidentified")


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


def _variance_covariance(mixed: LinearMixed, entries: Array, spread: Array, profile: Profile) -> Array:
    """That of log sigma and L = sigma F, from that of F, given which log sigma has variance 1 / 2n."""
    if not mixed.scaled:
        return spread
    variance, directions = profile.variance, mixed.directions(mixed.factor(entries))
    follows = -np.einsum("pijd,ijd->pd", directions, profile.seen) / (2 * mixed.freedom)
    along = np.vstack([np.ones(len(variance)), np.sqrt(variance) * entries])  # the slope in log sigma
    jacobian = along[:, None] * follows
    diagonal(jacobian[1:])[:] += np.sqrt(variance)
    return product(product(jacobian, spread), transpose(jacobian)) + along * along[:, None] / (2 * mixed.freedom)
