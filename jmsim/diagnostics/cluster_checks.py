"""The checks with bands for clustered events, with the cluster as the independent unit.

Given its cluster's effects, a member's number of events N less their cumulative hazard r H is a martingale, where r is
the frailty. Over any period, or any group chosen by covariates, it has mean zero, and so has its mean given the
cluster's data, N - E[r] H. By Fisher's identity, the cluster's score in the events' parameters is the gradient of

    sum of log h at its events - E[r] H,

with E[r] held fixed. Where entry selects whole clusters, the same given only survival to entry is taken off.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import Check, ResidualSums, by_group, cuts, group_means, judge
from jmsim.diagnostics.checks import BASELINE_PERIODS, number_of_groups, observed_over_expected, without_rotations
from jmsim.diagnostics.effects import CompleteData
from jmsim.diagnostics.events import risk
from jmsim.diagnostics.fitted import CheckOptions, FittedData
from jmsim.likelihood.clustered.frailty import ClusterEffects, FrailtyIntegral, unpool
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.clustered.parametric import POINTS_IN_TIME
from jmsim.methods.frailty.frailty import Clustered
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import as_jet


@dataclass(frozen=True)
class ConditionalFrailty:
    """The distribution of each cluster's effects, given its events and its groups' cumulative hazards."""

    integral: FrailtyIntegral
    parameters: Array  # (parameter, 1) of the effects' distribution
    hazards: Array  # (group, 1, cluster)

    @classmethod
    def of(cls, integral: FrailtyIntegral, parameters: Array, by_row: Array) -> Self:
        hazards = integral.pool(by_row[None], integral.slots(integral.group, integral.cluster))[0]
        integral.refine(parameters, hazards, np.arange(1))
        return cls(integral, parameters, hazards)

    @cached_property
    def mean(self) -> Array:
        """(row,) E[r]."""
        integral = self.integral
        means = integral.integrate(self.parameters, self.hazards, np.arange(1)).mean
        return unpool(means[None], integral.slots(integral.group, integral.cluster))[0, 0]

    @cached_property
    def effects(self) -> ClusterEffects:
        return self.integral.cluster_effects(self.parameters, self.hazards)

    def scores(self) -> Array:
        return self.integral.cluster_scores(self.parameters, self.hazards)


@dataclass(frozen=True)
class FittedClusters:
    """A clustered fit at its estimates. Its rows are the members' episodes, for each outcome in turn."""

    members: Members
    fixed: CompleteData  # the subjects at a frailty of one
    posterior: ConditionalFrailty  # given all the data
    at_entry: ConditionalFrailty | None  # given only survival to entry, if that selects whole clusters

    @classmethod
    def of(cls, method: Clustered, fitted: FittedData) -> Self:
        members, state = Members.of(fitted.model, fitted.batch), fitted.estimates
        model = members.fixed_model.with_baselines(state.steps)
        theta, variances = state.theta[state.rows(model), None], state.theta[model.size :, None]
        fixed = CompleteData(model, fitted.batch, theta, np.zeros((0, fitted.batch.size)))
        hazards = members.rows(
            [_hazard_until(event, fixed, members.outcome_batch(n), np.inf) for n, event in enumerate(model.events)]
        )
        posterior = ConditionalFrailty.of(method.frailty(members), variances, hazards)
        if members.before_entry is None:
            return cls(members, fixed, posterior, None)
        survival = method.frailty(members)
        survival.set_events(np.zeros(survival.events.shape))
        return cls(
            members, fixed, posterior, ConditionalFrailty.of(survival, variances, hazards * members.before_entry)
        )

    @property
    def count(self) -> int:
        return self.posterior.integral.shape[1]

    def by_subject(self, by_row: Array) -> Array:
        """(outcome, subject) a value that all of a subject's episodes share; zero for a subject who has none."""
        values = np.zeros((len(self.members.episodes), self.fixed.batch.size))
        for outcome, episodes in enumerate(self.members.episodes):
            values[outcome, episodes.subject] = by_row[self.members.outcome == outcome]
        return values

    def check(self, seed: int, options: CheckOptions) -> list[Check]:
        outcomes = self._outcomes()
        sums = [each for outcome in outcomes for each in outcome.sums()]
        of_baselines = [outcome.baseline_scores() for outcome in outcomes if outcome.event.jumps]
        scores = np.vstack([self.scores(), *of_baselines])
        return judge(sums, scores, options.level, np.random.default_rng([seed, 2]), options.others)

    def scores(self) -> Array:
        """(parameter, cluster) those of the marginal likelihood, less any in an unspecified baseline's jumps."""
        of_events = sum((outcome.scores() for outcome in self._outcomes()), np.zeros(1))
        of_effects = self.posterior.scores() - (self.at_entry.scores() if self.at_entry else 0.0)
        model, theta = self.members.model, np.append(self.fixed.theta, self.posterior.parameters)
        scores = np.nan_to_num(np.vstack([of_events, of_effects]), posinf=0, neginf=0)
        return without_rotations(model, theta, scores) if model.loadings else scores

    def _outcomes(self) -> list["_Outcome"]:
        members, mean = self.members, self.posterior.mean
        before = np.zeros(len(mean), bool) if members.before_entry is None else members.before_entry[0]
        in_score = mean - self.at_entry.mean * before if self.at_entry else mean
        by_row = members.cluster[0], np.where(before, 0.0, mean), in_score
        return [
            _Outcome(
                event,
                self.fixed,
                members.outcome_batch(outcome),
                members.episodes[outcome].subject,
                self.count,
                *(values[members.outcome == outcome] for values in by_row),
            )
            for outcome, event in enumerate(self.fixed.model.events)
        ]


