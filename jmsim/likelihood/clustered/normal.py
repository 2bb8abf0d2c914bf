"""Normal random effects of any covariates. Each cluster is one subject of a Poisson mixed model."""

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.likelihood.clustered.frailty import Frailty, Integral
from jmsim.likelihood.marginal.information import Derivatives
from jmsim.likelihood.marginal.integral import Likelihood
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import EffectsRule, allowance
from jmsim.model.columns.column import Column
from jmsim.model.columns.factors import Factor
from jmsim.model.joint import JointModel
from jmsim.model.markers.families.poisson import Poisson
from jmsim.model.markers.marker import WEIGHT, MarkerModel
from jmsim.model.markers.trajectories import Linear
from jmsim.model.parameters import Input
from jmsim.numerics.arrays import Array, Index, select
from jmsim.numerics.matrices import act
from jmsim.numerics.segments import Segments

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
        columns = {f"w{j}": row.reshape(y.shape) for j, row in enumerate(design)} | {WEIGHT: np.zeros(y.shape)}
        data = Measurements(np.zeros((groups, 1)), y, np.ones((groups, 1), bool), columns)
        path = Linear(tuple(Column(f"w{j}", varying=(Factor(Expression.named(f"w{j}")),)) for j in range(len(w))))
        counts = MarkerModel("counts", Poisson(), path, tuple(Input(None, effect) for effect in event.frailties))
        pooled = Batch(batch.datasets, clusters, {"counts": data}, {}, {"place": np.arange(y.shape[1], dtype=float)})
        self.likelihood = _Counts(JointModel((counts,), blocks=model.blocks), pooled, None, nodes)

    def start(self) -> Array:
        """Smaller for clusters with many events, where too wide a start is slow to come back from."""
        size = np.minimum(0.5, 1.2 / np.sqrt(self.events.sum(axis=0).mean(axis=-1)))
        return np.array([(j == k) * size / self.scale[j] for j, k in self.likelihood.model.loadings])

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> Integral:
        self._expose(hazard, datasets)
        self.likelihood.prepare()
        totals, (groups, clusters) = self.likelihood(own, datasets), self.shape

        def chosen(name: str) -> Array:
            values = self.likelihood.found[name]
            return values.reshape(*values.shape[:-1], -1, clusters)[..., datasets, :]

        value = totals[0] + Poisson().saturated(self.events[:, datasets], hazard).sum(axis=(0, 2))
        return Integral(value, *totals[1:], chosen("mean"), chosen("spread"), chosen("cross"), groups > _DENSE)

    def refine(self, own: Array, hazard: Array, datasets: Index) -> Array:
        """More strictly than for subjects: a cluster is cheap to integrate, beside all its members' rows."""
        self._expose(hazard, datasets)
        return self.likelihood.refine_nodes(own, datasets, allowance(self.likelihood.model, self.shape[1]) / 20)[0]

    def prepare_limits(self) -> None:
        """The rules were refined for the estimates, which need more digits than limits do; but at a variance of
        zero any rule is exact, so the coarsest was chosen."""
        least = min(1, len(self.likelihood.ladder) - 1)
        self.likelihood.rung[:] = np.maximum(self.likelihood.rung - 1, least)

    def effects(self) -> dict[str, tuple[Array, Array]]:
        first, second = self.likelihood.found["moments"][..., : self.shape[1]]
        deviations = np.sqrt(np.maximum(second - first**2, 0))
        return {
            e.name: (mean, sd) for e, mean, sd in zip(self.likelihood.model.effects, first, deviations, strict=True)
        }

    def posteriors(self, own: Array) -> tuple[Array, Array]:
        rule = EffectsRule(len(self.scale), {1: 9, 2: 5}.get(len(self.scale), 3))
        b, weights = np.empty((rule.effects, rule.size, self.shape[1])), np.empty((rule.size, self.shape[1]))
        for places, _, posterior in self.likelihood.groups(own, np.arange(1)):
            u, weights[:, places] = posterior.weighted(rule)
            b[..., places] = act(posterior.lower[:, :, None], u)
        return b, weights

    def _expose(self, hazard: Array, datasets: Index) -> None:
        self.likelihood.batch.markers["counts"].columns[WEIGHT].reshape(self.events.shape)[:, datasets] = hazard
        self.likelihood.best[datasets] = -np.inf  # values under different hazards cannot be compared


class _Counts(Likelihood):
    """It also notes each cluster's posterior moments."""

    def prepare(self) -> None:
        (groups, count), effects = self.batch.markers["counts"].y.shape, len(self.u)
        rank = groups if groups <= _DENSE else self.ladder[self.rung.max()].size
        shapes = {
            "mean": (groups,),
            "spread": (groups, rank),
            "cross": (self.model.size, groups),
            "moments": (2, effects),
        }
        self.found = {name: np.zeros((*shape, count)) for name, shape in shapes.items()}

    def _derivatives(self, posterior: Posterior, rule: EffectsRule, datasets: Segments) -> Derivatives:
        totals, at = posterior.derivatives(rule, self._links, datasets)
        place = posterior.batch.covariates["place"].astype(np.intp)
        columns = posterior.batch.markers["counts"].columns
        w = np.array([columns[f"w{j}"] for j in range(len(self.u))])  # (effect, group, cluster)
        b = act(posterior.lower[:, :, None], at.nodes)
        r = np.exp(np.minimum(np.einsum("jgs,jns->gns", w, b), 300))
        weighted = r * at.weights
        mean = weighted.sum(axis=1)
        factor = (r - mean[:, None]) * np.sqrt(at.weights)
        spread = np.einsum("gns,hns->ghs", factor, factor) if len(r) <= _DENSE else factor
        multiplied = np.einsum("gns,kns->kgs", weighted, at.nodes)[self._links.multiplier - 1]
        moved = act(at.along[:, :, None], w)[self._links.input] * multiplied
        self.found["mean"][:, place], self.found["spread"][:, : spread.shape[1], place] = mean, spread
        self.found["cross"][..., place] = -moved - np.einsum("gns,lns->lgs", weighted, at.scores)
        self.found["moments"][..., place] = [np.einsum("jns,ns->js", x, at.weights) for x in (b, b * b)]
        return totals


def _groups(cluster: Index, w: Array) -> Index:
    """(dataset, row) numbers, from zero within each cluster, for the distinct values of w (effect, dataset, row)."""
    owner = (cluster + np.arange(len(cluster))[:, None] * (cluster.max() + 1)).ravel()
    keys = np.vstack([w.reshape(len(w), -1), owner])
    order = np.lexsort(keys)
    runs = np.cumsum(np.diff(select(keys, order), prepend=np.nan).any(axis=0))
    groups = np.empty(len(order), np.intp)
    groups[order] = runs - runs[np.searchsorted(owner[order], owner[order])]
    return groups.reshape(cluster.shape)
