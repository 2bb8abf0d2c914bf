"""Quadrature nodes for a density that lies along a thin, curved ridge.

A subject who has fewer precise measurements than their curve has random effects has such a posterior. Nodes on straight
axes fall off it. Here the widest axes are the outer ones: at each of their nodes, the other axes are centred on the
conditional mode and scaled by the conditional curvature. That is a triangular change of variables, so it is exact.
"""

from collections.abc import Callable

import numpy as np

from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, cholesky, diagonal, product, transpose
from jmsim.numerics.optimise.newton import Objective, Outcome, maximise

_PROBE = 2.25  # standard deviations from the mode, where a normal log density has fallen by 2.53
_CURVED = 4.0  # a fall on both sides beyond which an axis has left the ridge
_THIN = 40  # times the narrowest axis, short of which more nodes on straight axes are the cheaper remedy


def outer_axes(mode: Array, axes: Array, log_density: Callable[[Array], Array]) -> Index:
    """(subject,) how many of the widest axes to take as outer ones; zero where there is no curved ridge.

    `axes` (dimension, axis, subject) are the principal ones at the `mode`, from the narrowest to the widest.
    """
    lengths = np.sqrt((axes * axes).sum(axis=0))
    if not (thin := lengths[-1] > _THIN * lengths[0]).any():
        return np.zeros(len(thin), np.intp)
    probes = _PROBE * np.concatenate([0 * axes[:, :1], -axes[:, 1:], axes[:, 1:]], axis=1)
    values = log_density(mode[:, None] + probes)
    curved = (values[0] - values[1:] > _CURVED).reshape(2, len(mode) - 1, -1).all(axis=0)
    return np.logical_or.accumulate(curved & thin, axis=0).sum(axis=0)


def along_ridge(z: Array, mode: Array, axes: Array, outer: int, log_density: Objective) -> tuple[Array, Array]:
    """Points (dimension, node, subject) for standard normal z, and the log Jacobians (node, subject) of that map.

    z is (axis, node, subject), or (axis, node, 1) for all alike. `log_density` takes points (dimension, problem) and
    the subjects whose they are, and gives its derivatives too.
    """
    inner, subjects = len(z) - outer, mode.shape[-1]
    distinct, node = np.unique(z[inner:], axis=1, return_inverse=True)
    starts = (mode[:, None] + act(axes[:, inner:, None], distinct)).reshape(len(mode), -1)
    owner = np.tile(np.arange(subjects), distinct.shape[1])
    across = axes[:, :inner, owner]

    def conditional(x: Array, problems: Index) -> tuple[Array, Array, Array]:
        basis = across[..., problems]
        value, gradient, hessian = log_density(starts[:, problems] + act(basis, x), owner[problems])
        return value, act(transpose(basis), gradient), product(transpose(basis), product(hessian, basis))

    modes = maximise(conditional, np.zeros((inner, len(owner))), tolerance=1e-3, limit=30)
    # Where the ridge has ended there is next to no mass, and any scale will do.
    scale = np.where(modes.outcome == Outcome.CONVERGED, cholesky(modes.covariance), np.eye(inner)[..., None])
    centres, frames, log_scale = (
        values.reshape(*values.shape[:-1], -1, subjects)[..., node.ravel(), :]
        for values in (starts + act(across, modes.x), product(across, scale), np.log(diagonal(scale)).sum(axis=0))
    )
    return centres + act(frames, z[:inner]), log_scale + 0.5 * np.log((axes * axes).sum(axis=0)).sum(axis=0)
