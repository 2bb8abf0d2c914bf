"""A marker's true path m(t), as a function of each subject's own coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.formula.switches import switches
from jmsim.model.columns.column import INTERCEPT, Column, at_times, breaks_of
from jmsim.model.columns.factors import Factor
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion, combine
from jmsim.numerics.autodiff.jet import Jet, Quantity, as_jet, value_of

Path = Callable[[Sequence[Quantity]], Expansion]

_TIME = (Factor(Expression.named("t")),)


class Trajectory:
    @property
    def linear(self) -> bool:
        """Whether m is linear in the coefficients."""
        return True

    @property
    def time_constant(self) -> bool:
        """Whether m is constant in time."""
        return False

    @property
    def stepwise(self) -> bool:
        """Whether m is constant between its breaks."""
        return self.time_constant

    @property
    def polynomial(self) -> bool:
        """Whether m is known to be a polynomial of low degree between its breaks."""
        return False

    def slope(self) -> "Trajectory":
        """dm/dt, with the same coefficients."""
        raise NotImplementedError

    def bind(self, t: Array, covariates: Covariates) -> Path:
        """m at times (point, 1, subject)."""
        raise NotImplementedError

    def breaks(self, covariates: Covariates) -> list[Array]:
        """Times, each (subject,) or (1,), at which m or one of its derivatives jumps."""
        return []

    def as_known_at(self, covariates: Covariates, time: Array) -> Covariates:
        """Without anything that m reads from them and that is measured after each subject's time."""
        return covariates

    def tangent(self, t: Array, covariates: Covariates, at: Sequence[Array]) -> tuple[Array, list[Array]]:
        """m and its slope in each coefficient, all with three axes."""
        variables = [Jet.variable(value, number) for number, value in enumerate(at)]
        jet = as_jet(self.bind(t, covariates)(variables).evaluate())
        slopes = [jet.grad.get(number, 0.0) for number in range(len(at))]
        return with_three_axes(jet.value, t), [with_three_axes(slope, t) for slope in slopes]


@dataclass(frozen=True)
class Linear(Trajectory):
    columns: tuple[Column, ...]

    @property
    def time_constant(self) -> bool:
        return not any(column.varying for column in self.columns)

    @property
    def polynomial(self) -> bool:
        return all(factor.polynomial for column in self.columns for factor in column.varying)

    def slope(self) -> Trajectory:
        return LinearSlope(self.columns)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        units = [
            column.multiply(Expansion(column.weight(covariates)), column.shape(t, covariates))
            for column in self.columns
        ]
        return partial(combine, units)

    def breaks(self, covariates: Covariates) -> list[Array]:
        return [t for column in self.columns for t in column.breaks(covariates)]


class LinearSlope(Linear):
    @property
    def time_constant(self) -> bool:
        return all(column.varying in ((), _TIME) for column in self.columns)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        def unit(column: Column) -> Expansion:
            weight = Expansion(column.weight(covariates) if column.varying else None)
            if column.varying in ((), _TIME):
                return weight
            return weight.shaped(("slope", column.varying), column.slope(t, covariates))

        return partial(combine, [unit(column) for column in self.columns])


@dataclass(frozen=True)
class Curve(Trajectory):
    expression: Expression
    names: tuple[str, ...]

    @property
    def linear(self) -> bool:
        return False

    def slope(self) -> Trajectory:
        if any("t" in s.names and not s.names.isdisjoint(self.names) for s in switches(self.expression.tree)):
            problem = "the curve's slope steps at a time that depends on its parameters"
            raise InputError(f"{problem}; use value() or area(), or make the change smooth")
        return Curve(self.expression.derivative("t"), self.names)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        data = at_times(t, covariates, self.expression.names)

        def path(coefficients: Sequence[Quantity]) -> Expansion:
            result = self.expression.evaluate({**data, **dict(zip(self.names, coefficients, strict=False))})
            return Expansion(rest=result) if np.ndim(value_of(result)) == 3 else Expansion(result)

        return path

    def breaks(self, covariates: Covariates) -> list[Array]:
        return breaks_of(self.expression, covariates, self.names)


CONSTANT = Linear((Column(INTERCEPT),))


def with_three_axes(values: Quantity, t: Array) -> Array:
    """(point, node, subject), or what broadcasts to it."""
    return values if np.ndim(values) == 3 else np.broadcast_to(values, (len(t), 1, np.size(values)))
