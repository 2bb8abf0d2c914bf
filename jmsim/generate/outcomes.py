"""Random effects, events and measurements, for subjects whose covariates and visits are settled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.generate.events import Subjects, event_times
from jmsim.models.joint import JointModel
from jmsim.models.marker import MarkerModel
from jmsim.models.parameters import Values
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import act
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class Cohort:
    """The subjects of a batch before anything has happened to them."""

    model: JointModel
    theta: Array  # (parameter, subject), or (parameter, 1) for all
    plan: Batch  # covariates and planned visits; its measured values and follow-up are not read
    streams: Streams

    @cached_property
    def values(self) -> Values:
        u = self.streams.normal("effects", len(self.model.effects))
        return self.model.values(self.theta, act(self.model.factor(self.theta), u))

    def event_times(self, typical: Array, limit: Array, sampler: str = "exact") -> Array:
        """(event, subject) when each event would come if nothing else did; infinity if not by `limit`."""
        times = np.empty((len(self.model.events), len(limit)))
        for number, event in enumerate(self.model.events):
            subjects = Subjects(event, self.values, self.plan.covariates)
            exponential = self.streams.exponential(f"event {number}")
            times[number] = event_times(subjects, exponential, typical, limit, sampler)
        return times

    def observe(self, times: Array, censoring: Array) -> Batch:
        """The data, when follow-up ends at the first event or at `censoring` (subject,)."""
        end = np.minimum(times.min(axis=0, initial=np.inf), censoring)
        events = {
            event.name: FollowUp(end, time == end)
            for event, time in zip(self.model.events, times, strict=True)
        }
        markers = {marker.name: self._measure(n, marker, end) for n, marker in enumerate(self.model.markers)}
        return replace(self.plan, markers=markers, events=events)

    def _measure(self, number: int, marker: MarkerModel, end: Array) -> Measurements:
        planned, count = self.plan.markers[marker.name], len(marker.coefficients)
        t, context, offset, observed = marker.observe(self.plan)
        own = [planned.spread(value) for value in self.values[marker.name]]
        m = (marker.trajectory.bind(t, context)(own[:count]) + offset).evaluate()
        m, size = (np.broadcast_to(x, observed.y.shape)[:, 0] for x in (m, observed.size))
        purpose, dispersion = f"marker {number}", own[count:]
        if planned.first is None and planned.seen.all():
            y = marker.family.draw(self.streams, purpose, m, size, dispersion)
        else:  # Draw for the visits alone, so that how a batch is padded cannot change anyone's data.
            held, y = np.broadcast_to(planned.seen, m.shape).T, np.zeros(m.shape)
            m, size, *dispersion = (np.broadcast_to(x, m.shape).T[held][None] for x in (m, size, *dispersion))
            streams = self.streams.resized(planned.counts())
            y.T[held] = marker.family.draw(streams, purpose, m, size, dispersion)[0]
        seen = planned.seen & (planned.t <= planned.spread(end)) if self.plan.truncated else planned.seen
        return replace(planned, y=y, seen=seen)
