"""Maximum likelihood for models whose events involve random effects, started from fits of their parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit, assemble
from jmsim.methods.marker_fit import inheriting, screened
from jmsim.methods.maximum_likelihood import marginal_likelihood, maximum_likelihood
from jmsim.methods.regression import Regression, following, regress
from jmsim.methods.runaway import without_runaways
from jmsim.methods.variance_intervals import with_subject_intervals
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.grouping import grouped, tie_rules, with_recorded_times
from jmsim.models.joint import JointModel
from jmsim.models.terms import Terms
from jmsim.numerics.arrays import Array


def unspecified(model: JointModel) -> bool:
    return any(isinstance(event.baseline, Unspecified) for event in model.events)


@dataclass(frozen=True)
class Settings:
    """Of a fit by the joint likelihood."""

    nodes: int | None = None  # a dimension; None chooses them for each subject
    ties: str | None = None  # None chooses by the data
    level: float | None = None  # of profile intervals; None leaves Wald's


def fit_events(
    model: JointModel, regression: Regression, efron: bool, near: Sequence[Fit] = (), level: float | None = None
) -> list[Fit]:
    """Each event by itself, or all together if there are frailties."""
    events, batch = regression
    if any(event.frailty for event in events):
        settings = Settings(ties=None if efron else "breslow", level=level)
        return [fit_joint(model.only(events=events), batch, None, settings)]
    fits = [regress(event, batch, efron, near[number] if near else None) for number, event in enumerate(events)]
    if batch.datasets == 1:
        fits[-1].diagnostics["ties"] = tie_rules(events, batch, "efron" if efron else "breslow")
    return fits


def fit_joint(model: JointModel, batch: Batch, markers: Fit | None, settings: Settings) -> Fit:
    """Start from a fit of the markers alone, and the two-stage fit of each event without its frailty."""
    rules = tie_rules(model.events, batch, settings.ties)
    if batch.datasets > 1 and (unspecified(model) or "grouped" in rules):  # Each has its own jumps or intervals.
        starts = [markers and markers.take(np.array([dataset])) for dataset in range(batch.datasets)]
        return Fit.join([fit_joint(model, *one, settings) for one in zip(batch.each(), starts, strict=True)])
    data, nodes = grouped(model.events, batch) if "grouped" in rules else batch, settings.nodes
    fit = _from_parts(model, data, markers, nodes, cautious=False)
    again = np.flatnonzero(np.isin(fit.status, ("not_converged", "unidentified")) & (markers.ok if markers else False))
    if markers and len(again):
        second = _from_parts(model, data.take(again), _spread_out(markers.take(again)), nodes, cautious=True)
        if batch.datasets == 1 and second.ok.all():
            fit = second
        else:
            fit.put(again[second.ok], second.take(np.flatnonzero(second.ok)))
    likelihood = partial(marginal_likelihood, nodes=nodes)
    fit = with_subject_intervals(without_runaways(fit, data), data, settings.level, likelihood)
    baselines = with_recorded_times(fit.baselines, batch) if "grouped" in rules else fit.baselines
    return replace(fit, baselines=baselines, diagnostics=fit.diagnostics | {"ties": rules})


def _spread_out(markers: Fit) -> Fit:
    """With L off zero. Markers alone may show no spread between subjects where their events do."""
    theta, model = markers.theta.copy(), markers.model
    for place in (place for place, (j, k) in enumerate(model.loadings, len(model.parameters)) if j == k):
        theta[place] += np.copysign(np.sqrt(markers.covariance[place, place]), theta[place])
    return replace(markers, theta=theta)


def _from_parts(model: JointModel, batch: Batch, markers: Fit | None, nodes: int | None, cautious: bool) -> Fit:
    """A `cautious` start has no associations at all."""
    unknown = {event.name for event in model.events} | {marker.name for marker in model.markers if cautious}
    plain = tuple(replace(event, frailty=(), terms=event.terms.without(unknown)) for event in model.events)
    events, known = following(plain, batch, markers.values(batch)) if markers else (plain, batch)
    start = assemble(model, [*(regress(event, known, efron=False) for event in events), *filter(None, [markers])])
    theta = start.usable_theta
    for name, value in _further_starts(model, batch).items():
        theta[name] = value
    if start.baselines:  # subjects who are evaluated together then meet about the same jumps
        order = np.argsort(batch.end, kind="stable")
        fit = maximum_likelihood(
            model.with_baselines(start.baselines), batch.subset(order, 1, batch.size), theta, start.u[:, order], nodes
        )
        fit = replace(fit, u=fit.u[:, np.argsort(order)])
    else:
        fit = maximum_likelihood(model, batch, theta, start.u, nodes)
    return screened(inheriting(replace(fit, model=model), start), batch)


def _further_starts(model: JointModel, batch: Batch) -> dict[int, Array]:
    """By place in theta: the selection models' intercepts, and frailties that move a log hazard by a half."""
    named = {name: value for selection in model.selections for name, value in selection.start(batch).items()}
    starts = {model.labels.index(name): value for name, value in named.items() if name in model.labels}
    for event in model.events:
        end = batch.events[event.name].time
        for effect, column in zip(
            event.frailties, Terms(event.frailty, {}).each(end, batch.covariates)({}), strict=True
        ):
            j, squares = model.effects.index(effect), batch.total(np.ravel(column.evaluate()) ** 2)
            starts[len(model.parameters) + model.loadings.index((j, j))] = 0.5 * np.sqrt(batch.size / squares)
    return starts
