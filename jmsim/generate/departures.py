"""Random effects, errors and visits that no method assumes. Means and variances stay those of the truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Measurements
from jmsim.data.covariates import Covariates
from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.formula.levels import Known
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.streams import Streams
from jmsim.spec.study.departures import Departures, HeavyTailedShape, MarkerDepartures, MixtureShape, Shape, SkewedShape


def standardised(shape: Shape, streams: Streams, purpose: str, *each: int) -> Array:
    """(..., subject) independent draws with mean 0 and variance 1."""
    if isinstance(shape, SkewedShape) and abs(shape.skewness) > 1e-6:
        k = 4 / shape.skewness**2
        gamma = streams.draw(purpose, lambda rng, run: rng.standard_gamma(k, (run.stop - run.start, *each)))
        return (gamma - k) * shape.skewness / 2
    if isinstance(shape, HeavyTailedShape):
        df = shape.df
        t = streams.draw(purpose, lambda rng, run: rng.standard_t(df, (run.stop - run.start, *each)))
        return t * np.sqrt(1 - 2 / df)
    normal = streams.normal(purpose, *each)
    if isinstance(shape, MixtureShape):
        p, second = shape.share, streams.uniform(f"{purpose} component", *each) < shape.share
        variance = 1 - p + p * shape.scale**2 + p * (1 - p) * shape.shift**2
        return (np.where(second, shape.shift + shape.scale * normal, normal) - p * shape.shift) / variance**0.5
    return normal


@dataclass(frozen=True)
class Visits:
    """One marker's planned visits, with its true `value` (visit, subject) at each."""

    planned: Measurements
    value: Array
    covariates: Covariates
    levels: Known

    @property
    def held(self) -> Mask:
        return np.broadcast_to(self.planned.seen, self.value.shape)

    def draw(self, shape: Shape | None, streams: Streams, purpose: str) -> Array:
        """Uniform if there is no shape. For the visits alone, so that padding cannot change anyone's data."""
        by_visit, values = streams.resized(self.planned.counts()), np.zeros(self.value.shape)
        values.T[self.held.T] = standardised(shape, by_visit, purpose) if shape else by_visit.uniform(purpose)
        return values

    def evaluate(self, expression: Expression, visit: int | slice = slice(None), **more: Array) -> Array:
        at_visits = {"t": self.planned.t, "value": self.value, **self.planned.columns}
        values = {**self.covariates, **{name: x[visit] for name, x in at_visits.items()}, **more}
        return np.broadcast_to(expression.coded(self.levels).evaluate(values), self.value[visit].shape)


@dataclass(frozen=True)
class Distortions:
    """A scenario's departures, ready to draw from."""

    spec: Departures = field(default_factory=Departures)
    units: Mapping[str, float] = field(default_factory=dict)  # the root mean square of each `spread`

    def scaled(self, survey: Mapping[str, Visits]) -> Self:
        """So that sigma^2 is the errors' mean variance over the planned visits of these subjects."""
        units = {}
        for name, visits in survey.items():
            if expression := self.spec.markers[name].spread:
                relative_sd = visits.evaluate(expression)[visits.held]
                if not (np.isfinite(relative_sd**2).all() and relative_sd.min() >= 0 < relative_sd.max()):
                    problem = "must be finite, never negative and not always zero; try exp(...)"
                    raise InputError(problem, ("departures", "markers", name, "spread"))
                units[name] = float(f"{np.sqrt(np.mean(relative_sd**2)):.4g}")
        return replace(self, units=units)

    def of(self, marker: str) -> MarkerDepartures:
        return self.spec.markers.get(marker) or MarkerDepartures()

    def errors(self, marker: str, visits: Visits, streams: Streams, purpose: str) -> Array:
        """(visit, subject) in units of sigma."""
        departures = self.of(marker)
        noise = visits.draw(departures.errors, streams, purpose)
        if departures.serial:
            steps = visits.draw(departures.errors, streams, f"{purpose} serial")
            process = _autoregress(steps, visits, departures.serial.range)
            noise = np.sqrt(departures.serial.share) * process + np.sqrt(1 - departures.serial.share) * noise
        return noise * visits.evaluate(departures.spread) / self.units[marker] if departures.spread else noise

    def attended(self, marker: str, visits: Visits, y: Array, streams: Streams, purpose: str) -> Mask:
        """(visit, subject) the planned visits that are made. A subject's first always is."""
        if not (expression := self.of(marker).attendance):
            return visits.planned.seen
        uniform, seen = visits.draw(None, streams, f"{purpose} attendance"), visits.held.copy()
        last = np.full(y.shape[-1], np.nan)
        for visit, due in enumerate(seen):
            later = due & ~np.isnan(last)
            chance = visits.evaluate(expression, visit, last=last)[later]
            if np.isnan(chance).any():
                key = ("departures", "markers", marker, "attendance")
                raise InputError("is not a number at some visits; use a chance such as expit(last)", key)
            due[later] = uniform[visit, later] < chance
            last = np.where(due, y[visit], last)
        return seen


def _autoregress(steps: Array, visits: Visits, serial_range: float) -> Array:
    """A process of variance 1 whose correlation over a gap in time is exp(-gap / serial_range)."""
    process, before = np.zeros(steps.shape), np.full(steps.shape[-1], -np.inf)
    state = process[0].copy()
    for visit, (t, held) in enumerate(zip(visits.planned.t, visits.held, strict=True)):
        kept = np.exp(-np.abs(t - before) / serial_range)
        process[visit] = kept * state + np.sqrt(1 - kept**2) * steps[visit]
        state, before = np.where(held, process[visit], state), np.where(held, t, before)
    return process
