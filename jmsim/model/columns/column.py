"""A column of a linear predictor, with what varies in time set apart from what does not."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from jmsim.data.covariates import Attachment, Columns, Covariates, Known
from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.formula.factors import Association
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
        return any(name == "t" or name in self.known.varying for name in names)

    def resolve(self, expression: Expression, also: tuple[str, ...] = ("t",)) -> Expression:
        """Ready to evaluate. Refuse it if it does arithmetic on anything but numbers."""
        for name in sorted(expression.names.difference(also)):
            if name not in self.known:
                if any(name in (self.known.get(other) or ()) for other in expression.names):
                    raise InputError(f"'{name}' is a level, not a name; put it in quotes, as in == \"{name}\"")
                options = [*also, *self.known]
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
    multiplier: Attachment | None = None  # a number for each subject, by which a method has multiplied it

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (*self.time_constant, *self.varying)

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for factor in self.varying for name in factor.expression.names)

    @property
    def covariates(self) -> frozenset[str]:
        """With `t`, if it involves time."""
        return frozenset(name for factor in self.factors for name in factor.expression.names)

    @property
    def label(self) -> str:
        """That of its one number or association; empty for a product, a factor's level or a piece of a spline."""
        labels = [factor.label for factor in self.factors]
        labels += [self.association.text] if self.association else []
        return labels[0] if len(labels) == 1 else ""

    @property
    def stepwise(self) -> bool:
        """Whether it is constant in time between its breaks."""
        return all(is_step_function(factor.expression.tree) for factor in self.varying)

    def weight(self, covariates: Covariates) -> Quantity:
        """(subject,) the part that is constant in time."""
        multiplier = covariates.attached[self.multiplier] if self.multiplier else ONE
        return reduce(times, (factor.evaluate(covariates.columns) for factor in self.time_constant), multiplier)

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


def at_times(t: Array, covariates: Covariates, names: Iterable[str]) -> Columns:
    """`t` and the covariates, with those of `names` that change as they were just before."""
    return {**covariates.at(t, before=True, names=names).columns, "t": t}


def between_steps(covariates: Covariates, names: Collection[str]) -> list[Columns]:
    """The covariates as they are at first, and after each change in any of these."""
    starts = [np.array([-np.inf]), *covariates.changes(names)]
    return [covariates.at(start, before=False, names=names).columns for start in starts]


def breaks_of(expression: Expression, covariates: Covariates, parameters: Collection[str] = ()) -> list[Array]:
    """The times at which it or its slope steps, but for those that depend on the `parameters`."""
    periods = between_steps(covariates, expression.names) if switches(expression.tree) else []
    switching = [t for values in periods for t in switch_times(expression, values, parameters)]
    return covariates.changes(expression.names) + switching


def levels_of(name: str, known: Known) -> tuple[Column, ...]:
    """An indicator, named by its level, for each level of a factor or of a 0/1 covariate."""
    if name not in known or name in known.varying:
        raise InputError(f"'{name}' is not a covariate with one value a subject; {suggest(name, known.time_constant)}")
    levels = enumerate(known[name] or ("0", "1"))
    return tuple(Column(level, (Level(Expression.named(name), position),)) for position, level in levels)


def level_positions(levels: Sequence[Column], covariates: Covariates) -> Array:
    """(subject,) each one's position among the `levels_of` a covariate."""
    return levels[0].time_constant[0].expression.evaluate(covariates.columns)


def check_levels(levels: Sequence[Column], covariates: Covariates) -> None:
    if levels and not np.isin(level_positions(levels, covariates), np.arange(len(levels))).all():
        raise InputError("must be a factor or a 0/1 covariate")


def indicator(text: str, known: Known) -> Column:
    """The one column called `arm` or `drug[ddI]`."""
    options: dict[str, Column] = {}
    for name in known.time_constant:
        options |= {f"{name}[{column.name}]": column for column in levels_of(name, known) if known[name]}
        options |= {} if known[name] else {name: Column(name, (Factor(Expression.named(name)),))}
    if text not in options:
        raise InputError(f"'{text}' is no covariate or factor level; {suggest(text, options)}")
    return options[text]
