"""Covariates and visits, as a scenario's design plans them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.data.covariates import Covariates
from jmsim.generate.clusters import membership, per
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.streams import Streams
from jmsim.spec.design.covariates import (
    BalancedCovariate,
    BernoulliCovariate,
    CategoricalCovariate,
    Covariate,
    NormalCovariate,
    SwitchCovariate,
    UniformCovariate,
)
from jmsim.spec.design.design import Design
from jmsim.spec.design.entry import Entry, ExponentialEntry, UniformEntry
from jmsim.spec.design.pool import PerVisit, Pool
from jmsim.spec.design.visits import Schedule


def plan(design: Design, markers: Iterable[str], streams: Streams) -> Batch:
    """One data set for each of the streams' runs, with nothing measured yet."""
    covariates = Covariates(membership(design, streams))
    entry, pool = _entry(design.entry, covariates, streams) if design.entry else None, design.pool
    if pool:
        drawn = (streams.uniform("pool") * pool.size).astype(np.intp)
        covariates = _pooled_covariates(pool).take(drawn)
        entry = np.array(pool.entry)[drawn] if pool.entry else entry
    for name, covariate in design.covariates.items():
        if isinstance(covariate, NormalCovariate) and covariate.mean.names:
            covariate = covariate.model_copy(update={"mean": covariate.mean.coded(design.levels)})
        covariates |= _steps(name, covariate, per(covariate.per, covariates, streams), covariates)
    visits = {}
    for number, name in enumerate(markers):
        schedule = design.schedule(name)
        if pool and (times := design.pooled_visits(name)):
            planned = _pooled_visits(times, pool.columns.get(name, {}), drawn)
        else:
            planned = _visits(schedule, number, streams)
        if entry is not None and not (pool and pool.entry and not schedule.times):
            planned = replace(planned, t=planned.t + entry)  # The pool's visits already allow for its entry.
        visits[name] = _attended(planned, schedule.missed, number, streams)
    sizes, levels = streams.sizes, design.levels | design.labels
    return Batch(len(sizes), sizes[0], visits, {}, covariates, levels, design.truncation, entry)


def choose(chances: Sequence[float], uniform: Array) -> Index:
    """Positions among `chances`, which need not sum to one."""
    totals = np.cumsum(chances)
    return np.searchsorted(totals[:-1], uniform * totals[-1], side="right")


def _entry(entry: Entry, covariates: Covariates, streams: Streams) -> Array:
    streams = per(getattr(entry, "per", None), covariates, streams)
    if isinstance(entry, UniformEntry):
        return entry.min + (entry.max - entry.min) * streams.uniform("entry")
    if isinstance(entry, ExponentialEntry):
        return streams.exponential("entry") / entry.rate
    return np.full(sum(streams.sizes), entry.at)


def _pooled_covariates(pool: Pool) -> Covariates:
    covariates, varying = Covariates(), pool.varying
    for name in pool.covariates:
        subject, t, values = np.array(pool.steps(name)).T
        steps = Covariates.history(name, subject.astype(np.intp), t, values)
        covariates |= steps if name in varying else Covariates({name: values})
    return covariates


def _steps(name: str, covariate: Covariate, streams: Streams, earlier: Covariates) -> Covariates:
    """The one covariate, with its changes if it has any."""
    purpose = f"covariate {name}"
    if isinstance(covariate, SwitchCovariate):
        time = streams.exponential(purpose) / covariate.rate
        starts = np.stack([np.full_like(time, -np.inf), time])
        return Covariates({name: np.isfinite(starts).astype(float)}, {name: starts})
    first = _covariate(covariate, purpose, streams, earlier)
    if not covariate.changes:
        return Covariates({name: first})
    later = [_covariate(covariate, f"change {k} of {name}", streams, earlier) for k in range(len(covariate.changes))]
    starts = np.array([-np.inf, *covariate.changes])[:, None] + np.zeros(len(first))
    return Covariates({name: np.stack([first, *later])}, {name: starts})


def _covariate(
    covariate: BernoulliCovariate | BalancedCovariate | CategoricalCovariate | NormalCovariate | UniformCovariate,
    purpose: str,
    streams: Streams,
    earlier: Covariates,
) -> Array:
    if isinstance(covariate, NormalCovariate):
        return covariate.mean.evaluate(earlier) + covariate.sd * streams.normal(purpose)
    if isinstance(covariate, BalancedCovariate):
        count = len(covariate.levels or "01")

        def blocks(rng: np.random.Generator, run: slice) -> Array:
            # Permuted blocks, so that a larger study allocates its first subjects as a smaller one does.
            size = run.stop - run.start
            return rng.random((-(-size // count), count)).argsort(axis=1).ravel()[:size].astype(float)

        return streams.draw(purpose, blocks)
    uniform = streams.uniform(purpose)
    if isinstance(covariate, BernoulliCovariate):
        return (uniform < covariate.p).astype(float)
    if isinstance(covariate, CategoricalCovariate):
        return choose(covariate.p or [1.0] * len(covariate.levels), uniform).astype(float)
    return covariate.min + (covariate.max - covariate.min) * uniform


def _visits(schedule: Schedule, number: int, streams: Streams) -> Measurements:
    t = np.array(schedule.times)[:, None]
    seen = np.ones(t.shape, bool)
    if schedule.jitter:
        later = np.arange(len(t))[:, None] > 0
        t = t + later * schedule.jitter * (2 * streams.uniform(f"jitter {number}", len(t)) - 1)
    if schedule.rate is not None and schedule.until is not None:
        # Everyone draws as many gaps as anyone could need, so that nobody's depend on their neighbours.
        waited = [np.zeros(sum(streams.sizes))]
        for uniform in streams.uniform(f"visits {number}", schedule.most)[1:]:
            if t[0] + waited[-1].min() > schedule.until:
                break
            waited.append(waited[-1] - np.log1p(-uniform) / schedule.rate)
        t = t + np.array(waited)
        t, seen = np.minimum(t, schedule.until), t <= schedule.until
    return Measurements(t, np.broadcast_to(0.0, (len(t), sum(streams.sizes))), seen)


def _pooled_visits(times: PerVisit, columns: Mapping[str, PerVisit], drawn: Index) -> Measurements:
    counts = np.array([len(of_subject) for of_subject in times])
    seen = np.arange(counts.max())[:, None] < counts

    def pack(lists: PerVisit) -> Array:
        values = np.concatenate(lists)
        packed = np.full(seen.shape, values[0])
        packed.T[seen.T] = values
        return packed.take(drawn, -1)

    t, packed = pack(times), {name: pack(values) for name, values in columns.items()}
    return Measurements(t, np.broadcast_to(0.0, t.shape), seen.take(drawn, -1), packed)


def _attended(planned: Measurements, missed: float, number: int, streams: Streams) -> Measurements:
    """Without the visits that are missed at random, or the slots that nobody uses."""
    seen = planned.seen
    if missed:
        first = np.arange(len(seen))[:, None] == 0
        seen = seen & (first | (streams.uniform(f"missed {number}", len(seen)) >= missed))
    used = slice(max(1, int(planned.seen.any(axis=1).sum())))
    columns = {name: values[used] for name, values in planned.columns.items()}
    return Measurements(planned.t[used], planned.y[used], seen[used], columns)
