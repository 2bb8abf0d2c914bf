"""How well a fit's predictions from a landmark come true by a horizon."""

import math
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jmsim.api.fitted import method_of, predictor_of, read_for
from jmsim.api.predict import check_known_at_entry, check_landmark, check_seed
from jmsim.api.saved import FitOrPath, load_fit
from jmsim.data.batch import Batch
from jmsim.errors import InputError, JmsimError
from jmsim.fitting.results.estimates import STATUSES
from jmsim.inference.fingerprint import fingerprint
from jmsim.inference.fit import Fit
from jmsim.methods.method import Work
from jmsim.methods.registry import Estimator
from jmsim.numerics.arrays import Index, central
from jmsim.numerics.streams import Streams
from jmsim.prediction.accuracy import MEASURES, Window, at_risk, resampled
from jmsim.prediction.forecast import Predictor
from jmsim.prediction.registry import predictor
from jmsim.prediction.risks import among, cross_validated, deal, endings, risks
from jmsim.report.prediction.accuracy import Accuracy, Group, Measure, Scores

MAX_FOLDS = 100
MAX_GROUPS = 50

_SAMPLES = 200


def accuracy(
    fit: FitOrPath,
    data: Any,
    landmark: float,
    horizon: float,
    *,
    subjects: Any = None,
    folds: int | None = None,
    groups: int = 5,
    seed: int = 1,
    encoding: str | None = None,
) -> Accuracy:
    """AUC, Brier score and calibration among those at risk at the landmark, corrected for censoring.

    With `folds`, each subject is predicted from a new fit of the same model to the other folds of `data`.
    """
    _check_options(landmark, horizon, folds, groups, seed)
    fitted = predictor_of(fit := load_fit(fit))
    if not endings(fitted.model):
        raise InputError("the fit has no event that ends follow-up, so no risk to assess")
    fitted.check_horizon(horizon)
    batch, reading = read_for(fit, data, subjects, encoding)
    living = at_risk(batch, landmark)
    _check_follow_up(batch, living, landmark, horizon, reading.source)
    check_known_at_entry(reading, batch)
    test = among(batch, living)
    with threadpool_limits(1):
        if folds:
            refit = partial(_refit, fit, horizon, seed)
            predicted = cross_validated(refit, batch, deal(batch, folds, seed), landmark, horizon)
        else:
            predicted = risks(fitted, test, landmark, horizon)
        units = test.covariates[fit.model.cluster].astype(np.intp) if fit.model.cluster else living
        windows = {name: Window.of(test, name, horizon, risk) for name, risk in predicted.items()}
        events = {name: _scores(window, units, groups, fit.level, seed) for name, window in windows.items()}
    same = fingerprint(batch) == fit.fingerprint
    censored = int(next(iter(windows.values())).censored.sum())
    notes = tuple(reading.reminders)
    return Accuracy(fit.method, landmark, horizon, fit.level, folds, same, test.size, censored, events, notes)


def _check_options(landmark: float, horizon: float, folds: int | None, groups: int, seed: int) -> None:
    check_landmark(landmark, [horizon])
    check_seed(seed)
    if horizon == landmark:
        raise InputError(f"the horizon is a time since zero, so must be after the landmark, {landmark:g}")
    if folds not in (None, *range(2, MAX_FOLDS + 1)):
        raise InputError(f"the number of folds must be from 2 to {MAX_FOLDS}, not {folds}")
    if groups not in range(1, MAX_GROUPS + 1):
        raise InputError(f"the number of groups must be from 1 to {MAX_GROUPS}, not {groups}")


def _check_follow_up(batch: Batch, living: Index, landmark: float, horizon: float, source: str) -> None:
    if not len(living):
        raise InputError(f"{source}: nobody is at risk at the landmark, {landmark:g}; choose another")
    if (last := batch.end[living].max()) < horizon:
        raise InputError(f"{source}: nobody is followed past {last:g}; choose a horizon no later than that")
    if not any((event.observed & (event.stop <= horizon))[living].any() for event in batch.events.values()):
        raise InputError(f"{source}: there is no event between {landmark:g} and {horizon:g}; widen the window")


def _refit(fit: Fit, horizon: float, seed: int, training: Batch) -> Predictor:
    try:
        estimator = Estimator.build(fit.method, method_of(fit), training)
        found = estimator.fit(Work(training, Streams(seed, [(1,)], [training.size]), fit.level))
        if found.state is None:
            raise JmsimError(f"the fit without one fold failed: {STATUSES[found.status[0]]}; try more folds")
        fitted = predictor(estimator.method, estimator.model, found.state)
        fitted.check_horizon(horizon)
    except InputError as error:
        raise InputError(f"without one of the folds: {error}") from None
    return fitted


def _scores(window: Window, units: Index, groups: int, level: float, seed: int) -> Scores:
    measures = {}
    samples = resampled(window, units, _SAMPLES, seed)
    for name, value, sample in zip(MEASURES, window.measures().tolist(), samples, strict=True):
        usable = sample[np.isfinite(sample)]
        if math.isfinite(value) and len(usable) >= 0.9 * _SAMPLES and np.ptp(units):
            limits = central(usable, level).tolist()
            measures[name] = Measure(value, float(usable.std(ddof=1)), *limits)
        else:
            measures[name] = Measure(value if math.isfinite(value) else None)
    calibration = [
        Group(len(part.risk), int(part.case.sum()), float(part.risk.mean()), part.observed())
        for part in window.groups(groups)
    ]
    return Scores(int(window.case.sum()), measures, tuple(calibration))
