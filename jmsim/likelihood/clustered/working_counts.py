"""Grouped event times within clusters, through a working count and exposure for each event.

A frailty integrates factors y^p exp(-q y), where y = x r is a cumulative hazard times the cluster's effect. An event
within an interval has the factor 1 - exp(-y) instead. So p and q are chosen to give the same score and information in
log y, on average over the posterior of r, and are chosen again until that posterior settles. The score is then the
grouped likelihood's. The Hessian, which takes p and q as known, is a little too large where clusters are small.
"""

import numpy as np

from jmsim.model.events.interval_censoring import log_chance
from jmsim.numerics.arrays import Array
from jmsim.numerics.quadrature.normal_rules import normal_rule


def working_counts(x: Array, mean: Array, variance: Array, count: Array, exposure: Array) -> tuple[Array, Array, Array]:
    """The next p and q; and the mean of what the present ones, `count` and `exposure`, leave out of log(1 - exp(-y)).

    The posterior of r has this mean and variance, and is taken as log-normal.
    """
    (z,), weights = normal_rule(1, 9)
    log_variance = np.log1p(np.maximum(variance, 0) / mean**2)
    mean_log = np.log(x * mean) - log_variance / 2
    nodes = mean_log[:, None] + np.outer(np.sqrt(log_variance), z)
    value, score, hessian = (part @ weights for part in log_chance(nodes))
    return np.maximum(score - hessian, 1e-9), -hessian / (x * mean), value - count * mean_log + exposure * x * mean
