"""One event's model alone, with each association's path taken as known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.markers.marker import screened
from jmsim.fitting.maximum_likelihood import maximum_likelihood
from jmsim.fitting.model_fit import ModelFit
from jmsim.formula.formula import Association
from jmsim.likelihood.episodes import as_episodes
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.model.associations import CONSTANT, Feature
from jmsim.model.events.baselines.unspecified import Unspecified
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.trajectories import Given, Held, Trajectory, hidden
from jmsim.model.parameters import Values
from jmsim.numerics.arrays import Array
from jmsim.numerics.optimise.newton import maximise

Regression = tuple[tuple[EventModel, ...], Batch]
StandIn = tuple[Trajectory, Mapping[str, Array]]  # and the covariates that it reads


def associations(events: Sequence[EventModel]) -> dict[Association, Feature]:
    """Those with a marker, leaving out frailties."""
    names = {event.name for event in events}
    return {term: f for event in events for term, f in event.terms.features.items() if term.marker not in names}


def standing_in(
    events: Sequence[EventModel], batch: Batch, stand_in: Callable[[Association, Feature], StandIn]
) -> Regression:
    known, covariates = {}, dict(batch.covariates)
    for term, feature in associations(events).items():
        trajectory, attached = stand_in(term, feature)
        known[term] = Feature(trajectory)
        covariates |= attached
    terms = [replace(e.terms, features={t: known.get(t, f) for t, f in e.terms.features.items()}) for e in events]
    return tuple(replace(e, terms=own) for e, own in zip(events, terms, strict=True)), replace(
        batch, markers={}, covariates=covariates
    )


def following(events: Sequence[EventModel], batch: Batch, values: Values, hold: bool = False) -> Regression:
    """Associations follow the paths that `values` give each subject; with `hold`, in steps at the visits."""

    def path(term: Association, feature: Feature) -> StandIn:
        name, visits = hidden(term.text, "coefficients"), hidden(term.marker, "visits")
        attached = {
            name: np.array([np.broadcast_to(c, batch.datasets * batch.size) for c in feature.coefficients(values)])
        }
        if hold:
            return Held(Given(feature.trajectory, name), visits), attached | {
                visits: batch.markers[term.marker].schedule()
            }
        return Given(feature.trajectory, name), attached

    return standing_in(events, batch, path)


def fixed_at(events: Sequence[EventModel], batch: Batch, value: Callable[[Association, Feature], Array]) -> Regression:
    """Each association is one number (subject,) for the whole of follow-up."""

    def number(term: Association, feature: Feature) -> StandIn:
        name = hidden(term.text, "value")
        return Given(CONSTANT, name), {name: value(term, feature)[None]}

    return standing_in(events, batch, number)


def regress(event: EventModel, batch: Batch, efron: bool = True, near: ModelFit | None = None) -> ModelFit:
    """By the full likelihood, or the partial one if the baseline is unspecified; from `near` if given."""
    # With no random effects a flexible hazard need not be defined before entry, where nothing holds it down.
    model = JointModel(events=(replace(event, from_entry=event.baseline.form == "ph" and not event.closed),))
    start = np.zeros((model.size, batch.datasets)) if near is None else near.theta
    if isinstance(event.baseline, Unspecified):
        partial = PartialLikelihood(*as_episodes(event, batch), efron)
        fit = ModelFit.at(model, maximise(partial, start, tolerance=1e-10), np.zeros((0, batch.datasets * batch.size)))
        return screened(
            replace(fit, baselines={event.name: partial.breslow(fit.theta)} if batch.datasets == 1 else {}), batch
        )
    if near is None:
        rough, first = event.baseline.start(batch, event.follow_up(batch)), int(event.baseline.intercept)
        start[[0] * first + list(range(len(event.terms.columns), model.size))] = rough[:first] + rough[first:] * len(
            event.baselines
        )
    return screened(maximum_likelihood(model, batch, start), batch)
