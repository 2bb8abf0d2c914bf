"""The root of an estimating equation that continues the root of a simpler one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.optimise.newton import Maximum, Outcome, maximise

# From x and s to U(x, s), its Jacobian in x, and its slope in s.
Equation = Callable[[Array, float], tuple[Array, Array, Array]]

_SHORTEST = 1 / 200  # step in s


def follow_root(equation: Equation, start: Array, until: float = 1.0) -> Maximum:
    """The root of U(x, until), followed from that of U(x, 0), which is the gradient of a concave log-likelihood.

    Each step in s predicts the root along the tangent, dx/ds = -(dU/dx)^-1 dU/ds, and corrects it by Newton's method.
    The step is halved if the correction is long enough to have reached another root, or if the Jacobian has changed
    sign, as it does where the path turns back. The outcome is UNFINISHED if the path ends before then.
    """
    at = cache(lambda x, s: equation(np.array(x), s))

    def solve(x: Array, s: float, covariance: Array, limit: int) -> Maximum:
        """Newton's method on U, by way of its square in standard errors."""

        def objective(x: Array, _: Index) -> tuple[Array, Array, Array]:
            value, jacobian, _slope = at(tuple(x[:, 0]), s)
            weighted = jacobian.T @ covariance
            square = value @ covariance @ value
            return np.array([-square / 2]), -(weighted @ value)[:, None], -(weighted @ jacobian)[..., None]

        root = maximise(objective, x[:, None], tolerance=1e-8 if s > until - _SHORTEST / 2 else 1e-3, limit=limit)
        root.outcome[(root.outcome == Outcome.CONVERGED) & (root.value < -1e-6)] = Outcome.UNFINISHED
        return root

    def inverse_information(x: Array) -> Array:
        return np.linalg.pinv(np.nan_to_num(-at(tuple(x), 0.0)[1]), hermitian=True, rcond=0)

    root, s, step = solve(start, 0.0, inverse_information(start), 40), 0.0, 1.0
    if root.outcome[0] != Outcome.CONVERGED:
        return root
    covariance = inverse_information(root.x[:, 0])
    se = np.sqrt(np.diag(covariance))
    while s < until:
        _, jacobian, slope = at(tuple(root.x[:, 0]), s)
        move = -np.linalg.pinv(np.nan_to_num(jacobian), rcond=0) @ slope * (step := min(step, until - s))
        trial = solve(root.x[:, 0] + move, s + step, covariance, 6)
        moved, corrected = (np.abs(shift / se).max() for shift in (move, trial.x[:, 0] - root.x[:, 0] - move))
        near = trial.outcome[0] == Outcome.CONVERGED and moved < 6 and corrected < 1 + moved / 4
        if near and np.linalg.slogdet(-at(tuple(trial.x[:, 0]), s + step)[1])[0] > 0:
            root, s, step = trial, s + step, 2 * step
        elif (step := step / 2) < _SHORTEST:
            root.outcome[:] = Outcome.UNFINISHED
            break
    return root
