"""Laplace's approximation, as a rule whose weighted means are the derivatives of that approximation.

With h the log integrand in coordinates z in which its mode is 0 and its curvature the identity, the log integral is
taken as h(0) plus the log volume of those coordinates. The derivative of that in a parameter is (Tierney, Kass and
Kadane 1989)

    s + sum over k of (s_kk + d_k s_k) / 2,    d_k = sum over j of h_jjk,

where s is the derivative of h in the parameter, and subscripts are derivatives in z at the mode. Central differences
make this a weighted sum of s at the mode and at a short step each way along each axis. Some weights are negative.
"""

import numpy as np

from jmsim.numerics.arrays import Array

_STEP = 0.01  # It leaves an error of about 1e-5 of the fourth derivative.


def laplace_points(dimensions: int) -> Array:
    """z (dimension, node): the mode, then a step along each axis, then a step back along each."""
    return _STEP * np.hstack([np.zeros((dimensions, 1)), np.eye(dimensions), -np.eye(dimensions)])


def laplace_weights(gradient: Array) -> Array:
    """(node, subject) from the gradient of h in z (dimension, node, subject) at those points. They sum to one."""
    dimensions = len(gradient)
    d = (gradient[:, 1:].sum(axis=1) - 2 * dimensions * gradient[:, 0]) / _STEP**2
    centre = np.full((1, d.shape[1]), 1 - dimensions / _STEP**2)
    return np.vstack([centre, 1 / (2 * _STEP**2) + d / (4 * _STEP), 1 / (2 * _STEP**2) - d / (4 * _STEP)])
