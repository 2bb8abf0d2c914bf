"""A batch of data sets of equal size: replicates, bootstrap samples, or one real data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmsim.data.covariates import Columns, Covariates, Known
from jmsim.numerics.arrays import A, Array, Index, Mask, Selection, members, pick, select


@dataclass(frozen=True)
class Measurements:
    """One marker's measurements, in strips of equal length.

    A subject's visits fill one strip in time order. The rare subject with far more visits than the
    others continues on further strips, so that nobody else's arrays grow. Slots that are not `seen`
    hold finite values that count for nothing.
    """

    t: Array  # (visit, strip), or (visit, 1) when all share their visits
    y: Array  # (visit, strip)
    seen: Mask  # (visit, strip) or (visit, 1)
    columns: Columns = field(default_factory=dict)  # each (visit, strip): those of an offset, trials or a limit
    first: Index | None = None  # (subject + 1,) each subject's first strip; None for one strip each
    missed: "Measurements | None" = None  # visits that were due and not made, where a model explains them
    weights: Array | None = None  # (visit, strip) a working response's precisions, or a count's exposures

    @classmethod
    def from_rows(cls, subjects: int, subject: Index, t: Array, y: Array, columns: Columns) -> Self:
        """Pack rows given in any order; `subject` numbers their owners from 0."""
        order = np.lexsort((y, t, subject))
        owner = subject[order]
        counts = np.bincount(owner, minlength=subjects)
        width = max(1, min(int(counts.max()), int(np.ceil(2 * counts.mean()))))
        first = np.concatenate([[0], np.cumsum(np.maximum(1, -(-counts // width)))])
        rank = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        slots = rank % width, first[owner] + rank // width

        def pack(values: Array) -> Array:
            packed = np.full((width, first[-1]), values[order[0]] if len(order) else 0.0)
            packed[slots] = values[order]
            return packed

        seen = np.zeros((width, first[-1]), bool)
        seen[slots] = True
        packed = {name: pack(values) for name, values in columns.items()}
        return cls(pack(t), pack(y), seen, packed, None if first[-1] == subjects else first)

    @property
    def owner(self) -> Index:
        """(strip,) the subject of each strip."""
        if self.first is None:
            return np.arange(self.y.shape[-1])
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def rows(self) -> tuple[Index, Array, Array, dict[str, Array]]:
        """The inverse of `from_rows`: subject, t, y and columns, ordered by subject and time."""
        strip, visit = np.nonzero(np.broadcast_to(self.seen, self.y.shape).T)

        def unpack(values: Array) -> Array:
            return np.broadcast_to(values, self.y.shape)[visit, strip]

        columns = {name: unpack(values) for name, values in self.columns.items()}
        return self.owner[strip], unpack(self.t), unpack(self.y), columns

    def broadcast(self, values: A) -> A:
        """(..., subject) to (..., strip)."""
        return values if self.first is None or np.ndim(values) == 0 else pick(values, self.owner)

    def context(self, covariates: Covariates) -> Covariates:
        """What a formula may use at these visits, shaped to broadcast to (visit, 1, strip)."""
        of_visits = {name: values[:, None] for name, values in self.columns.items()}
        of_subjects = covariates if self.first is None else covariates.map(self.broadcast)
        # A covariate that changes at a visit has its new value there.
        return of_subjects.at(self.t[:, None], before=False).including(of_visits)

    def collect(self, values: Array) -> Array:
        """Sum (..., strip) to (..., subject)."""
        if self.first is None:
            return values
        full = np.broadcast_to(values, (*np.shape(values)[:-1], self.y.shape[-1]))
        return np.add.reduceat(full, self.first[:-1], axis=-1)

    def counts(self) -> Array:
        """(subject,) the number of measurements."""
        return self.collect(np.broadcast_to(self.seen.sum(0, dtype=float), self.y.shape[-1]))

    def schedule(self) -> Array:
        """(visit, subject) each subject's visit times, padded with infinity."""
        subject, t, _, _ = self.rows()
        counts = self.counts().astype(np.intp)
        times = np.full((max(1, counts.max()), len(counts)), np.inf)
        times[np.arange(len(t)) - (np.cumsum(counts) - counts)[subject], subject] = t
        return times

    def earliest(self) -> Array:
        """(subject,) the time of the first measurement; infinity if there is none."""
        times = np.broadcast_to(np.where(self.seen, self.t, np.inf).min(axis=0), self.y.shape[-1])
        return times if self.first is None else np.minimum.reduceat(times, self.first[:-1])

    def latest(self, time: Array) -> Array:
        """(subject,) the last value at or before each subject's `time`; NaN if there is none."""
        eligible = self.seen & (self.t <= self.broadcast(time))
        strips, last = np.arange(self.y.shape[-1]), len(eligible) - 1 - eligible[::-1].argmax(axis=0)
        if self.first is not None:
            strips = np.maximum.reduceat(strips * eligible.any(axis=0), self.first[:-1]).clip(self.first[:-1])
        return np.where(eligible[last[strips], strips], self.y[last[strips], strips], np.nan)

    def until(self, time: Array | float) -> Self:
        """Without what comes after each subject's `time`, or the slots that are then unused."""
        seen = self.seen & (self.t <= self.broadcast(np.asarray(time)))
        used = slice(np.flatnonzero(seen.any(axis=1)).max(initial=0) + 1)
        columns, missed = {name: x[used] for name, x in self.columns.items()}, self.missed and self.missed.until(time)
        weights = None if self.weights is None else self.weights[used]
        return type(self)(self.t[used], self.y[used], seen[used], columns, self.first, missed, weights)

    def take(self, subjects: Selection) -> Self:
        strips, first = subjects, None
        if self.first is not None:
            starts, sizes = self.first[:-1][subjects], np.diff(self.first)[subjects]
            first = np.concatenate([[0], np.cumsum(sizes)])
            strips = np.repeat(starts - first[:-1], sizes) + np.arange(first[-1])
        columns = {name: pick(values, strips) for name, values in self.columns.items()}
        t, seen = pick(self.t, strips), pick(self.seen, strips)
        missed = self.missed and self.missed.take(subjects)
        weights = None if self.weights is None else pick(self.weights, strips)
        return type(self)(t, select(self.y, strips), seen, columns, first, missed, weights)


