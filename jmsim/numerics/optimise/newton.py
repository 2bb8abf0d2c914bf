"""Newton's method for many independent maximisations at once.

Each problem has its own step length, convergence test and outcome, and leaves the batch when it is
done, so no problem's answer depends on its neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.matrices import act, diagonal, inner, invert

# From points (parameter, problem) and those problems' numbers to value, gradient and Hessian.
Objective = Callable[[Array, Index], tuple[Array, Array, Array]]
# From points, their covariances and their problems' numbers, to the parameters (parameter, problem) that have run off.
Runaways = Callable[[Array, Array, Index], Mask]

_BEFORE_RUNAWAYS = 6  # evaluations. Most searches end sooner, and are spared the test.
_RUNAWAY_STEPS = 3  # in a row, after which a search is given up
_SINGULAR = 1e-12  # the smallest pivot or eigenvalue, relative to the diagonal, that is not rounding
_FLAT = 1e-8  # a decrement below which curvature that is still vanishing means a maximum at infinity
_OVERSHOT = 10.0  # a fall in value that shows only that a step was too long, and so costs no patience


class Outcome(IntEnum):
    CONVERGED = 0
    UNFINISHED = 1
    FLAT = 2  # no unique finite maximum


@dataclass
class Maximum:
    """The last axis of every field is the problem."""

    x: Array  # (parameter, problem)
    value: Array
    covariance: Array  # (parameter, parameter, problem): the inverse of minus the Hessian
    outcome: Index
    evaluations: Index
    flat: Mask  # (parameter, problem) those that a FLAT outcome leaves undetermined

    @classmethod
    def empty(cls, size: int, count: int) -> Self:
        x, value, covariance = np.zeros((size, count)), np.zeros(count), np.zeros((size, size, count))
        return cls(
            x,
            value,
            covariance,
            np.full(count, Outcome.UNFINISHED),
            np.zeros(count, np.intp),
            np.zeros((size, count), bool),
        )

    def put(self, which: Index, other: Self) -> None:
        for item in fields(self):
            getattr(self, item.name)[..., which] = getattr(other, item.name)


@dataclass
class _Point:
    """A point with the step that Newton's method proposes from it."""

    x: Array
    value: Array
    step: Array
    decrement: Array  # gradient . step: the squared distance left, in standard errors
    covariance: Array
    concave: Mask
    singular: Mask
    growth: Array  # of each variance since the point before
    stalled: Mask  # whether the decrement is down to the objective's noise, and has stopped falling

    def take(self, which: Index) -> "_Point":
        return _Point(*(getattr(self, item.name).take(which, axis=-1) for item in fields(self)))

    def keep(self, which: Index, old: "_Point") -> None:
        for item in fields(self):
            getattr(self, item.name)[..., which] = getattr(old, item.name)[..., which]


def maximise(
    objective: Objective,
    start: Array,
    tolerance: float = 1e-6,
    noise: float = 1e-9,
    limit: int = 100,
    patience: int = 100,
    longest_step: Array | None = None,
    runaways: Runaways | None = None,
) -> Maximum:
    """Maximise from `start` (parameter, problem) until the decrement is below `tolerance`.

    The last step is taken but not evaluated, which leaves an error of the order of `tolerance`
    standard errors. `noise` is the fall in value that an inexact objective may show on a good step,
    and the decrement below which a search that stops improving has ended. A search is also given up after
    `patience` trials that better neither the value nor the decrement, as when the two disagree.
    `longest_step` (parameter, 1) limits how far each parameter may move at once. A search ends as FLAT once a
    parameter has been among the `runaways` for several steps.
    """
    size, count = start.shape
    active = np.arange(count)
    result = Maximum.empty(size, count)
    point = _propose(start.copy(), *objective(start, active))
    length, idle, running = np.ones(count), np.zeros(count, np.intp), np.zeros((size, count), np.intp)
    highest, nearest = point.value.copy(), point.decrement.copy()
    for evaluations in range(1, limit + 1):
        near, settled = (point.decrement < tolerance) | point.stalled, point.growth.max(axis=0, initial=0) < 1.5
        converged = near & point.concave & settled
        flat = (near & point.singular) | ((point.decrement < _FLAT) & point.concave & ~settled)
        if runaways and evaluations > _BEFORE_RUNAWAYS:
            running[:, active] = (running[:, active] + 1) * runaways(point.x, point.covariance, active)
            flat |= (running[:, active] >= _RUNAWAY_STEPS).any(axis=0)
        stuck = ~np.isfinite(point.decrement) | (length < 1e-10) | (evaluations == limit) | (idle >= patience)
        done = converged | flat | stuck
        if done.any():
            outcome = np.where(converged, Outcome.CONVERGED, np.where(flat, Outcome.FLAT, Outcome.UNFINISHED))
            which = np.flatnonzero(done)
            finished = point if len(which) == len(done) else point.take(which)
            last = _conclude(finished, outcome[which], evaluations)
            last.flat |= running[:, active[which]] >= _RUNAWAY_STEPS
            if len(which) == count:
                return last
            result.put(active[which], last)
            if len(which) == len(done):
                break
            rest = np.flatnonzero(~done)
            point, active, length = point.take(rest), active[rest], length[rest]
            idle, highest, nearest = idle[rest], highest[rest], nearest[rest]
        if longest_step is not None:
            length = np.minimum(length, 1 / (np.abs(point.step) / longest_step).max(axis=0))
        point, length, gain = _advance(objective, point, length, active, noise)
        idle = np.where(
            (point.value > highest + noise) | (point.decrement < 0.9 * nearest), 0, idle + ~(gain < -_OVERSHOT)
        )
        highest, nearest = np.fmax(highest, point.value), np.fmin(nearest, point.decrement)
    return result


