"""Which subjects of a table can be predicted, and what a user must be told about them."""

import math
from collections.abc import Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import Reading
from jmsim.errors import InputError
from jmsim.inference.fit import Fit
from jmsim.numerics.arrays import Index, Mask
from jmsim.prediction.forecast import Forecast
from jmsim.prediction.request import PredictionRequest


def alive_at_landmark(batch: Batch, reading: Reading, asked: Mask, landmark: float) -> tuple[Index, list[str]]:
    """Those of the subjects `asked` for who have had no event that ends follow-up, and notes on the rest."""
    problems, living = [], asked.copy()
    for name, follow_up in batch.events.items():
        if (gone := asked & follow_up.observed & (follow_up.stop <= landmark)).any():
            problems.append(f"{_naming(reading.ids, gone)} already had {name} by the landmark, {landmark:g}")
            living &= ~gone
    if not living.any():
        remedy = "prediction is for those alive then, so choose an earlier one"
        raise InputError(f"{reading.source}: {'; '.join(problems)}; {remedy}")
    _check_covariates(reading, np.flatnonzero(living), landmark)
    notes = [*reading.reminders, *(f"Left out: {problem}." for problem in problems)]
    if (lost := living & np.any([event.stop < landmark for event in batch.events.values()], axis=0)).any():
        notes.append(f"Taken to be alive at the landmark, though last seen earlier: {_naming(reading.ids, lost)}.")
    return np.flatnonzero(living), notes


def prediction_notes(fit: Fit, request: PredictionRequest, forecast: Forecast) -> list[str]:
    batch, ids, notes = request.batch, request.ids, []
    for name, data in batch.markers.items():
        if (unmeasured := data.earliest() > request.landmark).any():
            notes.append(f"No measurement of {name} by the landmark for {_naming(ids, unmeasured)}.")
    if (new := request.predictor.in_new_cluster(batch)).any():
        notes.append(f"The fit never met the {fit.model.cluster} of {_naming(ids, new)}, so averages over all.")
    if (related := request.predictor.has_relative(batch)).any():
        notes.append(f"The co-twin's follow-up to the landmark is also used for {_naming(ids, related)}.")
    notes += [f"Caution: {fit.caution}"] * bool(fit.caution)
    if request.times[-1] > (last := max((end for _, end in fit.reading.times.values()), default=math.inf)):
        notes.append(f"The fitted data end at time {last:g}, so later predictions are extrapolated.")
    if (blank := np.isnan(sum(forecast.estimate.values(), np.zeros(1)).sum(axis=0))).any():
        notes.append(f"{fit.method} can give no prediction for {_naming(ids, blank)}.")
    return notes


def check_follow_up(batch: Batch, living: Index, landmark: float, horizon: float, source: str) -> None:
    """Accuracy needs subjects at risk at the landmark, some followed to the horizon, and an event in between."""
    if not len(living):
        raise InputError(f"{source}: nobody is at risk at the landmark, {landmark:g}; choose another")
    if (last := min(event.stop[living].max() for event in batch.events.values())) < horizon:
        raise InputError(f"{source}: nobody is followed past {last:g}; choose a horizon no later than that")
    if not any((event.observed & (event.stop <= horizon))[living].any() for event in batch.events.values()):
        raise InputError(f"{source}: there is no event between {landmark:g} and {horizon:g}; widen the window")


def check_known_at_entry(reading: Reading, batch: Batch) -> None:
    """As `fit` requires of a covariate that changes."""
    if (late := np.broadcast_to(reading.known_from > (0 if batch.entry is None else batch.entry), batch.size)).any():
        problem = f"a covariate that changes is unknown at the start of follow-up for {_naming(reading.ids, late)}"
        raise InputError(f"{reading.source}: {problem}; give its value then, such as 0 before a treatment")


def _check_covariates(reading: Reading, chosen: Index, landmark: float) -> None:
    """A covariate's first value is taken to hold from the start, so must not come from the future."""
    late = np.broadcast_to(reading.known_from, reading.subjects)[chosen] > landmark
    if late.any():
        named = _naming([reading.ids[i] for i in chosen], late)
        problem = f"a covariate that changes has no value by the landmark for {named}"
        raise InputError(f"{reading.source}: {problem}; add a row that gives one")


def _naming(ids: Sequence[str], which: Mask) -> str:
    return f"id{'s' * (int(which.sum()) > 1)} {listing(ids[i] for i in np.flatnonzero(which).tolist())}"
