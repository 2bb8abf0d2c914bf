"""The revival model's parameters, mean and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.formula.expression import Expression
from jmsim.formula.switches import switch_times
from jmsim.formula.syntax import Node
from jmsim.model.columns.centring import Margin, margins
from jmsim.model.columns.column import Column
from jmsim.model.effects.rooted import Rooted
from jmsim.model.parameters import Parameter, positive, variance_component
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Jet, Quantity, as_jet

RESERVED = ("s", "T", "after")


@dataclass(frozen=True)
class RevivalModel(Rooted):
    """Its theta is the event's parameters, the mean's coefficients, any log range, and the variances' roots."""

    marker: str = ""
    columns: tuple[Column, ...] = ()
    parts: tuple[str, ...] = ()
    range: float | None = None  # None if it is estimated

    @property
    def kind(self) -> str:
        return "revival"

    @property
    def measured(self) -> list[str]:
        return [self.marker]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        coefficients = (Parameter(f"{self.marker}.coef.{column.name}") for column in self.columns)
        reach = [positive(f"{self.marker}.range")] * (self.range is None and "serial" in self.parts)
        return (*(item.parameter for item in self.inputs if item.parameter), *coefficients, *reach)

    @cached_property
    def roots(self) -> tuple[str, ...]:
        return tuple(f"{self.marker}.variance.{part}" for part in self.parts)

    @property
    def mean_rows(self) -> slice:
        """Where the coefficients lie in theta. The covariance's parameters follow them."""
        return slice(len(self.inputs), len(self.inputs) + len(self.columns))

    @property
    def fixed_columns(self) -> list[Column]:
        return [*super().fixed_columns, *self.columns]

    def named_margins(self) -> list[Margin]:
        return [*super().named_margins(), *margins(f"{self.marker}.coef.", self.columns)]

    def variances(self, roots: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        return {variance_component(name): root * root for name, root in zip(self.roots, roots, strict=True)}

    def design(self, t: Array, death: Array, covariates: Covariates) -> Array:
        """(column, visit, node, subject) for visits t (visit, 1, subject) and death times (node, subject)."""
        values = {**covariates, "T": death, "s": death - t, "after": (t > 0).astype(float)}
        x = np.empty((len(self.columns), *values["s"].shape))
        for row, column in zip(x, self.columns, strict=True):
            shape = column.shape(t, values)
            row[:] = column.weight(values) * (1.0 if shape is None else shape)
        return x

    def breaks_in_death(self, t: Array, covariates: Covariates) -> list[Array]:
        """The times of death, each (subject,), at which the mean at any of the visits t (visit, subject) switches."""
        death, visit = Node("name", name="t"), Node("name", name="`visit")
        meanings = {"t": visit, "T": death, "s": Node("-", (death, visit))}
        expressions = {f.expression for column in self.columns for f in (*column.time_constant, *column.varying)}
        values = {**covariates, visit.name: t, "after": (t > 0).astype(float)}
        found = (time for e in expressions for time in switch_times(Expression(e.tree.substituted(meanings)), values))
        return [row + np.zeros(t.shape[-1]) for time in found for row in np.atleast_2d(time)]

    def sizes(self, own: Sequence[Quantity]) -> tuple[Quantity, dict[str, Quantity]]:
        """The range and each part's SD, from the covariance's parameters."""
        reach = np.exp(own[0]) if len(own) > len(self.parts) else self.range or 1.0
        return reach, dict(zip(self.parts, own[-len(self.parts) :], strict=True))

    def covariance(self, own: Array, gaps: Array, seen: Array, vary: bool) -> Jet:
        """(subject, visit, visit) where both visits are `seen`; with `vary`, with derivatives in its parameters."""
        reach, roots = self.sizes([Jet.variable(x, number) if vary else x for number, x in enumerate(own)])
        shapes = {"patient": seen, "noise": np.eye(gaps.shape[-1]) * seen}
        shapes |= {"serial": np.exp(-1 / reach * gaps) * seen} if "serial" in roots else {}
        return as_jet(reduce(add, (root * root * shapes[part] for part, root in roots.items())))
