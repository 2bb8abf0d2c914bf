"""The event model alone, with each association's path taken as known."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit
from jmsim.methods.marker_fit import screened
from jmsim.methods.maximum_likelihood import maximum_likelihood
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.columns import INTERCEPT, Column
from jmsim.models.event import EventModel
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Values
from jmsim.models.partial import PartialLikelihood
from jmsim.models.trajectories import Given, Held, Linear, Trajectory, hidden
from jmsim.numerics.arrays import Array
from jmsim.numerics.newton import maximise
from jmsim.spec.formula import Association

Regression = tuple[EventModel, Batch]


def following(event: EventModel, batch: Batch, values: Values, hold: bool = False) -> Regression:
    """Associations follow the paths that `values` give each subject; with `hold`, in steps at the visits."""
    subjects = batch.datasets * batch.size

    def known(term: Association) -> tuple[Trajectory, Mapping[str, Array]]:
        name, visits = hidden(term.marker, "coefficients"), hidden(term.marker, "visits")
        path: Trajectory = Given(event.features[term], name)
        attached = {name: np.array([np.broadcast_to(c, subjects) for c in values[term.marker]])}
        if hold:
            path, attached[visits] = Held(path, visits), batch.markers[term.marker].schedule()
        return path, attached

    return _replaced(event, batch, known)


def fixed_at(event: EventModel, batch: Batch, value: Callable[[Association], Array]) -> Regression:
    """Each association is one number (subject,) for the whole of follow-up."""

    def known(term: Association) -> tuple[Trajectory, Mapping[str, Array]]:
        name = hidden(term.text, "value")
        return Given(Linear((Column(INTERCEPT),)), name), {name: value(term)[None]}

    return _replaced(event, batch, known)


def regress(event: EventModel, batch: Batch, efron: bool = True, near: Array | None = None) -> Fit:
    """By the full likelihood, or the partial one if the baseline is unspecified; from `near` if given."""
    model, batch = JointModel(events=(event,)), replace(batch, markers={})
    start = np.zeros((model.size, batch.datasets)) if near is None else near
    if isinstance(event.baseline, Unspecified):
        found = maximise(PartialLikelihood(event, batch, efron), start)
        return screened(Fit.at(model, found, np.zeros((0, batch.datasets * batch.size))), batch)
    if near is None:
        rough = event.baseline.start(batch, batch.events[event.name])
        start[[0] * event.baseline.intercept + list(range(len(event.columns), model.size))] = rough
    return screened(maximum_likelihood(model, batch, start), batch)


def _replaced(
    event: EventModel, batch: Batch, known: Callable[[Association], tuple[Trajectory, Mapping[str, Array]]]
) -> Regression:
    features, covariates = {}, dict(batch.covariates)
    for term in event.features:
        features[term], attached = known(term)
        covariates |= attached
    return replace(event, features=features), replace(batch, covariates=covariates)
