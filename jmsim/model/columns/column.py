"""A column of a linear predictor, with what varies in time set apart from what does not."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.data.histories import changes, current
from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.formula.formula import Association
from jmsim.formula.levels import Known as Known
from jmsim.formula.switches import is_step_function, switch_times, switches
from jmsim.model.columns.factors import Factor, Level
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE, Quantity, times

Knots = Mapping[str, tuple[float, ...]]  # with their bounds, by spline or event; and each factor()'s levels

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Scope:
    """What formulas may refer to."""

    known: Known
    knots: Knots = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)  # see centring.py
    owner: str = ""  # the marker or event that the formulas belong to

    def of(self, owner: str) -> Self:
        return replace(self, owner=owner)

    def varies(self, names: Iterable[str]) -> bool:
        return any(name == "t" or changes(name) in self.known for name in names)

    def resolve(self, expression: Expression, also: tuple[str, ...] = ("t",)) -> Expression:
        """Ready to evaluate. Refuse it if it does arithmetic on anything but numbers."""
        for name in sorted(expression.names.difference(also)):
            if name not in self.known:
                if any(name in (self.known.get(other) or ()) for other in expression.names):
                    raise InputError(f"'{name}' is a level, not a name; put it in quotes, as in == \"{name}\"")
                options = [*also, *(other for other in self.known if "`" not in other)]
                raise InputError(f"'{name}' is not a known name; {suggest(name, options)}")
        return expression.numerical(self.known)


@dataclass(frozen=True)
class Column:
    name: str
    time_constant: tuple[Factor, ...] = ()
    varying: tuple[Factor, ...] = ()  # those that involve time, or a covariate that changes
    association: Association | None = None
    association_centre: float = 0.0  # subtracted from it
    # If it is centred: it is the column that the user wrote, plus these multiples of others, by name.
    margins: tuple[tuple[str, float], ...] = ()

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for factor in self.varying for name in factor.expression.names)

    @property
    def covariates(self) -> frozenset[str]:
        """With `t`, if it involves time."""
        return frozenset(name for factor in (*self.time_constant, *self.varying) for name in factor.expression.names)

    @property
    def label(self) -> str:
        """That of its one number or association; empty for a product, a factor's level or a piece of a spline."""
        labels = [factor.label for factor in (*self.time_constant, *self.varying)]
        labels += [self.association.text] if self.association else []
        return labels[0] if len(labels) == 1 else ""

    @property
    def stepwise(self) -> bool:
        """Whether it is constant in time between its breaks."""
        return all(is_step_function(factor.expression.tree) for factor in self.varying)

    def weight(self, covariates: Covariates) -> Quantity:
        """(subject,) the part that is constant in time."""
        return reduce(times, (factor.evaluate(covariates) for factor in self.time_constant), ONE)

    def shape(self, t: Array, covariates: Covariates) -> Array | None:
        """(point, 1, subject) the part that varies in time, if any."""
        values = at_times(t, covariates, self.names)
        return reduce(times, [factor.evaluate(values) for factor in self.varying]) if self.varying else None

    def slope(self, t: Array, covariates: Covariates) -> Array:
        """That of `shape`, between any steps."""
        values, total = at_times(t, covariates, self.names), np.zeros_like(t)
        for position, factor in enumerate(self.varying):
            others = (other.evaluate(values) for place, other in enumerate(self.varying) if place != position)
            total = total + reduce(times, others, factor.slope(values))
        return total

    def breaks(self, covariates: Covariates) -> list[Array]:
        knots = [np.array([knot]) for factor in self.varying for knot in factor.knots]
        return knots + [t for factor in self.varying for t in breaks_of(factor.expression, covariates)]

    def multiply(self, function: Expansion, shape: Array | None) -> Expansion:
        return function if shape is None else function.shaped(self.varying, shape)


def at_times(t: Array, covariates: Covariates, names: Iterable[str]) -> Covariates:
    return {**covariates, "t": t, **current(covariates, names, t, before=True)}


def steps(covariates: Covariates, names: Iterable[str]) -> list[Array]:
    """The times at which any of these covariates change."""
    return [t for name in sorted(names) if changes(name) in covariates for t in covariates[changes(name)][1:]]


def between_steps(covariates: Covariates, names: Collection[str]) -> list[Covariates]:
    """The covariates as they are at first, and after each change in any of these."""
    starts = [np.array([-np.inf]), *steps(covariates, names)]
    return [{**covariates, **current(covariates, names, start, before=False)} for start in starts]


def breaks_of(expression: Expression, covariates: Covariates, parameters: Collection[str] = ()) -> list[Array]:
    """The times at which it steps or bends, but for those that depend on the `parameters`."""
    periods = between_steps(covariates, expression.names) if switches(expression.tree) else []
    switching = [t for values in periods for t in switch_times(expression, values, parameters)]
    return steps(covariates, expression.names) + switching


def levels_of(name: str, known: Known) -> tuple[Column, ...]:
    """An indicator, named by its level, for each level of a factor or of a 0/1 covariate."""
    if name not in known or changes(name) in known:
        options = (other for other in known if "`" not in other and changes(other) not in known)
        raise InputError(f"'{name}' is not a covariate with one value a subject; {suggest(name, options)}")
    levels = enumerate(known[name] or ("0", "1"))
    return tuple(Column(level, (Level(Expression.named(name), position),)) for position, level in levels)


def indicator(text: str, known: Known) -> Column:
    """The one column called `arm` or `drug[ddI]`."""
    options: dict[str, Column] = {}
    for name in (name for name in known if "`" not in name and changes(name) not in known):
        options |= {f"{name}[{column.name}]": column for column in levels_of(name, known) if known[name]}
        options |= {} if known[name] else {name: Column(name, (Factor(Expression.named(name)),))}
    if text not in options:
        raise InputError(f"'{text}' is no covariate or factor level; {suggest(text, options)}")
    return options[text]
