"""Normal random effects of any covariates. Each cluster is one subject of a Poisson mixed model."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.likelihood.clustered.frailty import Frailty, FrailtyIntegral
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


class NormalFrailty(Frailty):
    def __init__(self, model: JointModel, batch: Batch, nodes: int | None) -> None:
        (event,), shape = model.events, (batch.datasets, batch.size)
        cluster = model.clusters(batch)
        w = np.array([np.broadcast_to(c.weight(batch.covariates), cluster.size).reshape(shape) for c in event.frailty])
        super().__init__(_groups(cluster, w), cluster, batch.events[event.name].observed.reshape(shape).astype(float))
        groups, clusters = self.shape
        if groups * clusters > _MOST_GROUPS:
            problem = f"clusters times the distinct values of `random` in one exceed {_MOST_GROUPS:,}"
            raise InputError(f"{problem}; round the covariate", ("model", "events", event.name, "random"))
        self.scale = np.sqrt((w * w).mean(axis=-1))
        design = np.zeros((len(w), self.events.size))
        design[:, self.slots(self.group, cluster)] = w
        y = self.events.reshape(groups, -1)
        columns = {f"w{j}": row.reshape(y.shape) for j, row in enumerate(design)}
        self.exposure = np.zeros(self.events.shape)
        data = Measurements(
            np.zeros((groups, 1)), y, np.ones((groups, 1), bool), columns, weights=self.exposure.reshape(y.shape)
        )
        path = Linear(tuple(Column(f"w{j}", varying=(Factor(Expression.named(f"w{j}")),)) for j in range(len(w))))
        counts = MarkerModel("counts", Poisson(), path, tuple(Input(None, effect) for effect in event.frailties))
        pooled = MarginalLikelihood.of(
            JointModel((counts,), blocks=model.blocks), Batch(batch.datasets, clusters, {"counts": data}, {})
        )
        self.model, self.objective = pooled.model, AdaptiveLikelihood(pooled, pooled.coarsest(nodes=nodes))

    def start(self) -> Array:
        """Smaller for clusters with many events, where too wide a start is slow to come back from."""
        size = np.minimum(0.5, 1.2 / np.sqrt(self.events.sum(axis=0).mean(axis=-1)))
        return np.array([(j == k) * size / self.scale[j] for j, k in self.model.loadings])

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> FrailtyIntegral:
        self._expose(hazard, datasets)
        (groups, clusters), (quadrature,) = self.shape, self.objective.quadratures
        rank = groups if groups <= _DENSE else quadrature.rules[quadrature.rule.max()].size
        self.moments = moments = _Moments(
            self.objective.likelihood.integrals[0].jacobian, groups, rank, len(datasets) * clusters
        )
        value, score, hessian = self.objective.derivatives(own, datasets, [moments])
        value = value + Poisson().saturated(self.events[:, datasets], hazard).sum(axis=(0, 2))
        mean, covariance, cross = (
            x.reshape(*x.shape[:-1], -1, clusters) for x in (moments.mean, moments.covariance, moments.cross)
        )
        return FrailtyIntegral(value, score, hessian, mean, covariance, cross, groups > _DENSE)

    def refine(self, own: Array, hazard: Array, datasets: Index) -> Array:
        """More strictly than for subjects: a cluster is cheap to integrate, beside all its members' rows."""
        self._expose(hazard, datasets)
        return self.objective.refine_over_effects(
            own, datasets, tolerable_error(self.model, self.shape[1]) / 20
        ).correction

    def prepare_limits(self) -> None:
        """The rules were refined for the estimates, which need more digits than limits do; but at a variance of
        zero any rule is exact, so the coarsest was chosen."""
        (quadrature,) = self.objective.quadratures
        least = min(1, len(quadrature.rules) - 1)
        self.objective.quadratures = (replace(quadrature, rule=np.maximum(quadrature.rule - 1, least)),)

    def effects(self) -> dict[str, tuple[Array, Array]]:
        first, second = self.moments.of_effects[..., : self.shape[1]]
        deviations = np.sqrt(np.maximum(second - first**2, 0))
        return {e.name: (mean, sd) for e, mean, sd in zip(self.model.effects, first, deviations, strict=True)}

    def posteriors(self, own: Array) -> tuple[Array, Array]:
        rule = EffectsRule(len(self.scale), {1: 9, 2: 5}.get(len(self.scale), 3))
        b, weights = np.empty((rule.effects, rule.size, self.shape[1])), np.empty((rule.size, self.shape[1]))
        for places, _, posterior in self.objective.likelihood.integrals[0].groups(
            own, self.objective.quadratures[0], np.arange(1)
        ):
            u, weights[:, places] = posterior.weighted_nodes(rule)
            b[..., places] = posterior.effects(u)
        return b, weights

    def _expose(self, hazard: Array, datasets: Index) -> None:
        self.exposure[:, datasets] = hazard
        self.objective.best[:, datasets] = -np.inf  # values under different hazards cannot be compared


class _Moments:
    """An observer that takes each cluster's posterior moments of r and of b."""

    def __init__(self, jacobian: ParameterJacobian, groups: int, rank: int, clusters: int) -> None:
        self.jacobian = jacobian
        self.mean, self.covariance = np.zeros((groups, clusters)), np.zeros((groups, rank, clusters))
        self.cross = np.zeros((jacobian.entries, groups, clusters))
        self.of_effects = np.zeros((2, len(jacobian.effects), clusters))

    def __call__(self, places: Index, posterior: Posterior, average: PosteriorAverage) -> None:
        w = np.array(list(posterior.batch.markers["counts"].columns.values()))  # (effect, group, cluster)
        b = posterior.effects(average.nodes)
        r = np.exp(np.minimum(np.einsum("jgs,jns->gns", w, b), 300))
        weighted = r * average.weights
        mean = weighted.sum(axis=1)
        factor = (r - mean[:, None]) * np.sqrt(average.weights)
        covariance = np.einsum("gns,hns->ghs", factor, factor) if len(r) <= _DENSE else factor
        # The derivative of E[r] is E[dr] + Cov[r, s], where dr = r w' (I - LK) d.
        times_multiplier = np.einsum("gns,kns->kgs", weighted, average.nodes)[self.jacobian.multiplier - 1]
        direct = act(average.shift.remaining[:, :, None], w)[self.jacobian.input] * times_multiplier
        self.mean[:, places], self.covariance[:, : covariance.shape[1], places] = mean, covariance
        self.cross[..., places] = -direct - np.einsum("gns,lns->lgs", weighted, average.centred_scores)
        self.of_effects[..., places] = [np.einsum("jns,ns->js", x, average.weights) for x in (b, b * b)]


def _groups(cluster: Index, w: Array) -> Index:
    """(dataset, row) numbers, from zero within each cluster, for the distinct values of w (effect, dataset, row)."""
    owner = (cluster + np.arange(len(cluster))[:, None] * (cluster.max() + 1)).ravel()
    keys = np.vstack([w.reshape(len(w), -1), owner])
    order = np.lexsort(keys)
    runs = np.cumsum(np.diff(select(keys, order), prepend=np.nan).any(axis=0))
    groups = np.empty(len(order), np.intp)
    groups[order] = runs - runs[np.searchsorted(owner[order], owner[order])]
    return groups.reshape(cluster.shape)
