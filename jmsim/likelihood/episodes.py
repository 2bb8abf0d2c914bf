"""Follow-up cut where its terms step, so that Cox regression on them costs a sort and not subjects x events."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.formula.expression import Expression
from jmsim.model.columns.column import Column
from jmsim.model.columns.factors import Factor
from jmsim.model.events.event import EventModel
from jmsim.model.markers.trajectories import hidden
from jmsim.model.terms import Terms

_MOST_STEPS = 100  # of any one subject, since all are padded to as many


def as_episodes(event: EventModel, batch: Batch) -> tuple[EventModel, Batch]:
    """The same partial likelihood with time_constant terms and a subject for each episode, if the terms only step."""
    edges = event.edges(batch.covariates, len(batch.end)) if event.terms.stepwise and not event.recurrent else None
    if edges is None or len(edges) > _MOST_STEPS:
        return event, batch
    follow_up, entry = batch.events[event.name], np.zeros(len(batch.end)) if batch.entry is None else batch.entry
    cuts = np.vstack([entry, np.sort(edges, axis=0).clip(entry, follow_up.time), follow_up.time])
    start, stop = cuts[:-1], cuts[1:]  # an empty episode is never at risk
    terms = event.terms.each(stop[:, None], batch.covariates)({})
    values = {hidden(c.name, "steps"): term.evaluate() for c, term in zip(event.terms.columns, terms, strict=True)}
    columns = tuple(
        Column(c.name, (Factor(Expression.named(name)),)) for c, name in zip(event.terms.columns, values, strict=True)
    )
    values |= {name: batch.covariates[name] for name in event.stratified_by}
    # In each data set those that are not empty come first, and as few of the rest as keep the sizes equal.
    empty = (start == stop).T.reshape(batch.datasets, -1)
    kept = np.argsort(empty, axis=1, kind="stable")[:, : max(1, (~empty).sum(axis=1).max())]
    subject, step = np.divmod((kept + np.arange(0, empty.size, empty.shape[1])[:, None]).ravel(), len(stop))
    places = step * len(batch.end) + subject
    covariates = {name: np.broadcast_to(x, stop[:, None].shape).take(places) for name, x in values.items()}
    observed = follow_up.observed & (start < stop) & (stop == follow_up.time)
    events = {event.name: FollowUp(stop.take(places), observed.take(places))}
    episodes = Batch(batch.datasets, kept.shape[1], {}, events, covariates, entry=start.take(places))
    return replace(event, terms=Terms(columns, {})), episodes
