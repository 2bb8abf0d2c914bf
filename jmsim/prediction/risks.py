"""Each subject's chance of each event between a landmark and a horizon."""

from collections.abc import Callable

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.accuracy import at_risk
from jmsim.prediction.forecast import SURVIVAL, Predictor

Risks = dict[str, Array]  # by event


def endings(model: JointModel) -> list[str]:
    return [event.name for event in model.events if not event.recurrent]


def among(batch: Batch, subjects: Index) -> Batch:
    return batch.subset(subjects, 1, len(subjects))


def risks(predictor: Predictor, batch: Batch, landmark: float, horizon: float) -> Risks:
    """For subjects who are all at risk. One whom the method cannot assess gets the mean of the others."""
    curves, found = predictor.predict(batch, landmark, np.array([horizon]), draws=0).estimate, {}
    for name in endings(predictor.model):
        risk = curves.get(("incidence", name), 1 - curves[SURVIVAL])[0]
        known = np.isfinite(risk)
        found[name] = np.where(known, risk, risk[known].mean() if known.any() else np.nan)
    return found


def deal(batch: Batch, folds: int, seed: int) -> Index:
    """(subject,) each one's fold, at random but for an even share of each kind of ending."""
    endings = [follow_up.observed for follow_up in batch.events.values()]
    order = np.lexsort([np.random.default_rng([seed, 3]).random(batch.size), *endings])
    return np.argsort(order) % folds


def cross_validated(
    fit: Callable[[Batch], Predictor], batch: Batch, fold: Index, landmark: float, horizon: float
) -> Risks:
    """For those at risk, each from a fit to all the data of the subjects in other folds."""
    living, found = at_risk(batch, landmark), Risks()
    for number in np.unique(fold[living]):
        predictor, held = fit(among(batch, np.flatnonzero(fold != number))), fold[living] == number
        for name, risk in risks(predictor, among(batch, living[held]), landmark, horizon).items():
            found.setdefault(name, np.empty(len(living)))[held] = risk
    return found
