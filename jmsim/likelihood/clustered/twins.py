"""F for a twin pair, whose effects b are normal with a covariance Sigma that depends on the pair's kind.

Write f(b) for the integrand, the product of r^d exp(-H r) over the pair's groups. The derivative of E[f] in an entry of
Sigma is half the mean of f's second derivative in the two effects (Price 1958). Since

    d/db_g (r^p f) = (d_g + p_g) r^p f - H_g r_g r^p f

for any product of powers r^p, every derivative of F is a combination of posterior moments of r, of degree four at most.
Nothing is divided by a variance, so variances of zero need no care. A pair has so few events that one rule, not adapted
to the data, serves every pair of a kind, and all the moments are two matrix products.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from jmsim.likelihood.clustered.frailty import ClusterEffects, FrailtyIntegral, FrailtyPosterior
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.louis import posterior_weights
from jmsim.model.effects.twins import TwinComponents
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, cholesky, diagonal, inner, principal_axes, product, transpose
from jmsim.numerics.quadrature.normal_rules import cross, normal_rule

_NUMBERS = 200_000  # of nodes times pairs in hand at once
_MOST_NODES = 20_000  # in hand at once; two outcomes with large variances can need millions
# On an axis. There are few choices, so that data sets share their rules.
_NODES = (1, 4, 6, 9, 12, 15, 19, 24, 30, 40, 55, 75, 105, 150, 210, 300)

Indices = tuple[int, ...]  # of a pair's groups, in rising order, with repeats for powers


class TwinIntegral(FrailtyIntegral):
    """A pair's groups are numbered by twin and then by outcome."""

    longest_step = 0.7  # A large variance needs very many nodes.

    def __init__(self, members: Members, components: TwinComponents) -> None:
        self.components, outcomes = components, len(components.outcomes)
        twin, self.kinds = components.members(members.model.clusters(members.batch), members.batch)
        super().__init__(
            members.by_row(twin) * outcomes + members.outcome, members.cluster, members.events, 2 * outcomes
        )

    def starting_values(self) -> Array:
        return np.repeat([[0.6 * (e.row == e.column)] for e in self.components.entries], len(self.kinds), axis=1)

    def integrate(self, parameters: Array, hazard: Array, datasets: Index) -> FrailtyPosterior:
        groups, kinds = range(len(hazard)), self.kinds[datasets]
        sane = (np.abs(parameters) < 10).all(axis=0)  # no larger variance is estimable, or worth its nodes
        covariances = self.components.covariances(np.where(sane, parameters, 0.0))
        pairs = _PairMoments(covariances, kinds, hazard, self.events[:, datasets])
        # Derivatives of F in the cells of Sigma, less a factor of two that the forms below make up for.
        cells = list(combinations_with_replacement(groups, 2))
        first = np.array([pairs.derivative(cell) for cell in cells])
        second = np.array([[pairs.derivative(_joined(a, b)) for b in cells] for a in cells]) - first * first[:, None]
        mean = np.array([pairs.moments[g,] for g in groups])
        covariance = (
            np.array([[pairs.moments[_joined((g,), (h,))] for h in groups] for g in groups]) - mean * mean[:, None]
        )
        with_hazard = first[:, None] * mean - [[pairs.derivative(cell, (g,)) for g in groups] for cell in cells]
        # The chain rule from the cells to the roots, for each kind of pair.
        forms = np.stack([self.components.quadratic_forms[:, g, h] * (2 - (g == h)) for g, h in cells], axis=1)
        jacobian = np.einsum("kcpq,qd->dkcp", forms, parameters)
        of_kind = (kinds[:, None] == np.arange(len(forms))[:, None]).astype(float)  # (dataset, kind, pair)
        scores = of_kind @ first.transpose(1, 2, 0)
        hessians = (of_kind @ second.reshape(-1, *kinds.shape).transpose(1, 2, 0)).reshape(*scores.shape, -1)
        hessian = (jacobian.swapaxes(2, 3) @ hessians @ jacobian).sum(axis=1) + np.tensordot(scores, forms, axes=2)
        by_pair = jacobian.transpose(2, 3, 0, 1)[..., np.arange(len(kinds))[:, None], kinds]
        return FrailtyPosterior(
            np.where(sane, pairs.log_integral.sum(axis=-1), np.nan),
            np.einsum("dkc,dkcp->pd", scores, jacobian),
            hessian.transpose(1, 2, 0),
            mean,
            covariance,
            np.einsum("cp...,cg...->pg...", by_pair, with_hazard),
        )

    def cluster_scores(self, parameters: Array, hazard: Array) -> Array:
        """A cell of Sigma, roots' A roots, has the gradient 2 A roots. That of F in the cell is E[f'' / f] / 2."""
        groups, covariances = range(len(hazard)), self.components.covariances(parameters)
        pairs = _PairMoments(covariances, self.kinds, hazard, self.events)
        hessian = np.array([[pairs.derivative(_joined((g,), (h,)))[0] for h in groups] for g in groups])
        return np.einsum("sghp,ghs->ps", (self.components.quadratic_forms @ parameters[:, 0])[self.kinds[0]], hessian)

    def cluster_effects(self, parameters: Array, hazard: Array) -> ClusterEffects:
        """With b = A z for standard normal z, and g and G the gradient and Hessian of f over f, Tweedie's formula gives
        E[z] = A'E[g] and Cov[z] = I + A'(E[G] - E[g] E[g]')A. The nodes are adapted to those two moments."""
        groups, covariances = range(len(hazard)), self.components.covariances(parameters)
        pairs = _PairMoments(covariances, self.kinds, hazard, self.events)
        gradient = np.array([pairs.derivative((g,))[0] for g in groups])
        hessian = np.array([[pairs.derivative(_joined((g,), (h,)))[0] for h in groups] for g in groups])
        axes = np.nan_to_num(principal_axes(covariances[0].transpose(1, 2, 0)))[..., self.kinds[0]]
        mean = act(transpose(axes), gradient)
        covariance = product(transpose(axes), product(hessian - gradient * gradient[:, None], axes))
        diagonal(covariance)[:] += 1
        variances = diagonal(product(axes, product(covariance, transpose(axes))))
        names = [f"{event}.twin{twin}" for twin in (1, 2) for event in self.components.outcomes]
        summaries = zip(act(axes, mean), np.sqrt(np.maximum(variances, 0)), strict=True)
        x, weights = normal_rule(len(groups), 2)
        z = mean[:, None] + act(cholesky(covariance)[:, :, None], x[..., None])
        b = act(axes[:, :, None], z)
        log_terms = (self.events * b - hazard * np.exp(b)).sum(axis=0) - inner(z, z) / 2
        chances = posterior_weights(log_terms + (np.log(weights) + inner(x, x) / 2)[:, None])[1]
        return ClusterEffects(dict(zip(names, summaries, strict=True)), b, chances)


