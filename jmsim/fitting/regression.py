"""One event's model alone, with each association's path taken as known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.covariates import Attachment
from jmsim.fitting.markers.marker import screened
from jmsim.fitting.maximum_likelihood import maximum_likelihood
from jmsim.fitting.model_fit import ModelFit
from jmsim.formula.factors import Association
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.model.associations import Feature
from jmsim.model.component import Values
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.stand_ins import Held, KnownTrajectory
from jmsim.model.markers.trajectories import CONSTANT, Trajectory
from jmsim.numerics.arrays import Array
from jmsim.numerics.optimise.newton import maximise

Regression = tuple[tuple[EventModel, ...], Batch]
StandIn = tuple[Trajectory, Mapping[Attachment, Array]]  # and what it reads


def associations(events: Sequence[EventModel]) -> dict[Association, Feature]:
    """Those with a marker, leaving out frailties."""
    names = {event.name for event in events}
    return {term: f for event in events for term, f in event.terms.features.items() if term.marker not in names}


def standing_in(
    events: Sequence[EventModel], batch: Batch, stand_in: Callable[[Association, Feature], StandIn]
) -> Regression:
    """The events with a known path in each association's place, and the data with what those paths read."""
    known, covariates = {}, batch.covariates
    for term, feature in associations(events).items():
        trajectory, attached = stand_in(term, feature)
        known[term], covariates = Feature(trajectory), covariates.attaching(attached)

    def with_known_paths(event: EventModel) -> EventModel:
        features = {term: known.get(term, feature) for term, feature in event.terms.features.items()}
        return replace(event, terms=replace(event.terms, features=features))

    return tuple(map(with_known_paths, events)), replace(batch, markers={}, covariates=covariates)


def following(events: Sequence[EventModel], batch: Batch, values: Values, hold: bool = False) -> Regression:
    """Associations follow the paths that `values` give each subject; with `hold`, in steps at the visits."""

    def path(term: Association, feature: Feature) -> StandIn:
        key, visits = Attachment("coefficients", term.text), Attachment("visits", term.marker)
        attached = {key: np.array([np.broadcast_to(c, batch.subjects) for c in feature.coefficients(values)])}
        if not hold:
            return KnownTrajectory(feature.trajectory, key), attached
        return Held(KnownTrajectory(feature.trajectory, key), visits), attached | {
            visits: batch.markers[term.marker].schedule()
        }

    return standing_in(events, batch, path)


def fixed_at(events: Sequence[EventModel], batch: Batch, value: Callable[[Association, Feature], Array]) -> Regression:
    """Each association is one number (subject,) for the whole of follow-up."""

    def number(term: Association, feature: Feature) -> StandIn:
        key = Attachment("value", term.text)
        return KnownTrajectory(CONSTANT, key), {key: value(term, feature)[None]}

    return standing_in(events, batch, number)


def regress(event: EventModel, batch: Batch, efron: bool = True, near: ModelFit | None = None) -> ModelFit:
    """By the full likelihood, or the partial one if the baseline is unspecified; from `near` if given."""
    model = JointModel(events=(event,))
    start = np.zeros((model.size, batch.datasets)) if near is None else near.theta
    if event.baseline.unspecified:
        partial = PartialLikelihood(event, batch, efron)
        fit = ModelFit.at(model, maximise(partial, start, tolerance=1e-10), np.zeros((0, batch.subjects)))
        baselines = {event.name: partial.breslow(fit.theta)} if batch.datasets == 1 else {}
        return screened(replace(fit, baselines=baselines), batch)
    # With no random effects a flexible hazard need not be defined before entry, where nothing holds it down.
    batch = batch.at_risk_from_entry()
    if near is None:
        rough, intercepts = event.baseline.starting_values(batch, event.follow_up(batch)), int(event.baseline.intercept)
        rows = [0] * intercepts + list(range(len(event.terms.columns), model.size))
        start[rows] = rough[:intercepts] + rough[intercepts:] * len(event.baselines)
    return screened(maximum_likelihood(model, batch, start), batch)
