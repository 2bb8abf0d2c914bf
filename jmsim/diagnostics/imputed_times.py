"""Exact times for a fit of grouped ones. Residuals at the recorded times would show the grid, and not the model."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.events.grouping import Grouping
from jmsim.prediction.forecast import SURVIVAL, Predictor

_PIECES = 8  # of an interval, within each of which a drawn time is uniform


def with_imputed_times(fitted: Predictor, batch: Batch, seed: int) -> Batch:
    """Each event's time is drawn within its interval, from the fitted survival of a subject who was alive at its start.

    Nobody's follow-up ends before their entry, or before anything that was recorded of them.
    """
    grouping = Grouping.of(fitted.model.events, batch)
    starts, ends = np.swapaxes([grouping.intervals(event.name) for event in grouping.events], 0, 1)
    left, right = starts.min(axis=0), np.minimum(ends.max(axis=0), batch.end)
    records = [*batch.markers.values(), *(own.recurrences for own in batch.events.values() if own.recurrences)]
    for subject, t, _, _ in (data.rows() for data in records if batch.truncated):
        np.maximum.at(left, subject, np.where(t < right[subject], t, 0.0))
    left = np.maximum(left, 0.0 if batch.entry is None else batch.entry)
    if not len(cases := np.flatnonzero((left < right) & fitted.reaches(right))):
        return batch
    times = np.linspace(left[cases], right[cases], _PIECES + 1)
    survival = fitted.predict(batch.subset(cases, 1, len(cases)), times[0], times[1:], draws=0).estimate[SURVIVAL]
    chances = np.vstack([np.zeros(len(cases)), 1 - np.nan_to_num(survival)]) + 1e-12 * np.arange(_PIECES + 1)[:, None]
    drawn, end = np.random.default_rng([seed, 4]).random(len(cases)) * chances[-1], batch.end.copy()
    end[cases] = [np.interp(*each) for each in zip(drawn, chances.T, times.T, strict=True)]
    return replace(batch, events={name: replace(own, stop=end) for name, own in batch.events.items()})
