"""The highest maximum of a joint likelihood: where to start, and when to start again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.joint.starting_values import with_start
from jmsim.fitting.joint.weak_associations import mirrored, runaways_from, without_runaways
from jmsim.fitting.markers.correlations import with_correlations
from jmsim.fitting.markers.marker import inheriting, screened
from jmsim.fitting.maximum_likelihood import maximum_likelihood
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.regression import following, regress
from jmsim.model.joint import JointModel
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index

_HIGHER = 0.01  # in the log-likelihood, short of which two searches have reached the same maximum


def highest_maximum(
    model: JointModel, batch: Batch, markers: ModelFit | None, nodes: int | None, given: Mapping[str, float] | None
) -> ModelFit:
    """From the two-stage fit; again where that fails or a second maximum is likely; and from a `given` start."""
    start = _two_stage(model, batch, markers and with_correlations(markers, batch), associations=True)
    fit = _maximum_from(start, batch, nodes)

    def try_from(datasets: Index, other: ModelFit) -> None:
        nonlocal fit
        again = _maximum_from(other, batch.take(datasets), nodes)
        better = np.flatnonzero(again.ok & ~(fit.ok[datasets] & (again.loglik < fit.loglik[datasets] + _HIGHER)))
        if batch.datasets == 1 and len(better):
            fit = again
        else:
            fit.put(datasets[better], again.take(better))

    failed = np.flatnonzero(fit.without_maximum & (markers.ok if markers else False))
    if markers and len(failed):
        try_from(failed, _two_stage(model, batch.take(failed), _off_zero(markers.take(failed)), associations=False))
    for event in model.events:
        datasets, theta = mirrored(fit, start, event, batch)
        if len(datasets):
            try_from(datasets, replace(start.take(datasets), theta=theta, u=fit.take(datasets).u))
    if given:
        try_from(np.arange(batch.datasets), replace(start, theta=with_start(model, start.theta, given)))
    return fit


def _two_stage(model: JointModel, batch: Batch, markers: ModelFit | None, associations: bool) -> ModelFit:
    """The fit of the markers alone, and of each event without its frailty; without `associations`, they are zero."""
    unknown = {event.name for event in model.events} | {marker.name for marker in model.markers if not associations}
    plain = tuple(replace(event, frailty=(), terms=event.terms.without(unknown)) for event in model.events)
    events, known = following(plain, batch, markers.values(batch)) if markers else (plain, batch)
    start = assemble(model, [*(regress(event, known, efron=False) for event in events), *filter(None, [markers])])
    for row, value in _frailties_and_selections(model, batch).items():
        start.theta[row] = value
    return start


def _maximum_from(start: ModelFit, batch: Batch, nodes: int | None) -> ModelFit:
    model, theta = start.model, start.usable_theta
    runaways = runaways_from(start, batch)
    if start.baselines:  # subjects who are evaluated together then meet about the same jumps
        order = np.argsort(batch.end, kind="stable")
        fit = maximum_likelihood(
            model.with_baselines(start.baselines),
            batch.subset(order, 1, batch.size),
            theta,
            start.u[:, order],
            nodes,
            runaways,
        )
        fit = replace(fit, u=fit.u[:, np.argsort(order)])
    else:
        fit = maximum_likelihood(model, batch, theta, start.u, nodes, runaways)
    return without_runaways(screened(inheriting(replace(fit, model=model), start), batch), batch)


def _off_zero(markers: ModelFit) -> ModelFit:
    """With L off zero. Markers alone may show no variation between subjects where their events do."""
    theta, model = markers.theta.copy(), markers.model
    for place in (place for place, (j, k) in enumerate(model.loadings, len(model.parameters)) if j == k):
        theta[place] += np.copysign(np.sqrt(markers.covariance[place, place]), theta[place])
    return replace(markers, theta=theta)


def _frailties_and_selections(model: JointModel, batch: Batch) -> dict[int, Array]:
    """By place in theta: the selection models' intercepts, and frailties that move a log hazard by a half."""
    named = {name: value for selection in model.selections for name, value in selection.start(batch).items()}
    starts = {model.labels.index(name): value for name, value in named.items() if name in model.labels}
    for event in model.events:
        end = batch.events[event.name].stop
        for effect, column in zip(
            event.frailties, Terms(event.frailty, {}).each(end, batch.covariates)({}), strict=True
        ):
            j, squares = model.effects.index(effect), batch.total(np.ravel(column.evaluate()) ** 2)
            starts[len(model.parameters) + model.loadings.index((j, j))] = 0.5 * np.sqrt(batch.size / squares)
    return starts
