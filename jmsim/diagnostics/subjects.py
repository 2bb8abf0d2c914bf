"""Residuals and checks of a model of independent subjects, with normal random effects or none."""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.diagnostics.checks import EVENTS, FEWEST_UNITS, check
from jmsim.diagnostics.effects import CompleteData, at_posterior_draws, at_posterior_mean
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.findings import EffectEstimates, Findings
from jmsim.diagnostics.fitted import CheckOptions
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.survival import compare
from jmsim.errors import InputError
from jmsim.generate.resampling import untruncated
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.prediction.shared_effects import SharedEffects

MAX_IMPUTED_VISITS = 16_000_000


def examine_subjects(fitted: SharedEffects, batch: Batch, seed: int, options: CheckOptions) -> Findings:
    means, draws, level = at_posterior_mean(fitted, batch), None, options.level
    model, no_bands = means.model, options.no_bands or (too_few("subjects") if batch.size < FEWEST_UNITS else None)
    if options.imputations and model.markers and model.events and batch.truncated:
        _check_imputations(options.imputations, batch)
        draws = at_posterior_draws(fitted, batch, fitted.draw(options.imputations, seed + 2))
    effects = normal_effects(means, means.b)
    degenerate = [name for name, effect in effects.items() if effect.degenerate]
    return Findings(
        level,
        markers={marker.name: MarkerResiduals.of(marker, means, draws, seed) for marker in model.markers},
        events=event_residuals(means),
        survival=list(compare(means, level)),
        checks=[] if no_bands else check(fitted, batch, level, seed, degenerate, options.others),
        notes=[no_bands] if no_bands else [*event_notes(model, batch), *_marker_notes(model, batch)],
    ).with_effects(effects)


def event_residuals(complete: CompleteData) -> dict[str, EventResiduals]:
    return {event.name: EventResiduals.of(event, complete) for event in complete.model.events}


def normal_effects(complete: CompleteData, means: Array) -> dict[str, EffectEstimates]:
    """From posterior means (effect, unit)."""
    sds = np.linalg.norm(complete.model.covariance_factor(complete.theta[:, 0]), axis=1).tolist()
    return {e.name: EffectEstimates(row, sd) for e, row, sd in zip(complete.model.effects, means, sds, strict=True)}


def too_few(units: str) -> str:
    return f"No check with a band is made, since bands need at least {FEWEST_UNITS} {units}."


def event_notes(model: JointModel, batch: Batch) -> list[str]:
    """Why an event lacks some of its checks with bands."""
    notes = []
    for event in model.events:
        if batch.events[event.name].counts().sum() < 2 * EVENTS:
            notes.append(f"'{event.name}' has no check with a band, since that needs at least {2 * EVENTS} events.")
        elif event.jumps:
            notes.append(f"The baseline of '{event.name}' is unspecified, so it has no shape to check.")
    return notes


def _marker_notes(model: JointModel, batch: Batch) -> list[str]:
    if model.markers and not model.events:
        return ["The fit has no model of dropout, so no measurement is imputed."]
    if model.markers and batch.entry is not None:
        return [
            "Those who lived to enter late are a selected group, so their marginal residuals and random "
            "effects need not average zero. The checks allow for this."
        ]
    return []


def _check_imputations(imputations: int, batch: Batch) -> None:
    """Each imputation holds a copy of the data, with the visits that dropout prevented."""
    completed = untruncated(batch, batch.end, Streams(0, [(0,)], [batch.size]))
    each = max(int(data.counts().sum()) for data in completed.markers.values())
    if imputations * each > MAX_IMPUTED_VISITS:
        most = MAX_IMPUTED_VISITS // each
        problem = f"imputations x visits, with those after dropout, is over the limit of {MAX_IMPUTED_VISITS:,}"
        raise InputError(f"{problem}; use {f'at most {most}' if most > 1 else 0} imputations")
