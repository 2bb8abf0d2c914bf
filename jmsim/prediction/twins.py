"""Prediction for a twin, from their own follow-up to the landmark and that of their co-twin, if the table has one.

The twin's effects b on the log hazards, one for each outcome, and the co-twin's c are jointly normal. With H and d a
cumulative hazard at zero effects and a number of events, each up to the landmark, the posterior of b is proportional to

    N(b) f(b; d, H) E[f(c; the co-twin's d, H) | b],    where f(b; d, H) = exp(d'b - H'exp(b)).

A twin without a co-twin lacks the last factor, and is a subject with one frailty for each outcome.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.data.covariates import Attachment
from jmsim.fitting.results.state import State
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.columns.column import INTERCEPT, Column, level_positions
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.matrices import act, cholesky
from jmsim.numerics.quadrature.normal_rules import Rule, cross, normal_rule
from jmsim.prediction.clustered import informative_follow_up, normal_approximation, standard_normals
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, among
from jmsim.prediction.shared_effects import PosteriorNodes, SharedEffects, survival_and_incidences

_CO_TWIN = Attachment("co-twin's place in the table")  # -1 if there is none
_NUMBERS = 1_000_000  # nodes times subjects in hand at once
_MOST_NODES = 150  # on an axis


@dataclass(frozen=True, kw_only=True)
class TwinPairs(SharedEffects):
    """Its `model` is that of one twin."""

    pairs: JointModel  # as it was fitted
    components: TwinComponents
    table: Batch | None = None  # which holds the co-twins

    @classmethod
    def of(cls, pairs: JointModel, state: State) -> Self:
        assert isinstance(pairs.dependence, TwinComponents)
        one = JointModel(events=tuple(replace(event, frailty=(Column(INTERCEPT),)) for event in pairs.events))
        return cls(one, state, pairs=pairs, components=pairs.dependence)

    @property
    def follow_ups(self) -> list[list[str]]:
        return [[event.name] for event in self.model.events]

    def with_relatives(self, table: Batch) -> tuple[Self, Batch]:
        pair = table.covariates.get(self.pairs.cluster or "", np.full(table.size, -1))
        order, co_twin = np.argsort(pair, kind="stable"), np.full(table.size, -1.0)
        first = np.flatnonzero((np.diff(pair[order]) == 0) & (pair[order[1:]] >= 0))
        co_twin[order[first]], co_twin[order[first + 1]] = order[first + 1], order[first]
        return replace(self, table=table), replace(table, covariates=table.covariates.attaching({_CO_TWIN: co_twin}))

    def has_relative(self, batch: Batch) -> Mask:
        return self._co_twins(batch) >= 0

    def theta(self, batch: Batch, full: Array) -> Array:
        """The covariance of a twin's effects is the sum of the components at their level of `by`."""
        theta, first, outcomes = full[self.state.rows(self.pairs)], len(self.pairs.parameters), len(self.model.events)
        level, covariance = self._levels(batch), np.zeros((outcomes, outcomes, batch.subjects))
        for number in range(self.components.levels):
            forms = self.components.quadratic_forms[self._kinds(number, number, 1), :outcomes, :outcomes]
            covariance += np.einsum("jkpq,ps,qs->jks", forms, theta[first:], theta[first:]) * (level == number)
        covariance += (self.components.unique or 0.0) * np.eye(outcomes)[..., None]
        return self.model.pack(list(np.broadcast_to(theta[:first], (first, batch.subjects))), cholesky(covariance))

    def posteriors(self, batch: Batch, rough: bool = False) -> Iterator[PosteriorNodes]:
        batch, model = informative_follow_up(self.pairs, batch), self.model.with_baselines(self.state.steps)
        alone = np.flatnonzero(~self.has_relative(batch))
        for part in super().posteriors(among(batch, alone), rough) if len(alone) else ():
            yield replace(part, subjects=alone[part.subjects])
        for subjects, nodes, weights in self._given_co_twins(batch):
            twins = among(batch, subjects)
            theta = self.theta(twins, self.state.theta[:, None])
            near, values = model.values(theta, nodes @ weights), model.values(theta, nodes[..., None])
            yield PosteriorNodes(subjects, twins, near, values, weights)

    def drawn_effects(self, model: JointModel, batch: Batch, theta: Array, draws: Draws) -> Array:
        """Given a co-twin, from the normal with the posterior's mean and covariance at the estimates."""
        batch, count = informative_follow_up(self.pairs, batch), draws.theta.shape[1]
        b, size = super().drawn_effects(model, batch, theta, draws), batch.size // count
        z = standard_normals(draws, batch, len(b)).reshape(len(b), count, size)
        b = b.reshape(z.shape)
        for subjects, nodes, weights in self._given_co_twins(among(batch, np.arange(size))):  # of the first draw
            mean, factor = normal_approximation(nodes[..., None], weights)
            b[..., subjects] = mean[:, None] + act(factor[:, :, None], z[..., subjects])
        return b.reshape(len(b), -1)

    def curves(self, model: JointModel, at: PosteriorNodes, times: Array, points: int) -> Curves:
        """Two outcomes do not compete: each incidence is its own chance, and survival is that of having neither."""
        each = {event.name: survival_and_incidences([event], at, times, points)[0] for event in model.events}
        incidences = {("incidence", name): 1 - survival for name, survival in each.items() if len(each) > 1}
        return {SURVIVAL: np.prod(list(each.values()), axis=0), **incidences}

    def _given_co_twins(self, batch: Batch) -> Iterator[tuple[Index, Array, Array]]:
        """For each kind of pair: its twins, nodes b (outcome, node), and their posterior weights (node, twin)."""
        paired = np.flatnonzero(self.has_relative(batch))
        if self.table is None or not len(paired):
            return
        twins = among(batch, paired)
        co_twins = informative_follow_up(self.pairs, _until(among(self.table, self._co_twins(twins)), twins.end))
        kinds = self._kinds(self._levels(twins), self._levels(co_twins), twins.covariates[self.components.zygosity])
        roots = self.state.theta[self.state.rows(self.pairs)][len(self.pairs.parameters) :]
        covariances = self.components.covariances(roots[:, None])[0]
        of_twins, of_co_twins = self._events_and_hazards(twins), self._events_and_hazards(co_twins)
        for kind in np.unique(kinds):
            alike = np.flatnonzero(kinds == kind)
            yield paired[alike], *_posterior(covariances[kind], of_twins[:, alike], of_co_twins[:, alike])

    def _events_and_hazards(self, batch: Batch) -> Array:
        """(2 outcome, subject) d and then H."""
        model = JointModel(events=self.pairs.events).with_baselines(self.state.steps)
        batch = replace(batch, covariates=replace(batch.covariates, attached={}))  # at the estimates, and in no draw
        values, rows = model.values(self.state.theta[self.state.rows(model), None]), []
        for event in model.events:
            censored = event.survival_until(batch, batch.events[event.name].stop)
            rows.append(-np.broadcast_to(np.ravel(event.bind(censored, values, POINTS[2])(values)), batch.size))
        return np.array([*(batch.events[event.name].counts() for event in model.events), *rows])

    def _co_twins(self, batch: Batch) -> Index:
        return batch.covariates.attached.get(_CO_TWIN, np.full(batch.size, -1)).astype(np.intp)

    def _levels(self, batch: Batch) -> Index:
        by = self.components.by
        return np.zeros(batch.subjects, np.intp) + np.asarray(
            level_positions(by, batch.covariates) if by else 0, np.intp
        )

    def _kinds(self, first: Index | int, second: Index | int, monozygotic: Array | int) -> Index:
        """As `TwinComponents.members` numbers them, from the twins' levels of `by`."""
        levels = self.components.levels
        return np.asarray(np.ravel_multi_index((first, second, np.asarray(monozygotic, np.intp)), (levels, levels, 2)))