@dataclass(frozen=True)
class FollowUp:
    """Each subject's interval (start, stop] at risk of one event, and whether the event ended it.

    A subject whose interval is empty is never at risk, and adds nothing to any likelihood. That is how a batch keeps
    its shape when some subjects are absent from a data set.
    """

    stop: Array  # (subject,)
    observed: Mask  # (subject,) False when censored, and always for a recurrent event
    recurrences: Measurements | None = None  # their times, for a recurrent event
    # (subject,) if times are grouped: follow-up ended after this and by `stop`. It equals `stop` for the censored.
    left: Array | None = None
    start: Array | None = None  # (subject,) None where all start at zero

    @classmethod
    def censored(cls, stop: Array, start: Array | None = None) -> Self:
        return cls(stop, np.zeros(len(stop), bool), start=start)

    @property
    def at_risk(self) -> Mask:
        """(subject,) whose interval is not empty."""
        return self.stop > (0.0 if self.start is None else self.start)

    @property
    def exposure(self) -> Array:
        """(subject,) the time at risk."""
        return self.stop if self.start is None else self.stop - self.start

    @property
    def evaluation_times(self) -> Array:
        """(subject,) `stop`; but where that is zero, at which log(t) is not finite, another time to be masked out."""
        if (positive := self.stop > 0).all():
            return self.stop
        return np.where(positive, self.stop, self.stop[positive].min() if positive.any() else 1.0)

    def starting(self, start: Array | None) -> Self:
        """At risk from no earlier than these times."""
        if start is None:
            return self
        return replace(
            self, start=np.minimum(start if self.start is None else np.maximum(start, self.start), self.stop)
        )

    def without(self, absent: Mask) -> Self:
        """With these subjects' intervals empty."""
        times = self.recurrences
        kept = times and replace(times, seen=times.seen & ~times.broadcast(absent))
        left, start = (None if x is None else np.where(absent, 0.0, x) for x in (self.left, self.start))
        return type(self)(np.where(absent, 0.0, self.stop), self.observed & ~absent, kept, left, start)

    def take(self, subjects: Selection) -> Self:
        recurrences = self.recurrences and self.recurrences.take(subjects)
        left, start = (None if x is None else x[subjects] for x in (self.left, self.start))
        return type(self)(self.stop[subjects], self.observed[subjects], recurrences, left, start)

    def occurrences(self) -> tuple[Index, Array]:
        """The subject and time of every event."""
        if self.recurrences:
            return self.recurrences.rows()[:2]
        return np.flatnonzero(self.observed), self.stop[self.observed]

    def counts(self) -> Array:
        """(subject,) the number of events."""
        return self.recurrences.counts() if self.recurrences else self.observed.astype(float)


