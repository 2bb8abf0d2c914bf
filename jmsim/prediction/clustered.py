"""Prediction for a member of a cluster.

A cluster that is numbered as in the fit starts from its posterior given the fitted data. Any other number, such as -1,
is a new cluster, which starts from the prior. Either is then updated by the subject's own follow-up to the landmark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.results.state import State
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.effects.gamma import GammaFrailty
from jmsim.model.events.baselines.unspecified import DRAW
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.matrices import act, cholesky
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor, among
from jmsim.prediction.shared_effects import PosteriorNodes, SharedEffects, hazard_between

LEAST_VARIANCE = 1e-12  # of a gamma frailty, so that its shape is finite


@dataclass(frozen=True)
class NormalClusters(SharedEffects):
    def in_new_cluster(self, batch: Batch) -> Mask:
        return _fitted_clusters(self, batch) < 0

    def posteriors(self, batch: Batch, rough: bool = False) -> Iterator[PosteriorNodes]:
        batch, cluster = informative_follow_up(self.model, batch), _fitted_clusters(self, batch)
        new, known = np.flatnonzero(cluster < 0), np.flatnonzero(cluster >= 0)
        for part in super().posteriors(among(batch, new), rough) if len(new) else ():
            yield replace(part, subjects=new[part.subjects])
        if len(known) and self.state.clusters:
            nodes, weights = (x[..., cluster[known]] for x in self.state.clusters)
            model, members = self.model.with_baselines(self.state.steps), among(batch, known)
            theta = self.theta(members, self.state.theta[:, None])
            near, values = model.values(theta, nodes[:, 0]), model.values(theta, nodes)
            weights = weights * np.exp(model.events[0].bind(members, near, POINTS[2])(values))
            yield PosteriorNodes(known, members, near, values, weights / weights.sum(axis=0))

    def drawn_effects(self, model: JointModel, batch: Batch, theta: Array, draws: Draws) -> Array:
        """A known cluster's are drawn from the normal with its posterior's mean and covariance."""
        assert self.state.clusters is not None
        cluster = _fitted_clusters(self, batch)
        mean, factor = normal_approximation(*(x[..., cluster] for x in self.state.clusters))
        new = super().drawn_effects(model, informative_follow_up(self.model, batch), theta, draws)
        return np.where(cluster < 0, new, mean + act(factor, standard_normals(draws, batch, len(mean))))


@dataclass(frozen=True)
class GammaClusters(Predictor):
    """A frailty r of mean one and variance v. Given d events and a cumulative hazard H at r = 1, it is gamma with shape
    1 / v + d and rate 1 / v + H (Klein 1992). With A the cumulative hazard from the landmark to t at r = 1,

        survival = E[exp(-r A)] = (1 + A / rate)^-shape.
    """

    @classmethod
    def of(cls, model: JointModel, state: State) -> Self:
        """A saved fit writes its frailty as a random intercept."""
        (event,) = model.events
        return cls(replace(model, events=(replace(event, frailty=()),), dependence=GammaFrailty(event.name)), state)

    def in_new_cluster(self, batch: Batch) -> Mask:
        return _fitted_clusters(self, batch) < 0

    def expected(self, known: Batch, times: Array) -> Curves:
        theta = self.state.theta[self.state.rows(self.model), None]
        shape, rate, ahead = self._posterior(self.model.with_baselines(self.state.steps), known, theta, times)
        return {SURVIVAL: np.exp(-shape * np.log1p(ahead / rate))}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        from scipy.special import gammaincinv  # slow to import, and every study loads this module

        count = draws.theta.shape[1]
        draw, subject = np.divmod(np.arange(count * known.size), known.size)
        batch, theta = among(known, subject), draws.theta[self.state.rows(self.model)][:, draw]
        batch = replace(batch, covariates=batch.covariates.attaching({DRAW: draw.astype(float)}))
        shape, rate, ahead = self._posterior(self.model.with_baselines(draws.steps), batch, theta, times[:, subject])
        frailty = gammaincinv(shape, draws.generator().random((count,))[draw]) / rate
        return {SURVIVAL: np.exp(-frailty * ahead).reshape(len(times), count, known.size)}

    def _posterior(self, model: JointModel, batch: Batch, theta: Array, times: Array) -> tuple[Array, Array, Array]:
        """The frailty's shape and rate (subject,) given survival to the landmark, and A (time, subject)."""
        (event,), values, cluster = model.events, model.values(theta), _fitted_clusters(self, batch)
        shape = rate = np.ones(batch.size) / np.maximum(theta[-1] ** 2, LEAST_VARIANCE)
        if self.state.clusters and (cluster >= 0).any():  # A gamma is determined by its mean and variance.
            frailty, weights = np.exp(self.state.clusters[0][0][:, cluster]), self.state.clusters[1][:, cluster]
            mean = (frailty * weights).sum(axis=0)
            variance = np.maximum(((frailty - mean) ** 2 * weights).sum(axis=0), LEAST_VARIANCE)
            shape, rate = np.where(cluster < 0, shape, mean**2 / variance), np.where(cluster < 0, rate, mean / variance)
        so_far = -np.ravel(event.bind(informative_follow_up(model, batch), values, POINTS[2])(values))
        at = PosteriorNodes(np.arange(batch.size), batch, values, values, np.ones((1, 1)))
        ahead = [hazard_between(event, at, batch.end, np.maximum(t, batch.end), POINTS[2])[0] for t in times]
        return shape, rate + so_far, np.clip(np.nan_to_num(ahead, nan=1e300), 0, 1e300)


def informative_follow_up(model: JointModel, batch: Batch) -> Batch:
    """Survival to entry says something of a cluster's effects only if entry selects whole clusters."""
    return batch if model.entry_selects_clusters else batch.at_risk_from_entry()


def normal_approximation(nodes: Array, weights: Array) -> tuple[Array, Array]:
    """The mean (effect, subject) and covariance factor of nodes (effect, node, subject) with these weights."""
    mean = (nodes * weights).sum(axis=1)
    centred = nodes - mean[:, None]
    return mean, cholesky(np.einsum("ins,jns,ns->ijs", centred, centred, weights))


def standard_normals(draws: Draws, batch: Batch, effects: int) -> Array:
    """(effect, subject) for a batch with a copy of each subject for each draw. Subjects share those of a draw."""
    z = draws.generator().standard_normal((effects, draws.theta.shape[1]))
    return z[:, batch.covariates.attached[DRAW].astype(np.intp)]


def _fitted_clusters(predictor: Predictor, batch: Batch) -> Index:
    """(subject,) each one's cluster among those that were fitted, or -1."""
    fitted = predictor.state.clusters[1].shape[-1] if predictor.state.clusters else 0
    cluster = batch.covariates.get(predictor.model.cluster or "", np.full(batch.size, -1)).astype(np.intp)
    return np.where(cluster < fitted, cluster, -1)
