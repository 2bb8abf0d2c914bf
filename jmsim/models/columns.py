"""A formula's columns: factors coded, and what varies in time set apart from what does not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.data.histories import changes, current
from jmsim.errors import InputError, suggest
from jmsim.models.factors import Factor, Level, Piece, Power
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion
from jmsim.numerics.jet import ONE, Quantity, times
from jmsim.numerics.splines import SplineBasis
from jmsim.spec.expression import Expression
from jmsim.spec.formula import Association, Formula, Spline, Term

# The covariates that exist, each with its levels if it is a factor and None if it is a number.
Known = Mapping[str, tuple[str, ...] | None]
Knots = Mapping[str, tuple[float, ...]]  # with their bounds, by spline or event

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Scope:
    """What formulas may refer to."""

    known: Known
    knots: Knots = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)  # see centring.py

    def varies(self, names: Iterable[str]) -> bool:
        return any(name == "t" or changes(name) in self.known for name in names)

    def check(self, expression: Expression, also: tuple[str, ...] = ("t",)) -> None:
        """Refuse an expression that does arithmetic on anything but numbers."""
        for name in sorted(expression.names.difference(also)):
            if name not in self.known:
                options = [*also, *(other for other in self.known if "`" not in other)]
                raise InputError(f"'{name}' is not a known name; {suggest(name, options)}")
            if self.known[name]:
                raise InputError(f"'{name}' is a factor, but '{expression.text}' needs a number; code it 0/1")


@dataclass(frozen=True)
class Column:
    name: str
    steady: tuple[Factor, ...] = ()
    varying: tuple[Factor, ...] = ()  # those that involve time, or a covariate that changes
    association: Association | None = None
    association_centre: float = 0.0  # subtracted from it
    # If it is centred: it is the column that the user wrote, plus these multiples of others, by name.
    margins: tuple[tuple[str, float], ...] = ()

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for factor in self.varying for name in factor.expression.names)

    @property
    def label(self) -> str:
        """That of its one number or association; empty for a product, a factor's level or a piece of a spline."""
        labels = [factor.label for factor in (*self.steady, *self.varying)]
        labels += [self.association.text] if self.association else []
        return labels[0] if len(labels) == 1 else ""

    def weight(self, covariates: Covariates) -> Quantity:
        """(subject,) the part that is constant in time."""
        return reduce(times, (factor.evaluate(covariates) for factor in self.steady), ONE)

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
        return [np.array([knot]) for factor in self.varying for knot in factor.knots] + steps(covariates, self.names)

    def multiply(self, function: Expansion, shape: Array | None) -> Expansion:
        return function if shape is None else function.shaped(self.varying, shape)


def at_times(t: Array, covariates: Covariates, names: Iterable[str]) -> Covariates:
    return {**covariates, "t": t, **current(covariates, names, t, before=True)}


def steps(covariates: Covariates, names: Iterable[str]) -> list[Array]:
    """The times at which any of these covariates change."""
    return [t for name in sorted(names) if changes(name) in covariates for t in covariates[changes(name)][1:]]


def columns(formula: Formula, scope: Scope, intercept: bool | None = None) -> tuple[Column, ...]:
    """Treatment coding as in R. With `intercept` given, the model settles it and the formula does not."""
    present: set[frozenset[str]] = {frozenset(f.text for f in term.factors) for term in formula.terms}
    if formula.intercept or intercept is not None:
        present.add(frozenset())
    result = [Column(INTERCEPT)] if (formula.intercept if intercept is None else intercept) else []
    for term in formula.terms:
        result += _expand(term, scope, present)
        if len(term.factors) == 1 and scope.known.get(term.factors[0].text):
            present.add(frozenset())  # a factor coded in full stands in for the intercept
    return tuple(result)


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


def _expand(term: Term, scope: Scope, present: set[frozenset[str]]) -> list[Column]:
    associations = [factor for factor in term.factors if isinstance(factor, Association)]
    if len(associations) > 1:
        raise InputError(f"'{associations[0].text}' multiplies '{associations[1].text}'; keep one a term")
    texts, found = frozenset(factor.text for factor in term.factors), []
    for choice in product(*(_coded(factor, scope, texts - {factor.text} in present) for factor in term.factors)):
        factors = [factor for _, factor in choice if factor]
        varying = tuple(sorted((f for f in factors if scope.varies(f.expression.names)), key=repr))
        steady = tuple(factor for factor in factors if factor not in varying)
        found.append(Column(":".join(name for name, _ in choice), steady, varying, next(iter(associations), None)))
    return found


def _coded(factor: Expression | Association | Spline, scope: Scope, contrast: bool) -> list[tuple[str, Factor | None]]:
    """The named factors that one of a term's parts stands for."""
    if isinstance(factor, Association):
        return [(factor.text, None)]
    if isinstance(factor, Expression):
        if levels := scope.known.get(factor.text):
            return [(f"{factor.text}[{name}]", Level(factor, n)) for n, name in enumerate(levels) if n or not contrast]
        scope.check(factor)
        return [(factor.text, Factor(factor))]
    scope.check(factor.argument)
    if factor.kind == "poly":
        return [(f"{factor.text}[{n}]", Power(factor.argument, n)) for n in range(1, factor.degree + 1)]
    basis = SplineBasis(scope.knots[factor.text], factor.degree, natural=factor.kind == "ns")
    return [(f"{factor.text}[{n}]", Piece(factor.argument, basis, n)) for n in range(1, len(basis))]