def _advance(
    objective: Objective, point: _Point, length: Array, active: Index, noise: float
) -> tuple[_Point, Array, Array]:
    """Try each step; where it fails, stay and shorten it. Also returns the change in value that each trial made."""
    x = point.x + length * point.step
    trial = _propose(x, *objective(x, active))
    gain = trial.value - point.value
    closer = trial.concave & (trial.decrement < point.decrement) & (gain > -100 * noise)
    accepted = np.isfinite(trial.decrement) & ((gain > -noise - 1e-13 * np.abs(point.value)) | closer)
    trial.growth = diagonal(trial.covariance) / diagonal(point.covariance)
    trial.stalled = (trial.decrement < noise) & (2 * trial.decrement > point.decrement)
    if accepted.all():
        return trial, np.ones_like(length), gain
    # The peak of the parabola through the old value, the old slope and the new value.
    promised = length * point.decrement
    shrink = np.clip(np.nan_to_num(0.5 * promised / (promised - gain)), 0.1, 0.5)
    trial.keep(np.flatnonzero(~accepted), point)
    return trial, np.where(accepted, 1.0, length * shrink), gain


def _propose(x: Array, value: Array, gradient: Array, hessian: Array) -> _Point:
    information = -hessian
    covariance, pivots = invert(information)
    concave = np.asarray((pivots > _SINGULAR * np.abs(diagonal(information))).all(axis=0))
    step, singular = act(covariance, gradient), np.zeros(len(value), bool)
    if not concave.all():
        finite = np.isfinite(information.sum(axis=(0, 1)) + gradient.sum(axis=0))
        odd = np.flatnonzero(~concave & finite)
        covariance[..., odd], step[:, odd], singular[odd] = _uphill(gradient[:, odd], information[..., odd])
    decrement = np.where(np.isfinite(value), inner(gradient, step), np.nan)
    return _Point(x, value, step, decrement, covariance, concave, singular, np.ones_like(x), np.zeros_like(concave))


def _uphill(gradient: Array, information: Array) -> tuple[Array, Array, Mask]:
    """Where the surface is not concave, use each principal curvature's size and ignore its sign."""
    scale = np.sqrt(np.abs(diagonal(information)))
    scale[scale < 1e-150] = 1.0
    curvatures, axes = np.linalg.eigh((information / scale / scale[:, None]).transpose(2, 0, 1))
    whitened = axes.transpose(1, 2, 0) / scale[:, None] / np.sqrt(np.maximum(np.abs(curvatures.T), 1e-10))
    moves = np.einsum("ij...,i...->j...", whitened, gradient)
    stack = np.ascontiguousarray(whitened.transpose(2, 0, 1))
    # At a saddle the gradient vanishes, yet the way on is along the upward curve.
    saddle = curvatures[:, 0] < -1e-9
    moves[0] = np.where(saddle & (np.abs(moves[0]) < 0.1), np.copysign(0.1, moves[0]), moves[0])
    return (stack @ stack.swapaxes(1, 2)).transpose(1, 2, 0), act(whitened, moves), ~saddle


def _conclude(point: _Point, outcome: Index, evaluations: int) -> Maximum:
    converged = outcome == Outcome.CONVERGED
    flat = (outcome == Outcome.FLAT) & (point.growth > 1.5)
    for problem in np.flatnonzero((outcome == Outcome.FLAT) & point.singular):
        covariance = point.covariance[..., problem]
        se = np.sqrt(np.diag(covariance))
        inflation = np.diag(np.linalg.pinv(covariance / np.outer(se, se), rcond=0))
        flat[:, problem] = inflation > 1e6 if inflation.max() > 1e6 else se == se.max()
    return Maximum(
        np.where(converged, point.x + point.step, point.x),
        np.where(converged, point.value + point.decrement / 2, point.value),
        point.covariance,
        outcome,
        np.full(len(outcome), evaluations),
        flat,
    )
