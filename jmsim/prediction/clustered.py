"""Prediction for a member of a cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.results.state import State
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.columns.column import INTERCEPT, Column
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.events.baselines.unspecified import DRAW
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import act, cholesky
from jmsim.prediction.forecast import Draws
from jmsim.prediction.shared_effects import Mixture, SharedEffects


@dataclass(frozen=True)
class InClusters(SharedEffects):
    """A cluster numbered as in the fit has its posterior. Any other number, such as -1, is a new cluster."""

    def mixtures(self, batch: Batch, rough: bool = False) -> Iterator[Mixture]:
        cluster, (nodes, weights) = self._clusters(batch)
        new, old = np.flatnonzero(cluster < 0), np.flatnonzero(cluster >= 0)
        for part in super().mixtures(batch.subset(new, 1, len(new)), rough) if len(new) else ():
            yield replace(part, subjects=new[part.subjects])
        if len(old):
            model, some = self.stepped(self.state.steps), batch.subset(old, 1, len(old))
            theta = self.theta(some, self.state.theta[:, None])
            near = model.values(theta, nodes[:, 0, cluster[old]])
            values = model.values(theta, nodes[..., cluster[old]])
            chances = weights[:, cluster[old]] * np.exp(model.events[0].bind(some, near, POINTS[2])(values))
            yield Mixture(old, some, near, values, chances / chances.sum(axis=0))

    def drawn_effects(self, model: JointModel, batch: Batch, theta: Array, draws: Draws) -> Array:
        """A known cluster's are drawn from the normal with its posterior's mean and covariance."""
        cluster, (nodes, weights) = self._clusters(batch)
        nodes, weights = nodes[..., cluster], weights[:, cluster]
        mean = (nodes * weights).sum(axis=1)
        frame = cholesky(np.einsum("ins,jns,ns->ijs", nodes - mean[:, None], nodes - mean[:, None], weights))
        z = draws.generator().standard_normal((len(mean), draws.theta.shape[1]))[
            :, batch.covariates.attached[DRAW].astype(np.intp)
        ]
        return np.where(cluster < 0, super().drawn_effects(model, batch, theta, draws), mean + act(frame, z))

    def _clusters(self, batch: Batch) -> tuple[np.ndarray, tuple[Array, Array]]:
        assert self.state.clusters is not None
        cluster = batch.covariates.get(self.model.cluster or "", np.full(batch.size, -1)).astype(np.intp)
        return np.where(cluster < self.state.clusters[1].shape[-1], cluster, -1), self.state.clusters


@dataclass(frozen=True)
class OneTwin(SharedEffects):
    """A twin by themself: one frailty whose variance is the sum of the components."""

    twins: JointModel | None = None

    @classmethod
    def of(cls, twins: JointModel, state: State) -> "OneTwin":
        return cls(JointModel(events=(replace(twins.events[0], frailty=(Column(INTERCEPT),)),)), state, twins=twins)

    def theta(self, batch: Batch, full: Array) -> Array:
        assert self.twins and isinstance(self.twins.dependence, TwinComponents)
        components = self.twins.dependence
        theta, first = full[self.state.rows(self.twins)], len(self.twins.parameters)
        members = [column.weight(batch.covariates) for column in components.by] or [1.0]
        roots = zip(theta[first:], components.entries, strict=True)
        variance = sum(root**2 * members[entry.level] for root, entry in roots)
        return np.vstack([theta[:first], np.sqrt(variance + (components.unique or 0.0))])