class _PairMoments:
    """Each is (dataset, pair)."""

    def __init__(self, covariances: Array, kinds: Index, hazard: Array, events: Array) -> None:
        self.hazard, self.events = hazard, events
        self.log_integral, self.moments = _moments(covariances, kinds, hazard, events)
        self._derivatives: dict[tuple[Indices, Indices], Array] = {}

    def derivative(self, by: Indices, power: Indices = ()) -> Array:
        """The posterior mean of the derivative of r^power f in the effects `by`, over f."""
        if not by:
            return self.moments[power]
        if (by, power) not in self._derivatives:
            g, rest = by[0], by[1:]
            same, raised = self.derivative(rest, power), self.derivative(rest, _joined(power, (g,)))
            self._derivatives[by, power] = (self.events[g] + power.count(g)) * same - self.hazard[g] * raised
        return self._derivatives[by, power]


def _joined(a: Indices, b: Indices) -> Indices:
    return tuple(sorted(a + b))


def _moments(covariances: Array, kinds: Index, hazard: Array, events: Array) -> tuple[Array, dict[Indices, Array]]:
    """Each pair's F, and their posterior means of the products of up to four of r; all (dataset, pair)."""
    powers = [power for degree in range(5) for power in combinations_with_replacement(range(len(hazard)), degree)]
    variances, axes = np.linalg.eigh(covariances)
    deviations = np.sqrt(np.maximum(variances, 0))
    rule_numbers = np.searchsorted(_NODES[:-1], _needed(deviations))
    data, sums = np.concatenate([events, hazard]).transpose(1, 2, 0), np.empty((*kinds.shape, len(powers)))
    for kind in range(covariances.shape[1]):
        # Its pairs come first. A data set that has fewer than others repeats its first.
        counts, pairs = (kinds == kind).sum(axis=1), np.argsort(kinds != kind, axis=1, kind="stable")
        pairs = np.where(np.arange(pairs.shape[1]) < counts[:, None], pairs, pairs[:, :1])[:, : counts.max()]
        alike: dict[tuple[int, ...], list[int]] = {}
        for dataset in np.flatnonzero(counts).tolist():
            alike.setdefault(tuple(rule_numbers[dataset, kind].tolist()), []).append(dataset)
        for numbers, group in alike.items():
            z, weights = _rule(numbers)
            step = max(1, _NUMBERS // (len(weights) * (len(powers) + pairs.shape[1])))
            for chunk in (np.array(group[first : first + step]) for first in range(0, len(group), step)):
                b, places = axes[chunk, kind] * deviations[chunk, kind, None] @ z, (chunk[:, None], pairs[chunk])
                runs = (slice(first, first + _MOST_NODES) for first in range(0, len(weights), _MOST_NODES))
                sums[places] = sum(_sums(b[..., run], weights[run], powers, data[places]) for run in runs)
    sums = np.ascontiguousarray(sums.transpose(2, 0, 1))
    return np.log(sums[0]), dict(zip(powers, sums / sums[0], strict=True))


def _needed(deviations: Array) -> Array:
    """Nodes on axes with these SDs. exp(-H exp(b)) falls to zero over about one unit of b, which they must resolve."""
    return (deviations > 1e-4) * (2 + 12 * deviations + 3 * deviations**2 + 3 * deviations**3)


def _sums(b: Array, weights: Array, powers: Sequence[Indices], data: Array) -> Array:
    """(dataset, pair, power) from effects (dataset, member, node) and each pair's events and then hazards."""
    r, features = np.exp(b), np.empty((len(powers), len(b), len(weights)))
    features[0] = weights
    for row, power in zip(features[1:], powers[1:], strict=True):
        np.multiply(features[powers.index(power[:-1])], r[:, power[-1]], out=row)
    exponents, step = np.concatenate([b, -r], axis=1), max(64, _NUMBERS // features[0].size)
    parts = (data[:, first : first + step] for first in range(0, data.shape[1], step))
    return np.concatenate([np.exp(part @ exponents) @ features.transpose(1, 2, 0) for part in parts], axis=1)


@cache
def _rule(rule_numbers: tuple[int, ...]) -> tuple[Array, Array]:
    first = normal_rule(1, _NODES[rule_numbers[0]]) if rule_numbers[0] else (np.zeros((1, 1)), np.ones(1))
    return cross(first, _rule(rule_numbers[1:]), 1e-11) if rule_numbers[1:] else first
