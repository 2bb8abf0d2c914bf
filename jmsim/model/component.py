"""What a marker, an event or a selection model gives the likelihood: one factor of f(data | b)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from jmsim.data.batch import Batch, Measurements
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity, transform

# Each component's inputs by its name, in the order of its `inputs`, and each of the `direct_effects` by its own name.
# Each input is (node, subject) or (subject,): an array for a value alone, or a jet for its derivatives too.
Values = Mapping[str, Sequence[Quantity]]
Conditional = Callable[[Values], Quantity]  # log f(data | b), as (node, subject)


@dataclass(frozen=True)
class Effect:
    """A random effect: one entry of b."""

    owner: str
    column: str

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.column}"


@dataclass(frozen=True)
class Input:
    """One number that a component needs for each subject: a parameter, a random effect, or their sum.

    A subject's own intercept, beta_0 + b_0, is one input. Differentiating by inputs, and not by parameters and
    effects apart, halves the derivatives that are carried through a formula.
    """

    parameter: Parameter | None
    effect: Effect | None = None


class Component(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> tuple[Input, ...]: ...

    @property
    def direct_effects(self) -> tuple[Effect, ...]:
        """The random effects that it needs with no parameter added, such as a frailty."""

    @property
    def margins(self) -> Sequence[tuple[str, str, float]]:
        """How its parameters are reported, if its columns are centred: see columns/centring.py."""

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        """Each subject's log-likelihood as a function of the inputs, without its constant.

        All that depends on the data alone is worked out here, once. `near` holds plain (subject,) values close to
        those that the function will be given, and `points` is the size of the rule for integrals over time.
        """

    def constant(self, batch: Batch) -> Array:
        """(subject,) the part of the log-likelihood that no parameter enters."""


def over_visits(data: Measurements, by_strip: Conditional) -> Conditional:
    """A function of values by strip of visits, as one of values by subject."""
    if data.first is None:
        return by_strip

    def by_subject(values: Values) -> Quantity:
        repeated = {name: [transform(data.broadcast, x) for x in inputs] for name, inputs in values.items()}
        return transform(data.collect, by_strip(repeated))

    return by_subject
