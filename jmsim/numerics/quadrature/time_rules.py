"""Quadrature over follow-up time."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from jmsim.numerics.arrays import Array


@cache
def _unit_rule(points: int) -> tuple[Array, Array]:
    """Logs of the Gauss-Legendre points x on (0, 1), and their weights over x; each (point, 1)."""
    x, weights = leggauss(points)
    return np.log((x[:, None] + 1) / 2), (weights / (x + 1))[:, None]


def pieces(start: Array | float, end: Array, breaks: Array | None) -> list[Array | float]:
    """The start, the breaks (break, subject) that lie between, and the end. Those who have fewer repeat their end."""
    if breaks is None:
        return [start, end]
    inside = (breaks > start) & (breaks < end)
    return [start, *np.sort(np.where(inside, breaks, end), axis=0)[: inside.sum(axis=0).max(initial=0)], end]


def time_rule(
    start: Array | float, end: Array, points: int, order: Array | None = None, breaks: Array | None = None
) -> tuple[Array, Array]:
    """Times and weights (point, 1, subject) for an integral from `start` to `end` (subject,).

    The last point is `end` itself, with weight zero. The integrand may behave like t^(order - 1) at
    zero, and it or its slope may jump at `breaks` (break, subject). A piece that starts at zero is integrated
    in x, where t = end * x^power: the power smooths a singular start, and in the finer rules it crowds
    the points towards zero, so that they also find what happens early in a very long follow-up.
    """
    edges = pieces(start, end, breaks)
    log_x, weights = _unit_rule(points)
    power = np.clip(1.0 if order is None else 3.5 / order, min(max(1, points / 12), 8), 30)
    t, w = np.empty((2, points * (len(edges) - 1) + 1, len(end)))
    for piece in range(len(edges) - 1):
        rows, low = slice(piece * points, (piece + 1) * points), edges[piece]
        used = power if np.all(low == 0) else np.where(low == 0, power, 1.0)
        np.multiply(np.exp(used * log_x), edges[piece + 1] - low, out=t[rows])
        np.multiply(t[rows], used * weights, out=w[rows])
        if np.any(low):
            t[rows] += low
    t[-1], w[-1] = end, 0.0
    return t[:, None], w[:, None]
