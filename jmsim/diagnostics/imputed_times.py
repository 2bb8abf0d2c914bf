"""Exact times for a fit of grouped ones. Residuals at the recorded times would show the grid, and not the model."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.events.grouping import Grouping
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, Predictor, among

_PIECES = 8  # of an interval, within each of which a drawn time is uniform


def with_imputed_times(fitted: Predictor, batch: Batch, seed: int) -> Batch:
    """Each event's time is drawn within its interval, from the fitted survival of a subject who was alive at its start.

    Nobody's follow-up ends before their entry, or before anything that was recorded of them.
    """
    rng, events = np.random.default_rng([seed, 4]), dict(batch.events)
    for names in fitted.follow_ups:
        stop = _drawn_ends(fitted, batch, names, rng)
        sharing = names if len(fitted.follow_ups) > 1 else batch.events
        events |= {name: replace(events[name], stop=stop) for name in sharing}
    return replace(batch, events=events)


def _drawn_ends(fitted: Predictor, batch: Batch, names: list[str], rng: np.random.Generator) -> Array:
    """(subject,) the end of the follow-up that these events share."""
    grouping = Grouping.of([event for event in fitted.model.events if event.name in names], batch)
    starts, ends = np.swapaxes([grouping.intervals(event.name) for event in grouping.events], 0, 1)
    stop = batch.events[names[0]].stop.copy()
    left, right = starts.min(axis=0), np.minimum(ends.max(axis=0), stop)
    recurrences = [follow_up.recurrences for follow_up in batch.events.values() if follow_up.recurrences]
    for subject, t, _, _ in (data.rows() for data in (*batch.markers.values(), *recurrences) if batch.truncated):
        np.maximum.at(left, subject, np.where(t < right[subject], t, 0.0))
    left = np.maximum(left, 0.0 if batch.entry is None else batch.entry)
    if not len(cases := np.flatnonzero((left < right) & fitted.is_defined_at(right))):
        return stop
    times = np.linspace(left[cases], right[cases], _PIECES + 1)
    curves = fitted.predict(among(batch, cases), times[0], times[1:], draws=0).estimate
    survival = 1 - curves["incidence", names[0]] if len(fitted.follow_ups) > 1 else curves[SURVIVAL]
    chances = np.vstack([np.zeros(len(cases)), 1 - np.nan_to_num(survival)]) + 1e-12 * np.arange(_PIECES + 1)[:, None]
    drawn = rng.random(len(cases)) * chances[-1]
    stop[cases] = [np.interp(*each) for each in zip(drawn, chances.T, times.T, strict=True)]
    return stop
