"""An event's part of the likelihood: a baseline, and terms that may follow markers through time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, Covariates
from jmsim.errors import under
from jmsim.models.associations import feature
from jmsim.models.baselines import baseline
from jmsim.models.baselines.base import Baseline, Own
from jmsim.models.columns import Column, Known, columns
from jmsim.models.marker import MarkerModel
from jmsim.models.parameters import Conditional, Input, Parameter, Values
from jmsim.models.trajectories import Trajectory
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion, PointSums
from jmsim.numerics.jet import ONE, Quantity, times
from jmsim.numerics.quadrature import time_rule
from jmsim.spec.formula import Association
from jmsim.spec.model import Event


@dataclass(frozen=True)
class EventModel:
    """Its inputs are its columns' coefficients, then the baseline's parameters."""

    name: str
    baseline: Baseline
    columns: tuple[Column, ...]
    features: Mapping[Association, Trajectory]

    @classmethod
    def build(cls, name: str, spec: Event, markers: Mapping[str, MarkerModel], known: Known) -> Self:
        base = baseline(spec)
        with under("terms"):
            found = columns(spec.terms, known, intercept=base.intercept)
            features = {
                term: feature(term, markers[term.marker].trajectory) for term in spec.terms.associations
            }
        return cls(name, base, found, features)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        coefficients = [Parameter(f"{self.name}.coef.{column.name}") for column in self.columns]
        own = [Parameter(f"{self.name}.{p.name}", p.scale, p.stored) for p in self.baseline.parameters]
        return tuple(Input(parameter) for parameter in (*coefficients, *own))

    @property
    def steady(self) -> bool:
        """Whether every term is constant in time, so that the clock needs no quadrature."""
        return not any(c.varying for c in self.columns) and all(f.steady for f in self.features.values())

    def own(self, values: Values) -> Own:
        return values[self.name][len(self.columns) :]

    def terms(self, t: Array, covariates: Covariates) -> Callable[[Values], list[Expansion]]:
        """Each column at times (point, 1, subject)."""
        parts = [(column, column.weight(covariates), column.shape(t, covariates)) for column in self.columns]
        paths = {term: trajectory.bind(t, covariates) for term, trajectory in self.features.items()}

        def evaluate(values: Values) -> list[Expansion]:
            found = {term: path(values.get(term.marker, ())) for term, path in paths.items()}
            return [
                column.multiply(
                    (found[column.association] if column.association else _UNIT).scaled(weight), shape
                )
                for column, weight, shape in parts
            ]

        return evaluate

    def predictor(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        """eta(t), with the sign that makes it the log of the clock's relative speed."""
        terms, sign = self.terms(t, covariates), ONE if self.baseline.sign > 0 else -1.0

        def evaluate(values: Values) -> Expansion:
            pairs = zip(terms(values), values[self.name], strict=False)
            return sum((term.scaled(times(coefficient, sign)) for term, coefficient in pairs), Expansion())

        return evaluate

    def log_speed(self, values: Values, covariates: Covariates, t: Array) -> Array:
        """Of the clock, at times (point, 1, subject), for plain values."""
        rate = self.baseline.log_rate(self.own(values), t, covariates)
        return np.broadcast_to((self.predictor(t, covariates)(values) + rate).evaluate(), t.shape)

    def edges(self, covariates: Covariates, subjects: int) -> Array | None:
        """(break, subject) times at which the clock's speed jumps or bends, if there are any."""
        breaks = self.baseline.breaks(covariates) + [
            t for f in self.features.values() for t in f.breaks(covariates)
        ]
        return np.array([np.broadcast_to(edge, subjects) for edge in breaks]) if breaks else None

    def clock(
        self, values: Values, covariates: Covariates, start: Quantity, end: Array, points: int
    ) -> tuple[Array, Array]:
        """How far the clock runs between times (subject,) with no break between, and its speed at the end."""
        t, weights = time_rule(start, end, points, self.baseline.order(self.own(values)))
        speed = np.exp(self.log_speed(values, covariates, t))
        return np.einsum("pns,pns->s", speed[:-1], weights[:-1]), speed[-1, 0]

    def frozen_log_clock(self, values: Values, covariates: Covariates, t: Array) -> Quantity:
        """The log clock at times (point, 1, subject), had every term always had its value at t."""
        eta = self.predictor(t, covariates)(values).evaluate()
        return self.baseline.log_clock(self.own(values), t, covariates) + eta

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        follow_up, covariates, base = batch.events[self.name], batch.covariates, self.baseline
        end, observed = follow_up.time, follow_up.observed.astype(float)
        if self.steady:
            steady = self.predictor(end, covariates)

            def closed(values: Values) -> Quantity:
                own, eta = self.own(values), steady(values).evaluate()
                clock = np.exp(base.log_clock(own, end, covariates) + eta)
                log_speed = base.log_rate(own, end, covariates).evaluate() + eta
                return log_speed * observed + base.ending(own, clock, observed)

            return closed
        edges = self.edges(covariates, len(end))
        t, weights = time_rule(0.0, end, points, base.order(self.own(near)), edges)
        predictor = self.predictor(t, covariates)

        def integrated(values: Values) -> Quantity:
            own = self.own(values)
            log_speed = PointSums(predictor(values) + base.log_rate(own, t, covariates))
            at_end = log_speed.linear(observed[None, None], slice(-1, None))
            return log_speed.finish(at_end + base.ending(own, log_speed.exponential(weights), observed))

        return integrated

    def constant(self, batch: Batch) -> Array:
        return np.zeros(1)


_UNIT = Expansion(ONE)
