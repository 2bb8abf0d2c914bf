"""Who is at risk at each occurrence of an event."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class RiskSets:
    """Occurrences are sorted by data set, stratum and falling time, and `order` sorts subjects likewise.

    Those at risk at an occurrence are then the sorted subjects from `first` up to `last`, less any who
    have yet to enter.
    """

    size: int  # subjects in each data set
    order: Index  # (subject,)
    subject: Index  # (occurrence,) whose it is, as numbered in the batch
    time: Array
    stratum: Index
    first: Index
    last: Index
    ties: Index  # (distinct time,) the first occurrence at each
    waiting: tuple[Index, Index] | None  # `order` and `last` again, by entry: those not yet at risk

    @classmethod
    def of(cls, batch: Batch, follow_up: FollowUp, stratum: Index) -> Self:
        group = np.repeat(np.arange(batch.datasets), batch.size) * (stratum.max() + 1) + stratum
        subject, time = follow_up.occurrences()
        keys = group[subject] - 1j * time  # complex numbers sort by one part and then the other
        rank = np.argsort(keys, kind="stable")
        subject, time, keys = subject[rank], time[rank], keys[rank]

        def arrange(times: Array) -> tuple[Index, Index]:
            own = group - 1j * times
            order = np.argsort(own, kind="stable")
            return order, np.searchsorted(own[order], keys, side="right")

        order, last = arrange(follow_up.time)
        first, ties = np.searchsorted(group[order], group[subject]), np.flatnonzero(np.diff(keys, prepend=-1))
        waiting = None if batch.entry is None else arrange(batch.entry)
        return cls(batch.size, order, subject, time, stratum[subject], first, last, ties, waiting)

    @property
    def dataset(self) -> Index:
        return self.subject // self.size

    @property
    def tied(self) -> Index:
        """(distinct time,) the number of occurrences."""
        return np.diff(self.ties, append=len(self.time))

    def sums(self, values: Array) -> Array:
        """(..., subject) summed over those at risk, as (..., occurrence)."""
        total = self._between(values, self.order, self.last)
        return total if self.waiting is None else total - self._between(values, *self.waiting)

    def exposures(self, values: Array) -> Array:
        """(row, occurrence) summed over those at which each subject is at risk, as (row, subject)."""
        total, length = (
            np.zeros((len(values), len(self.order))),
            len(self.order) // self.size * (self.size + 1),
        )
        for sign, (order, last) in zip(
            (1, -1), [(self.order, self.last), *filter(None, [self.waiting])], strict=False
        ):
            for row, own in zip(total, values, strict=True):
                steps = np.bincount(self.first + self.dataset, own, length) - np.bincount(
                    last + self.dataset, own, length
                )
                row[order] += sign * steps.reshape(-1, self.size + 1).cumsum(axis=1)[:, :-1].ravel()
        return total

    def _between(self, values: Array, order: Index, last: Index) -> Array:
        # Each data set has its own running sum, so that an overflow in one stays there.
        rows = values.take(order, axis=-1).reshape(*values.shape[:-1], -1, self.size)
        running = np.zeros((*rows.shape[:-1], self.size + 1))
        np.cumsum(rows, axis=-1, out=running[..., 1:])
        flat, shift = running.reshape(*values.shape[:-1], -1), self.dataset
        return flat.take(last + shift, axis=-1) - flat.take(self.first + shift, axis=-1)
