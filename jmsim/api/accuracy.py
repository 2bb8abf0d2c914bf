"""How well a fit's predictions from a landmark come true by a horizon."""

from functools import partial
from typing import Any

import numpy as np

from jmsim.api.fitted import read_for
from jmsim.api.predict import check_landmark, check_seed
from jmsim.api.saved import FitOrPath, load_fit
from jmsim.errors import InputError
from jmsim.inference.fingerprint import fingerprint
from jmsim.numerics.threads import one_thread
from jmsim.prediction.accuracy import at_risk, event_accuracy
from jmsim.prediction.forecast import among, terminal_events
from jmsim.prediction.restore import predictor_of
from jmsim.prediction.risks import assign_folds, cross_validated, risks, windows, without_fold
from jmsim.prediction.subjects import check_follow_up, check_known_at_entry
from jmsim.report.prediction.accuracy import Accuracy

MAX_FOLDS = 100
MAX_GROUPS = 50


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
    if not terminal_events(fitted.model):
        raise InputError("the fit has no event that ends follow-up, so no risk to assess")
    fitted.check_horizon(horizon)
    batch, reading = read_for(fit, data, subjects, encoding)
    living = at_risk(batch, landmark)
    check_follow_up(batch, living, landmark, horizon, reading.source)
    check_known_at_entry(reading, batch)
    test = among(batch, living)
    with one_thread():
        if folds:
            refit = partial(without_fold, fit, horizon, seed)
            predicted = cross_validated(refit, batch, assign_folds(batch, folds, seed), landmark, horizon)
        else:
            predicted = risks(fitted, batch, living, landmark, horizon)
        units = test.covariates[fit.model.cluster].astype(np.intp) if fit.model.cluster else living
        outcomes = windows(fitted, test, predicted, horizon)
        events = {name: event_accuracy(window, units, groups, fit.level, seed) for name, window in outcomes.items()}
    same = fingerprint(batch) == fit.fingerprint
    censored = int(np.any([window.censored for window in outcomes.values()], axis=0).sum())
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
