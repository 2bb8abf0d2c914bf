"""Fitting a marker through a working linear mixed model: Lindstrom-Bates for curves, else PQL."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.covariates import Attachment
from jmsim.errors import InputError
from jmsim.fitting.markers.linear import fit_linear, linear_likelihood
from jmsim.fitting.maximum_likelihood import maximum_likelihood
from jmsim.fitting.model_fit import ModelFit, distance
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.model.component import Input
from jmsim.model.joint import JointModel
from jmsim.model.markers.families.gaussian import Gaussian, UnitGaussian
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.stand_ins import Tangent
from jmsim.model.markers.symmetry import relabel
from jmsim.numerics.arrays import Array, members
from jmsim.numerics.matrices import diagonal

_TOLERANCE = 1e-3  # standard errors by which one more round may move an estimate
_ROUNDS = 100
_UNDAMPED = 10  # rounds, after which the iteration is probably swinging and takes half steps


def check_linearisable(model: JointModel) -> None:
    for marker in model.markers:
        if marker.limit is not None:
            remedy = "use `jm`, or `mixed` without `linearise`"
            raise InputError(f"cannot linearise '{marker.name}', which has a limit of detection; {remedy}")


def working_marker(marker: MarkerModel, dispersion: bool) -> MarkerModel:
    """The Gaussian, linear stand-in. `dispersion` gives a count or binary marker a free sigma."""
    family = Gaussian() if dispersion or marker.family.normal else UnitGaussian()
    path = marker.trajectory
    return replace(
        marker,
        family=family,
        trials=None,
        limit=None,
        modelled=(),
        trajectory=path if path.linear else Tangent(path, _anchor(marker)),
    )


def working_batch(marker: MarkerModel, batch: Batch, coefficients: Array | None) -> Batch:
    """The stand-in's data near `coefficients` (coefficient, subject), or near the measurements themselves."""
    data, covariates = batch.markers[marker.name], batch.covariates
    if coefficients is not None:
        covariates = covariates.attaching({_anchor(marker): coefficients})
    if not marker.family.normal:
        observed = marker.observe(batch).observed
        if coefficients is None:
            m = marker.family.rough_predictor(observed)
        else:
            m = marker.linearise(batch, list(coefficients))[0]
        residual, weights = marker.family.working_response(m, observed)
        data = replace(data, y=(m + residual)[:, 0], weights=weights[:, 0])
    return replace(batch, markers={**batch.markers, marker.name: data}, covariates=covariates)


def first_round(model: JointModel, batch: Batch, dispersion: bool, near: Array | None = None) -> ModelFit:
    """The working model's fit at a rough start, which for a curve may be `near` (coefficient, dataset)."""
    (marker,) = model.markers
    working = replace(model, markers=(working_marker(marker, dispersion),))
    if marker.starts is None:
        return fit_linear(working, working_batch(marker, batch, None))
    near = _pooled(marker, batch) if near is None else near
    return fit_linear(working, working_batch(marker, batch, batch.broadcast(near)), near=near)


def fit_linearised(
    model: JointModel, batch: Batch, dispersion: bool, reml: bool = False, near: Array | None = None
) -> tuple[ModelFit, Array]:
    """The last working model's fit, and the anchors (coefficient, subject) that it is taken about."""
    (marker,) = model.markers
    fit = first_round(model, batch, dispersion, near)
    fixed = sum(c.parameter is not None for c in marker.coefficients)
    anchors, pending = _predict(model, fit, batch), np.flatnonzero(fit.ok)
    for round_ in range(_ROUNDS):
        if not len(pending):
            break
        data, subjects, old = batch.take(pending), members(pending, batch.size), fit.theta[:, pending]
        new = fit_linear(fit.model, working_batch(marker, data, anchors[:, subjects]), reml, old[:fixed], old)
        fit.put(pending, new := _runaway(new, old, fit.covariance[..., pending], fixed))
        step = _predict(model, new, data) - anchors[:, subjects]
        anchors[:, subjects] += step if round_ < _UNDAMPED else step / 2
        pending = pending[new.ok & ~(distance(new.theta, old, new.covariance) < _TOLERANCE)]
    if marker.starts is not None:
        fit = _typical(marker, batch, fit, anchors)
    if not marker.family.normal:
        fit.loglik[:] = np.nan  # that of a working response is no likelihood of the data
    return fit.failing(np.isin(np.arange(batch.datasets), pending), "not_converged"), anchors


def working_likelihood(fit: ModelFit, model: JointModel, batch: Batch, dispersion: bool, reml: bool) -> LogLikelihood:
    """That of the last working model of a fit of `model` by `fit_linearised`."""
    (marker,) = model.markers
    fit = replace(fit, model=replace(model, markers=(working_marker(marker, dispersion),)))
    return linear_likelihood(fit, working_batch(marker, batch, _predict(model, fit, batch)), reml)


def _runaway(new: ModelFit, theta: Array, covariance: Array, fixed: int) -> ModelFit:
    """A coefficient on its way to infinity seems to settle, because its standard error grows even faster."""
    growth = (diagonal(new.covariance) / diagonal(covariance))[:fixed]
    lost = new.ok & (growth.max(axis=0) > 1.5) & (distance(new.theta, theta, new.covariance) < 10 * _TOLERANCE)
    new.diagnostics["unidentified"][lost] = np.array(new.model.labels)[growth.argmax(axis=0)[lost]]
    return new.failing(lost, "unidentified")


def _typical(marker: MarkerModel, batch: Batch, fit: ModelFit, anchors: Array) -> ModelFit:
    """A linearisation can settle where a few subjects carry all that it knows of a parameter, while the
    population's own curve no longer responds to it, as with a decay that is over before the second visit."""
    points = anchors, batch.broadcast(fit.theta[: len(anchors)])
    individual, typical = (batch.total(diagonal(marker.squares(batch, list(at)).xx)) for at in points)
    lost = fit.ok & (typical < 0.01 * individual).any(axis=0)
    fit.diagnostics["unidentified"][lost] = np.array(fit.model.labels)[(typical / individual).argmin(axis=0)[lost]]
    return fit.failing(lost, "unidentified")


def _anchor(marker: MarkerModel) -> Attachment:
    return Attachment("coefficients about which it is linearised", marker.name)


def _predict(model: JointModel, fit: ModelFit, batch: Batch) -> Array:
    """(coefficient, subject) at the posterior modes."""
    (marker,) = model.markers
    if marker.starts is not None and model.effects and fit.model.size == model.size:
        # The working model's prediction is one unguarded step towards the mode, and can overshoot.
        fit = replace(fit, u=Posterior(model, batch, batch.broadcast(fit.usable_theta), fit.u, 1).at_mode(1e-6).u)
    return np.array(fit.values(batch)[marker.name][: len(marker.coefficients)])


def _pooled(marker: MarkerModel, batch: Batch) -> Array:
    """(coefficient, dataset) of one curve through everybody, or the user's starts if there is none."""
    starts = np.repeat(np.array(marker.starts)[:, None], batch.datasets, axis=1)
    common = replace(marker, coefficients=tuple(Input(c.parameter) for c in marker.coefficients))
    start = np.vstack([starts, np.zeros((len(common.inputs) - len(starts), batch.datasets))])
    if marker.family.normal:
        squares = batch.total(marker.squares(batch, list(starts[:, :1])).rr)
        start[-1] = 0.5 * np.log(squares / batch.total(batch.markers[marker.name].counts()))
    fit = maximum_likelihood(JointModel((common,)), batch, start)
    return np.where(fit.ok, relabel(marker, fit.theta[: len(starts)]), starts)
