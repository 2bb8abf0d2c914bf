"""Linear algebra on many small matrices, held as (row, column, ...).

LAPACK costs about 100 ns a matrix however small; a loop over rows with the batch innermost does not.
"""

import numpy as np

from jmsim.numerics.arrays import Array


def product(a: Array, b: Array) -> Array:
    return np.einsum("ij...,jk...->ik...", a, b)


def act(matrix: Array, vector: Array) -> Array:
    return np.einsum("ij...,j...->i...", matrix, vector)


def inner(a: Array, b: Array) -> Array:
    return np.einsum("i...,i...->...", a, b)


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def diagonal(matrix: Array) -> Array:
    return np.einsum("ii...->i...", matrix)


def invert(matrix: Array) -> tuple[Array, Array]:
    """The inverse of a symmetric matrix by sweeping, and the pivots (row, ...).

    The pivots multiply to the determinant, and all are positive just when the matrix is positive definite.
    """
    swept = matrix.copy()
    pivots = np.empty(matrix.shape[1:])
    for k in range(len(matrix)):
        pivots[k] = swept[k, k]
        column = swept[k] / pivots[k]
        swept -= column[:, None] * swept[k]
        swept[k] = swept[:, k] = column
        swept[k, k] = -1 / pivots[k]
    return np.negative(swept, out=swept), pivots


def cholesky(matrix: Array, floor: Array | None = None) -> Array:
    """The lower triangular factor. Under a zero pivot the column is zero.

    With a `floor` (row, ...) on the pivots, it factors a positive definite matrix near any symmetric one.
    """
    lower = np.zeros_like(matrix)
    for k in range(len(matrix)):
        column = matrix[k:, k] - act(lower[k:, :k], lower[k, :k])
        lower[k, k] = np.sqrt(np.maximum(column[0], 0 if floor is None else floor[k]))
        np.divide(column[1:], lower[k, k], out=lower[k + 1 :, k], where=lower[k, k] > 0)
        if floor is not None:
            room = np.sqrt(
                np.maximum(diagonal(matrix)[k + 1 :] - (lower[k + 1 :, :k] ** 2).sum(axis=1), floor[k + 1 :])
            )
            np.clip(lower[k + 1 :, k], -room, room, out=lower[k + 1 :, k])
    return lower


def gram(a: Array, b: Array, groups: int) -> Array:
    """Sums of a[i] * b[j] over nodes and over each group's members, as (i, j, group).

    a: (i, node, member) and b: (j, node, member), with the groups end to end along the last axis.
    """
    if groups == 1:
        return (a.reshape(len(a), -1) @ b.reshape(len(b), -1).T)[..., None]
    left = a.reshape(*a.shape[:2], groups, -1).transpose(1, 2, 0, 3)
    right = b.reshape(*b.shape[:2], groups, -1).transpose(1, 2, 3, 0)
    return (left @ right).sum(axis=0).transpose(1, 2, 0)
