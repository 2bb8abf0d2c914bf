"""The integral over a twin pair's effects.

A pair has so few events that one rule serves every pair of a kind, and the integrals are two matrix
products. A normal mean's slope in a covariance is half its curvature in the effects (Price's theorem), so
every derivative is a combination of posterior moments of r, and variances of zero need no care.
"""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.clustered.frailty import Frailty, Integral
from jmsim.models.clustered.twin_model import TwinModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.normal_rules import cross, normal_rule

_NUMBERS = 200_000  # of nodes times pairs in hand at once

Members = tuple[int, ...]  # in rising order, with repeats for powers


class TwinFrailty(Frailty):
    def __init__(self, model: TwinModel, batch: Batch) -> None:
        (twin, self.kinds), count = model.members(batch), len(model.events)
        self.model, self.last = model, dict[str, Array]()
        group = np.hstack([twin * count + outcome for outcome in range(count)])
        observed = np.hstack([batch.events[event.name].observed.reshape(twin.shape) for event in model.events])
        super().__init__(group, np.tile(model.clusters(batch), count), observed.astype(float), 2 * count)

    def start(self) -> Array:
        return np.repeat([[0.6 * (row == column)] for _, _, row, column in self.model.entries], len(self.kinds), axis=1)

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> Integral:
        size, count = own.shape
        shapes = (
            (count,),
            own.shape,
            (size, *own.shape),
            hazard.shape,
            (len(hazard), *hazard.shape),
            (size, *hazard.shape),
        )
        found = Integral(*map(np.zeros, shapes))  # type: ignore[arg-type]
        self.last = {"moments": np.zeros((2, len(hazard), self.shape[1]))}
        for place, dataset in enumerate(datasets):
            if not (np.abs(own[:, place]) < 10).all():  # no such variance is estimable, or worth its nodes
                found.value[place] = np.nan
                continue
            for kind in np.unique(self.kinds[dataset]).tolist():
                pairs = np.flatnonzero(self.kinds[dataset] == kind)
                self._add(
                    found, place, pairs, kind, own[:, place], hazard[:, place, pairs], self.events[:, dataset, pairs]
                )
        return found

    def effects(self) -> dict[str, tuple[Array, Array]]:
        names = [f"{event.name}.twin{twin}" for twin in (1, 2) for event in self.model.events]
        return {
            name: (mean, np.sqrt(np.maximum(v, 0))) for name, mean, v in zip(names, *self.last["moments"], strict=True)
        }

    def _add(
        self, found: Integral, place: int, pairs: Index, kind: int, own: Array, hazard: Array, events: Array
    ) -> None:
        covariance, members = self.model.covariance(kind, own), range(len(hazard))
        value, moments = _moments(covariance, hazard, events)

        @cache
        def slope(by: Members, power: Members) -> Array:
            """The posterior mean of the derivative of r^power f in the effects `by`, over the integrand f."""
            if not by:
                return moments[power]
            g, rest = by[0], by[1:]
            return (events[g] + power.count(g)) * slope(rest, power) - hazard[g] * slope(
                rest, tuple(sorted((*power, g)))
            )

        cells = list(combinations_with_replacement(members, 2))
        forms = np.array([self.model.forms[kind][cell] * (2 - (cell[0] == cell[1])) for cell in cells])
        jacobian, first = forms @ own, np.array([slope(cell, ()) for cell in cells])
        second = np.array([[slope(tuple(sorted(a + b)), ()).sum() for b in cells] for a in cells]) - first @ first.T
        mean = np.array([moments[g,] for g in members])
        found.value[place] += value
        found.gradient[:, place] += first.sum(axis=1) @ jacobian
        found.hessian[..., place] += jacobian.T @ second @ jacobian + np.tensordot(first.sum(axis=1), forms, axes=1)
        found.mean[:, place, pairs] = mean
        found.spread[:, :, place, pairs] = [
            [moments[min(g, h), max(g, h)] for h in members] for g in members
        ] - mean * mean[:, None]
        mixed = first[:, None] * mean - [[slope(cell, (g,)) for g in members] for cell in cells]
        found.cross[:, :, place, pairs] = np.tensordot(jacobian.T, mixed, axes=1)
        if len(found.value) == 1:  # Tweedie's formula
            pull = covariance @ [slope((g,), ()) for g in members]
            bend = np.array([covariance[:, g] * covariance[:, h] * (2 - (g == h)) for g, h in cells]).T @ first
            self.last["moments"][..., pairs] = pull, np.diag(covariance)[:, None] + bend - pull**2
        slope.cache_clear()


def _moments(covariance: Array, hazard: Array, events: Array) -> tuple[float, dict[Members, Array]]:
    """The sum of F, and each pair's posterior means of the products of up to four of r."""
    variances, axes = np.linalg.eigh(covariance)
    deviations = np.sqrt(np.maximum(variances, 0))
    z, weights = _rule(tuple(int(1 + (sd > 1e-4) * (2 + 13 * sd + 3 * sd**2)) for sd in deviations))
    b = axes * deviations @ z
    powers = [power for degree in range(5) for power in combinations_with_replacement(range(len(b)), degree)]
    features = np.exp([b[list(power)].sum(axis=0) for power in powers]) * weights
    exponents, data = np.vstack([b, -np.exp(b)]).T, np.vstack([events, hazard])
    step = max(64, _NUMBERS // len(weights))
    sums = np.hstack([features @ np.exp(exponents @ data[:, i : i + step]) for i in range(0, data.shape[1], step)])
    return np.log(sums[0]).sum(), dict(zip(powers, sums / sums[0], strict=True))


@cache
def _rule(nodes: tuple[int, ...]) -> tuple[Array, Array]:
    own = normal_rule(1, min(nodes[0], 150)) if nodes[0] > 1 else (np.zeros((1, 1)), np.ones(1))
    return cross(own, _rule(nodes[1:]), 1e-11) if nodes[1:] else own
