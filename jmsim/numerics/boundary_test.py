"""The distribution of a likelihood ratio when one of the parameters tested lies on the boundary of its range."""

from functools import cache

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.optimise.roots import bisect


def chi_square_tail(df: int, statistic: Array | float) -> Array:
    from scipy.special import chdtrc  # slow to import, and most fits never need it

    return chdtrc(df, statistic)


def mixture_tail(free: int, statistic: Array | float) -> Array:
    """The chance of a larger statistic under an even mixture of chi-squares on `free` and `free` + 1 degrees."""
    return ((chi_square_tail(free, statistic) if free else 0.0) + chi_square_tail(free + 1, statistic)) / 2


@cache
def mixture_quantile(free: int, level: float) -> float:
    return float(bisect(lambda x: 1 - level - mixture_tail(free, x), np.zeros(1), np.full(1, 100.0 + 4 * free))[0])
