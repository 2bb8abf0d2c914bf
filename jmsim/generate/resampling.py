"""Visits and censoring for new data sets, learnt from observed ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.streams import Streams


def reverse_kaplan_meier(time: Array, censored: Mask) -> tuple[Array, Array]:
    """The times at which one data set's censoring can fall, and its distribution function there.

    Whatever chance is left at the longest follow-up falls at that time: nothing is known beyond it.
    """
    times, counts = np.unique(time[censored], return_counts=True)
    # An event comes just before a censoring that it ties with.
    at_risk = len(time) - np.searchsorted(np.sort(time), times, side="right") + counts
    return np.append(times, time.max()), np.append(1 - np.cumprod(1 - counts / at_risk), 1.0)


@dataclass(frozen=True)
class Censoring:
    """Each data set's reverse Kaplan-Meier, in time since entry."""

    curves: list[tuple[Array, Array]]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        lasted = (batch.end if batch.entry is None else batch.end - batch.entry).reshape(batch.datasets, -1)
        censored = ~np.any([event.observed for event in batch.events.values()], axis=0).reshape(lasted.shape)
        return cls([reverse_kaplan_meier(*data) for data in zip(lasted, censored, strict=True)])

    def draw(self, plan: Batch, streams: Streams, horizon: float) -> Array:
        """(subject,) censoring times up to `horizon`, for one run of the streams a curve."""
        chances = streams.uniform("bootstrap censoring").reshape(len(self.curves), -1)
        pairs = zip(self.curves, chances, strict=True)
        lasted = np.concatenate([times[np.searchsorted(below, p, side="right")] for (times, below), p in pairs])
        if plan.entry is None:
            return np.minimum(lasted, horizon)
        return np.where(plan.entry < horizon, np.minimum(plan.entry + lasted, horizon), plan.entry + lasted)


def untruncated(batch: Batch, end: Array, streams: Streams) -> Batch:
    """The batch with each subject's visits carried on past `end` (subject,), as if follow-up had lasted.

    A subject takes the later visits of a random one who was followed longer, then that one's donor's,
    and so on up to the longest follow-up.
    """
    if not batch.truncated:
        return batch
    ends = end.reshape(batch.datasets, batch.size)
    order = np.argsort(ends, axis=1, kind="stable")
    ranked = np.take_along_axis(ends, order, axis=1)
    shorter = np.array(
        [np.searchsorted(row, end_times, side="right") for row, end_times in zip(ranked, ends, strict=True)]
    )
    rank = shorter + (streams.uniform("donors").reshape(ends.shape) * (batch.size - shorter)).astype(np.intp)
    donor = np.take_along_axis(order, np.minimum(rank, batch.size - 1), axis=1)
    donor = np.where(shorter < batch.size, donor + batch.size * np.arange(batch.datasets)[:, None], -1).ravel()
    return replace(batch, markers={name: _extended(data, end, donor) for name, data in batch.markers.items()})


def _extended(data: Measurements, end: Array, donor: Index) -> Measurements:
    owner, t, y, columns = data.rows()
    first = np.searchsorted(owner, np.arange(len(end) + 1))
    rows, takers = [np.arange(len(t))], [owner]
    taker = previous = np.flatnonzero(donor >= 0)
    while len(taker):
        giver = donor[previous]
        counts = first[giver + 1] - first[giver]
        offered = np.repeat(first[giver] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        later = t[offered] > np.repeat(end[previous], counts)
        rows.append(offered[later])
        takers.append(np.repeat(taker, counts)[later])
        taker, previous = taker[donor[giver] >= 0], giver[donor[giver] >= 0]
    kept = np.concatenate(rows)
    borrowed = {name: values[kept] for name, values in columns.items()}
    return Measurements.from_rows(len(end), np.concatenate(takers), t[kept], y[kept], borrowed)
