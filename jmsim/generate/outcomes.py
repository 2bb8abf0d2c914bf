"""Random effects, events and measurements, for subjects whose covariates and visits are settled."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.errors import InputError
from jmsim.generate.departures import Distortions, Visits, standardised
from jmsim.generate.events import SubjectHazards, event_times
from jmsim.model.component import Values
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.families.base import MEAN
from jmsim.model.markers.families.gaussian import SIGMA
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.selection import Selection
from jmsim.numerics.arrays import Array, pick
from jmsim.numerics.matrices import act
from jmsim.numerics.streams import Streams
from jmsim.spec.design.design import MAX_MEASUREMENTS

ATTEMPTS = 5000  # to draw a subject who lives to enter
_REFUSALS = 20_000  # in a row, after which nobody is going to live to enter
_RECURRENCES = 100_000


@dataclass(frozen=True)
class Cohort:
    """The subjects of a batch before anything has happened to them."""

    model: JointModel
    theta: Array  # (parameter, subject), or (parameter, 1) for all
    plan: Batch  # covariates and planned visits; its measured values and follow-up are not read
    streams: Streams
    distortions: Distortions = field(default_factory=Distortions)

    @cached_property
    def _draws(self) -> tuple[Array, Array]:
        """Standardised effects (effect, subject), and a unit exponential (event, subject) for each terminal event.

        With delayed entry, whoever would not have lived to enter is replaced by another with their covariates.
        """
        u, exponentials = self._draw(self.streams, "")
        waiting = np.arange(0) if self.plan.entry is None else np.flatnonzero(self.plan.entry > 0)
        refused = 0
        for attempt in range(1, ATTEMPTS):
            if self.plan.entry is None or not len(waiting):
                return u, exponentials
            entry, early = self.plan.entry[waiting], np.zeros(len(waiting), bool)
            theta = pick(self.theta, waiting)
            covariates = self.plan.covariates.take(waiting)
            values = self.model.values(theta, act(self.model.covariance_factor(theta), u[:, waiting]))
            for event, exponential in zip(self._terminal_events, exponentials[:, waiting], strict=True):
                early |= np.isfinite(
                    event_times(SubjectHazards(event, values, covariates), exponential, entry, entry, "exact")
                )
            refused = refused + len(waiting) if early.all() else 0
            if refused > _REFUSALS:
                break
            if len(waiting := waiting[early]):
                streams = self.streams.resized(np.bincount(waiting, minlength=u.shape[-1]).astype(float))
                u[:, waiting], exponentials[:, waiting] = self._draw(streams, f" {attempt}")
        problem = "some subjects have next to no chance of living to enter"
        raise InputError(f"{problem}; let them enter earlier", ("design", "entry"))

    @cached_property
    def values(self) -> Values:
        return self.model.values(self.theta, act(self.model.covariance_factor(self.theta), self._draws[0]))

    def event_times(self, typical: Array, limit: Array, sampler: str = "exact") -> Array:
        """(terminal event, subject) when each would come if nothing else did, up to `limit`."""
        times = np.empty((len(self._terminal_events), len(limit)))
        for row, event, exponential in zip(times, self._terminal_events, self._draws[1], strict=True):
            row[:] = event_times(
                SubjectHazards(event, self.values, self.plan.covariates), exponential, typical, limit, sampler
            )
        # Rounding in a root must not put an event before the entry that it is known to follow.
        return times if self.plan.entry is None else np.maximum(times, self.plan.entry * (1 + 1e-9))

    def observe(self, times: Array, censoring: Array) -> Batch:
        """The data, when follow-up ends at the first event or at `censoring` (subject,)."""
        end, rows = np.minimum(times.min(axis=0, initial=np.inf), censoring), iter(times)
        events = {
            event.name: self._recur(number, event, end) if event.recurrent else FollowUp(end, next(rows) == end)
            for number, event in enumerate(self.model.events)
        }
        markers = {marker.name: self._measure(n, marker, end) for n, marker in enumerate(self.model.markers)}
        for number, selection in enumerate(self.model.selections):
            markers[selection.marker.name] = self._miss(number, selection, markers[selection.marker.name])
        return replace(self.plan, markers=markers, events=events)

    @property
    def _terminal_events(self) -> list[EventModel]:
        return [event for event in self.model.events if not event.recurrent]

    def _draw(self, streams: Streams, attempt: str) -> tuple[Array, Array]:
        u = standardised(self.distortions.spec.effects, streams, f"effects{attempt}", len(self.model.effects))
        rows = [streams.exponential(f"event {number}{attempt}") for number in range(len(self._terminal_events))]
        return u, np.array(rows).reshape(len(rows), u.shape[-1])

    def _recur(self, number: int, event: EventModel, end: Array) -> FollowUp:
        """A Poisson number of recurrences, each at a uniform share of the subject's cumulative hazard."""
        never = FollowUp(end, np.zeros(len(end), bool))
        whole = replace(self.plan, events={event.name: never}, entry=None)
        total = -np.ravel(event.bind(whole, self.values, 32)(self.values))
        if not total.max() < _RECURRENCES:
            problem = f"some subjects would have over {_RECURRENCES:,} recurrences; lower the rate or the frailty"
            raise InputError(problem, ("truth", event.name))
        if self.plan.total(total).max() > MAX_MEASUREMENTS:
            problem = f"a data set would have over {MAX_MEASUREMENTS:,} recurrences; lower the rate or N"
            raise InputError(problem, ("truth", event.name))
        counts = self.streams.draw(f"recurrences {number}", lambda rng, run: rng.poisson(total[run]).astype(float))
        subject = np.repeat(np.arange(len(end)), counts.astype(np.intp))
        shares = 1 - self.streams.resized(counts).uniform(f"recurrence times {number}")
        subjects = SubjectHazards(event, self.values, self.plan.covariates).take(subject)
        t = np.minimum(
            event_times(subjects, shares * total[subject], shares * end[subject], end[subject], "exact"), end[subject]
        )
        seen = t > (0.0 if self.plan.entry is None else self.plan.entry[subject])
        return replace(
            never, recurrences=Measurements.from_rows(len(end), subject[seen], t[seen], np.ones(seen.sum()), {})
        )

    def _miss(self, number: int, selection: Selection, due: Measurements) -> Measurements:
        values = {name: [due.broadcast(value) for value in inputs] for name, inputs in self.values.items()}
        probit = np.broadcast_to(selection.probit(due, self.plan)(values).evaluate(), due.y[:, None].shape)[:, 0]
        seen, missed = np.broadcast_to(due.seen, due.y.shape), np.zeros(due.y.shape, bool)
        missed.T[seen.T] = self.streams.resized(due.counts()).normal(f"selection {number}") < probit.T[seen.T]
        return replace(due, seen=seen & ~missed, missed=replace(due, y=np.zeros(due.y.shape), seen=missed))

    def visits(self, marker: MarkerModel) -> Visits:
        planned = self.plan.markers[marker.name]
        return Visits(planned, self._predictors(marker)[MEAN], self.plan.covariates, self.plan.levels)

    def _predictors(self, marker: MarkerModel) -> dict[str, Array]:
        """The family's true predictors at the planned visits, each (visit, strip)."""
        planned, visits = self.plan.markers[marker.name], marker.observe(self.plan)
        eta = marker.bind_predictors(visits)({marker.name: [planned.broadcast(x) for x in self.values[marker.name]]})
        shape = visits.observed.y.shape
        # What is the same at every visit stays one row, since a draw takes its exponential.
        return {
            name: np.broadcast_to(x.evaluate(), shape if name == MEAN or not x.is_constant else (1, *shape[1:]))[:, 0]
            for name, x in eta.items()
        }

    def _measure(self, number: int, marker: MarkerModel, end: Array) -> Measurements:
        planned, observed, eta = (
            self.plan.markers[marker.name],
            marker.observe(self.plan).observed,
            self._predictors(marker),
        )
        visits, purpose = Visits(planned, eta[MEAN], self.plan.covariates, self.plan.levels), f"marker {number}"
        size = np.broadcast_to(observed.size, observed.y.shape)[:, 0]
        if self.distortions.of(marker.name).noisy:
            y = eta[MEAN] + np.exp(eta[SIGMA]) * self.distortions.errors(marker.name, visits, self.streams, purpose)
        elif planned.first is None and planned.seen.all():
            y = marker.family.draw(self.streams, purpose, eta, size)
        else:  # Draw for the visits alone, so that how a batch is padded cannot change anyone's data.
            held, y = visits.held.T, np.zeros(size.shape)
            eta = {name: np.broadcast_to(x, size.shape).T[held][None] for name, x in eta.items()}
            y.T[held] = marker.family.draw(self.streams.resized(planned.counts()), purpose, eta, size.T[held][None])[0]
        if observed.limit is not None:
            y = np.maximum(y[:, None], observed.limit)[:, 0]
        seen = self.distortions.attended(marker.name, visits, y, self.streams, purpose)
        seen = seen & (planned.t <= planned.broadcast(end)) if self.plan.truncated else seen
        return replace(planned, y=y, seen=seen, missed=None)
