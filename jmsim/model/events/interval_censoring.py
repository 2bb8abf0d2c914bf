"""The chance of an event within an interval, 1 - exp(-x), where x is the cumulative hazard over it."""

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Derivatives


def log_chance(log_x: Array) -> Derivatives:
    """log(1 - exp(-x)) and its derivatives in log x: f = x / (exp(x) - 1), and f (1 - x - f)."""
    x = np.exp(np.clip(log_x, -600, 6))
    first = x / np.expm1(x)
    return np.log(-np.expm1(-x)), first, first * (1 - x - first)


def exposed_shares(x: Array) -> tuple[Array, Array]:
    """The shares of x to which an event in the interval is exposed, in the score and in the information.

    The score in log x is 1 - x times the first, and the information x times the second. Breslow's rule takes both as
    one. They start at a half and fall.
    """
    _, first, second = log_chance(np.log(x))
    small = x < 1e-5
    return np.where(small, 0.5, (1 - first) / x), np.where(small, 0.5, -second / x)
