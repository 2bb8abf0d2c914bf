"""The grid on which event times were recorded, as the times themselves show it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array, Index

_ONE_VISIT = 0.1  # of a typical interval: times closer together than this belong to the same point of the grid


def tied_events(times: Array) -> Index:
    """(...,) how many of the times (..., event) repeat an earlier one. NaN repeats nothing."""
    return (np.diff(np.sort(times), axis=-1) == 0).sum(axis=-1)


def is_coarse(times: Array, subjects: int) -> bool:
    """Whether over half of the events repeat an earlier one's time. A small study cannot show that many repeats, so
    a quarter will do if the average event ties with over 2% of the subjects."""
    counts = np.unique(times, return_counts=True)[1]
    repeats, others = 1 - len(counts) / len(times), counts @ (counts - 1) / len(times)
    return bool(repeats > 0.5 or (repeats > 0.25 and others > 0.02 * subjects))


@dataclass(frozen=True)
class Grid:
    """Its intervals run from one point at which an event was recorded to the next.

    A point at which none was recorded is left out. That joins two intervals, which loses little and is never wrong.
    """

    edges: Array  # rising from zero

    @classmethod
    def of(cls, times: Array) -> Self:
        points = np.unique(times)
        gaps = np.diff(points, prepend=0.0)
        halves = points / (2 * points[0]) + 0.5
        if len(points) > 2 and np.allclose(halves, np.round(halves), rtol=0, atol=1e-6) and halves[1] < 2.5:
            return cls(np.unique(np.round(np.concatenate([halves - 1, halves]))) * 2 * points[0])  # 0.5, 1.5, 2.5, ...
        # The interval in which a random moment of follow-up lies is a typical one.
        near = _ONE_VISIT * np.sort(gaps)[np.searchsorted(np.cumsum(np.sort(gaps)), points[-1] / 2)]
        runs = np.split(points, np.flatnonzero(gaps[1:] > near) + 1)
        return cls(np.concatenate([[0.0], *(run[-1:] if run[-1] - run[0] <= near else run for run in runs)]))

    def intervals(self, times: Array) -> tuple[Array, Array]:
        """The start and the end of the interval that holds each time."""
        place = np.searchsorted(self.edges, times)
        return self.edges[place - 1], self.edges[place]
