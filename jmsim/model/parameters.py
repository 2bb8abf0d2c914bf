"""Parameters, and the parts of a model that own them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity, transform

# Each component's inputs by its name, in the order of its `inputs`, and each bare effect by its own;
# each is (node, subject) or (subject,).
Values = Mapping[str, Sequence[Quantity]]
Conditional = Callable[[Values], Quantity]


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

    def slope(self, x: Array) -> Array | float:
        """The derivative of `forward`."""
        return _SCALES[self.value][2](x)


_SCALES: dict[str, tuple[Callable[[Quantity], Quantity], ...]] = {
    "plain": (lambda x: x, lambda x: x, lambda _: 1.0),
    "log": (np.log, np.exp, np.reciprocal),
    "fisher": (np.arctanh, np.tanh, lambda x: 1 / (1 - x**2)),
    "log-log": (lambda x: -np.log(-np.log(x)), lambda x: np.exp(-np.exp(-x)), lambda x: -1 / (x * np.log(x))),
}


@dataclass(frozen=True)
class Parameter:
    name: str  # the dotted path that tables show
    scale: Scale = Scale.PLAIN  # of its interval
    stored: Scale = Scale.PLAIN  # on which it is estimated
    variance_component: bool = False  # whether it is an SD, variance, share or correlation of random effects
    smooth_power: int = 1  # 2 for an SD: only its square, the variance, is smooth at zero
    between: tuple["Parameter", ...] = ()  # for a correlation, the SDs or variances of its two effects
    tested: bool = True  # false where zero is no hypothesis, as for a log hazard

    @property
    def against(self) -> float | None:
        """The value that it is tested against; None if it cannot be zero, as a rate, a shape or sigma cannot."""
        return 0.0 if self.tested and (self.variance_component or self.scale in (Scale.PLAIN, Scale.FISHER)) else None


def positive(name: str) -> Parameter:
    return Parameter(name, Scale.LOG, Scale.LOG)


def variance_component(name: str, scale: Scale = Scale.LOG) -> Parameter:
    return Parameter(name, scale, variance_component=True)


def standard_deviation(name: str) -> Parameter:
    return Parameter(name, Scale.LOG, variance_component=True, smooth_power=2)


def correlation(name: str, *between: Parameter) -> Parameter:
    return Parameter(name, Scale.FISHER, variance_component=True, between=between)


@dataclass(frozen=True)
class Effect:
    """A random effect."""

    owner: str
    column: str

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.column}"


@dataclass(frozen=True)
class Input:
    """One number that a component needs for each subject: a parameter, a random effect, or their sum."""

    parameter: Parameter | None
    effect: Effect | None = None


class Component(Protocol):
    """A marker or an event: one factor of a subject's likelihood given the random effects."""

    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> tuple[Input, ...]: ...

    @property
    def bare(self) -> tuple[Effect, ...]:
        """The random effects that it needs apart from any parameter."""

    @property
    def margins(self) -> Sequence[tuple[str, str, float]]:
        """How its parameters are reported, if its columns are centred: see centring.py."""

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        """Each subject's log-likelihood (node, subject) as a function of the inputs, without its constant.

        `near` holds plain (subject,) values close to those that the function will be given, and
        `points` is the size of the rule for time integrals.
        """

    def constant(self, batch: Batch) -> Array:
        """(subject,) the part of the log-likelihood that no parameter enters."""


def over_visits(data: Measurements, by_strip: Conditional) -> Conditional:
    """A function of values by strip, as one of values by subject."""
    if data.first is None:
        return by_strip

    def by_subject(values: Values) -> Quantity:
        spread = {name: [transform(data.broadcast, value) for value in own] for name, own in values.items()}
        return transform(data.collect, by_strip(spread))

    return by_subject
