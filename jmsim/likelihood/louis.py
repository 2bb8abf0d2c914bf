"""The score and information of an integral over something unseen, from those of its integrand (Louis 1982).

Let L = integral of f(data, x) dx, where x is a subject's or a cluster's random effects, or an unseen time of death. Let
s and H be the gradient and Hessian of log f(data, x) in the parameters. Over the posterior of x given the data,

    score = E[s]                           (Fisher's identity)
    observed information = E[-H] - Var[s]  (Louis's identity)

E[-H] is the information there would be if x were seen, and Var[s] is what is lost by not seeing it.
"""

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.segments import Segments


def posterior_weights(log_terms: Array) -> tuple[Array, Array]:
    """From the logs of a quadrature's terms (node, unit): log L (unit,), and weights that sum to one for each unit.

    A term that is not a number has overflowed far out in a tail, and gets no weight.
    """
    peak = np.fmax.reduce(log_terms, axis=0)
    relative = log_terms - peak
    if not relative.min() > -600:
        relative[~(relative > -600)] = -np.inf
    weights = np.exp(relative)
    total = weights.sum(axis=0)
    return peak + np.log(total), weights / total


def expected_scores(scores: Array, weights: Array) -> Array:
    """E[s] (parameter, unit), from s (parameter, node, unit)."""
    return np.einsum("pns,ns->ps", scores, weights)


def missing_information(centred_scores: Array, weights: Array, datasets: Segments) -> Array:
    """Var[s] (parameter, parameter, dataset), summed over each data set's units, from s - E[s]."""
    return datasets.gram(centred_scores, centred_scores * weights)
