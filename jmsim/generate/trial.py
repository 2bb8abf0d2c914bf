"""A trial's calendar, and the baseline rate that gives a wanted share of events."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.spec.design.design import Design
from jmsim.spec.study.scenario import Scenario

_SHARE = ".share"  # as in truth.death.rate.share


def until_date(design: Design, streams: Streams) -> Array | float:
    """(subject,) the time from enrolment to the latest date of the analysis."""
    if not design.analysis:
        return np.inf
    last = _accrual_length(design) + (design.analysis.after or np.inf)
    return min(design.analysis.date or np.inf, last) - _enrolment(design, streams)


def until_analysis(design: Design, first_event: Array, streams: Streams) -> Array:
    """(subject,) the time from enrolment to the analysis: negative for whoever had yet to enrol."""
    limit = until_date(design, streams) + np.zeros(len(first_event))
    if not (design.analysis and design.analysis.events):
        return limit
    enrolled, size = _enrolment(design, streams), streams.sizes[0]
    dates = enrolled + first_event
    rank = max(1, round(design.analysis.events * size / design.N)) - 1  # A survey has a size of its own.
    date = np.repeat(np.partition(dates.reshape(-1, size), rank, axis=1)[:, rank], size)
    # Rounding must not lose the event that sets the date.
    return np.minimum(limit, np.where(dates == date, first_event, date - enrolled))


def as_analysed(batch: Batch, limit: Array) -> Batch:
    """Without the visits that the analysis came too soon for."""

    def cut(data: Measurements) -> Measurements:
        seen = data.seen & (data.t <= data.broadcast(limit))
        return replace(data, seen=seen, missed=data.missed and cut(data.missed))

    return replace(batch, markers={name: cut(data) for name, data in batch.markers.items()})


def _accrual_length(design: Design) -> float:
    return design.accrual.length(design.N) if design.accrual else 0.0


def _enrolment(design: Design, streams: Streams) -> Array:
    return _accrual_length(design) * streams.uniform("accrual")


def wanted_share(scenario: Scenario) -> tuple[str, float] | None:
    """The event whose `rate` is given as a share, and that share."""
    names = {f"{event}.rate{_SHARE}": event for event in scenario.generating.events}
    given = [name for name in scenario.truth if name in names]
    if not given:
        return None
    event, share, design = names[given[-1]], scenario.truth[given[-1]], scenario.design
    key, spec = scenario.truth_keys[given[-1]], scenario.generating.events[event]
    if len(given) > 1 or f"{event}.rate" in scenario.truth:
        raise InputError("only one rate can be solved for; give the others as numbers, once each", key)
    if not 0.001 <= share <= 0.999:
        raise InputError("is the share of subjects who have the event, so must be from 0.001 to 0.999", key)
    if spec.recurrent or design.delayed or design.clustered or scenario.generating.revival:
        raise InputError("cannot be solved with recurrences, entry, clusters or revival; give a rate", key)
    if any(getattr(m, "fraction", None) is not None for m in design.censoring) or (
        design.analysis and design.analysis.events
    ):
        raise InputError("a censoring `fraction` or `analysis.events` already sets it; keep one", key)
    rivals = sum(not other.recurrent for other in scenario.generating.events.values()) - 1
    if not (design.censoring or design.analysis or rivals):
        raise InputError("everybody has the event in the end; add censoring or an analysis date", key)
    return event, share


def with_rate(scenario: Scenario, event: str, rate: float) -> Scenario:
    """With a number in the share's place."""
    name = f"{event}.rate"
    truth = {key: value for key, value in scenario.truth.items() if key != name + _SHARE} | {name: rate}
    keys = scenario.truth_keys | {name: scenario.truth_keys[name + _SHARE]}
    return replace(scenario, truth=truth, truth_keys=keys)


def solve_rate(share_at: Callable[[float], float], wanted: float) -> float:
    """`share_at` takes the log of the rate, and never falls as that rises."""
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def excess(log_rate: float) -> float:
        # On this scale the share of identical subjects is a straight line.
        if log_rate not in known:
            known[log_rate] = share_at(log_rate)
        hazards = -np.log1p(-np.clip([known[log_rate], wanted], 1e-6, 1 - 1e-6))
        return float(np.log(hazards[0] / hazards[1]))

    start, step = 0.0, -np.copysign(max(1.0, 1.5 * abs(excess(0.0))), excess(0.0))
    while excess(start) * excess(start + step) > 0:
        if abs(start) > 100:
            remedy = "add censoring or an analysis date" if step < 0 else "ask for less"
            raise InputError(f"no rate gives {wanted:g}: the share stays at {known[start]:.3g}; {remedy}")
        start, step = start + step, 1.5 * step
    # Four digits are finer than the population's own noise, and are the same on every machine.
    return float(f"{np.exp(brentq(excess, start, start + step, xtol=1e-3)):.4g}")
