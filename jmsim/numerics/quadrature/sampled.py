"""Quasi-Monte Carlo rules for a standard normal vector, whose size does not depend on its dimension.

They are Sobol's points, moved by a different shift for each subject (Cranley and Patterson 1976). The subjects' errors
then have a mean of zero, and largely cancel in their sum. Each point comes with its mirror image, and the points are
scaled to have exactly the identity as their covariance, so the rule is exact for polynomials of degree three.
"""

from functools import cache

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.quadrature.normal_rules import Rule

_EDGE = 1e-10  # of the unit interval, beyond which a normal quantile is absurd


def sampled_rule(dimensions: int, count: int, places: Array) -> Rule:
    """The `sampled_points`, with their equal weights."""
    return sampled_points(dimensions, count, places), np.full(count, 1 / count)


def sampled_points(dimensions: int, count: int, places: Array) -> Array:
    """z (dimension, point, subject), of equal weights. `places` number the subjects, and `count` is a power of two."""
    from scipy.special import ndtri

    shifts = (places[:, None] + 1) * _irrationals(dimensions)
    half = ndtri(np.clip((_sobol(dimensions, count // 2) + shifts[:, None]) % 1, _EDGE, 1 - _EDGE)).mT
    half = np.linalg.inv(np.linalg.cholesky(half @ half.mT / half.shape[-1])) @ half
    return np.ascontiguousarray(np.concatenate([half, -half], axis=-1).transpose(1, 2, 0))


@cache
def _sobol(dimensions: int, count: int) -> Array:
    """(point, dimension) in the unit cube."""
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, scramble=False).random(count)


@cache
def _irrationals(dimensions: int) -> Array:
    """The square roots of the first primes, whose multiples fill the unit cube evenly (Richtmyer 1951)."""
    primes = [n for n in range(2, 10 * dimensions + 2) if all(n % d for d in range(2, n))]
    return np.sqrt(primes[:dimensions])
