"""F for normal random effects of any covariates, r = exp(w'b).

The integrand r^d exp(-H r) is the likelihood of a Poisson count d with exposure H. So each cluster is one subject of a
Poisson mixed model, whose measurements are its groups, and likelihood/marginal integrates it as it does any subject.
"""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.likelihood.clustered.frailty import ClusterEffects, FrailtyIntegral, FrailtyPosterior
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.marginal.adaptive import AdaptiveLikelihood
from jmsim.likelihood.marginal.information import PosteriorAverage
from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import EffectsRule, tolerable_error
from jmsim.model.columns.column import Column
from jmsim.model.columns.factors import Factor
from jmsim.model.component import Input
from jmsim.model.joint import JointModel
from jmsim.model.markers.families.poisson import Poisson
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import Linear
from jmsim.numerics.arrays import Array, Index, select
from jmsim.numerics.matrices import act

_DENSE = 16  # groups a cluster up to which their covariance is held whole
_MOST_GROUPS = 2_000_000
_COUNTS = "counts"


class NormalIntegral(FrailtyIntegral):
    def __init__(self, members: Members, nodes: int | None = None) -> None:
        (event,), w = members.model.events, members.random_design()
        super().__init__(_groups(members.cluster, w), members.cluster, members.events)
        groups, clusters = self.shape
        if groups * clusters > _MOST_GROUPS:
            problem = f"clusters times the distinct values of `random` in one exceed {_MOST_GROUPS:,}"
            raise InputError(f"{problem}; round the covariate", ("model", "events", event.name, "random"))
        self.scale, self.exposure = np.sqrt((w * w).mean(axis=-1)), np.zeros(self.events.shape)
        design = np.zeros((len(w), self.events.size))
        design[:, self.slots(self.group, self.cluster)] = w
        columns = {f"w{j}": row.reshape(groups, -1) for j, row in enumerate(design)}
        # The counts and exposures are views, so the Poisson model sees each change in d and H.
        counts, exposure = self.events.reshape(groups, -1), self.exposure.reshape(groups, -1)
        data = Measurements(np.zeros((groups, 1)), counts, np.ones((groups, 1), bool), columns, weights=exposure)
        log_ratio = Linear(tuple(Column(name, varying=(Factor(Expression.named(name)),)) for name in columns))
        marker = MarkerModel(_COUNTS, Poisson(), log_ratio, tuple(Input(None, effect) for effect in event.frailties))
        self.model = JointModel((marker,), blocks=members.model.blocks)
        likelihood = MarginalLikelihood.of(self.model, Batch(len(self.cluster), clusters, {_COUNTS: data}, {}))
        self.integral, self.objective = (
            likelihood.integrals[0],
            AdaptiveLikelihood(likelihood, likelihood.coarsest(nodes=nodes)),
        )

    def starting_values(self) -> Array:
        """Smaller for clusters with many events, where too wide a start is slow to come back from."""
        size = np.minimum(0.5, 1.2 / np.sqrt(self.events.sum(axis=0).mean(axis=-1)))
        return np.array([(j == k) * size / self.scale[j] for j, k in self.model.loadings])

    def integrate(self, parameters: Array, hazard: Array, datasets: Index) -> FrailtyPosterior:
        self._expose(hazard, datasets)
        (groups, clusters), (quadrature,) = self.shape, self.objective.quadratures
        rank = groups if groups <= _DENSE else quadrature.rules[quadrature.rule.max()].size
        moments = _FrailtyMoments(self.integral.jacobian, groups, rank, len(datasets) * clusters)
        value, score, hessian = self.objective.derivatives(parameters, datasets, [moments])
        value = value + Poisson().saturated(self.events[:, datasets], hazard).sum(axis=(0, 2))
        mean, covariance, cross = (
            x.reshape(*x.shape[:-1], -1, clusters) for x in (moments.mean, moments.covariance, moments.cross)
        )
        return FrailtyPosterior(value, score, hessian, mean, covariance, cross, groups > _DENSE)

    def refine(self, parameters: Array, hazard: Array, datasets: Index) -> Array:
        """More strictly than for subjects: a cluster is cheap to integrate, beside all its members' rows."""
        self._expose(hazard, datasets)
        tolerance = tolerable_error(self.model, self.shape[1]) / 20
        return self.objective.refine_over_effects(parameters, datasets, tolerance).correction

    def prepare_limits(self) -> None:
        """One rule coarser, since limits need fewer digits than estimates do.

        But not the coarsest, which was chosen where a variance is zero only because any rule is exact there.
        """
        (quadrature,) = self.objective.quadratures
        least = min(1, len(quadrature.rules) - 1)
        self.objective.quadratures = (replace(quadrature, rule=np.maximum(quadrature.rule - 1, least)),)

    def cluster_effects(self, parameters: Array, hazard: Array) -> ClusterEffects:
        effects, clusters, only = len(self.model.effects), self.shape[1], np.arange(1)
        self._expose(hazard, only)
        saved = EffectsRule(effects, {1: 9, 2: 5}.get(effects, 3))
        nodes, weights = np.empty((effects, saved.size, clusters)), np.empty((saved.size, clusters))
        means, deviations = np.empty((2, effects, clusters))
        for places, rule, posterior in self.integral.groups(parameters, self.objective.quadratures[0], only):
            u, chances = posterior.weighted_nodes(rule)
            b = posterior.effects(u)
            means[:, places] = mean = (b * chances).sum(axis=1)
            deviations[:, places] = np.sqrt(((b - mean[:, None]) ** 2 * chances).sum(axis=1))
            u, weights[:, places] = posterior.weighted_nodes(saved)
            nodes[..., places] = posterior.effects(u)
        names = [effect.name for effect in self.model.effects]
        return ClusterEffects(dict(zip(names, zip(means, deviations, strict=True), strict=True)), nodes, weights)

    def cluster_scores(self, parameters: Array, hazard: Array) -> Array:
        self._expose(hazard, only := np.arange(1))
        return self.integral.scores(parameters, self.objective.quadratures[0], only)[1]

    def _expose(self, hazard: Array, datasets: Index) -> None:
        self.exposure[:, datasets] = hazard
        self.objective.best[:, datasets] = -np.inf  # values under different hazards cannot be compared


