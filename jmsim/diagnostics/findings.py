"""All the diagnostics of one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import Check
from jmsim.diagnostics.checks import EVENTS, FEWEST_SUBJECTS, check
from jmsim.diagnostics.effects import Given, at_posterior_draws, at_posterior_mean
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.proportional import Proportionality, proportionality
from jmsim.diagnostics.regressions import CoxRegression
from jmsim.diagnostics.survival import Comparison, compare
from jmsim.errors import InputError
from jmsim.generate.resampling import untruncated
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.spec.model.event import Event

MAX_IMPUTED_VISITS = 16_000_000


@dataclass(frozen=True)
class Findings:
    level: float
    markers: dict[str, MarkerResiduals] = field(default_factory=dict)
    events: dict[str, EventResiduals] = field(default_factory=dict)
    # Posterior means by subject or cluster, and the fitted SD.
    effects: dict[str, tuple[Array, float]] = field(default_factory=dict)
    survival: list[Comparison] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    proportionality: list[Proportionality] = field(default_factory=list)  # Each counts as one check.
    notes: list[str] = field(default_factory=list)  # what was left out, and why
    clustered: bool = False

    @property
    def count(self) -> int:
        return len(self.checks) + len(self.proportionality)

    def with_tests(self, tests: Sequence[Proportionality], notes: Sequence[str]) -> "Findings":
        """Its own checks must have left these their share of the chance of a flag."""
        judged = [test.judged((1 - self.level) / (len(self.checks) + len(tests))) for test in tests]
        return replace(self, proportionality=judged, notes=[*self.notes, *notes])


def proportional_hazards(
    regressions: Sequence[CoxRegression], events: Mapping[str, Event], efron: bool
) -> tuple[list[Proportionality], list[str]]:
    """The tests of the events that assume them of some term, and notes on these."""
    tests, notes = [], []
    for regression in (regression.within_risk_sets() for regression in regressions):
        event = events[name := regression.event.name]
        if event.form != "ph" or not len(regression.estimates):
            continue
        if test := proportionality(regression, event.terms, efron):
            tests.append(test)
            notes += [regression.note] if regression.note and regression.note not in notes else []
        else:
            notes.append(f"The events of '{name}' fall at too few times for a test of proportional hazards.")
    return tests, notes


def examine(fitted: SharedEffects, batch: Batch, imputations: int, level: float, seed: int, others: int) -> Findings:
    """`batch` is the one data set that was fitted. So many `others` will join its checks."""
    clustered = fitted.state.clusters is not None
    with np.errstate(all="ignore"):
        means, draws = at_posterior_mean(fitted, batch), None
        model = means.model
        if imputations and model.markers and model.events and batch.truncated:
            _check_imputations(imputations, batch)
            draws = at_posterior_draws(fitted, batch, fitted.draw(imputations, seed + 2))
        b = means.b[:, np.unique(model.clusters(batch), return_index=True)[1]] if clustered else means.b
        sds = np.linalg.norm(model.covariance_factor(means.theta[:, 0]), axis=1).tolist()
        effects = {effect.name: (row, sd) for effect, row, sd in zip(model.effects, b, sds, strict=True)}
        idle = [name for name, (row, sd) in effects.items() if row.std() <= 1e-4 * sd]
        return Findings(
            level,
            markers={marker.name: MarkerResiduals.of(marker, means, draws, seed) for marker in model.markers},
            events={event.name: EventResiduals.of(event, means) for event in model.events},
            effects={name: found for name, found in effects.items() if name not in idle},
            survival=list(compare(means, level)),
            checks=[] if clustered or batch.size < FEWEST_SUBJECTS else check(fitted, batch, level, seed, idle, others),
            notes=_notes(means, clustered) + [f"The variance of {name} is zero, so it is left out." for name in idle],
            clustered=clustered,
        )


def _check_imputations(imputations: int, batch: Batch) -> None:
    """Each imputation holds a copy of the data, with the visits that dropout prevented."""
    completed = untruncated(batch, batch.end, Streams(0, [(0,)], [batch.size]))
    each = max(int(data.counts().sum()) for data in completed.markers.values())
    if imputations * each > MAX_IMPUTED_VISITS:
        most = MAX_IMPUTED_VISITS // each
        problem = f"imputations x visits, with those after dropout, is over the limit of {MAX_IMPUTED_VISITS:,}"
        raise InputError(f"{problem}; use {f'at most {most}' if most > 1 else 0} imputations")


def _notes(means: Given, clustered: bool) -> list[str]:
    batch, model, notes = means.batch, means.model, []
    if clustered:
        return ["No check with a band is made, since bands need independent subjects and a cluster's members are not."]
    if batch.size < FEWEST_SUBJECTS:
        return [f"No check with a band is made, since bands need at least {FEWEST_SUBJECTS} subjects."]
    for event in model.events:
        if batch.events[event.name].counts().sum() < 2 * EVENTS:
            notes.append(f"'{event.name}' has no check with a band, since that needs at least {2 * EVENTS} events.")
        elif event.jumps:
            notes.append(f"The baseline of '{event.name}' is unspecified, so it has no shape to check.")
    if model.markers and model.events and batch.entry is not None:
        notes.append(
            "Those who lived to enter late are a selected group, so their marginal residuals and random "
            "effects need not average zero. The checks allow for this."
        )
    if model.markers and not model.events:
        notes.append("The fit has no model of dropout, so no measurement is imputed.")
    return notes
