"""Choosing each subject's quadrature rules: the first whose result is within a tolerance of the next one's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jmsim.likelihood.marginal.integral import Integral, Quadrature
from jmsim.likelihood.marginal.posterior import Posterior, bind
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.numerics.arrays import Array, Index, members

_SHORTEST_AXIS = 1e-7  # posterior SD, over the prior's, below which the information is lost to rounding


class QuadratureError(NamedTuple):
    """In each data set's log-likelihood; each is (dataset,)."""

    correction: Array  # what the next finer rules would add
    # The last change for subjects who have reached the finest rule. It is infinite if rounding spoils the derivatives.
    unresolved: Array


def refined_in_time(
    integral: Integral, theta: Array, quadrature: Quadrature, datasets: Index, tolerance: float
) -> Quadrature:
    """Judged by the events' log-likelihood at each subject's present mode."""
    if not integral.needs_time_rule:
        return quadrature
    subjects, time_rule = members(datasets, integral.batch.size), quadrature.time_rule.copy()
    for places, posterior in integral.posteriors(theta, quadrature, subjects, find_modes=False):
        pending, first = subjects[places], time_rule[subjects[places[0]]]
        value = _events_at_mode(posterior, POINTS[first])
        for points in POINTS[first + 1 :]:
            finer = _events_at_mode(posterior, points)
            if not len(inexact := np.flatnonzero(np.abs(finer - value) > tolerance)):
                break
            pending, posterior, value = pending[inexact], posterior.take(inexact), finer[inexact]
            time_rule[pending] += 1
    return replace(quadrature, time_rule=time_rule)


def refined_over_effects(
    integral: Integral, theta: Array, quadrature: Quadrature, datasets: Index, tolerance: Array | float
) -> tuple[Quadrature, QuadratureError]:
    """Judged by each subject's marginal log-likelihood. `tolerance` may differ by data set."""
    subjects, finest = members(datasets, integral.batch.size), len(quadrature.rules) - 1
    coarsest = sum(rule.nodes < quadrature.fewest_nodes for rule in quadrature.rules)
    chosen, modes, errors = quadrature.rule.copy(), quadrature.modes.copy(), np.zeros((2, len(subjects)))
    (correction, unresolved), allowed = errors, integral.batch.broadcast(np.broadcast_to(tolerance, len(datasets)))

    def log_likelihoods(posterior: Posterior, numbers: Index) -> Array:
        values = np.empty(len(numbers))
        for rule, group in integral.by_rule(quadrature, numbers):
            values[group] = posterior.take(group).log_likelihood(rule)
        return values

    for places, posterior in integral.posteriors(theta, quadrature, subjects) if finest else ():
        numbers = np.minimum(chosen[subjects[places]].clip(coarsest), finest - 1)
        value, pending = log_likelihoods(posterior, numbers), np.arange(len(places))
        while len(pending):
            change = log_likelihoods(posterior.take(pending), numbers[pending] + 1) - value[pending]
            inexact = np.abs(change) > allowed[places[pending]]
            numbers[pending] += inexact
            value[pending] += change
            correction[places[pending]] = np.where(inexact, 0.0, change)
            exhausted = inexact & (numbers[pending] == finest)
            unresolved[places[pending[exhausted]]] = change[exhausted]
            pending = pending[inexact & ~exhausted]
        chosen[subjects[places]], modes[:, subjects[places]] = numbers, posterior.u
        unresolved[places[posterior.shortest_axis < _SHORTEST_AXIS]] = np.inf
    totals = errors.reshape(2, len(datasets), -1).sum(axis=2)
    return replace(quadrature, rule=chosen, modes=modes), QuadratureError(*totals)


def _events_at_mode(posterior: Posterior, points: int) -> Array:
    """(subject,) their log-likelihood."""
    return np.ravel(bind(posterior.model.contributing_events, posterior.batch, posterior.near, points)(posterior.near))
