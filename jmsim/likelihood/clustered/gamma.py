"""A gamma frailty of mean one and variance v = own^2, whose integral has a closed form."""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.clustered.frailty import Frailty, FrailtyIntegral
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives, Jet, apply


class GammaIntegral(Frailty):
    def __init__(self, model: JointModel, batch: Batch) -> None:
        cluster = model.clusters(batch)
        observed = batch.events[model.events[0].name].observed.reshape(cluster.shape).astype(float)
        super().__init__(np.zeros_like(cluster), cluster, observed)
        self.count(self.events)

    def count(self, events: Array) -> None:
        super().count(events)
        self.counts, place = np.unique(events[0], return_inverse=True)
        self.tallies = np.array(
            [np.bincount(row, minlength=len(self.counts)) for row in place.reshape(events[0].shape)]
        )

    def start(self) -> Array:
        return np.full((1, self.events.shape[1]), 0.5)

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> FrailtyIntegral:
        """F = log(v^d Gamma(1 / v + d) / Gamma(1 / v)), less (d + 1 / v) log(1 + v H)."""
        root, total = Jet.variable(own[0, :, None], 0), Jet.variable(hazard[0], 1)
        v = root * root
        each = apply(_log_ratio, v * total) * total * -(1 + v * self.events[0, datasets])
        rising = _log_rising(v, self.counts) * self.tallies[datasets]
        value, slope, bend = (
            a.sum(-1) + b.sum(-1)
            for a, b in zip(*((j.value, j.grad[0], j.hess[0, 0]) for j in (each, rising)), strict=True)
        )
        return FrailtyIntegral(
            value,
            slope[None],
            bend[None, None],
            -each.grad[1][None],
            each.hess[1, 1][None, None],
            each.hess[0, 1][None, None],
        )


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
