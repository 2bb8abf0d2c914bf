"""Quadrature over normal variables, and over densities that are nearly normal."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import act, inner, invert, product, transpose

Rule = tuple[Array, Array]  # points (dimension, node) and weights (node,)

_LIGHTEST = 1e-14  # the weight below which a node of a product rule is dropped
_FINEST = 369  # nodes on an axis, beyond which NumPy's weights overflow
_PROBE = 2.25  # standard deviations from the mode at which a density's skewness is measured
_TRANSITION = 1.25  # the z over which the spacing of the nodes changes from one side's to the other's


@cache
def normal_rule(dimensions: int, nodes: int, skewed: int = 0) -> Rule:
    """For the mean of f(z), z ~ N(0, I): Gauss-Hermite with `nodes` a dimension, and more on the first `skewed`.

    Fewer than three nodes stand for Stroud's sparse rule, which like three is of degree five; one node
    means that rule on the skewed dimensions too.
    """
    if skewed and nodes > 1:
        first = normal_rule(skewed, _skewed_nodes(nodes, skewed))
        return cross(first, normal_rule(dimensions - skewed, nodes))
    if nodes < 3 and dimensions > 2:
        corners, axes = 2.0 * np.indices((2,) * dimensions).reshape(dimensions, -1) - 1, np.eye(dimensions)
        up, down = dimensions + 2, dimensions - 2
        z = np.hstack([np.sqrt(up / down) * corners, np.sqrt(up / 2) * axes, -np.sqrt(up / 2) * axes])
        return z, np.repeat([down**2 / 2**dimensions, 4], [2**dimensions, 2 * dimensions]) / up**2
    if dimensions != 1:
        return (
            cross(normal_rule(1, nodes), normal_rule(dimensions - 1, nodes))
            if dimensions
            else (np.zeros((0, 1)), np.ones(1))
        )
    points, weights = hermegauss(max(nodes, 3))
    return points[None], weights / weights.sum()


def rule_size(dimensions: int, nodes: int, skewed: int, most: int) -> int:
    """The number of nodes of a `normal_rule` with three or more a dimension, or any count that is already over `most`.

    Only weights are multiplied out, and never many more than `most` of them.
    """
    weights = np.ones(1)
    for count in [_skewed_nodes(nodes, skewed)] * skewed + [nodes] * (dimensions - skewed):
        axis = np.sort(normal_rule(1, count)[1])
        size = int((len(axis) - np.searchsorted(axis, _LIGHTEST / weights, "right")).sum())
        if size > most:
            break
        weights = np.concatenate([weight * weights[weight * weights > _LIGHTEST] for weight in axis])
    return size


def _skewed_nodes(nodes: int, skewed: int) -> int:
    return min(2 * nodes + 3, _FINEST) if skewed == 1 else nodes + max(1, 5 - skewed)


@cache
def graded_rule(dimensions: int, nodes: int) -> Rule:
    """With `nodes` on the first axis, fewer on the second, and fewer still on the rest."""
    first, second, rest = normal_rule(1, nodes), round(1.5 * nodes**0.5), round(nodes**0.34)
    if nodes < 8:
        return cross(first, normal_rule(dimensions - 1, rest))
    return cross(cross(first, normal_rule(1, second)), normal_rule(dimensions - 2, rest))


def cross(a: Rule, b: Rule, lightest: float = _LIGHTEST) -> Rule:
    """The product rule, less its corners, which hold most of a fine rule's nodes and none of its weight."""
    i, j = np.nonzero(np.outer(a[1], b[1]) > lightest)
    return np.vstack([a[0][:, i], b[0][:, j]]), a[1][i] * b[1][j]


def adapted_rule(
    rule: Rule, mode: Array, factor: Array, log_density: Callable[[Array], Array], skewed_axes: int
) -> Rule:
    """Points (dimension, node, subject) and log weights (node, subject) for an integral over (2 pi)^(d/2).

    The integrand peaks at `mode` (dimension, subject) with covariance `factor` times its transpose. On the
    first `skewed_axes` the nodes also crowd on its steep side and thin out on its long one, which cuts the
    error tenfold or more when one side falls abruptly.
    """
    z, weights = rule
    z = z if z.ndim == 3 else z[..., None]
    volume = 0.5 * np.log(invert(product(factor, transpose(factor)))[1]).sum(axis=0)
    log_weights = np.log(weights)[:, None] + 0.5 * inner(z, z) + volume
    straight, axes = z[skewed_axes:], factor[:, skewed_axes:]
    points = mode[:, None] + (straight[..., 0].T @ axes if z.shape[-1] == 1 else act(axes[:, :, None], straight))
    if not skewed_axes:
        return points, log_weights
    axes, z = factor[:, :skewed_axes], z[:skewed_axes]
    values = log_density(mode[:, None] + _PROBE * np.concatenate([0 * axes[:, :1], -axes, axes], axis=1))
    # The z at which a normal falls as far; x = scale z + skew (hyperbola in z) maps them to the probes.
    fallen = np.sqrt(2 * np.fmax(np.fmin(values[0] - values[1:], 200), 0.02)).reshape(2, skewed_axes, 1, -1)
    (low, high), (left, right) = fallen, np.hypot(fallen, _TRANSITION) - _TRANSITION
    scale = _PROBE * (left + right) / (high * left + low * right)
    skew, radius = scale * np.clip((low - high) / (left + right), -0.95, 0.95), np.hypot(z, _TRANSITION)
    x, stretch = scale * z + skew * (radius - _TRANSITION), scale + skew * (z / radius)
    return points + act(axes[:, :, None], x), log_weights + np.log(stretch).sum(axis=0)
