"""The integral over a twin pair's effects.

A pair has so few events that one rule serves every pair of a kind, and the integrals are two matrix
products. A normal mean's slope in a covariance is half its curvature in the effects (Price's theorem), so
every derivative is a combination of posterior moments of r, and variances of zero need no care.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.clustered.frailty import Frailty, FrailtyIntegral
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, diagonal
from jmsim.numerics.quadrature.normal_rules import cross, normal_rule

_NUMBERS = 200_000  # of nodes times pairs in hand at once
# On an axis. There are few choices, so that data sets share their rules.
_NODES = (1, 4, 6, 9, 12, 15, 19, 24, 30, 40, 55, 75, 105, 150, 210, 300)

Members = tuple[int, ...]  # in rising order, with repeats for powers


class TwinFrailty(Frailty):
    longest_step = 0.7  # A large variance needs very many nodes.

    def __init__(self, model: JointModel, twins: TwinComponents, batch: Batch) -> None:
        (twin, self.kinds), count = twins.members(model.clusters(batch), batch), len(model.events)
        self.model, self.last = twins, np.zeros((2, 0))
        group = np.hstack([twin * count + outcome for outcome in range(count)])
        observed = np.hstack([batch.events[event.name].observed.reshape(twin.shape) for event in model.events])
        super().__init__(group, np.tile(model.clusters(batch), count), observed.astype(float), 2 * count)

    def start(self) -> Array:
        return np.repeat([[0.6 * (row == column)] for _, _, row, column in self.model.entries], len(self.kinds), axis=1)

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> FrailtyIntegral:
        members, kinds, events = range(len(hazard)), self.kinds[datasets], self.events[:, datasets]
        sane = (np.abs(own) < 10).all(axis=0)  # no larger variance is estimable, or worth its nodes
        covariances = self.model.covariances(np.where(sane, own, 0.0))
        log_mass, moments = _moments(covariances, kinds, hazard, events)

        @cache
        def slope(by: Members, power: Members) -> Array:
            """The posterior mean of the derivative of r^power f in the effects `by`, over the integrand f."""
            if not by:
                return moments[power]
            g, rest = by[0], by[1:]
            return (events[g] + power.count(g)) * slope(rest, power) - hazard[g] * slope(rest, _joined(power, (g,)))

        cells = list(combinations_with_replacement(members, 2))
        forms = np.stack([self.model.quadratic_forms[:, g, h] * (2 - (g == h)) for g, h in cells], axis=1)
        mine = (kinds[:, None] == np.arange(len(forms))[:, None]).astype(float)  # (dataset, kind, pair)
        jacobian, first = np.einsum("kcpq,qd->dkcp", forms, own), np.array([slope(cell, ()) for cell in cells])
        second = np.array([[slope(_joined(a, b), ()) for b in cells] for a in cells]) - first * first[:, None]
        mean = np.array([moments[g,] for g in members])
        spread = np.array([[moments[_joined((g,), (h,))] for h in members] for g in members]) - mean * mean[:, None]
        mixed = first[:, None] * mean - [[slope(cell, (g,)) for g in members] for cell in cells]
        if len(datasets) == 1:
            covariance = covariances[0, kinds[0]].transpose(1, 2, 0)
            self.last = _tweedie(covariance, np.array([slope((g,), ())[0] for g in members]), first[:, 0], cells)
        slope.cache_clear()
        pulls = mine @ first.transpose(1, 2, 0)
        bends = (mine @ second.reshape(-1, *kinds.shape).transpose(1, 2, 0)).reshape(*pulls.shape, -1)
        hessian = (jacobian.swapaxes(2, 3) @ bends @ jacobian).sum(axis=1) + np.tensordot(pulls, forms, axes=2)
        each = jacobian.transpose(2, 3, 0, 1)[..., np.arange(len(kinds))[:, None], kinds]
        return FrailtyIntegral(
            np.where(sane, log_mass.sum(axis=-1), np.nan),
            np.einsum("dkc,dkcp->pd", pulls, jacobian),
            hessian.transpose(1, 2, 0),
            mean,
            spread,
            np.einsum("cp...,cg...->pg...", each, mixed),
        )

    def effects(self) -> dict[str, tuple[Array, Array]]:
        names = [f"{event}.twin{twin}" for twin in (1, 2) for event in self.model.outcomes]
        return {name: (mean, np.sqrt(np.maximum(v, 0))) for name, mean, v in zip(names, *self.last, strict=True)}


def _joined(a: Members, b: Members) -> Members:
    return tuple(sorted(a + b))


def _tweedie(covariance: Array, first: Array, second: Array, cells: Sequence[Members]) -> Array:
    """The effects' posterior means and variances (member, pair), from the integrand's derivatives in them."""
    pull = act(covariance, first)
    bend = sum(
        covariance[:, g] * covariance[:, h] * (2 - (g == h)) * x for (g, h), x in zip(cells, second, strict=True)
    )
    return np.array([pull, diagonal(covariance) + bend - pull**2])


def _moments(covariances: Array, kinds: Index, hazard: Array, events: Array) -> tuple[Array, dict[Members, Array]]:
    """Each pair's F, and their posterior means of the products of up to four of r; all (dataset, pair)."""
    powers = [power for degree in range(5) for power in combinations_with_replacement(range(len(hazard)), degree)]
    variances, axes = np.linalg.eigh(covariances)
    deviations = np.sqrt(np.maximum(variances, 0))
    rungs = np.searchsorted(_NODES[:-1], _needed(deviations))
    data, sums = np.concatenate([events, hazard]).transpose(1, 2, 0), np.empty((*kinds.shape, len(powers)))
    for kind in range(covariances.shape[1]):
        # Its pairs come first. A data set that has fewer than others repeats its first.
        counts, pairs = (kinds == kind).sum(axis=1), np.argsort(kinds != kind, axis=1, kind="stable")
        pairs = np.where(np.arange(pairs.shape[1]) < counts[:, None], pairs, pairs[:, :1])[:, : counts.max()]
        alike: dict[tuple[int, ...], list[int]] = {}
        for dataset in np.flatnonzero(counts).tolist():
            alike.setdefault(tuple(rungs[dataset, kind].tolist()), []).append(dataset)
        for own, group in alike.items():
            z, weights = _rule(own)
            step = max(1, _NUMBERS // (len(weights) * (len(powers) + pairs.shape[1])))
            for some in (np.array(group[first : first + step]) for first in range(0, len(group), step)):
                b, places = axes[some, kind] * deviations[some, kind, None] @ z, (some[:, None], pairs[some])
                sums[places] = _sums(b, weights, powers, data[places])
    sums = np.ascontiguousarray(sums.transpose(2, 0, 1))
    return np.log(sums[0]), dict(zip(powers, sums / sums[0], strict=True))


def _needed(deviations: Array) -> Array:
    """Nodes on axes with these SDs. A hazard is a wall of unit width, which the nodes' spacing has to resolve."""
    return (deviations > 1e-4) * (2 + 12 * deviations + 3 * deviations**2 + 3 * deviations**3)


def _sums(b: Array, weights: Array, powers: Sequence[Members], data: Array) -> Array:
    """(dataset, pair, power) from effects (dataset, member, node) and each pair's events and then hazards."""
    r, features = np.exp(b), np.empty((len(powers), len(b), len(weights)))
    features[0] = weights
    for row, power in zip(features[1:], powers[1:], strict=True):
        np.multiply(features[powers.index(power[:-1])], r[:, power[-1]], out=row)
    exponents, step = np.concatenate([b, -r], axis=1), max(64, _NUMBERS // features[0].size)
    parts = (data[:, first : first + step] for first in range(0, data.shape[1], step))
    return np.concatenate([np.exp(part @ exponents) @ features.transpose(1, 2, 0) for part in parts], axis=1)


@cache
def _rule(rungs: tuple[int, ...]) -> tuple[Array, Array]:
    own = normal_rule(1, _NODES[rungs[0]]) if rungs[0] else (np.zeros((1, 1)), np.ones(1))
    return cross(own, _rule(rungs[1:]), 1e-11) if rungs[1:] else own
