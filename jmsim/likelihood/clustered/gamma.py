"""F for a gamma frailty of mean one and variance v, whose integral has a closed form (Klein 1992):

    F = log(v^d Gamma(1 / v + d) / Gamma(1 / v)) - (d + 1 / v) log(1 + v H).

Its parameter is the square root of v. Given the data, the frailty is gamma with shape 1 / v + d and rate 1 / v + H.
"""

import numpy as np

from jmsim.likelihood.clustered.frailty import ClusterEffects, FrailtyIntegral, FrailtyPosterior
from jmsim.likelihood.clustered.members import Members
from jmsim.model.columns.column import INTERCEPT
from jmsim.model.component import Effect
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives, Jet, apply
from jmsim.numerics.quadrature.normal_rules import normal_rule

_SAVED_NODES = 9


class GammaIntegral(FrailtyIntegral):
    def __init__(self, members: Members) -> None:
        super().__init__(np.zeros_like(members.cluster), members.cluster, members.events)
        self.effect = Effect(members.model.events[0].name, INTERCEPT)
        self.set_events(self.events)

    def set_events(self, events: Array) -> None:
        super().set_events(events)
        self.counts, place = np.unique(events[0], return_inverse=True)  # The first term is the same for equal d.
        self.place = place.reshape(events[0].shape)
        self.frequencies = np.array([np.bincount(row, minlength=len(self.counts)) for row in self.place])

    def starting_values(self) -> Array:
        return np.full((1, self.events.shape[1]), 0.5)

    def integrate(self, parameters: Array, hazard: Array, datasets: Index) -> FrailtyPosterior:
        root, total = Jet.variable(parameters[0, :, None], 0), Jet.variable(hazard[0], 1)
        v = root * root
        first = _log_rising(v, self.counts) * self.frequencies[datasets]
        second = _exposure_term(v, self.events[0, datasets], total)
        value, score, hessian = (
            a.sum(-1) + b.sum(-1)
            for a, b in zip(*((jet.value, jet.grad[0], jet.hess[0, 0]) for jet in (second, first)), strict=True)
        )
        mean, variance, cross = -second.grad[1][None], second.hess[1, 1][None, None], second.hess[0, 1][None, None]
        return FrailtyPosterior(value, score[None], hessian[None, None], mean, variance, cross)

    def cluster_scores(self, parameters: Array, hazard: Array) -> Array:
        root = Jet.variable(parameters[0, :, None], 0)
        first, second = _log_rising(root * root, self.counts), _exposure_term(root * root, self.events[0], hazard[0])
        return np.ravel(first.grad[0])[self.place] + second.grad[0]

    def cluster_effects(self, parameters: Array, hazard: Array) -> ClusterEffects:
        """Of the log frailty. Its nodes are the posterior's quantiles at those of a Gauss-Hermite rule."""
        from scipy.special import digamma, gammaincinv, ndtr, polygamma  # slow to import, and a study never needs it

        precision, ((z,), weights) = 1 / max(parameters[0, 0] ** 2, 1e-12), normal_rule(1, _SAVED_NODES)
        shapes, place, log_rate = precision + self.counts, self.place[0], np.log(precision + hazard[0, 0])
        quantiles = np.maximum(gammaincinv(shapes, ndtr(z)[:, None]), 1e-300)
        summary = digamma(shapes)[place] - log_rate, np.sqrt(polygamma(1, shapes))[place]
        nodes = np.log(quantiles)[:, place] - log_rate
        return ClusterEffects({self.effect.name: summary}, nodes[None], np.repeat(weights[:, None], len(place), axis=1))


def _exposure_term(v: Jet, d: Array, hazard: Jet | Array) -> Jet:
    """-(d + 1 / v) log(1 + v H), in a form that is smooth at v = 0."""
    return apply(_log_ratio, v * hazard) * hazard * -(1 + v * d)


def _log_rising(v: Jet, d: Array) -> Jet:
    """log(v^d Gamma(1 / v + d) / Gamma(1 / v)), which for a whole d is the sum over k < d of log(1 + k v).

    Both arguments are raised by eight, where Stirling's series is good to nine digits. It is smooth at v = 0.
    """
    k = np.arange(8.0)[:, None, None]
    raised = (np.log1p(v * k) - np.log1p(v * (k + d))).map(lambda terms: terms.sum(axis=0))
    w = v / (1 + 8 * v)  # one over the raised argument

    def series(x: Jet) -> Jet:
        square = x * x
        return x * (1 / 12 - square * (1 / 360 - square / 1260))

    leading = (apply(_log_ratio, w * d) - 1 + np.log1p(8 * v)) * d + np.log1p(w * d) * (d - 0.5)
    return raised + leading + series(w / (1 + w * d)) - series(w)


def _log_ratio(x: Array) -> Derivatives:
    """log(1 + x) / x, by its series near zero."""
    near, safe = x < 1e-3, np.maximum(x, 1e-3)
    value = np.log1p(safe) / safe
    first = (1 / (1 + safe) - value) / safe
    second = (-1 / (1 + safe) ** 2 - 2 * first) / safe
    series = np.polynomial.Polynomial([(-1) ** k / (k + 1) for k in range(6)])
    return (
        np.where(near, series(x), value),
        np.where(near, series.deriv()(x), first),
        np.where(near, series.deriv(2)(x), second),
    )
