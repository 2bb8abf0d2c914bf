"""A marker's true path m(t), as a function of each subject's own coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.models.columns import Column
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion
from jmsim.numerics.jet import ONE, Jet, Quantity, as_jet, times
from jmsim.spec.expression import Expression

Path = Callable[[Sequence[Quantity]], Expansion]


def hidden(marker: str, what: str) -> str:
    """A name for data that a method attaches to a batch. No formula can spell it."""
    return f"`{what} of {marker}"


class Trajectory:
    @property
    def linear(self) -> bool:
        """Whether m is linear in the coefficients."""
        return True

    @property
    def steady(self) -> bool:
        """Whether m is constant in time."""
        return False

    def bind(self, t: Array, covariates: Covariates) -> Path:
        """m at times (point, 1, subject)."""
        raise NotImplementedError

    def breaks(self, covariates: Covariates) -> list[Array]:
        """Times, each (subject,) or (1,), at which m jumps or bends."""
        return []

    def tangent(self, t: Array, covariates: Covariates, at: Sequence[Array]) -> tuple[Array, list[Array]]:
        """m and its slope in each coefficient, all with three axes."""
        variables = [Jet.variable(value, number) for number, value in enumerate(at)]
        jet = as_jet(self.bind(t, covariates)(variables).evaluate())
        slopes = [jet.grad.get(number, 0.0) for number in range(len(at))]
        return _in_time(jet.value, t), [_in_time(slope, t) for slope in slopes]


@dataclass(frozen=True)
class Linear(Trajectory):
    columns: tuple[Column, ...]

    @property
    def steady(self) -> bool:
        return not any(column.varying for column in self.columns)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        parts = [(column, column.weight(covariates), column.shape(t, covariates)) for column in self.columns]

        def path(coefficients: Sequence[Quantity]) -> Expansion:
            terms = (
                column.multiply(Expansion(times(coefficient, weight)), shape)
                for coefficient, (column, weight, shape) in zip(coefficients, parts, strict=False)
            )
            return sum(terms, Expansion())

        return path


@dataclass(frozen=True)
class Curve(Trajectory):
    expression: Expression
    names: tuple[str, ...]

    @property
    def linear(self) -> bool:
        return False

    def bind(self, t: Array, covariates: Covariates) -> Path:
        def path(coefficients: Sequence[Quantity]) -> Expansion:
            values = {**covariates, "t": t, **dict(zip(self.names, coefficients, strict=False))}
            result = self.expression.evaluate(values)
            return Expansion(rest=result) if "t" in self.expression.names else Expansion(result)

        return path


@dataclass(frozen=True)
class Tangent(Trajectory):
    """The first-order expansion of a curve about coefficients (coefficient, subject) in the covariates."""

    curve: Trajectory
    anchor: str

    def bind(self, t: Array, covariates: Covariates) -> Path:
        at = list(covariates[self.anchor])
        value, slopes = self.curve.tangent(t, covariates, at)

        def path(coefficients: Sequence[Quantity]) -> Expansion:
            terms = {(self.anchor, j): (coefficients[j] - at[j], slope) for j, slope in enumerate(slopes)}
            return Expansion(terms={**terms, self.anchor: (ONE, value)})  # type: ignore[dict-item]

        return path


@dataclass(frozen=True)
class Given(Trajectory):
    """A trajectory whose coefficients (coefficient, subject) are in the covariates, and not estimated."""

    trajectory: Trajectory
    coefficients: str

    @property
    def steady(self) -> bool:
        return self.trajectory.steady

    def bind(self, t: Array, covariates: Covariates) -> Path:
        m = self.trajectory.bind(t, covariates)(list(covariates[self.coefficients])).evaluate()
        # As one basis function, the whole path costs a regression no more than any other covariate.
        known = Expansion(m) if self.steady else Expansion(terms={self: (ONE, _in_time(m, t))})
        return lambda _: known

    def breaks(self, covariates: Covariates) -> list[Array]:
        return self.trajectory.breaks(covariates)


@dataclass(frozen=True)
class Held(Trajectory):
    """A trajectory that keeps its value from the last visit before t, or from time zero before any."""

    trajectory: Trajectory
    visits: str  # (visit, subject) in the covariates, padded with infinity

    def bind(self, t: Array, covariates: Covariates) -> Path:
        last = np.zeros(1)
        for visit in covariates[self.visits]:
            last = np.where(visit < t, visit, last)
        path = self.trajectory.bind(last, covariates)
        return lambda coefficients: Expansion(rest=path(coefficients).evaluate())

    def breaks(self, covariates: Covariates) -> list[Array]:
        return list(covariates[self.visits])


def _in_time(values: Quantity, t: Array) -> Array:
    return values if np.ndim(values) == 3 else np.broadcast_to(values, (len(t), 1, np.size(values)))