def _until(batch: Batch, landmark: Array) -> Batch:
    """With follow-up censored at each subject's landmark."""
    events = {
        name: FollowUp(np.minimum(follow_up.stop, landmark), follow_up.observed & (follow_up.stop <= landmark))
        for name, follow_up in batch.events.items()
    }
    return replace(batch, events=events)


def _posterior(covariance: Array, twins: Array, co_twins: Array) -> tuple[Array, Array]:
    """Nodes b (outcome, node) and weights (node, twin), from the covariance of (b, c) and each one's d and H.

    With its Cholesky factor, b depends on the first standard normals alone, and the rest are summed out.
    """
    factor, outcomes = cholesky(covariance[..., None])[..., 0], len(covariance) // 2
    (z, weights), (rest, rest_weights) = _rule(factor[:, :outcomes]), _rule(factor[:, outcomes:])
    b = factor[:outcomes, :outcomes] @ z
    c = (factor[outcomes:, :outcomes] @ z)[..., None] + (factor[outcomes:, outcomes:] @ rest)[:, None]
    exponents = np.concatenate([c, -np.exp(c)]).reshape(2 * outcomes, -1)
    step = max(1, _NUMBERS // exponents.shape[1])
    averaged = [
        np.exp(part @ exponents).reshape(len(part), *c.shape[1:]) @ rest_weights
        for part in np.split(co_twins.T, range(step, co_twins.shape[1], step))
    ]
    posterior = weights[:, None] * np.exp(np.concatenate([b, -np.exp(b)]).T @ twins) * np.vstack(averaged).T
    return b, posterior / posterior.sum(axis=0)


def _rule(columns: Array) -> Rule:
    """For the standard normals that these columns of the factor multiply.

    exp(-H exp(b)) falls to zero over about one unit of b, so an axis needs more nodes the more it moves an effect.
    """
    counts = [min(int(3 + 12 * sd + 3 * sd**2 + 3 * sd**3), _MOST_NODES) for sd in np.abs(columns).max(axis=0)]
    return reduce(lambda a, b: cross(a, b, 1e-9), (normal_rule(1, count) for count in counts))
