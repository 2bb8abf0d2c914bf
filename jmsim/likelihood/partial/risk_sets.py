"""Who is at risk at each occurrence of an event."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class RiskSets:
    """Occurrences are sorted by data set, stratum and falling time, so each subject is at risk for a run of them.

    They lie in slots, with a row of slots for each data set. A running sum along a row then adds a subject
    at the start of their run and takes them off at its end, and an overflow stays within its data set.
    """

    shape: tuple[int, int]  # data sets, and slots in each
    subject: Index  # (occurrence,) whose it is
    dataset: Index
    time: Array
    stratum: Index
    slot: Index
    ties: Index  # (distinct time,) the first occurrence at each
    start: Index  # (subject,) the first slot at which they are at risk
    stop: Index  # and the one after their last

    @classmethod
    def of(cls, batch: Batch, follow_up: FollowUp, stratum: Index) -> Self:
        subject, time = follow_up.occurrences()
        rank = np.lexsort((-time, stratum[subject], subject // batch.size))
        subject, time, stratified = subject[rank], time[rank], stratum.any()
        dataset = subject // batch.size
        edges = np.searchsorted(dataset, np.arange(batch.datasets + 1))
        width = int(np.diff(edges).max()) + 1

        def keyed(times: Array, strata: Index) -> Array:
            return strata - 1j * times if stratified else -times  # complex numbers sort by one part, then the other

        keys = keyed(time, stratum[subject])
        start = follow_up.starting(batch.entry).start
        bounds = keyed(np.array([follow_up.stop, np.zeros(len(stratum)) if start is None else start]), stratum).reshape(
            2, batch.datasets, batch.size
        )
        runs = [d * width + keys[edges[d] : edges[d + 1]].searchsorted(bounds[:, d]) for d in range(batch.datasets)]
        slot = dataset * width + np.arange(len(time)) - edges[dataset]
        ties = np.flatnonzero((np.diff(keys, prepend=np.nan) != 0) | (np.diff(dataset, prepend=0) != 0))
        return cls((batch.datasets, width), subject, dataset, time, stratum[subject], slot, ties, *np.hstack(runs))

    @property
    def tied(self) -> Index:
        """(distinct time,) the number of occurrences."""
        return np.diff(self.ties, append=len(self.time))

    def sums(self, values: Array) -> Array:
        """(..., subject) summed over those at risk, as (..., occurrence)."""
        slots, rows = self.shape[0] * self.shape[1], values.reshape(-1, len(self.start))
        (start, stop), steps = self._ends, np.zeros((len(rows), slots + 1))
        for step, row in zip(steps, rows, strict=True):
            np.add.at(step, start, row)
            if stop is not None:
                np.subtract.at(step, stop, row)
        running = steps[:, :-1].reshape(len(rows), *self.shape).cumsum(axis=-1).reshape(*values.shape[:-1], slots)
        return running.take(self.slot, axis=-1)

    def exposures(self, values: Array) -> Array:
        """(row, occurrence) summed over those at which each subject is at risk, as (row, subject)."""
        slots = np.zeros((len(values), self.shape[0] * self.shape[1]))
        slots[:, self.slot] = values
        # From the earliest time on, where risk sets are largest and the values smallest.
        later = slots.reshape(len(values), *self.shape)[..., ::-1].cumsum(axis=-1)[..., ::-1].reshape(slots.shape)
        return later.take(self.start, axis=-1) - later.take(self.stop, axis=-1)

    @cached_property
    def _ends(self) -> tuple[Index, Index | None]:
        """Starts and stops, past the last slot for those never at risk. No stops if all are past the occurrences."""
        never, slots = self.start >= self.stop, self.shape[0] * self.shape[1]
        used = np.zeros(slots + 1, bool)
        used[self.slot] = True
        start, stop = np.where(never, slots, self.start), np.where(never, slots, self.stop)
        return start, stop if used[stop].any() else None
