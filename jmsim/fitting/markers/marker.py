"""The marker model alone: the first step of every method but `naive` and `oracle`."""

from dataclasses import replace
from functools import partial

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.correlations import with_correlations
from jmsim.fitting.markers.linear import fit_linear, linear_likelihood
from jmsim.fitting.markers.linearised import first_round, fit_linearised, working_likelihood
from jmsim.fitting.maximum_likelihood import likelihood_for_profiles, maximum_likelihood
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.fitting.results.variance_intervals import with_subject_intervals
from jmsim.likelihood.marginal.rules import MAX_EFFECTS
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.symmetry import relabel, swaps
from jmsim.numerics.arrays import Array


def check_effects(model: JointModel, limit: int = MAX_EFFECTS) -> None:
    if len(model.effects) > limit:
        raise InputError(f"integrates at most {limit} random effects, not {len(model.effects)}; drop some")


def check_marker_fit(model: JointModel, reml: bool, lindstrom_bates: bool) -> None:
    """`lindstrom_bates` is whether a Gaussian curve is fitted that way."""
    direct = all(m.linear_gaussian or (lindstrom_bates and _linearised(m)) for m in model.markers)
    if reml and model.has_correlated_markers:
        raise InputError("needs uncorrelated markers; list each by itself in `correlated`, or remove it", ("reml",))
    if reml and not direct:
        raise InputError("needs a Gaussian marker, or a linearised fit; remove it", ("reml",))
    if model.has_correlated_markers or not direct:
        check_effects(model)


def _linearised(marker: MarkerModel) -> bool:
    """Whether it is a curve whose working model has the same parameters."""
    return not marker.trajectory.linear and (marker.family.least_squares or not marker.family.parameters)


def likelihood_cost(model: JointModel) -> float:
    """Very roughly, seconds a subject to maximise the marginal likelihood."""
    effects = len(model.effects)
    others = sum(item.effect is not None for m in model.markers if not m.linear_gaussian for item in m.inputs)
    dimensions = min(effects, others + 2 * len(model.events))
    return 2e-6 * 3 ** min(dimensions, 7) * (6 if others else 1) + 3e-7 * effects**3 * (dimensions < effects)


def marker_cost(model: JointModel) -> float:
    """Very roughly, seconds a subject for `fit_marker`."""
    costs = [
        5e-7 if m.linear_gaussian else 2e-6 * 5 ** min(len(model.effects), 4) if m.trajectory.linear else 1e-4
        for m in model.markers
    ]
    return sum(costs) + model.has_correlated_markers * likelihood_cost(model)


def fit_marker(model: JointModel, batch: Batch, reml: bool = False, near: ModelFit | None = None) -> ModelFit:
    """Exact ML, but Lindstrom-Bates for a curve by itself. `near` is a fit to similar data."""
    if model.has_correlated_markers:
        return fit_exact(model, batch, near)
    if len(model.markers) > 1:
        return assemble(model, [fit_marker(model.only([marker]), batch, reml) for marker in model.markers])
    (marker,) = model.markers
    fixed = None if near is None else near.theta[: sum(c.parameter is not None for c in marker.coefficients)]
    if marker.linear_gaussian:
        return screened(fit_linear(model, batch, reml, fixed), batch)
    if _linearised(marker):
        return screened(replace(fit_linearised(model, batch, False, reml, fixed)[0], model=model), batch)
    return fit_exact(model, batch, near)


def with_marker_intervals(fit: ModelFit, batch: Batch, reml: bool, level: float | None) -> ModelFit:
    """A fit by `fit_marker`, with intervals from the likelihood that it maximised."""
    model, limits = fit.model, dict[str, Array]()
    for part in [fit] if model.has_correlated_markers else [fit.part(model.only([marker])) for marker in model.markers]:
        marker, likelihood = part.model.markers[0], partial(likelihood_for_profiles)
        if marker.linear_gaussian and not model.has_correlated_markers:
            likelihood = partial(linear_likelihood, reml=reml)
        elif _linearised(marker) and not model.has_correlated_markers:
            likelihood = partial(_lindstrom_bates_likelihood, reml=reml)
        limits |= with_subject_intervals(part, batch, level, likelihood).limits
    return replace(fit, limits=limits)


def _lindstrom_bates_likelihood(fit: ModelFit, batch: Batch, reml: bool) -> LogLikelihood:
    return working_likelihood(fit, fit.model, batch, False, reml)


def fit_exact(model: JointModel, batch: Batch, near: ModelFit | None = None, nodes: int | None = None) -> ModelFit:
    start = near or rough_marker_fit(model, batch)
    fit = maximum_likelihood(model, batch, start.usable_theta, None if near else start.u, nodes)
    return screened(inheriting(fit, start), batch)


def rough_marker_fit(model: JointModel, batch: Batch) -> ModelFit:
    """Cheap, and good enough to start exact ML from. What a working model lacks starts at zero on its stored scale."""
    if len(model.markers) > 1:
        separate = [fit_marker(model.only([marker]), batch) for marker in model.markers]
        return with_correlations(assemble(model, separate), batch)
    if model.markers[0].trajectory.linear:
        return assemble(model, [first_round(model, batch, dispersion=False)])
    fit = fit_linearised(model, batch, dispersion=False)[0]
    # Wherever the iteration ended, the exact likelihood can judge for itself.
    return assemble(model, [fit]).failing(np.isfinite(fit.theta.sum(axis=0)), "ok")


def inheriting(fit: ModelFit, start: ModelFit) -> ModelFit:
    """A fit whose start failed takes the start's status, which knows the cause."""
    named = np.where(start.ok, fit.diagnostics["unidentified"], start.diagnostics["unidentified"])
    return replace(fit, diagnostics=fit.diagnostics | {"unidentified": named}).failing(~start.ok, start.status)


def screened(fit: ModelFit, batch: Batch) -> ModelFit:
    """With the statuses that say more than an optimiser can."""
    for marker in fit.model.markers:
        rows = [fit.model.parameters.index(c.parameter) for c in marker.coefficients if c.parameter]
        if swaps(marker):
            fit = fit.failing(
                fit.ok & (relabel(marker, fit.theta[rows]) != fit.theta[rows]).any(axis=0), "labels_swapped"
            )
        fit = fit.failing(batch.total(batch.markers[marker.name].counts()) <= len(rows), "no_measurements")
    for event in fit.model.events:
        fit = _with_events(fit, event, batch)
    return fit


def _with_events(fit: ModelFit, event: EventModel, batch: Batch) -> ModelFit:
    counts = batch.events[event.name].counts()
    for name, stratum in zip(event.baselines, event.strata if event.baseline.parameters else (), strict=False):
        empty = batch.total(counts * stratum.weight(batch.covariates)) == 0
        named = np.where(empty, f"{name}.{event.baseline.parameters[0].name}", fit.diagnostics["unidentified"])
        fit = replace(fit, diagnostics=fit.diagnostics | {"unidentified": named}).failing(empty, "unidentified")
    # So few events can all but separate, and then give a maximum that is finite and absurd.
    total = batch.total(counts)
    return fit.failing(total <= len(event.inputs), "few_events").failing(total == 0, "no_events")
