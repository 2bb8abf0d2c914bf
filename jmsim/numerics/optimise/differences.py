"""A covariance from changes in the score, for an objective whose own Hessian is only good enough to steer by."""

from dataclasses import replace

import numpy as np

from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.matrices import diagonal, transpose
from jmsim.numerics.optimise.newton import Maximum, Objective, Outcome, maximise


def with_covariance_of(objective: Objective, best: Maximum) -> Maximum:
    """With the inverse of minus that objective's Hessian, wherever it is concave."""
    at_best = maximise(objective, best.x, np.inf, limit=1)
    return replace(best, covariance=np.where(at_best.outcome == Outcome.CONVERGED, at_best.covariance, best.covariance))


def differenced(objective: Objective) -> Objective:
    """With the Hessian from central differences of the score, a quarter of a standard error apart."""

    def evaluate(theta: Array, datasets: Index) -> Derivatives:
        steps = np.minimum(0.25 / np.sqrt(np.abs(diagonal(objective(theta, datasets)[2]))), 0.25)
        moves = np.eye(len(theta))[..., None] * steps
        ahead, behind = (np.array([objective(theta + side * move, datasets)[1] for move in moves]) for side in (1, -1))
        hessian = (ahead - behind) / (2 * steps[:, None])
        return *objective(theta, datasets)[:2], (hessian + transpose(hessian)) / 2

    return evaluate
