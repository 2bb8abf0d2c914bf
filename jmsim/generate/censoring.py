"""A design's censoring mechanisms, and the parameter that gives a wanted censored share."""

from collections.abc import Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.generate.clusters import per
from jmsim.generate.design import choose
from jmsim.model.columns.column import indicator
from jmsim.numerics.arrays import Array
from jmsim.numerics.optimise.roots import bisect
from jmsim.numerics.streams import Streams
from jmsim.spec.design.censoring import (
    AdministrativeCensoring,
    Censoring,
    EmpiricalCensoring,
    ExponentialCensoring,
    UniformCensoring,
)

Random = ExponentialCensoring | UniformCensoring


def censoring_times(mechanisms: Sequence[Censoring], batch: Batch, streams: Streams) -> Array:
    """(subject,) the earliest time by all mechanisms whose parameters are settled. Each counts from entry."""
    earliest = np.full(batch.datasets * batch.size, np.inf)
    for number, mechanism in enumerate(mechanisms):
        purpose, draws = f"censoring {number}", per(getattr(mechanism, "per", None), batch.covariates, streams)
        if isinstance(mechanism, AdministrativeCensoring):
            earliest = np.minimum(earliest, mechanism.at)
        elif isinstance(mechanism, EmpiricalCensoring) and mechanism.times:
            chosen = choose(mechanism.chances or [1.0] * len(mechanism.times), draws.uniform(purpose))
            earliest = np.minimum(earliest, np.array(mechanism.times)[chosen])
        elif isinstance(mechanism, Random) and mechanism.fraction is None:
            if isinstance(mechanism, ExponentialCensoring):
                times = draws.exponential(purpose) / np.float64(mechanism.rate)
            else:
                times = mechanism.min + (np.float64(mechanism.max) - mechanism.min) * (1 - draws.uniform(purpose))
            earliest = np.minimum(earliest, times / _hazard_ratio(mechanism, number, batch))
    return _entry(batch) + earliest


def stop_at_share(first_event: Array, fraction: float, batch: Batch) -> Array:
    """(subject,) the event time that leaves `fraction` of its data set censored, or else its last."""
    waited = first_event - _entry(batch)
    ordered = np.sort(waited.reshape(batch.datasets, batch.size), axis=1)
    wanted = ordered[:, : max(1, round((1 - fraction) * batch.size))]
    last = np.max(wanted, axis=1, where=np.isfinite(wanted), initial=0.0)
    stop = batch.broadcast(np.where(last > 0, last, np.inf))
    return np.where(waited == stop, first_event, _entry(batch) + stop)  # Rounding must not lose that event.


def solve_fraction(mechanism: Random, number: int, first_event: Array, batch: Batch) -> Random:
    """The mechanism with its own parameter in place of `fraction`.

    `first_event` is that of a large population, and infinite where the other mechanisms come first.
    """
    wanted, hazard_ratio = mechanism.fraction or 0.0, _hazard_ratio(mechanism, number, batch)
    events = ((first_event - _entry(batch)) * hazard_ratio)[np.isfinite(first_event)]
    earliest = getattr(mechanism, "min", 0.0)
    least = 1 - len(events) / len(first_event)
    most = 1 - np.count_nonzero(events <= earliest) / len(first_event)
    if wanted == least == 0:
        return ExponentialCensoring(rate=0.0)
    if not least < wanted < most:
        cause = f"{least:.1%} are censored without it" if wanted <= least else f"at most {most:.1%} can be censored"
        problem = f"{wanted:g} cannot be reached, as {cause}; choose between {least:.3g} and {most:.3g}"
        raise InputError(problem, (number, "fraction"))
    exposed = np.maximum(events - earliest, 0)

    def excess(log_rate: Array) -> Array:
        load = np.exp(log_rate) * exposed
        chance = -np.expm1(-load) if isinstance(mechanism, ExponentialCensoring) else np.minimum(load, 1)
        return least + chance.sum() / len(first_event) - wanted

    # Six digits are far finer than the population's own noise, and are the same on every machine.
    rate = float(f"{np.exp(bisect(excess, np.array(-200.0), np.array(200.0), steps=36)):.6g}")
    solved = {"rate": rate} if isinstance(mechanism, ExponentialCensoring) else {"max": earliest + 1 / rate}
    return mechanism.model_copy(update={"fraction": None, **solved})


def _entry(batch: Batch) -> Array | float:
    return 0.0 if batch.entry is None else batch.entry


def _hazard_ratio(mechanism: Random, number: int, batch: Batch) -> Array:
    """The factor by which censoring comes sooner for each subject."""
    total = np.zeros(1)
    for name, coefficient in mechanism.terms.items():
        with under(number, "terms", name):
            total = total + coefficient * indicator(name, batch.known).weight(batch.covariates)
    return np.exp(total)
