"""The marker model alone: the first step of every method but `naive` and `oracle`."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.methods.fitted import Fit
from jmsim.methods.linear_fit import fit_linear
from jmsim.methods.linearised import first_round, fit_linearised
from jmsim.methods.maximum_likelihood import maximum_likelihood
from jmsim.models.families import Gaussian
from jmsim.models.joint import JointModel
from jmsim.models.likelihood import NODES
from jmsim.models.marker import MarkerModel
from jmsim.models.symmetry import relabel, swaps


def closed_form(marker: MarkerModel) -> bool:
    return isinstance(marker.family, Gaussian) and marker.trajectory.linear


def check_marker_fit(model: JointModel, reml: bool, exact: bool) -> None:
    """`exact` is whether the likelihood is to be integrated numerically."""
    if reml and exact:
        raise InputError("REML needs a Gaussian marker, or a linearised fit; remove it", ("reml",))
    if exact and len(model.effects) not in NODES:
        raise InputError(f"it takes at most {max(NODES)} random effects, not {len(model.effects)}; drop some")


def marker_cost(model: JointModel) -> float:
    """Very roughly, seconds a subject for `fit_marker`."""
    costs = [
        5e-7 if closed_form(m) else 2e-6 * 5 ** len(model.effects) if m.trajectory.linear else 1e-4
        for m in model.markers
    ]
    return sum(costs)


def fit_marker(model: JointModel, batch: Batch, reml: bool = False, near: Fit | None = None) -> Fit:
    """Exact ML for a linear predictor and Lindstrom-Bates for a curve. `near` is a fit to similar data."""
    (marker,) = model.markers
    fixed = None if near is None else near.theta[: sum(c.parameter is not None for c in marker.coefficients)]
    if closed_form(marker):
        return screened(fit_linear(model, batch, reml, fixed), batch)
    if marker.trajectory.linear:
        return fit_exact(model, batch, near)
    return screened(replace(fit_linearised(model, batch, False, reml, fixed)[0], model=model), batch)


def fit_exact(model: JointModel, batch: Batch, near: Fit | None = None, nodes: int | None = None) -> Fit:
    start = near or rough_marker_fit(model, batch)
    fit = maximum_likelihood(model, batch, start.usable_theta, None if near else start.u, nodes)
    return screened(inheriting(fit, start), batch)


def rough_marker_fit(model: JointModel, batch: Batch) -> Fit:
    """Cheap, and good enough to start exact ML from."""
    (marker,) = model.markers
    if not marker.trajectory.linear:
        fit = fit_linearised(model, batch, dispersion=False)[0]
        # An iteration that never settles is still swinging about a good start.
        return replace(fit, model=model).failing(np.isfinite(fit.theta.sum(axis=0)), "ok")
    return replace(first_round(model, batch, dispersion=False), model=model)


def inheriting(fit: Fit, start: Fit) -> Fit:
    """A fit whose start failed takes the start's status, which knows the cause."""
    named = np.where(start.ok, fit.diagnostics["unidentified"], start.diagnostics["unidentified"])
    return replace(fit, diagnostics=fit.diagnostics | {"unidentified": named}).failing(
        ~start.ok, start.status
    )


def screened(fit: Fit, batch: Batch) -> Fit:
    """With the statuses that say more than an optimiser can."""
    for marker in fit.model.markers:
        rows = [fit.model.parameters.index(c.parameter) for c in marker.coefficients if c.parameter]
        if swaps(marker):
            fit = fit.failing(
                fit.ok & (relabel(marker, fit.theta[rows]) != fit.theta[rows]).any(axis=0), "labels_swapped"
            )
        fit = fit.failing(batch.total(batch.markers[marker.name].counts()) <= len(rows), "no_measurements")
    for event in fit.model.events:
        fit = fit.failing(batch.total(batch.events[event.name].observed) == 0, "no_events")
    return fit
