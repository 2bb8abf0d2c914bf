"""L matters only through L L', so every rotation of it fits equally well.

Making L triangular would remove that freedom, but when an early effect is poorly determined it puts
the maximum far along a flat, curved valley. Here L stays full, and steps keep clear of rotations.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np

from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.matrices import diagonal, eigenvectors, product, transpose
from jmsim.numerics.optimise.newton import Objective

Loadings = Sequence[tuple[int, int]]

AT_ZERO = 0.01  # standard errors within which a direction of L has vanished


def with_rotations_fixed(objective: Objective, loadings: Loadings) -> Objective:
    """With R R' taken from its Hessian. L ends theta, and R has a column for each pair (k, m) of L's columns.

    Rotating that pair changes L_jm by L_jk and L_jk by -L_jm, and leaves the likelihood alone, so the information I is
    singular. R's column is that direction with row j of L weighted by its mean information, which makes it free of the
    effects' units. R'step = 0 is then a constraint that identifies L, and the inverse of I + R R' is a generalised
    inverse of I (Silvey 1959). So the variance of anything that rotation leaves alone does not depend on R.
    """

    def without_rotations(theta: Array, datasets: Index) -> tuple[Array, Array, Array]:
        value, gradient, hessian = objective(theta, datasets)
        return value, gradient, _penalised(loadings, theta, hessian)

    return without_rotations


def without_rotation_in_score(objective: Objective, loadings: Loadings) -> Objective:
    """For an objective whose quadrature leaves a score along the rotations, on which Newton would never settle.

    The true score G in L makes L'G symmetric. So W L S is taken from it, where W holds each row's mean information and
    the skew-symmetric S solves A S + S A = L'G - G'L, for A = L'W L.
    """
    rows, columns = np.array(loadings, np.intp).T

    def projected(theta: Array, datasets: Index) -> tuple[Array, Array, Array]:
        value, gradient, hessian = objective(theta, datasets)
        first, size = len(theta) - len(loadings), rows.max() + 1
        factor, score = np.zeros((2, size, size, theta.shape[1]))
        factor[rows, columns], score[rows, columns] = theta[first:], gradient[first:]
        weighted = factor * _information_by_row(loadings, hessian)[:, None]
        sizes, axes = eigenvectors(product(transpose(factor), weighted))
        moment = product(transpose(product(factor, axes)), product(score, axes))
        skew = (moment - transpose(moment)) / (sizes + sizes[:, None] + 1e-9)
        removed = product(weighted, product(axes, product(skew, transpose(axes))))
        return value, np.vstack([gradient[:first], gradient[first:] - removed[rows, columns]]), hessian

    return projected


def _information_by_row(loadings: Loadings, hessian: Array) -> Array:
    """(effect, dataset) the mean size of the Hessian's diagonal over each row of L."""
    rows = np.array(loadings)[:, 0]
    in_row = (rows == np.arange(rows.max() + 1)[:, None]) / np.bincount(rows)[:, None]
    return in_row @ np.abs(diagonal(hessian))[-len(loadings) :]


def _penalised(loadings: Loadings, theta: Array, hessian: Array) -> Array:
    rotation, row, by_k, by_m = _rotations(tuple(loadings))
    if not len(rotation):
        return hessian
    first = len(theta) - len(loadings)
    weight, entries = _information_by_row(loadings, hessian)[row].T, theta[first:].T
    columns = np.zeros((theta.shape[1], rotation[-1] + 1, len(loadings)))
    columns[:, rotation, by_m], columns[:, rotation, by_k] = weight * entries[:, by_k], -weight * entries[:, by_m]
    penalised = hessian.copy()
    penalised[first:, first:] -= (columns.mT @ columns).transpose(1, 2, 0)
    return penalised


@cache
def _rotations(loadings: tuple[tuple[int, int], ...]) -> Index:
    """For each row j that each rotation (k, m) changes: the rotation's number, j, and the places of L_jk and L_jm."""
    place = {entry: position for position, entry in enumerate(loadings)}
    effects = sorted({j for j, _ in loadings})
    pairs = enumerate(pair for pair in combinations(effects, 2) if pair in place)
    changes = [(number, j, place[j, k], place[j, m]) for number, (k, m) in pairs for j in effects if (j, k) in place]
    return np.array(changes, np.intp).reshape(-1, 4).T


def on_boundary(loadings: Loadings, entries: Array, covariance: Array) -> tuple[Array, Mask]:
    """The entries (loading, dataset) less what has all but vanished, and where L is then singular."""
    rows, columns = np.array(loadings, dtype=np.intp).reshape(-1, 2).T
    size, known = len(set(rows)), np.isfinite(entries + diagonal(covariance)).all(axis=0)
    count = entries.shape[-1]
    factor, row_covariances = np.zeros((count, size, size)), np.zeros((count, size, size, size))
    factor[:, rows, columns] = np.where(known, entries, 0.0).T
    first, second = np.nonzero(rows[:, None] == rows)
    row_covariances[:, rows[first], columns[first], columns[second]] = np.where(known, covariance[first, second], 0.0).T
    variances = np.einsum("djkk->dj", row_covariances)[..., None] + 1e-300
    absent = (factor**2).sum(axis=-1, keepdims=True) <= AT_ZERO**2 * variances
    axes = np.linalg.eigh((factor / variances).swapaxes(1, 2) @ factor)[1]
    rotated = factor @ axes
    vanished = (rotated**2 <= AT_ZERO**2 * np.einsum("dka,djkm,dma->dja", axes, row_covariances, axes)).all(
        axis=1, keepdims=True
    )
    factor = (factor - (rotated * vanished) @ axes.swapaxes(1, 2)) * ~absent
    return np.where(known, factor[:, rows, columns].T, np.nan), vanished.any(axis=(1, 2)) | absent.any(axis=(1, 2))
