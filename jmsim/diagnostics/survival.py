"""Kaplan-Meier and Aalen-Johansen curves beside those that the model expects of them.

The model's hazard at each time is the mean, over those then at risk, of each one's hazard given their
covariates and survival alone. That is what the observed curves estimate even when entry and censoring
depend on the covariates; otherwise it is the population's marginal hazard.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jmsim.data.batch import Batch
from jmsim.diagnostics.effects import CompleteData, parts, prior
from jmsim.diagnostics.events import entries, increments
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.methods.survival.aalen_johansen import cumulative_incidence
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, pick
from jmsim.numerics.quadrature.normal_rules import Rule
from jmsim.prediction.forecast import has_separate_outcomes, with_events

_CELLS = 32
_DESIGN_TIMES = 40  # at which the design effect of the clusters is computed


@dataclass(frozen=True)
class SurvivalComparison:
    """Survival if one event ends follow-up, and otherwise one cause's cumulative incidence."""

    event: str
    stratum: str  # empty without strata
    incidence: bool
    t: Array  # every time of an event, from the start
    observed: Array
    lower: Array  # pointwise
    upper: Array
    fitted: Array

    @property
    def gap(self) -> float:
        return float(np.abs(self.observed - self.fitted).max())


def compare(complete: CompleteData, level: float, at_entry: Rule | None = None) -> Iterator[SurvivalComparison]:
    """`at_entry` is the distribution of each subject's effects on entering: nodes (effect, node, subject) and weights.

    Without it, that is the normal prior given the subject's survival from zero.
    """
    terminal = [event for event in complete.model.events if not event.recurrent]
    for causes in [[event] for event in terminal] if has_separate_outcomes(complete.model) else [terminal]:
        batch = with_events(complete.batch, [event.name for event in causes])
        for stratum, members in _strata(causes, batch):
            in_stratum = replace(complete, batch=batch).take(members)
            rule = at_entry and (pick(at_entry[0], members), pick(at_entry[1], members))
            yield from _compare_stratum(causes, stratum, in_stratum, level, rule)


def _compare_stratum(
    causes: list[EventModel], stratum: str, complete: CompleteData, level: float, at_entry: Rule | None
) -> Iterator[SurvivalComparison]:
    t, events, at_risk = _risk_sets(causes, complete.batch)
    observed, se = _aalen_johansen(events, at_risk)
    if complete.model.cluster:
        se = se * _cluster_inflation(causes, complete, t)
    fitted = _fitted(causes, complete, t, at_entry)
    for event, *curves in zip(causes, observed, *_limits(observed, se, level), fitted, strict=True):
        if len(causes) == 1:
            curves = [1 - curves[n] for n in (0, 2, 1, 3)]
        yield SurvivalComparison(event.name, stratum, len(causes) > 1, t, *curves)


def cumulative_hazard(time: Array, count: Array) -> tuple[Array, Array]:
    """The Nelson-Aalen estimate, from zero."""
    order = np.lexsort((-count, time))
    return np.append(0, time[order]), np.append(0, np.cumsum(count[order] / np.arange(len(time), 0, -1)))


def _strata(causes: list[EventModel], batch: Batch) -> Iterator[tuple[str, Index]]:
    if not causes:
        return
    codes, group = np.unique([event.stratum(batch) for event in causes], axis=1, return_inverse=True)
    for number, combination in enumerate(codes.T):
        names = (event.strata[code].name for event, code in zip(causes, combination, strict=True) if event.strata)
        yield ", ".join(dict.fromkeys(names)), np.flatnonzero(group == number)


def _risk_sets(causes: list[EventModel], batch: Batch) -> tuple[Array, Array, Array]:
    """Times from first entry to last exit, the events (cause, time) at each, and the number at risk."""
    times = [batch.events[event.name].occurrences()[1] for event in causes]
    t = np.unique(np.concatenate([[entries(batch).min(), batch.end.max()], *times]))
    events = np.array([np.bincount(np.searchsorted(t, of_cause), minlength=len(t)) for of_cause in times], float)
    at_risk = np.searchsorted(np.sort(entries(batch)), t) - np.searchsorted(np.sort(batch.end), t)
    return t, events, np.maximum(at_risk, 1.0)


def _aalen_johansen(events: Array, at_risk: Array) -> tuple[Array, Array]:
    """Cumulative incidences (cause, time) with delta-method errors: Greenwood's for one cause."""
    total = events.sum(axis=0)
    before = np.append(1, np.cumprod(1 - total / at_risk)[:-1])
    incidence = np.cumsum(before * events / at_risk, axis=1)
    any_cause = total / (at_risk * np.where(at_risk > total, at_risk - total, np.inf))
    this_cause, cross = before**2 * events * (at_risk - events) / at_risk**3, before * events / at_risk**2
    variance = (
        incidence**2 * np.cumsum(any_cause)
        - 2 * incidence * np.cumsum(any_cause * incidence + cross, axis=1)
        + np.cumsum(any_cause * incidence**2 + this_cause + 2 * cross * incidence, axis=1)
    )
    return incidence, np.sqrt(variance.clip(0))


