"""Conjugate gradients for many systems at once."""

from collections.abc import Callable

import numpy as np

from jmsim.numerics.arrays import Array


def conjugate_gradients(
    times: Callable[[Array], Array], diagonal: Array, sides: Array, guess: Array, tolerance: float
) -> tuple[Array, Array]:
    """Solutions and residuals of positive definite systems, each along the last axis.

    `times` multiplies by the matrices, which `diagonal` roughly stands for. A system stops changing once
    its squared residual has fallen by `tolerance`, whatever the others do.
    """

    def dot(a: Array, b: Array) -> Array:
        return np.einsum("...r,...r->...", a, b)[..., None]

    x, residual = guess.copy(), sides - times(guess) if guess.any() else sides.copy()
    direction = residual / diagonal
    size, goal = dot(residual, direction), tolerance * dot(sides, sides / diagonal) + 1e-20
    for _ in range(200):
        if not (going := size > goal).any():
            break
        image = times(direction)
        length = np.where(going, size / dot(direction, image), 0.0)
        x += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, before = dot(residual, scaled), size
        direction *= np.where(going, size / before, 0.0)
        direction += scaled
    return x, residual
