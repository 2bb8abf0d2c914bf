"""Quadrature rules over normal variables and over time."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import act, inner, invert, product, transpose


@cache
def normal_rule(dimensions: int, nodes: int) -> tuple[Array, Array]:
    """Gauss-Hermite points z (dimension, node) and weights (node,) for the mean of f(z), z ~ N(0, I).

    With three or more dimensions, two nodes stand for Stroud's sparse rule, which like three is of degree five.
    """
    if nodes == 2 and dimensions > 2:
        corners, axes = 2.0 * np.indices((2,) * dimensions).reshape(dimensions, -1) - 1, np.eye(dimensions)
        up, down = dimensions + 2, dimensions - 2
        z = np.hstack([np.sqrt(up / down) * corners, np.sqrt(up / 2) * axes, -np.sqrt(up / 2) * axes])
        return z, np.repeat([down**2 / 2**dimensions, 4], [2**dimensions, 2 * dimensions]) / up**2
    points, weights = hermegauss(nodes)
    grid = np.indices((nodes,) * dimensions).reshape(dimensions, nodes**dimensions)
    joint = (weights / weights.sum())[grid].prod(axis=0)
    # The corners of a fine product rule hold most of its nodes and none of its weight.
    kept = (joint > 1e-14) | (dimensions == 1)
    return points[grid][:, kept], joint[kept]


@cache
def _unit_rule(points: int) -> tuple[Array, Array]:
    """Logs of the Gauss-Legendre points x on (0, 1), and their weights over x; each (point, 1)."""
    x, weights = leggauss(points)
    return np.log((x[:, None] + 1) / 2), (weights / (x + 1))[:, None]


def time_rule(
    start: Array | float, end: Array, points: int, order: Array | float = 1.0, breaks: Array | None = None
) -> tuple[Array, Array]:
    """Times and weights (point, 1, subject) for an integral from `start` to `end` (subject,).

    The last point is `end` itself, with weight zero. The integrand may behave like t^(order - 1) at
    zero, and may jump or bend at `breaks` (break, subject). A piece that starts at zero is integrated
    in x, where t = end * x^power: the power smooths a singular start, and in the finer rules it crowds
    the points towards zero, so that they also find what happens early in a very long follow-up.
    """
    edges = [start, end]
    if breaks is not None:
        inside = (breaks > start) & (breaks < end)
        edges[1:1] = np.sort(np.where(inside, breaks, end), axis=0)[: inside.sum(axis=0).max(initial=0)]
    log_x, weights = _unit_rule(points)
    power = np.clip(np.where(order == 1, 1.0, 3.5 / order), min(max(1, points / 12), 8), 30)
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


_PROBE = 2.25  # standard deviations from the mode at which a density's lean is measured
_BEND = 1.25  # the z over which the spacing of the nodes changes from one side's to the other's


def adapted_rule(
    nodes: int, mode: Array, frame: Array, log_density: Callable[[Array], Array] | None = None
) -> tuple[Array, Array]:
    """Points (dimension, node, subject) and log weights (node, subject) for an integral over (2 pi)^(d/2).

    The integrand peaks at `mode` (dimension, subject) with covariance `frame` times its transpose. Given its
    `log_density`, the nodes also crowd on each axis's steep side and spread on its long one, which cuts
    the error tenfold or more when one side is a wall.
    """
    z, weights = normal_rule(len(mode), nodes)
    log_weights = (np.log(weights) + 0.5 * inner(z, z))[:, None] + 0.5 * np.log(
        invert(product(frame, transpose(frame)))[1]
    ).sum(axis=0)
    if log_density is None:
        return mode[:, None] + np.matmul(z.T, frame), log_weights
    probes = mode[:, None] + _PROBE * np.concatenate([np.zeros_like(frame[:, :1]), -frame, frame], axis=1)
    values = log_density(probes)
    # The z at which a normal falls as far; x = scale z + lean (hyperbola in z) maps them to the probes.
    fallen = np.sqrt(2 * np.fmax(np.fmin(values[0] - values[1:], 200), 0.02))
    (low, high), (left, right) = (
        x.reshape(2, len(mode), 1, -1) for x in (fallen, np.hypot(fallen, _BEND) - _BEND)
    )
    scale = _PROBE * (left + right) / (high * left + low * right)
    lean = scale * np.clip((low - high) / (left + right), -0.95, 0.95)
    radius = np.hypot(z, _BEND)[..., None]
    x = scale * z[..., None] + lean * (radius - _BEND)
    stretch = scale + lean * (z[..., None] / radius)
    return mode[:, None] + act(frame[:, :, None], x), log_weights + np.log(stretch).sum(axis=0)
