"""What a fit says about subjects who are alive at a landmark."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jmsim.api.fitted import predictor_of, read_for
from jmsim.api.saved import FitOrPath, load_fit
from jmsim.data.batch import Batch
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import Reading
from jmsim.errors import InputError
from jmsim.inference.fit import Fit
from jmsim.numerics.arrays import Index, Mask
from jmsim.prediction.risks import among, endings
from jmsim.report.prediction.predictions import Predictions

DRAWS = range(20, 10_001)
MAX_TIMES = 1000
MAX_ROWS = 5_000_000


def predict(
    fit: FitOrPath,
    data: Any,
    landmark: float,
    times: Sequence[float],
    *,
    subjects: Any = None,
    ids: Sequence[object] | None = None,
    draws: int = 200,
    level: float | None = None,
    seed: int = 1,
    encoding: str | None = None,
) -> Predictions:
    """Survival, cumulative incidences and markers' paths at `times`, given all that is known at the landmark.

    `data` has the columns that were fitted, but needs none for the events. Whoever has had an event by the
    landmark is left out, and named in the result's `notes`. With `draws=0` there are no intervals.
    """
    fit = load_fit(fit)
    level, times = fit.level if level is None else level, _checked_times(landmark, times)
    _check_draws(draws, level, seed)
    predictor = predictor_of(fit)
    if not (endings(predictor.model) or predictor.model.marker_names):
        raise InputError("the fit has neither a marker nor an event that ends follow-up, so nothing to predict")
    predictor.check_horizon(max(times))
    batch, reading = read_for(fit, data, subjects, encoding, outcomes=False)
    chosen, notes = _living(batch, reading, _asked_for(reading, ids), landmark)
    if len(chosen) * len(times) > MAX_ROWS:
        raise InputError(f"subjects x times is over the limit of {MAX_ROWS:,}; ask for fewer at once")
    batch, named = among(batch, chosen), tuple(reading.ids[i] for i in chosen)
    with threadpool_limits(1):
        forecast = predictor.predict(batch, landmark, np.array(times), draws, level, seed)
    notes += _notes(fit, batch, named, landmark)
    if times[-1] > (last := max((end for _, end in fit.reading.times.values()), default=math.inf)):
        notes.append(f"The fitted data end at time {last:g}, so later predictions are extrapolated.")
    if (blank := np.isnan(sum(forecast.estimate.values(), np.zeros(1)).sum(axis=0))).any():
        notes.append(f"{fit.method} can give no prediction for {_naming(named, blank)}.")
    since = np.broadcast_to(reading.known_from, reading.subjects)[chosen]
    return Predictions(named, landmark, times, level, forecast, tuple(notes), predictor, batch, since, draws, seed)


def check_landmark(landmark: float, later: Iterable[float]) -> None:
    for time in landmark, *later:
        if not (isinstance(time, Real) and 0 <= float(time) < math.inf):
            raise InputError(f"a time must be a number, zero or more, not {time}")
        if time < landmark:
            problem = f"time {time:g} is before the landmark, {landmark:g}"
            raise InputError(f"{problem}; count times from zero, not from the landmark")


def check_seed(seed: int) -> None:
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed}")


def check_known_at_entry(reading: Reading, batch: Batch) -> None:
    """As `fit` requires of a covariate that changes."""
    if (late := np.broadcast_to(reading.known_from > (0 if batch.entry is None else batch.entry), batch.size)).any():
        problem = f"a covariate that changes is unknown at the start of follow-up for {_naming(reading.ids, late)}"
        raise InputError(f"{reading.source}: {problem}; give its value then, such as 0 before a treatment")


def _check_covariates(reading: Reading, chosen: Index, landmark: float) -> None:
    """A covariate's first value is taken to hold from the start, so must not come from the future."""
    late = np.broadcast_to(reading.known_from, reading.subjects)[chosen] > landmark
    if late.any():
        who = _naming([reading.ids[i] for i in chosen], late)
        problem = f"a covariate that changes has no value by the landmark for {who}"
        raise InputError(f"{reading.source}: {problem}; add a row that gives one")


def _checked_times(landmark: float, times: Sequence[float]) -> tuple[float, ...]:
    listed = list(times) if isinstance(times, Iterable) else [times]
    if not 0 < len(listed) <= MAX_TIMES:
        raise InputError(f"give from 1 to {MAX_TIMES:,} times, not {len(listed):,}")
    check_landmark(landmark, listed)
    return tuple(sorted(set(map(float, listed))))


def _check_draws(draws: int, level: float, seed: int) -> None:
    if not isinstance(draws, int) or (draws and draws not in DRAWS):
        raise InputError(f"draws must be from {DRAWS[0]} to {DRAWS[-1]:,}, or 0 for no intervals, not {draws}")
    if not 0 < level < 1:
        raise InputError(f"the level must be between 0 and 1, such as 0.95, not {level}")
    check_seed(seed)


def _asked_for(reading: Reading, ids: Sequence[object] | None) -> Mask:
    if ids is None:
        return np.ones(reading.subjects, bool)
    wanted = set(map(str, [ids] if isinstance(ids, str | int) else ids))
    if (absent := wanted.difference(reading.ids)) or not wanted:
        raise InputError(f"{reading.source} has no id {listing(sorted(absent))}; it has {listing(reading.ids)}")
    return np.array([name in wanted for name in reading.ids])


def _living(batch: Batch, reading: Reading, asked: Mask, landmark: float) -> tuple[Index, list[str]]:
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
    if batch.events and (lost := living & (batch.end < landmark)).any():
        notes.append(f"Taken to be alive at the landmark, though last seen earlier: {_naming(reading.ids, lost)}.")
    return np.flatnonzero(living), notes


def _notes(fit: Fit, batch: Batch, ids: Sequence[str], landmark: float) -> list[str]:
    notes = []
    for name, data in batch.markers.items():
        if (unmeasured := data.earliest() > landmark).any():
            notes.append(f"No measurement of {name} by the landmark for {_naming(ids, unmeasured)}.")
    cluster, met = fit.model.cluster, len(next(iter(fit.clusters.values()), ()))
    if cluster and met and not fit.model.twins and (new := batch.covariates[cluster] >= met).any():
        notes.append(f"The fit never met the {cluster} of {_naming(ids, new)}, so averages over all.")
    return notes + [f"Caution: {fit.caution}"] * bool(fit.caution)


def _naming(ids: Sequence[str], which: Mask) -> str:
    return f"id{'s' * (int(which.sum()) > 1)} {listing(ids[i] for i in np.flatnonzero(which).tolist())}"
