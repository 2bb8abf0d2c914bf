"""Follow-up cut into episodes within which the terms are constant, as R's `survSplit` and `tmerge` cut it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.data.covariates import Covariates
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class Episodes:
    """Each data set has `size` episodes, of which the last may be empty."""

    datasets: int
    size: int
    follow_up: FollowUp  # of each episode
    stops: Array  # (cut, subject) the times at which the terms are evaluated
    places: Index  # (episode,) where each lies in `stops`, flattened

    @classmethod
    def of(cls, batch: Batch, follow_up: FollowUp, breaks: Array | None) -> Self:
        """Each subject's interval, cut at their `breaks` (break, subject)."""
        if breaks is None:
            stops = follow_up.evaluation_times[None]
            return cls(batch.datasets, batch.size, follow_up, stops, np.arange(batch.subjects))
        first = np.zeros(batch.subjects) if follow_up.start is None else follow_up.start
        cuts = np.vstack([first, np.sort(breaks, axis=0).clip(first, follow_up.stop), follow_up.stop])
        start, stop = cuts[:-1], cuts[1:]
        # In each data set those that are not empty come first, and as few of the rest as keep the sizes equal.
        empty = (start == stop).T.reshape(batch.datasets, -1)
        kept = np.argsort(empty, axis=1, kind="stable")[:, : max(1, (~empty).sum(axis=1).max())]
        subject, step = np.divmod((kept + np.arange(0, empty.size, empty.shape[1])[:, None]).ravel(), len(stop))
        places = step * batch.subjects + subject
        observed = follow_up.observed & (start < stop) & (stop == follow_up.stop)
        recurrences = follow_up.recurrences and _by_episode(follow_up.recurrences, stop, places)
        left = None if follow_up.left is None else follow_up.left.clip(start, stop).take(places)
        episodes = FollowUp(stop.take(places), observed.take(places), recurrences, left, start.take(places))
        return cls(
            batch.datasets, kept.shape[1], episodes, np.where(stop > 0, stop, follow_up.evaluation_times), places
        )

    @property
    def is_cut(self) -> bool:
        return len(self.stops) > 1

    @cached_property
    def subject(self) -> Index:
        """(episode,) whose it is."""
        return self.places % self.stops.shape[1]

    def design(self, terms: Terms, covariates: Covariates) -> Array:
        """(column, episode) the terms, which may follow known paths but no parameter."""
        t = self.stops[:, None]
        x = np.empty((len(terms.columns), len(self.places)))
        for row, term in zip(x, terms.each(t, covariates)({}), strict=True):
            np.broadcast_to(term.evaluate(), t.shape).take(self.places, out=row)
        return x

    def as_batch(self, event: str) -> Batch:
        """With each episode as a subject, who has no covariates."""
        return Batch(self.datasets, self.size, {}, {event: self.follow_up})


def distinct_event_times(batch: Batch, follow_up: FollowUp) -> Array:
    """(break, subject) all the times of events in each subject's data set, padded with infinity.

    A baseline that rises only at those times sees a term only there, so cutting at them is exact for any term.
    """
    subject, t = follow_up.occurrences()
    distinct = [np.unique(t[subject // batch.size == dataset]) for dataset in range(batch.datasets)]
    times = np.full((max(1, *map(len, distinct)), batch.datasets), np.inf)
    for column, values in zip(times.T, distinct, strict=True):
        column[: len(values)] = values
    return batch.broadcast(times)


def _by_episode(recurrences: Measurements, stops: Array, places: Index) -> Measurements:
    subject, t, y, _ = recurrences.rows()
    step = sum((stop[subject] < t for stop in stops[:-1]), np.zeros(len(t), np.intp))
    episode = np.zeros(stops.size, np.intp)
    episode[places] = np.arange(len(places))
    return Measurements.from_rows(len(places), episode[step * stops.shape[1] + subject], t, y, {})
