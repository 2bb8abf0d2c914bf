"""Linear algebra on many small matrices, held as (row, column, ...).

LAPACK costs about 100 ns a matrix however small; a loop over rows with the batch innermost does not.
"""

from contextlib import suppress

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
    if len(matrix) > 32 and matrix.ndim == 3:
        return _invert_large(matrix)
    swept = matrix.copy()
    pivots = np.empty(matrix.shape[1:])
    for k in range(len(matrix)):
        pivots[k] = swept[k, k]
        column = swept[k] / pivots[k]
        swept -= column[:, None] * swept[k]
        swept[k] = swept[:, k] = column
        swept[k, k] = -1 / pivots[k]
    return np.negative(swept, out=swept), pivots


def _invert_large(matrix: Array) -> tuple[Array, Array]:
    """By LAPACK. A matrix that is not positive definite has pivots of zero, and no inverse."""
    inverse, pivots = np.full_like(matrix, np.nan), np.zeros(matrix.shape[1:])
    for problem in range(matrix.shape[-1]):
        with suppress(np.linalg.LinAlgError):
            pivots[:, problem] = np.diag(np.linalg.cholesky(matrix[..., problem])) ** 2
            inverse[..., problem] = np.linalg.inv(matrix[..., problem])
    return inverse, pivots


def cholesky(matrix: Array, floor: Array | None = None) -> Array:
    """The lower triangular factor. Under a zero pivot the column is zero.

    With a `floor` (row, ...) on the pivots, it factors a positive definite matrix near any symmetric one.
    """
    factor = np.zeros_like(matrix)
    for k in range(len(matrix)):
        column = matrix[k:, k] - act(factor[k:, :k], factor[k, :k])
        factor[k, k] = np.sqrt(np.maximum(column[0], 0 if floor is None else floor[k]))
        np.divide(column[1:], factor[k, k], out=factor[k + 1 :, k], where=factor[k, k] > 0)
        if floor is not None:
            room = np.sqrt(
                np.maximum(diagonal(matrix)[k + 1 :] - (factor[k + 1 :, :k] ** 2).sum(axis=1), floor[k + 1 :])
            )
            np.clip(factor[k + 1 :, k], -room, room, out=factor[k + 1 :, k])
    return factor


def triangular_for(rows: Array, factor: Array) -> Array:
    """`factor` (row, column, problem) rotated so that the first of `rows` times it needs one column, and so on."""
    stack = np.nan_to_num(product(rows, factor).transpose(2, 1, 0))
    return product(factor, np.linalg.qr(stack, mode="complete")[0].transpose(1, 2, 0))


def with_positive_diagonal(rows: Array, factor: Array) -> Array:
    """`factor` with the signs of its columns chosen so that `rows` times it has no negative diagonal entry."""
    return factor * np.where(diagonal(product(rows, factor)) < 0, -1.0, 1.0)


def eigenvectors(matrix: Array) -> tuple[Array, Array]:
    """Rising eigenvalues (column, problem) of a symmetric matrix, and their vectors. What is not finite is zero."""
    stack = matrix.transpose(2, 0, 1)
    values, vectors = np.linalg.eigh(np.where(np.isfinite(stack).all(axis=(1, 2), keepdims=True), stack, 0.0))
    return np.ascontiguousarray(values.T), np.ascontiguousarray(vectors.transpose(1, 2, 0))


def principal_axes(matrix: Array) -> Array:
    """A factor of a covariance (row, column, problem) whose columns are its principal axes."""
    variances, axes = eigenvectors(matrix)
    return axes * np.sqrt(variances)
