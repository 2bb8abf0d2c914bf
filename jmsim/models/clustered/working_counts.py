"""Grouped event times within clusters, through a working count and exposure for each event.

A frailty integrates factors y^p exp(-q y), where y = x r is a cumulative hazard times the cluster's effect. An event
within an interval has the factor 1 - exp(-y) instead. So p and q are chosen to give the same score and information in
log y, on average over the posterior of r, and the model is fitted again until they settle. The score equations of the
coefficients and the baseline are then those of the grouped likelihood.
"""

import numpy as np

from jmsim.models.interval_censoring import log_chance
from jmsim.numerics.arrays import Array
from jmsim.numerics.normal_rules import normal_rule


def working_counts(x: Array, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """p, q, and the mean of what they leave out of log(1 - exp(-y)). The posterior of r is taken as log-normal."""
    (z,), weights = normal_rule(1, 9)
    log_variance = np.log1p(np.maximum(variance, 0) / mean**2)
    centre = np.log(x * mean) - log_variance / 2
    value, score, hessian = (
        part @ weights for part in log_chance(centre[:, None] + np.outer(np.sqrt(log_variance), z))
    )
    count, exposure = np.maximum(score - hessian, 1e-9), -hessian / (x * mean)
    return count, exposure, value - count * centre - hessian
