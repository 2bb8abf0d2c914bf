"""An event whose terms are collected by their functions of time: eta(t) = sum of c_j B_j(t), plus any other terms."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.model.component import Effect, Input, Values
from jmsim.model.events.event import EventModel
from jmsim.model.parameters import Parameter
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity, as_jet, value_of

_ONE = None  # the key of the function that is always one
_ANY_TIME = np.ones((1, 1, 1))  # The c_j do not depend on it.


@dataclass(frozen=True)
class CollectedEvent(EventModel):
    """Its inputs are the c_j, the coefficients of the other terms, and then the baseline's parameters.

    Frailties are collected, and so is every term that is linear in the random effects.
    """

    linear: tuple[bool, ...] = ()  # whether each of its terms' columns is collected
    keys: tuple[Hashable, ...] = ()  # of the B_j
    random: tuple[bool, ...] = ()  # whether each c_j depends on the random effects
    any_values: Values = field(default_factory=dict, compare=False)  # of the whole model, with which to find the B_j

    @classmethod
    def of(cls, event: EventModel, covariates: Covariates, jets: Values) -> Self:
        """`jets` are any values of the whole model's inputs, with derivatives in those that hold an effect."""
        values = {name: [value_of(x) for x in inputs] for name, inputs in jets.items()}
        terms, each = event.terms, event.terms.each(_ANY_TIME, covariates)(values)
        linear = tuple(
            function.rest is None and (not column.association or terms.features[column.association].trajectory.linear)
            for column, function in zip(terms.columns, each, strict=True)
        )
        plain = {item.name: getattr(event, item.name) for item in fields(EventModel)}
        collected = cls(**plain, linear=linear, any_values=values)
        coefficients = collected._coefficients(covariates, jets)
        random = tuple(bool(as_jet(c).grad) for c in coefficients.values())
        return replace(collected, keys=tuple(coefficients), random=random)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        collected = [
            Input(Parameter(f"{self.name}.c{j}"), Effect(self.name, f"c{j}") if random else None)
            for j, random in enumerate(self.random)
        ]
        return (*collected, *self._others.inputs)

    @property
    def direct_effects(self) -> tuple[Effect, ...]:
        return ()

    @property
    def other_terms(self) -> Terms:
        return self._others.terms

    def collect(self, covariates: Covariates, values: Values) -> list[Quantity]:
        """Its inputs, from those of the whole model."""
        written, columns = values[self.name], len(self.linear)
        others = compress(written, (not linear for linear in self.linear))
        return [*self._coefficients(covariates, values).values(), *others, *written[columns:]]

    def linear_predictor(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        functions = self._collected(t, covariates, self.any_values).terms
        others = self._others.linear_predictor(t, covariates)

        def evaluate(values: Values) -> Expansion:
            inputs = values[self.name]
            c = dict(zip(self.keys, inputs, strict=False))
            collected = Expansion(c.pop(_ONE, None), {key: (c[key], functions[key][1]) for key in c})
            return collected + others({**values, self.name: inputs[len(self.keys) :]})

        return evaluate

    def _coefficients(self, covariates: Covariates, values: Values) -> dict[Hashable, Quantity]:
        eta = self._collected(_ANY_TIME, covariates, values)
        constant: dict[Hashable, Quantity] = {} if eta.constant is None else {_ONE: eta.constant}
        return constant | {key: coefficient for key, (coefficient, _) in eta.terms.items()}

    def _collected(self, t: Array, covariates: Covariates, values: Values) -> Expansion:
        event = self._with_columns(self.linear)
        coefficients = list(compress(values[self.name], self.linear))
        return event.linear_predictor(t, covariates)({**values, self.name: coefficients})

    @cached_property
    def _others(self) -> EventModel:
        return replace(self._with_columns([not linear for linear in self.linear]), frailty=())

    def _with_columns(self, chosen: Sequence[bool]) -> EventModel:
        columns = tuple(compress(self.terms.columns, chosen))
        terms = Terms(columns, {c.association: self.terms.features[c.association] for c in columns if c.association})
        return EventModel(self.name, self.baseline, terms, self.strata, self.frailty, self.recurrent, self.origin)
