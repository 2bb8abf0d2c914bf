"""Root finding for whole batches."""

from collections.abc import Callable

import numpy as np

from jmsim.numerics.arrays import Array, Index

# From upper limits, their problems' numbers and a rule's size to the integrals and their integrands there.
Integral = Callable[[Array, Index, int], tuple[Array, Array]]

_RULES = (4, 8, 14, 28, 56, 112, 224, 448)
_AGREEMENT = 1e-6  # between successive rules, in the log integral; the finer rule is far closer than that
_FARTHEST = 500.0  # in log time, beyond which a root stands for zero or infinity
_STRIDE = 2.0  # the longest step in log time, at first


def invert_integral(integral: Integral, target: Array, guess: Array, limit: Array) -> Array:
    """The time at which each integral of a positive function reaches `target`; infinity if not by `limit`.

    Solves with a coarse rule, then with finer ones until one confirms the answer of the one before.
    """
    goal, ceiling = np.log(target), np.log(limit)
    s, reached = np.minimum(np.log(guess), ceiling), np.zeros(len(goal))
    active = np.arange(len(goal))
    for points in _RULES:
        tolerance = 0.1 if points == _RULES[0] else 1e-3
        before = reached[active]
        s[active], reached[active], first = _solve(
            integral, points, tolerance, active, s[active], goal[active], ceiling[active]
        )
        if points > _RULES[1]:
            # Short of the target at the limit, the two rules need only agree that it is short.
            active = active[~(np.abs(first - before) < _AGREEMENT + 1e-3 * np.minimum(np.abs(before), 1))]
        active = active[np.abs(s[active]) < _FARTHEST]
        if not len(active):
            break
    return np.where(reached < 0, np.inf, np.minimum(np.exp(s), limit))


def _solve(
    integral: Integral, points: int, tolerance: float, active: Index, s: Array, goal: Array, ceiling: Array
) -> tuple[Array, Array, Array]:
    """Safeguarded Newton in s = log time on the gap log integral - goal, which is nearly linear.

    Returns the roots, the gaps there (negative when stopped by the ceiling) and the first gaps seen.
    """
    roots, gaps, first = s.copy(), np.zeros(len(s)), np.zeros(len(s))
    left, low, high = np.arange(len(s)), np.full(len(s), -np.inf), np.full(len(s), np.inf)
    for iteration in range(200):
        t = np.exp(s)
        total, rate = integral(t, active, points)
        gap = np.fmax(np.fmin(np.log(total) - goal, 700.0), -700.0)  # NaN is overflow: too far
        if iteration == 0:
            first = gap
        stride = _STRIDE * (1 + iteration)
        step = np.fmax(np.fmin(-gap * total / (t * rate), stride), -stride)
        short = (s >= ceiling) & (gap < 0)
        done = (
            short
            | (np.maximum(np.abs(gap), np.abs(step)) < tolerance)
            | (high - low < 1e-12)
            | ~(np.abs(s) < _FARTHEST)
        )
        roots[left], gaps[left] = np.minimum(s + step * (high - low >= 1e-12), ceiling), gap * short
        if done.all():
            break
        if done.any():
            rest = np.flatnonzero(~done)
            state = left, active, s, goal, ceiling, low, high, gap, step
            left, active, s, goal, ceiling, low, high, gap, step = (part[rest] for part in state)  # type: ignore[assignment]
        low, high = np.where(gap < 0, s, low), np.where(gap < 0, high, s)
        proposal = np.minimum(s - np.copysign(step, gap), ceiling)
        s = np.where((proposal > low) & (proposal < high), proposal, (low + high) / 2)
    return roots, gaps, first


def bisect(rising: Callable[[Array], Array], low: Array, high: Array, steps: int = 50) -> Array:
    """Where each function, negative at `low` and not at `high`, crosses zero."""
    for _ in range(steps):
        middle = (low + high) / 2
        below = rising(middle) < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