class _FrailtyMoments:
    """An observer of the integral, which takes each cluster's E[r], Cov[r] and minus the derivative of E[r]."""

    def __init__(self, jacobian: ParameterJacobian, groups: int, rank: int, clusters: int) -> None:
        self.jacobian = jacobian
        self.mean, self.covariance = np.zeros((groups, clusters)), np.zeros((groups, rank, clusters))
        self.cross = np.zeros((jacobian.entries, groups, clusters))

    def __call__(self, places: Index, posterior: Posterior, average: PosteriorAverage) -> None:
        w = np.array(list(posterior.batch.markers[_COUNTS].columns.values()))  # (effect, group, cluster)
        r = np.exp(np.minimum(np.einsum("jgs,jns->gns", w, posterior.effects(average.nodes)), 300))
        weighted = r * average.weights
        mean = weighted.sum(axis=1)
        factor = (r - mean[:, None]) * np.sqrt(average.weights)
        covariance = np.einsum("gns,hns->ghs", factor, factor) if len(r) <= _DENSE else factor
        # The derivative of E[r] is E[dr] + Cov[r, s]. Along the nodes' shift, dr = r w'(I - LK) times u_k.
        times_multiplier = np.einsum("gns,kns->kgs", weighted, average.nodes)[self.jacobian.multiplier - 1]
        direct = act(average.shift.remaining[:, :, None], w)[self.jacobian.input] * times_multiplier
        self.mean[:, places], self.covariance[:, : covariance.shape[1], places] = mean, covariance
        self.cross[..., places] = -direct - np.einsum("gns,lns->lgs", weighted, average.centred_scores)


def _groups(cluster: Index, w: Array) -> Index:
    """(dataset, row) numbers, from zero within each cluster, for the distinct values of w (effect, dataset, row)."""
    owner = (cluster + np.arange(len(cluster))[:, None] * (cluster.max() + 1)).ravel()
    keys = np.vstack([w.reshape(len(w), -1), owner])
    order = np.lexsort(keys)
    runs = np.cumsum(np.diff(select(keys, order), prepend=np.nan).any(axis=0))
    groups = np.empty(len(order), np.intp)
    groups[order] = runs - runs[np.searchsorted(owner[order], owner[order])]
    return groups.reshape(cluster.shape)
