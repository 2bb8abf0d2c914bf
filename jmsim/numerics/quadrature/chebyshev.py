"""Interpolation that knows when it is not to be trusted."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from jmsim.numerics.arrays import Array

POINTS = 20
_ERROR = 1e-11

_X = chebpts1(POINTS)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_X, POINTS - 1)).T


def interpolated(function: Callable[[Array], Array], t: Array) -> Array | None:
    """(row, time) a function's values at these times, from those at a few; None unless they are all but exact.

    The first row is positive, and the others' errors are judged as shares of it.
    """
    middle, half = (t.max() + t.min()) / 2, (t.max() - t.min()) / 2
    values = function(middle + half * _X)
    coefficients = values @ _TO_COEFFICIENTS
    allowed = _ERROR * values[0].min() * np.abs(values / values[0]).max(axis=1, keepdims=True)
    if not (np.abs(coefficients[:, -3:]) <= allowed).all():
        return None
    return coefficients @ chebvander((t - middle) / (half or 1.0), POINTS - 1).T
