"""The follow-up of clusters' members, as rows: an episode of one member for one outcome."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.episodes import Episodes, distinct_event_times
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index, Mask


@dataclass(frozen=True)
class Members:
    """Within a row the random terms are constant, and under an unspecified baseline the fixed terms are too.

    Arrays are (dataset, row), with the rows of each outcome in turn. Most models have one row for each member.
    """

    model: JointModel
    batch: Batch  # It keeps `entry` only if that selects whole clusters. Otherwise each interval starts there.
    episodes: tuple[Episodes, ...]  # by outcome

    @classmethod
    def of(cls, model: JointModel, batch: Batch) -> Self:
        batch = batch if model.entry_selects_clusters else batch.at_risk_from_entry()
        episodes = (Episodes.of(batch, batch.events[event.name], _cuts(event, batch)) for event in model.events)
        return cls(model, batch, tuple(episodes))

    @cached_property
    def fixed_model(self) -> JointModel:
        """The model at a frailty of one."""
        return JointModel(events=tuple(replace(event, frailty=()) for event in self.model.events))

    def rows(self, by_outcome: list[np.ndarray]) -> np.ndarray:
        """From (..., episode) for each outcome."""
        shaped = (
            x.reshape(*x.shape[:-1], self.batch.datasets, e.size)
            for x, e in zip(by_outcome, self.episodes, strict=True)
        )
        return np.concatenate(list(shaped), axis=-1)

    def by_row(self, by_subject: np.ndarray) -> np.ndarray:
        return self.rows([by_subject.ravel()[episodes.subject] for episodes in self.episodes])

    @cached_property
    def cluster(self) -> Index:
        return self.by_row(self.model.clusters(self.batch))

    @cached_property
    def outcome(self) -> Index:
        """(row,)."""
        return np.repeat(np.arange(len(self.episodes)), [episodes.size for episodes in self.episodes])

    @cached_property
    def events(self) -> Array:
        """Their number."""
        return self.rows([episodes.follow_up.counts() for episodes in self.episodes])

    @cached_property
    def before_entry(self) -> Mask | None:
        """The rows that end by entry, if entry selects whole clusters."""
        if self.batch.entry is None:
            return None
        return self.rows([episodes.follow_up.stop for episodes in self.episodes]) <= self.by_row(self.batch.entry)

    def random_design(self) -> Array:
        """w (effect, dataset, row), for a model of one outcome."""
        (event,), (episodes,) = self.model.events, self.episodes
        return self.rows([episodes.design(Terms(event.frailty, {}), self.batch.covariates)])

    def outcome_batch(self, outcome: int) -> Batch:
        """With each of its episodes as a subject."""
        episodes, covariates = self.episodes[outcome], self.batch.covariates
        data = episodes.as_batch(self.model.events[outcome].name)
        return replace(data, covariates=covariates.take(episodes.subject) if episodes.is_cut else covariates)


def changes_smoothly(event: EventModel) -> bool:
    """Whether any of its fixed or random terms changes in time other than by steps."""
    return not (event.terms.stepwise and all(column.stepwise for column in event.frailty))


def _cuts(event: EventModel, batch: Batch) -> Array | None:
    """(break, subject) where each member's follow-up is cut."""
    follow_up = batch.events[event.name]
    if event.baseline.unspecified and changes_smoothly(event):
        cuts = list(distinct_event_times(batch, follow_up))
    elif event.baseline.unspecified:
        cuts = Terms((*event.terms.columns, *event.frailty), event.terms.features).breaks(batch.covariates)
    else:  # The last interval of a grouped time stays whole, with the random terms as they are at its end.
        last = follow_up.stop if follow_up.left is None else follow_up.left
        cuts = [np.where(t <= last, t, np.inf) for t in Terms(event.frailty, {}).breaks(batch.covariates)]
    cuts += [] if batch.entry is None else [batch.entry]
    return np.array([np.broadcast_to(t, batch.subjects) for t in cuts]) if cuts else None