@dataclass(frozen=True)
class _Outcome:
    """One outcome's episodes. Arrays are (episode,)."""

    event: EventModel
    fixed: CompleteData
    episodes: Batch
    subject: Index
    clusters: int
    cluster: Index
    mean: Array  # E[r]; zero before entry, when no event could be seen
    mean_in_score: Array  # what multiplies H in the score

    def sums(self) -> Iterator[ResidualSums]:
        """Observed over expected events, by period and by the sum of the fixed terms."""
        event, follow_up = self.event, self.episodes.events[self.event.name]
        episode, time = follow_up.occurrences()
        if (groups := number_of_groups(len(time))) < 2:
            return
        if not event.jumps:  # which would agree with the data by construction
            period, observed, expected = self._by_period(groups, self.mean, self.cluster, self.clusters)
            yield observed_over_expected(event.name, "baseline", group_means(period, time), observed, expected)
        level = risk(event, self.fixed)[self.subject]
        if len(edges := cuts(level[episode], groups)):
            group, hazard = np.searchsorted(edges, level), _hazard_until(event, self.fixed, self.episodes, np.inf)
            counts = (by_group(group, self.cluster, x, self.clusters) for x in (follow_up.counts(), self.mean * hazard))
            yield observed_over_expected(event.name, "risk", group_means(group[episode], level[episode]), *counts)

    def scores(self) -> Array:
        """(parameter, cluster) in the events' parameters."""
        model, theta, event, size = self.fixed.model, self.fixed.theta, self.event, self.episodes.size
        near, values = model.values(theta), model.values(theta, vary="all", hessian=False)
        whole, survival = (
            as_jet(event.bind(data, near, POINTS_IN_TIME)(values)).map(np.ravel).gradient(model.size, size)
            for data in (self.episodes, event.survival_until(self.episodes, self.episodes.end))
        )
        by_episode = whole + survival * (self.mean_in_score - 1)
        return np.array([np.bincount(self.cluster, row, self.clusters) for row in by_episode], float).reshape(
            -1, self.clusters
        )

    def baseline_scores(self) -> Array:
        """Scores for an unspecified baseline's level in a few periods, which stand for those of all its jumps."""
        stratum = self.event.stratum(self.episodes)
        units = (stratum.max() + 1) * self.clusters
        if not self.episodes.events[self.event.name].counts().any():
            return np.zeros((0, self.clusters))
        _, observed, expected = self._by_period(
            BASELINE_PERIODS, self.mean_in_score, stratum * self.clusters + self.cluster, units
        )
        return (observed - expected).reshape(-1, self.clusters)

    def _by_period(self, groups: int, frailty: Array, unit: Index, units: int) -> tuple[Index, Array, Array]:
        """Each event's period, and the observed and expected numbers (period, unit)."""
        episode, time = self.episodes.events[self.event.name].occurrences()
        period = np.searchsorted(edges := cuts(time, groups), time)
        cumulative = [_hazard_until(self.event, self.fixed, self.episodes, edge) for edge in (*edges, np.inf)]
        expected = [np.bincount(unit, frailty * hazard, units) for hazard in np.diff(cumulative, axis=0, prepend=0)]
        return period, by_group(period, unit[episode], np.ones(len(time)), units), np.array(expected)


def _hazard_until(event: EventModel, fixed: CompleteData, episodes: Batch, time: float) -> Array:
    """(episode,) the cumulative hazard at a frailty of one, over the part of each episode that is up to this time."""
    values, part = fixed.model.values(fixed.theta), event.survival_until(episodes, np.minimum(episodes.end, time))
    return -np.broadcast_to(np.ravel(event.bind(part, values, POINTS_IN_TIME)(values)), episodes.size)
