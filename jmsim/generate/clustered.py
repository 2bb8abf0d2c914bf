"""Random effects that clusters share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.errors import InputError
from jmsim.generate.outcomes import ATTEMPTS, Cohort
from jmsim.model.effects.twins import TwinComponents
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, cholesky
from jmsim.numerics.streams import Streams

_POINTS = 32  # in each piece of the integral up to entry


@dataclass(frozen=True)
class ClusteredCohort(Cohort):
    def observe(self, times: Array, censoring: Array) -> Batch:
        """Two outcomes do not compete."""
        if not self._terminal_events:
            return super().observe(times, censoring)
        pairs = zip(self.model.events, times, strict=True)
        events = {event.name: FollowUp(np.minimum(time, censoring), time <= censoring) for event, time in pairs}
        return replace(self.plan, events=events)

    @cached_property
    def _draws(self) -> tuple[Array, Array]:
        """Under delayed entry, either a whole cluster is drawn again until all its members live to enter, or each
        member's event is drawn given their survival to entry, which leaves the clusters' effects as they are."""
        u, thresholds = self._draw(self.streams, "")
        if self.plan.entry is None or not self._terminal_events:
            return u, thresholds
        if not self.model.entry_selects_clusters:  # An exponential forgets how far it has come.
            return u, thresholds + self._hazards_to_entry(u)
        for attempt in range(1, ATTEMPTS):
            early = (thresholds <= self._hazards_to_entry(u)).any(axis=0)
            if not (refused := np.isin(self._source, self._source[early])).any():
                return u, thresholds
            again = self._draw(self.streams, f" {attempt}")
            u, thresholds = np.where(refused, again[0], u), np.where(refused, again[1], thresholds)
        problem = "next to no cluster has all its members live to enter"
        remedy = "let them enter earlier, or give the event `entry_selects: members`"
        raise InputError(f"{problem}; {remedy}", ("design", "entry"))

    @cached_property
    def _source(self) -> Index:
        """(subject,) cluster k takes the draws of subject k, so that clusters keep their effects as they grow."""
        cluster = self.model.clusters(self.plan)
        return (cluster + self.plan.size * np.arange(len(cluster))[:, None]).ravel()

    def _draw(self, streams: Streams, attempt: str) -> tuple[Array, Array]:
        u, exponentials = super()._draw(streams, attempt)
        return u[:, self._source], exponentials / self._hazard_ratios(attempt)

    def _hazard_ratios(self, attempt: str) -> Array | float:
        """(outcome, subject) those of twins. Multiplying a hazard is dividing its threshold."""
        if not isinstance(twins := self.model.dependence, TwinComponents):
            return 1.0
        pair, outcomes = self.model.clusters(self.plan), len(self.model.events)
        (twin, kinds), roots = twins.members(pair, self.plan), self.theta[len(self.model.parameters) :, :1]
        factors = cholesky(twins.covariances(roots)[0].transpose(1, 2, 0))
        factors = factors[..., np.take_along_axis(kinds, pair, axis=1).ravel()]
        effects = act(factors, self.streams.normal(f"twins{attempt}", 2 * outcomes)[:, self._source])
        return np.exp(np.take_along_axis(effects, twin.ravel() * outcomes + np.arange(outcomes)[:, None], axis=0))

    def _hazards_to_entry(self, u: Array) -> Array:
        """(outcome, subject) cumulative, at these normal effects."""
        assert self.plan.entry is not None
        values = self.model.values(self.theta, act(self.model.covariance_factor(self.theta), u))
        bound = (e.bind(e.survival_until(self.plan, self.plan.entry), values, _POINTS) for e in self._terminal_events)
        return -np.array([np.ravel(log_survival(values)) for log_survival in bound])
