"""Profile-likelihood limits for a smooth function of the parameters, such as a variance or a correlation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.autodiff.jet import Jet, Quantity
from jmsim.numerics.matrices import act, cholesky, inner, transpose
from jmsim.numerics.optimise.newton import Maximum, Objective, Outcome, maximise

Function = Callable[[Sequence[Quantity]], Quantity]  # of the entries of a parameter vector

_PENALTY = 4.0  # its curvature, relative to that of the profile
_ROUNDS = 10
_CLOSE = 0.1  # in the likelihood root. A last step by Newton's method then leaves a quarter of that or less.


@dataclass(frozen=True)
class LogLikelihood:
    """That of some data sets, with its derivatives."""

    objective: Objective
    estimate: Array  # (parameter, dataset) where it is greatest
    theta: Callable[[Sequence[Quantity]], Sequence[Quantity]] = list  # the model's parameters, from its own
    longest_step: Array | None = None  # (parameter, 1), if it is costly to evaluate far from the estimate

    @cached_property
    def maximum(self) -> Maximum:
        return maximise(self, self.estimate, tolerance=np.inf, limit=1)

    def __call__(self, x: Array, datasets: Index) -> tuple[Array, Array, Array]:
        """The objective. A search often starts where the one before ended, so each data set's last result is kept."""
        point, value, score, hessian = self._last
        if (moved := (point[:, datasets] != x).any(axis=0)).any():
            new = datasets[moved]
            value[new], score[:, new], hessian[..., new] = self.objective(x[:, moved], new)
            point[:, new] = x[:, moved]
        return value[datasets], score[:, datasets], hessian[..., datasets]

    @cached_property
    def _last(self) -> tuple[Array, Array, Array, Array]:
        size, count = self.estimate.shape
        return np.full((size, count), np.nan), np.empty(count), np.empty((size, count)), np.empty((size, size, count))

    def root(self, value: Array, datasets: Index) -> Array:
        """The likelihood root, r = sqrt(2 (maximum - value))."""
        return np.sqrt(2 * np.maximum(self.maximum.value[datasets] - value, 1e-6))


def profile_limit(likelihood: LogLikelihood, function: Function, datasets: Index, critical: float, end: float) -> Array:
    """(dataset,) the value of q = function(parameters), on the way to `end`, whose likelihood root is `critical`.

    The maximum of l - k (q - c)^2 / 2 lies on the profile likelihood, whose slope there is k (q - c). Each such
    maximum therefore gives a Newton step for the limit. The limit is `end` itself if the profile stays high until
    there, and also if `end` is finite and the search fails.
    """
    side = 1.0 if end >= 1 else -1.0
    estimate = _derivatives(function, likelihood.estimate[:, datasets])[0]
    x, root = _first_point(likelihood, function, datasets, side * critical)
    reached = _derivatives(function, x)[0]
    # The change in q for each unit of the root, which is its standard error where the profile is a parabola.
    unit = np.abs(reached - estimate) / np.maximum(root, critical / 4)
    settled = _end_is_inside(end, reached, (critical - root) * unit)
    goal = np.where(settled, end, _stepped(reached, side * (critical - root) * unit, end))
    pending = np.flatnonzero(~settled)
    for _ in range(_ROUNDS):
        if not len(pending):
            break
        weight = _PENALTY / unit[pending] ** 2
        centre = goal[pending] + side * critical * unit[pending] / _PENALTY
        best = _penalised_maximum(likelihood, function, datasets[pending], x[:, pending], weight, centre)
        x[:, pending], reached = best.x, _derivatives(function, best.x)[0]
        fall = np.abs(weight * (reached - centre))
        root = likelihood.root(best.value + fall**2 / (2 * weight), datasets[pending])
        unit[pending] = np.fmin(np.fmax(root / fall, unit[pending] / 10), unit[pending] * 4)
        at_end = _end_is_inside(end, reached, (critical - root) * unit[pending])
        newton = _stepped(reached, side * (critical - root) * unit[pending], end)
        newton = np.where(side * (newton - estimate[pending]) > 0, newton, (reached + estimate[pending]) / 2)
        converged = best.outcome == Outcome.CONVERGED
        goal[pending] = np.select([at_end, np.isfinite(root)], [end, newton], goal[pending])
        settled[pending] = at_end | (converged & (np.abs(root - critical) < _CLOSE))
        pending = pending[converged & ~settled[pending]]
    return np.where(settled | np.isinf(end), goal, end)


def _stepped(q: Array, step: Array, end: float) -> Array:
    """q + step to first order. Near a finite end the profile is smooth in the square root of the distance to it."""
    if np.isinf(end):
        return q + step
    side, distance = (1.0 if end >= 1 else -1.0), np.abs(end - q) + 1e-300
    moved = np.maximum(np.sqrt(distance) - side * step / (2 * np.sqrt(distance)), 0) ** 2
    return end - side * np.minimum(moved, distance + 2 * np.abs(step))


def _end_is_inside(end: float, q: Array, step: Array) -> Mask:
    """Whether the end lies so far inside a Newton step of this length that the profile cannot fall short of it."""
    return np.abs(end - q) < step / 6


def _penalised_maximum(
    likelihood: LogLikelihood, function: Function, datasets: Index, start: Array, weight: Array, centre: Array
) -> Maximum:
    """Of l - weight (q - centre)^2 / 2."""

    def objective(x: Array, active: Index) -> tuple[Array, Array, Array]:
        value, score, hessian = likelihood(x, datasets[active])
        q, gradient, curvature = _derivatives(function, x)
        k, gap = weight[active], q - centre[active]
        return (
            value - k * gap**2 / 2,
            score - k * gap * gradient,
            hessian - k * (gradient * gradient[:, None] + gap * curvature),
        )

    longest = likelihood.longest_step
    return maximise(objective, start, tolerance=0.03, noise=0.01, limit=20, patience=4, longest_step=longest)


def _first_point(likelihood: LogLikelihood, function: Function, datasets: Index, z: float) -> tuple[Array, Array]:
    """A point near the limit, and its likelihood root.

    It is where q is most extreme if the log-likelihood is quadratic. Near a variance of zero that can be much too
    far, so the point is then drawn back towards the estimate.
    """
    estimate, factor = likelihood.estimate[:, datasets], cholesky(likelihood.maximum.covariance[..., datasets])
    # In standard errors. On a boundary q has no slope at the estimate itself, so the ascent starts a little off it.
    position = np.full(estimate.shape, 0.01)
    for length in 0.9 * z * 0.7 ** np.arange(8):
        ascent = act(transpose(factor), _derivatives(function, estimate + act(factor, position))[1])
        position += length * np.nan_to_num(ascent / np.sqrt(inner(ascent, ascent)))
        position /= np.maximum(1, np.sqrt(inner(position, position)) / abs(z))
    step = act(factor, position)
    if likelihood.longest_step is not None:
        step /= np.maximum(1, (np.abs(step) / likelihood.longest_step).max(axis=0))
    root, pending = np.empty(len(datasets)), np.arange(len(datasets))
    for _ in range(_ROUNDS):
        value = likelihood(estimate[:, pending] + step[:, pending], datasets[pending])[0]
        root[pending] = likelihood.root(value, datasets[pending])
        if not len(pending := pending[~(root[pending] < 2 * abs(z))]):
            break
        step[:, pending] *= np.fmax(0.2, (abs(z) / root[pending]) ** 0.7)
    return estimate + step, root


def _derivatives(function: Function, x: Array) -> tuple[Array, Array, Array]:
    jet = function([Jet.variable(value, number) for number, value in enumerate(x)])
    return jet.value, *jet.dense(*x.shape)