def _cluster_inflation(causes: list[EventModel], complete: CompleteData, t: Array) -> Array:
    """(cause, time) the cluster-robust standard error over that for independent subjects, and at least one."""
    batch, times = complete.batch, np.unique(np.quantile(t, np.linspace(0, 1, _DESIGN_TIMES), method="nearest"))
    names, group = [event.name for event in causes], np.zeros(batch.size, np.intp)
    robust, plain = (
        cumulative_incidence(batch, names, group, 1, times.tolist(), cluster)[1][:, 0, :, 0]
        for cluster in (complete.model.clusters(batch)[0], None)
    )
    return np.array(
        [np.interp(t, times, ratio) for ratio in np.fmax(robust / np.where(plain > 1e-10, plain, np.nan), 1)]
    )


def _limits(incidence: Array, se: Array, level: float) -> tuple[Array, Array]:
    """Symmetric in log(-log(1 - incidence))."""
    rest = np.clip(1 - incidence, 1e-12, 1 - 1e-12)
    factor = np.exp(np.minimum(ndtri(0.5 + level / 2) * se / (rest * -np.log(rest)), 50))
    return np.minimum(1 - rest ** (1 / factor), incidence), np.maximum(1 - rest**factor, incidence)


def _fitted(causes: list[EventModel], complete: CompleteData, t: Array, at_entry: Rule | None) -> Array:
    """(cause, time) cumulative incidence, worked out on a grid that is fine where the events are."""
    shares, start, end = np.linspace(0, 1, _CELLS // 2 + 1), entries(complete.batch), complete.batch.end
    grid = np.union1d(np.quantile(t, shares, method="nearest"), t[0] + shares[:-1] * (t[-1] - t[0]))
    exposure = np.diff(np.clip(grid[:, None], start, end), axis=0)
    since = start if at_entry else 0 * start  # the time at which the effects have the distribution below
    first, pattern = _patterns(complete.batch, since)
    exposure = np.array([np.bincount(pattern, row) for row in exposure])
    hazards = np.zeros((len(causes), len(grid) - 1))
    b, weights = at_entry or prior(complete)
    width = max(event.baseline.time_points(POINTS[1]) for event in causes)
    for part in parts(end[first], len(weights) * max(width, len(grid))):
        subjects = first[part]
        at_nodes = replace(complete.take(subjects), b=pick(b, subjects))
        each = _marginal_hazards(causes, at_nodes, pick(weights, subjects), np.append(0, grid), since[subjects])
        hazards += np.where(exposure[:, part] > 0, each[:, 1:] * exposure[:, part], 0).sum(axis=-1)
    hazards /= np.maximum(exposure.sum(axis=1), 1e-300)
    lost = -np.diff(np.exp(-np.cumsum(np.append(0, hazards.sum(axis=0)))))
    gained = lost * hazards / np.maximum(hazards.sum(axis=0), 1e-300)
    return np.array([np.interp(t, grid, np.append(0, np.cumsum(row))) for row in gained])


def _patterns(batch: Batch, since: Array) -> tuple[Index, Index]:
    """One subject for each distinct set of covariates and times `since`, and each subject's set."""
    table = np.vstack([since, *batch.covariates.values(), *batch.covariates.attached.values()])
    _, first, pattern = np.unique(table, axis=1, return_index=True, return_inverse=True)
    return first, pattern


def _marginal_hazards(
    causes: list[EventModel], complete: CompleteData, weights: Array, grid: Array, since: Array
) -> Array:
    """(cause, cell, subject) averaged over the effects, given survival from `since` to the start of each cell."""
    times = np.repeat(grid[:, None], complete.batch.size, axis=1)
    each = np.array([increments(event, complete, times, POINTS[1]) for event in causes])
    each = np.nan_to_num(each, nan=1e100).clip(1e-100, 1e100)
    total = each.sum(axis=0)
    cumulative = np.concatenate([np.zeros_like(total[:1]), np.cumsum(total[:-1], axis=0)])
    if since.any():
        earlier = sum(increments(event, complete, np.array([0 * since, since]), POINTS[1]) for event in causes)
        cumulative = (cumulative - earlier).clip(0)
    alive = weights * np.exp(cumulative.min(axis=1, keepdims=True) - cumulative)
    lost = (alive * -np.expm1(-total) * each / total).sum(axis=2) / alive.sum(axis=1)
    return -np.log1p(-lost.sum(axis=0).clip(max=1 - 1e-12)) * lost / lost.sum(axis=0)
