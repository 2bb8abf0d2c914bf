"""The factors whose product is a column of a formula."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.numerics.jet import Quantity
from jmsim.numerics.splines import SplineBasis
from jmsim.spec.expression import Expression


@dataclass(frozen=True)
class Factor:
    """An expression as it stands."""

    expression: Expression

    @property
    def knots(self) -> tuple[float, ...]:
        """Times at which it bends."""
        return ()

    @property
    def label(self) -> str:
        """A name for its values; empty if they lie between zero and one, and so are never centred."""
        return self.expression.text

    def evaluate(self, values: Covariates) -> Quantity:
        return self.expression.evaluate(values)

    def slope(self, values: Covariates) -> Quantity:
        """In time."""
        return self.expression.slope("t").evaluate(values)


@dataclass(frozen=True)
class Level(Factor):
    """The indicator of one of a factor's levels."""

    position: int

    @property
    def label(self) -> str:
        return ""

    def evaluate(self, values: Covariates) -> Quantity:
        return (super().evaluate(values) == self.position).astype(float)


@dataclass(frozen=True)
class Power(Factor):
    exponent: int

    @property
    def label(self) -> str:
        return f"({self.expression.text})^{self.exponent}"

    def evaluate(self, values: Covariates) -> Quantity:
        return super().evaluate(values) ** self.exponent

    def slope(self, values: Covariates) -> Quantity:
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

    def evaluate(self, values: Covariates) -> Quantity:
        return self.basis(np.asarray(super().evaluate(values)), which=self.number)

    def slope(self, values: Covariates) -> Quantity:
        return self.basis(np.asarray(super().evaluate(values)), True, self.number) * super().slope(values)


@dataclass(frozen=True)
class Centred(Factor):
    """Another factor less a constant."""

    factor: Factor
    centre: float

    @property
    def label(self) -> str:
        return self.factor.label

    def evaluate(self, values: Covariates) -> Quantity:
        return self.factor.evaluate(values) - self.centre

    def slope(self, values: Covariates) -> Quantity:
        return self.factor.slope(values)
