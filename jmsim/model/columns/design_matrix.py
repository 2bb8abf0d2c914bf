"""From a formula to its columns."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from math import prod

from jmsim.errors import InputError
from jmsim.formula import formula as written
from jmsim.formula.expression import Expression
from jmsim.formula.factors import AsFactor, Association, Spline
from jmsim.formula.formula import Formula
from jmsim.model.columns.coding import CodedColumn, aliased, coded_by_contrasts
from jmsim.model.columns.column import INTERCEPT, Column, Scope
from jmsim.model.columns.factors import Factor, Level, NumericLevel, Piece, Power, level_name, period
from jmsim.numerics.splines import SplineBasis
from jmsim.spec.model.event import Event
from jmsim.spec.study.size import check_width


@dataclass(frozen=True)
class Part:
    """One of the columns that a variable has by itself: a level's indicator, a spline's piece or the number."""

    name: str
    factor: Factor | None = None
    association: Association | None = None
    level: tuple[str, int] | None = None  # the factor, and the level's position


def columns(formula: Formula, scope: Scope) -> tuple[Column, ...]:
    intercept = (Column(INTERCEPT),) if formula.intercept else ()
    return intercept + _of_terms(formula, scope, () if formula.intercept else None)


def event_columns(event: Event, scope: Scope) -> tuple[Column, ...]:
    """Those of its terms that its baseline does not absorb, which leaves no intercept."""
    return _of_terms(event.terms, scope, event.absorbed)


def _of_terms(formula: Formula, scope: Scope, absorbed: Collection[str] | None) -> tuple[Column, ...]:
    """The columns of the terms, less any that add nothing to the intercept or the baseline.

    `absorbed` are the variables whose effects a baseline takes up. It is empty for a model with only an intercept to
    take up a constant, and None for a model with no intercept.
    """
    parts = {factor.text: _parts(factor, scope) for term in formula.terms for factor in term.factors}
    check_width(sum(prod(len(parts[factor.text]) for factor in term.factors) for term in formula.terms))
    categorical = [text for text, of_variable in parts.items() if of_variable[0].level]
    contrasts = coded_by_contrasts(formula.terms, categorical, intercept=absorbed is not None)
    products: list[tuple[Part, ...]] = []
    for term in formula.terms:
        # Contrasts leave out the first level, which is the reference.
        products += product(*(parts[f.text][1:] if f.text in contrasts[term] else parts[f.text] for f in term.factors))
    coded_columns = [
        CodedColumn(frozenset(p.name for p in chosen if not p.level), tuple(p.level for p in chosen if p.level))
        for chosen in products
    ]
    sizes = {of_variable[0].level[0]: len(of_variable) for of_variable in parts.values() if of_variable[0].level}
    every = [part for of_variable in parts.values() for part in of_variable]
    dropped = aliased(coded_columns, sizes, None if absorbed is None else _functions_of(absorbed, every))
    return tuple(_column(chosen, scope) for position, chosen in enumerate(products) if position not in dropped)


def _functions_of(names: Collection[str], parts: Collection[Part]) -> set[str]:
    """The numbers and factors that depend on these names alone."""
    within = (part for part in parts if part.factor and part.factor.expression.names.issubset(names))
    return {part.level[0] if part.level else part.name for part in within}


def _column(parts: tuple[Part, ...], scope: Scope) -> Column:
    associations = [part.association for part in parts if part.association]
    if len(associations) > 1:
        raise InputError(f"'{associations[0].text}' multiplies '{associations[1].text}'; keep one a term")
    factors = [part.factor for part in parts if part.factor]
    varying = tuple(sorted((f for f in factors if scope.varies(f.expression.names)), key=repr))
    time_constant = tuple(factor for factor in factors if factor not in varying)
    return Column(":".join(part.name for part in parts), time_constant, varying, next(iter(associations), None))


def _parts(variable: written.Factor, scope: Scope) -> list[Part]:
    if isinstance(variable, Association):
        return [Part(variable.text, association=variable)]
    if isinstance(variable, Spline):
        return _spline_parts(variable, scope)
    expression = variable if isinstance(variable, Expression) else variable.argument
    if names := scope.known.get(expression.text):
        return _levels(variable.text, expression, {name: Level(expression, n) for n, name in enumerate(names)})
    if isinstance(variable, AsFactor):
        return _numeric_levels(variable, scope)
    return [Part(variable.text, Factor(scope.resolve(variable)))]


def _numeric_levels(variable: AsFactor, scope: Scope) -> list[Part]:
    argument, values = scope.resolve(variable.argument), scope.knots[variable.key(scope.owner)]
    indicators = {
        level_name(value): period(argument, values, n) if "t" in argument.names else NumericLevel(argument, n, values)
        for n, value in enumerate(values)
    }
    return _levels(variable.text, argument, indicators)


def _levels(text: str, factor: Expression, indicators: dict[str, Level]) -> list[Part]:
    levels = enumerate(indicators.items())
    return [Part(f"{text}[{name}]", indicator, level=(factor.text, n)) for n, (name, indicator) in levels]


def _spline_parts(spline: Spline, scope: Scope) -> list[Part]:
    argument = scope.resolve(spline.argument)
    if spline.kind == "poly":
        return [Part(f"{spline.text}[{n}]", Power(argument, n)) for n in range(1, spline.degree + 1)]
    basis = SplineBasis(scope.knots[spline.text], spline.degree, natural=spline.kind == "ns")
    return [Part(f"{spline.text}[{n}]", Piece(argument, basis, n)) for n in range(1, len(basis))]
