"""The factors whose product is a column of a formula."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.covariates import Columns
from jmsim.errors import InputError
from jmsim.formula.derivatives import number
from jmsim.formula.expression import Expression
from jmsim.formula.switches import is_step_function
from jmsim.formula.syntax import Node
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.numerics.splines import SplineBasis

ROUND_OFF = 1e-10  # Values this close, relative to the largest, are one level.


@dataclass(frozen=True)
class Factor:
    """An expression as it stands."""

    expression: Expression

    @property
    def knots(self) -> tuple[float, ...]:
        """Times at which one of its derivatives jumps."""
        return ()

    @property
    def label(self) -> str:
        """A name for its values; empty if they lie between zero and one, and so are never centred."""
        return self.expression.text

    @property
    def polynomial(self) -> bool:
        """Whether it is known to be a polynomial in time between its knots and switches."""
        return is_step_function(self.expression.derivative("t").tree)

    def evaluate(self, values: Columns) -> Quantity:
        return self.expression.evaluate(values)

    def slope(self, values: Columns) -> Quantity:
        """In time."""
        return self.expression.derivative("t").evaluate(values)


@dataclass(frozen=True)
class Level(Factor):
    """The indicator of one of a factor's levels."""

    position: int

    @property
    def label(self) -> str:
        return ""

    def evaluate(self, values: Columns) -> Quantity:
        return (super().evaluate(values) == self.position).astype(float)


@dataclass(frozen=True)
class NumericLevel(Level):
    """The indicator of one of the values that a number takes, as in `factor(dose)`."""

    levels: tuple[float, ...]

    def evaluate(self, values: Columns) -> Quantity:
        x, levels = np.asarray(self.expression.evaluate(values)), np.array(self.levels)
        nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, x)
        if (unmet := np.abs(x - levels[nearest]) > ROUND_OFF * np.abs(levels).max()).any():
            problem = f"factor({self.expression.source}) has no level {x[unmet][0]:g}"
            known = ", ".join(map(level_name, self.levels[:20]))
            raise InputError(f"{problem}; use one of {known}, or list all its levels under model.knots")
        return (nearest == self.position).astype(float)


def period(expression: Expression, levels: tuple[float, ...], position: int) -> Level:
    """A level of `factor(t)`, which holds from that time until the next. The first also holds before it."""
    margin, limits = ROUND_OFF * max(map(abs, levels)), []
    if position > 0:
        limits.append(Node(">=", (expression.tree, number(levels[position] - margin))))
    if position + 1 < len(levels):
        limits.append(Node("<", (expression.tree, number(levels[position + 1] - margin))))
    return Level(Expression(Node("and", tuple(limits)) if len(limits) > 1 else limits[0]), 1)


def level_name(value: float) -> str:
    return f"{value:.12g}"


@dataclass(frozen=True)
class Power(Factor):
    exponent: int

    @property
    def label(self) -> str:
        return f"({self.expression.text})^{self.exponent}"

    def evaluate(self, values: Columns) -> Quantity:
        return super().evaluate(values) ** self.exponent

    def slope(self, values: Columns) -> Quantity:
        return self.exponent * super().evaluate(values) ** (self.exponent - 1) * super().slope(values)


@dataclass(frozen=True)
class Piece(Factor):
    """One function of a spline basis."""

    basis: SplineBasis
    number: int

    @property
    def label(self) -> str:
        return ""

    @property
    def knots(self) -> tuple[float, ...]:
        return self.basis.knots if self.expression.column == "t" else ()

    @property
    def polynomial(self) -> bool:
        return bool(self.expression.column)

    def evaluate(self, values: Columns) -> Quantity:
        return self.basis(np.asarray(super().evaluate(values)), which=self.number)

    def slope(self, values: Columns) -> Quantity:
        return self.basis(np.asarray(super().evaluate(values)), True, self.number) * super().slope(values)


@dataclass(frozen=True)
class Centred(Factor):
    """Another factor less a constant."""

    factor: Factor
    centre: float

    @property
    def label(self) -> str:
        return self.factor.label

    def evaluate(self, values: Columns) -> Quantity:
        return self.factor.evaluate(values) - self.centre

    def slope(self, values: Columns) -> Quantity:
        return self.factor.slope(values)
