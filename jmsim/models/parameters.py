"""Parameters, and the parts of a model that own them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array
from jmsim.numerics.jet import Quantity

# Each component's inputs by its name, in the order of its `inputs`; each (node, subject) or (subject,).
Values = Mapping[str, Sequence[Quantity]]
Conditional = Callable[[Values], Quantity]


class Scale(Enum):
    """A scale on which a parameter is unbounded."""

    PLAIN = "plain"
    LOG = "log"
    FISHER = "fisher"

    def forward(self, x: Array) -> Array:
        return np.log(x) if self is Scale.LOG else np.arctanh(x) if self is Scale.FISHER else x

    def back(self, x: Quantity) -> Quantity:
        return np.exp(x) if self is Scale.LOG else np.tanh(x) if self is Scale.FISHER else x

    def slope(self, x: Array) -> Array | float:
        """The derivative of `forward`."""
        return 1 / x if self is Scale.LOG else 1 / (1 - x**2) if self is Scale.FISHER else 1.0


@dataclass(frozen=True)
class Parameter:
    name: str  # the dotted path that tables show
    scale: Scale = Scale.PLAIN  # of its interval
    stored: Scale = Scale.PLAIN  # on which it is estimated


def positive(name: str) -> Parameter:
    return Parameter(name, Scale.LOG, Scale.LOG)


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

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        """Each subject's log-likelihood (node, subject) as a function of the inputs, without its constant.

        `near` holds plain (subject,) values close to those that the function will be given, and
        `points` is the size of the rule for time integrals.
        """

    def constant(self, batch: Batch) -> Array:
        """(subject,) the part of the log-likelihood that no parameter enters."""