@dataclass(frozen=True)
class Batch:
    """Data sets laid end to end along one subject axis of length `datasets * size`."""

    datasets: int
    size: int  # subjects in each data set
    markers: Mapping[str, Measurements]
    events: Mapping[str, FollowUp]
    covariates: Covariates = field(default_factory=Covariates)
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of each factor; the reference comes first
    truncated: bool = True  # whether measurements stop when follow-up does
    # (subject,) with delayed entry, when each came under observation. Only those who survived until then are here.
    entry: Array | None = None

    @property
    def end(self) -> Array:
        """(subject,) when follow-up ends. Competing events share it; two outcomes of twins each have their own."""
        return next(iter(self.events.values())).stop

    @property
    def present(self) -> Mask:
        """(subject,) who is ever at risk. A trial's data also hold those who had yet to enrol at its analysis."""
        return np.any([event.at_risk for event in self.events.values()] or [np.ones(self.subjects, bool)], axis=0)

    @property
    def subjects(self) -> int:
        """In all its data sets."""
        return self.datasets * self.size

    @property
    def known(self) -> Known:
        names = [*self.covariates, *(name for marker in self.markers.values() for name in marker.columns)]
        return Known({name: self.levels.get(name) for name in names}, frozenset(self.covariates.change_times))

    def observed_follow_up(self, event: str) -> FollowUp:
        """The part of each interval that was under observation: from entry."""
        return self.events[event].starting(self.entry)

    def at_risk_from_entry(self) -> Self:
        """With each interval starting at entry. With no random effects, that is all that delayed entry means."""
        if self.entry is None:
            return self
        return replace(self, events={name: self.observed_follow_up(name) for name in self.events}, entry=None)

    def surviving_to_entry(self) -> Self:
        """With no other data than that each subject was alive at entry."""
        assert self.entry is not None
        events = {
            name: FollowUp.censored(self.entry).starting(follow_up.start) for name, follow_up in self.events.items()
        }
        return replace(self, markers={}, events=events, entry=None)

    def without(self, absent: Mask) -> Self:
        """With these subjects never at risk and never measured."""
        if not absent.any():
            return self
        return replace(
            self,
            markers={name: data.until(np.where(absent, -np.inf, np.inf)) for name, data in self.markers.items()},
            events={name: follow_up.without(absent) for name, follow_up in self.events.items()},
            entry=None if self.entry is None else np.where(absent, 0.0, self.entry),
        )

    def take(self, datasets: Index) -> Self:
        """These data sets, in this order; one may be repeated."""
        if np.array_equal(datasets, np.arange(self.datasets)):
            return self
        return self.subset(members(datasets, self.size), len(datasets), self.size)

    def each(self) -> list[Self]:
        """Its data sets, one at a time."""
        return [self.take(np.array([dataset])) for dataset in range(self.datasets)]

    def subset(self, subjects: Selection, datasets: int, size: int) -> Self:
        """These subjects, regarded as `datasets` data sets of `size`."""
        return replace(
            self,
            datasets=datasets,
            size=size,
            entry=None if self.entry is None else self.entry[subjects],
            markers={name: marker.take(subjects) for name, marker in self.markers.items()},
            events={name: event.take(subjects) for name, event in self.events.items()},
            covariates=self.covariates.take(subjects),
        )

    def broadcast(self, values: Array) -> Array:
        """(..., dataset) to (..., subject)."""
        return np.repeat(values, self.size, axis=-1)

    def total(self, values: Array | Mask) -> Array:
        """Sum (..., subject) to (..., dataset)."""
        if values.shape[-1] == 1:
            return np.repeat(values * float(self.size), self.datasets, axis=-1)
        grouped = values.reshape(*values.shape[:-1], self.datasets, self.size)
        return np.einsum("...s->...", grouped, dtype=float)
