"""A parameter: its name, what it belongs to, what it does, its scales and its null value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity


class Scale(Enum):
    """A scale on which a parameter is unbounded."""

    PLAIN = "plain"
    LOG = "log"
    FISHER = "fisher"
    LOG_LOG = "log-log"

    def forward(self, x: Array) -> Array:
        return _SCALES[self.value][0](x)

    def back(self, x: Quantity) -> Quantity:
        return _SCALES[self.value][1](x)

    def derivative(self, x: Array) -> Array | float:
        """That of `forward`."""
        return _SCALES[self.value][2](x)


_SCALES: dict[str, tuple[Callable[[Quantity], Quantity], ...]] = {
    "plain": (lambda x: x, lambda x: x, lambda _: 1.0),
    "log": (np.log, np.exp, np.reciprocal),
    "fisher": (np.arctanh, np.tanh, lambda x: 1 / (1 - x**2)),
    "log-log": (lambda x: -np.log(-np.log(x)), lambda x: np.exp(-np.exp(-x)), lambda x: -1 / (x * np.log(x))),
}


class Role(Enum):
    COEFFICIENT = auto()  # of a marker's or an event's linear predictor, or a parameter of a marker's curve
    MISSINGNESS = auto()  # a coefficient of the selection model for a marker's missed visits
    DISPERSION = auto()  # of a marker's family, such as sigma
    BASELINE = auto()
    SERIAL_RANGE = auto()
    STANDARD_DEVIATION = auto()  # of a random effect
    VARIANCE = auto()
    SHARE = auto()  # of a total variance; it follows from the variances
    CORRELATION = auto()
    SURVIVAL = auto()  # a point on a survival or cumulative incidence curve
    OTHER = auto()  # an estimand, or what a user's method reports


_VARIANCE_COMPONENTS = (Role.STANDARD_DEVIATION, Role.VARIANCE, Role.SHARE, Role.CORRELATION)


@dataclass(frozen=True)
class Parameter:
    name: str  # the dotted path that tables show
    role: Role = Role.OTHER
    owner: str = ""  # the marker or event; empty for a correlation or an estimand
    term: str = ""  # the column that a coefficient or a random effect multiplies, or the part that a variance is of
    scale: Scale = Scale.PLAIN  # of its interval
    stored: Scale = Scale.PLAIN  # on which it is estimated
    null_value: float | None = 0.0  # what it is tested against; None where no value is a natural hypothesis
    between: tuple["Parameter", ...] = ()  # for a correlation, the SDs or variances of its two effects

    @property
    def is_variance_component(self) -> bool:
        return self.role in _VARIANCE_COMPONENTS

    @property
    def smooth_power(self) -> int:
        """2 for an SD, since only its square is a smooth function of the model at zero."""
        return 2 if self.role is Role.STANDARD_DEVIATION else 1

    def belonging_to(self, owner: str, role: Role, prefix: str | None = None) -> Self:
        """A family's or a baseline's parameter as one of a model, named after its owner or the `prefix`."""
        return replace(self, name=f"{prefix or owner}.{self.name}", owner=owner, role=role)


def positive(name: str) -> Parameter:
    """One that is estimated as its logarithm. It cannot be zero, so it has no default test."""
    return Parameter(name, scale=Scale.LOG, stored=Scale.LOG, null_value=None)


def coefficient(owner: str, term: str) -> Parameter:
    return Parameter(f"{owner}.coef.{term}", Role.COEFFICIENT, owner, term)


def standard_deviation(owner: str, term: str) -> Parameter:
    return Parameter(f"{owner}.tau.{term}", Role.STANDARD_DEVIATION, owner, term, Scale.LOG)


def variance(owner: str, name: str, part: str) -> Parameter:
    return Parameter(f"{owner}.{name}", Role.VARIANCE, owner, part, Scale.LOG)


def correlation(first: str, second: str, *between: Parameter) -> Parameter:
    return Parameter(f"rho({first}, {second})", Role.CORRELATION, scale=Scale.FISHER, between=between)
