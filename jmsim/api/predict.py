"""What a fit says about subjects who are alive at a landmark."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from jmsim.api.fitted import read_for
from jmsim.api.saved import FitOrPath, load_fit
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import Reading
from jmsim.errors import InputError
from jmsim.numerics.arrays import Mask
from jmsim.numerics.threads import one_thread
from jmsim.prediction.forecast import among, terminal_events
from jmsim.prediction.request import PredictionRequest
from jmsim.prediction.restore import predictor_of
from jmsim.prediction.subjects import alive_at_landmark, prediction_notes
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
    if not (terminal_events(predictor.model) or predictor.model.marker_names):
        raise InputError("the fit has neither a marker nor an event that ends follow-up, so nothing to predict")
    predictor.check_horizon(max(times))
    batch, reading = read_for(fit, data, subjects, encoding, outcomes=False)
    chosen, notes = alive_at_landmark(batch, reading, _asked_for(reading, ids), landmark)
    if len(chosen) * len(times) > MAX_ROWS:
        raise InputError(f"subjects x times is over the limit of {MAX_ROWS:,}; ask for fewer at once")
    predictor, batch = predictor.with_relatives(batch)
    named, since = tuple(reading.ids[i] for i in chosen), np.broadcast_to(reading.known_from, reading.subjects)[chosen]
    request = PredictionRequest(predictor, among(batch, chosen), named, since, landmark, times, level, draws, seed)
    with one_thread():
        forecast = request.forecast()
    notes += prediction_notes(fit, request, forecast)
    return Predictions(named, landmark, times, level, forecast, tuple(notes), request)


def check_landmark(landmark: float, later: Iterable[float]) -> None:
    times = [landmark, *later]
    if invalid := [time for time in times if not (isinstance(time, Real) and 0 <= float(time) < math.inf)]:
        raise InputError(f"a time must be a number, zero or more, not {invalid[0]}")
    if early := [time for time in times if time < landmark]:
        problem = f"time {early[0]:g} is before the landmark, {landmark:g}"
        raise InputError(f"{problem}; count times from zero, not from the landmark")


def check_seed(seed: int) -> None:
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed}")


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
