"""Each subject's chance of each event between a landmark and a horizon, beside what became of them."""

from collections.abc import Callable

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.inference.fit import Fit
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.accuracy import Window, at_risk
from jmsim.prediction.forecast import SURVIVAL, Predictor, among, terminal_events, with_events
from jmsim.prediction.registry import predictor
from jmsim.prediction.restore import refit

Risks = dict[str, Array]  # by event


def risks(fitted: Predictor, table: Batch, subjects: Index, landmark: float, horizon: float) -> Risks:
    """For these subjects of the table, who are all at risk. One without a prediction gets the mean of the others."""
    fitted, table = fitted.with_relatives(table)
    curves, by_event = fitted.predict(among(table, subjects), landmark, np.array([horizon]), draws=0).estimate, {}
    for name in terminal_events(fitted.model):
        risk = curves.get(("incidence", name), 1 - curves[SURVIVAL])[0]
        known = np.isfinite(risk)
        by_event[name] = np.where(known, risk, risk[known].mean() if known.any() else np.nan)
    return by_event


def windows(fitted: Predictor, batch: Batch, predicted: Risks, horizon: float) -> dict[str, Window]:
    """By event, for subjects who are all at risk. Outcomes with separate follow-ups do not compete."""
    separate = len(fitted.follow_ups) > 1
    return {
        name: Window.of(with_events(batch, [name]) if separate else batch, name, horizon, risk)
        for name, risk in predicted.items()
    }


def assign_folds(batch: Batch, folds: int, seed: int) -> Index:
    """(subject,) each one's fold, at random, stratified by the cause that ended follow-up."""
    statuses = [follow_up.observed for follow_up in batch.events.values()]
    order = np.lexsort([np.random.default_rng([seed, 3]).random(batch.size), *statuses])
    return np.argsort(order) % folds


def cross_validated(
    fit: Callable[[Batch], Predictor], batch: Batch, fold: Index, landmark: float, horizon: float
) -> Risks:
    """For the subjects at risk, each from a fit to all the data of the subjects in other folds."""
    living, by_event = at_risk(batch, landmark), Risks()
    for number in np.unique(fold[living]):
        fitted, held_out = fit(among(batch, np.flatnonzero(fold != number))), fold[living] == number
        for name, risk in risks(fitted, batch, living[held_out], landmark, horizon).items():
            by_event.setdefault(name, np.empty(len(living)))[held_out] = risk
    return by_event


def without_fold(fit: Fit, horizon: float, seed: int, training: Batch) -> Predictor:
    """The fit's method, fitted again to the data of the other folds."""
    try:
        estimator, state = refit(fit, training, seed, "the fit without one fold failed", "try more folds")
        fitted = predictor(estimator.method, estimator.model, state)
        fitted.check_horizon(horizon)
    except InputError as error:
        raise InputError(f"without one of the folds: {error}") from None
    return fitted
