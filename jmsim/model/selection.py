"""Visits that are missed for reasons that involve the unseen marker: a probit selection model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.formula.formula import Formula
from jmsim.model.columns.centring import Margin, centred, margins
from jmsim.model.columns.column import INTERCEPT, Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.component import Conditional, Effect, Input, Values, over_visits
from jmsim.model.markers.families.base import MEAN
from jmsim.model.markers.families.gaussian import SIGMA
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Parameter, Role
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion, PointSums, combine
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.numerics.normal import log_tail


@dataclass(frozen=True)
class Selection:
    """A visit is missed with chance Phi(terms + gamma y), where y is what was or would have been measured."""

    marker: MarkerModel
    terms: Terms
    measured: bool  # whether there is a gamma, which is then the last input
    centre: float = 0.0  # subtracted from y

    @classmethod
    def build(cls, name: str, formula: Formula, markers: Mapping[str, MarkerModel], scope: Scope) -> Self:
        others = tuple(term for term in formula.terms if term.text != name)
        if name in replace(formula, terms=others).names:
            raise InputError(f"the measurement '{name}' must be a term by itself; use value({name}) in products")
        measured = len(others) < len(formula.terms)
        if measured and (not markers[name].family.least_squares or markers[name].modelled):
            raise InputError(f"'{name}' itself is a term only for a Gaussian marker with no limit; use value({name})")
        terms = Terms.of(centred(columns(replace(formula, terms=others), scope), scope.centres), markers, ())
        centre = scope.centres.get(f"value({name})", 0.0) if measured and formula.intercept else 0.0
        return cls(markers[name], terms, measured, centre)

    @property
    def name(self) -> str:
        return f"{self.marker.name}.missing"

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        names = [column.name for column in self.terms.columns] + [self.marker.name] * self.measured
        return tuple(
            Input(Parameter(f"{self.name}.{name}", Role.MISSINGNESS, self.marker.name, name)) for name in names
        )

    @property
    def direct_effects(self) -> tuple[Effect, ...]:
        return self.terms.effects

    @property
    def margins(self) -> list[Margin]:
        of_measurement = (f"{self.name}.{INTERCEPT}", f"{self.name}.{self.marker.name}", -self.centre)
        return [*margins(f"{self.name}.", self.terms.columns), *([of_measurement] if self.centre else [])]

    def start(self, batch: Batch) -> dict[str, Array]:
        made = batch.markers[self.marker.name]
        missed = batch.total(made.missed.counts()) if made.missed else 0.0
        shares = (missed + 0.5) / (missed + batch.total(made.counts()) + 1)
        return {f"{self.name}.{INTERCEPT}": np.array([NormalDist().inv_cdf(share) for share in shares])}

    def probit(self, data: Measurements, batch: Batch) -> Callable[[Values], Expansion]:
        """At visits whose measurements are in hand; the values are by strip."""
        t, context, _, observed = self.marker.observe(replace(batch, markers={self.marker.name: data}))
        each, y = self.terms.each(t, context), Expansion(terms={"y": (1.0, observed.y - self.centre)})
        return lambda values: combine([*each(values), y], values[self.name])

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        made = batch.markers[self.marker.name]
        kept = _tails(made, self.probit(made, batch))
        if made.missed is None:
            return kept
        visits = self.marker.observe(replace(batch, markers={self.marker.name: made.missed}))
        each, predictors = self.terms.each(visits.t, visits.covariates), self.marker.bind_predictors(visits)

        def averaged(values: Values) -> Expansion:
            """Minus the probit, over the unseen error e: E Phi(a + gamma e) = Phi(a / sqrt(1 + (gamma sigma)^2))."""
            coefficients, eta = values[self.name], predictors(values)
            probit = combine([*each(values), eta[MEAN] + Expansion(-self.centre)], coefficients)
            if not self.measured:
                return probit.scaled(-1.0)
            gamma = coefficients[-1]
            return probit.scaled(-((1 + gamma * gamma * np.exp(2 * eta[SIGMA].evaluate())) ** -0.5))

        lost = _tails(made.missed, averaged)
        return lambda values: kept(values) + lost(values)

    def constant(self, batch: Batch) -> Array:
        return np.zeros(1)


def _tails(data: Measurements, probit: Callable[[Values], Expansion]) -> Conditional:
    def total(values: Values) -> Quantity:
        sums = PointSums(probit(values))
        return sums.finish(sums.of(log_tail, data.seen[:, None].astype(float)))

    return over_visits(data, total)
