"""Covariates and visits, as a scenario's design plans them."""

from collections.abc import Iterable

import numpy as np

from jmsim.data.batch import Batch, Covariates, Measurements
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.spec.design import Balanced, Bernoulli, Categorical, Covariate, Design, Normal, Schedule


def plan(design: Design, markers: Iterable[str], streams: Streams) -> Batch:
    """One data set for each of the streams' runs, with nothing measured yet."""
    covariates: dict[str, Array] = {}
    for name, covariate in design.covariates.items():
        covariates[name] = _covariate(covariate, f"covariate {name}", streams, covariates)
    visits = {name: _visits(design.schedule(name), n, streams) for n, name in enumerate(markers)}
    return Batch(
        len(streams.sizes), streams.sizes[0], visits, {}, covariates, design.levels, design.truncation
    )


def _covariate(covariate: Covariate, purpose: str, streams: Streams, earlier: Covariates) -> Array:
    if isinstance(covariate, Normal):
        return covariate.mean.evaluate(earlier) + covariate.sd * streams.normal(purpose)
    if isinstance(covariate, Balanced):
        count = len(covariate.levels or "01")

        def blocks(rng: np.random.Generator, run: slice) -> Array:
            # Permuted blocks, so that a larger study allocates its first subjects as a smaller one does.
            size = run.stop - run.start
            return rng.random((-(-size // count), count)).argsort(axis=1).ravel()[:size].astype(float)

        return streams.draw(purpose, blocks)
    uniform = streams.uniform(purpose)
    if isinstance(covariate, Bernoulli):
        return (uniform < covariate.p).astype(float)
    if isinstance(covariate, Categorical):
        chances = np.cumsum(covariate.p or [1.0] * len(covariate.levels))
        return np.searchsorted(chances[:-1], uniform * chances[-1], side="right").astype(float)
    return covariate.min + (covariate.max - covariate.min) * uniform


def _visits(schedule: Schedule, number: int, streams: Streams) -> Measurements:
    t = np.array(schedule.times)[:, None]
    later, seen = np.arange(len(t))[:, None] > 0, np.ones(t.shape, bool)
    if schedule.jitter:
        t = t + later * schedule.jitter * (2 * streams.uniform(f"jitter {number}", len(t)) - 1)
    if schedule.missed:
        seen = ~later | (streams.uniform(f"missed {number}", len(t)) >= schedule.missed)
    return Measurements(t, np.broadcast_to(0.0, (len(t), sum(streams.sizes))), seen)
