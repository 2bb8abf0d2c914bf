"""Link functions, g, which take a measurement's mean to the scale of its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import softplus


@dataclass(frozen=True)
class Link:
    function: Callable[[Array], Array]  # g
    inverse: Callable[[Array], Array]
    inverse_derivative: Callable[[Array], Array]


def _identity(x: Array) -> Array:
    return x


def _logit(p: Array) -> Array:
    return np.log(p / (1 - p))


def _expit(x: Array) -> Array:
    return softplus(x)[1]


def _expit_derivative(x: Array) -> Array:
    return softplus(x)[2]


IDENTITY = Link(_identity, _identity, np.ones_like)
LOG = Link(np.log, np.exp, np.exp)
LOGIT = Link(_logit, _expit, _expit_derivative)
