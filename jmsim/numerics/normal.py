"""The standard normal distribution. SciPy is slow to import, so only what needs it does."""

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Derivatives


def log_density(x: Array) -> Derivatives:
    return -0.5 * (x * x + np.log(2 * np.pi)), -x, np.full(1, -1.0)


def log_tail(x: Array) -> Derivatives:
    """log P(X > x)."""
    from scipy.special import log_ndtr

    value = log_ndtr(-x)
    hazard = np.exp(log_density(x)[0] - value)
    return value, -hazard, hazard * (x - hazard)


def tail_quantile(hazard: Array) -> Array:
    """The x with log P(X > x) = -hazard."""
    from scipy.special import ndtri_exp

    return -ndtri_exp(-hazard)
