"""All the diagnostics of one fit."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import Check
from jmsim.diagnostics.checks import EVENTS, FEWEST_SUBJECTS, check
from jmsim.diagnostics.effects import Given, at_posterior_draws, at_posterior_mean
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.survival import Comparison, compare
from jmsim.models.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array
from jmsim.prediction.shared_effects import SharedEffects


@dataclass(frozen=True)
class Findings:
    markers: dict[str, MarkerResiduals]
    events: dict[str, EventResiduals]
    effects: dict[str, tuple[Array, float]]  # posterior means by subject or cluster, and the fitted SD
    survival: list[Comparison]
    checks: list[Check]
    notes: list[str]  # what was left out, and why
    clustered: bool
    level: float


def examine(fitted: SharedEffects, batch: Batch, imputations: int, level: float, seed: int) -> Findings:
    """`batch` is the one data set that was fitted."""
    clustered = fitted.state.clusters is not None
    with np.errstate(all="ignore"):
        means, draws = at_posterior_mean(fitted, batch), None
        model = means.model
        if imputations and model.markers and model.events and batch.truncated:
            draws = at_posterior_draws(fitted, batch, fitted.draw(imputations, seed + 2))
        b = means.b[:, np.unique(model.clusters(batch), return_index=True)[1]] if clustered else means.b
        sds = np.linalg.norm(model.factor(means.theta[:, 0]), axis=1).tolist()
        effects = {effect.name: (row, sd) for effect, row, sd in zip(model.effects, b, sds, strict=True)}
        idle = [name for name, (row, sd) in effects.items() if row.std() <= 1e-4 * sd]
        return Findings(
            {marker.name: MarkerResiduals.of(marker, means, draws, seed) for marker in model.markers},
            {event.name: EventResiduals.of(event, means) for event in model.events},
            {name: found for name, found in effects.items() if name not in idle},
            list(compare(means, level)),
            [] if clustered or batch.size < FEWEST_SUBJECTS else check(fitted, batch, level, seed, idle),
            _notes(means, clustered) + [f"The variance of {name} is zero, so it is left out." for name in idle],
            clustered,
            level,
        )


def _notes(means: Given, clustered: bool) -> list[str]:
    batch, model, notes = means.batch, means.model, []
    if clustered:
        return [
            "No check is made, since their bands need independent subjects and a cluster's members are not. "
            "For that reason too the Kaplan-Meier interval is too narrow."
        ]
    if batch.size < FEWEST_SUBJECTS:
        return [f"No check is made, since their bands need at least {FEWEST_SUBJECTS} subjects."]
    for event in model.events:
        if batch.events[event.name].counts().sum() < 2 * EVENTS:
            notes.append(f"'{event.name}' is not checked, since that needs at least {2 * EVENTS} events.")
        elif isinstance(event.baseline, Steps):
            notes.append(f"The baseline of '{event.name}' is unspecified, so it has no shape to check.")
    if model.markers and model.events and batch.entry is not None:
        notes.append(
            "Those who lived to enter late are a selected group, so their marginal residuals and random "
            "effects need not average zero. The checks allow for this."
        )
    if model.markers and not model.events:
        notes.append("The fit has no model of dropout, so no measurement is imputed.")
    return notes
