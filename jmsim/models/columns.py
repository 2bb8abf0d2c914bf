"""A formula's columns: factors coded, and what varies in time set apart from what does not."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from jmsim.data.batch import Covariates
from jmsim.errors import InputError, suggest
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion
from jmsim.numerics.jet import ONE, Quantity, times
from jmsim.spec.expression import Expression
from jmsim.spec.formula import Association, Formula, Term

# The covariates that exist, each with its levels if it is a factor and None if it is a number.
Known = Mapping[str, tuple[str, ...] | None]

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Column:
    """A product of factors."""

    name: str
    levels: tuple[tuple[str, int], ...] = ()  # indicators: a factor and a position in its levels
    steady: tuple[Expression, ...] = ()
    varying: tuple[Expression, ...] = ()  # those that involve time
    association: Association | None = None

    def weight(self, covariates: Covariates) -> Quantity:
        """(subject,) the part that is constant in time."""
        result: Quantity = ONE
        for name, level in self.levels:
            result = times(result, (covariates[name] == level).astype(float))
        for expression in self.steady:
            result = times(result, expression.evaluate(covariates))
        return result

    def shape(self, t: Array, covariates: Covariates) -> Array | None:
        """(point, 1, subject) the part that varies in time, if any."""
        result: Quantity = ONE
        for expression in self.varying:
            result = times(result, expression.evaluate({**covariates, "t": t}))
        return result if self.varying else None

    def multiply(self, function: Expansion, shape: Array | None) -> Expansion:
        return function if shape is None else function.shaped(self.varying, shape)


def columns(formula: Formula, known: Known, intercept: bool | None = None) -> tuple[Column, ...]:
    """Treatment coding as in R. With `intercept` given, the model settles it and the formula does not."""
    present: set[frozenset[str]] = {frozenset(f.text for f in term.factors) for term in formula.terms}
    if formula.intercept or intercept is not None:
        present.add(frozenset())
    result = [Column(INTERCEPT)] if (formula.intercept if intercept is None else intercept) else []
    for term in formula.terms:
        result += _expand(term, known, present)
        if len(term.factors) == 1 and known.get(term.factors[0].text):
            present.add(frozenset())  # a factor coded in full stands in for the intercept
    return tuple(result)


def indicator(text: str, known: Known) -> Column:
    """The one column called `arm` or `drug[ddI]`."""
    options = {name: Column(name, steady=(Expression.named(name),)) for name in known if not known[name]}
    for name, levels in known.items():
        for position, level in enumerate(levels or ()):
            options[f"{name}[{level}]"] = Column(f"{name}[{level}]", levels=((name, position),))
    if text not in options:
        raise InputError(f"'{text}' is no covariate or factor level; {suggest(text, options)}")
    return options[text]


def check_names(expression: Expression, known: Known, also: tuple[str, ...] = ("t",)) -> None:
    """Refuse an expression that does arithmetic on anything but numbers."""
    for name in sorted(expression.names.difference(also)):
        if name not in known:
            raise InputError(f"'{name}' is not a known name; {suggest(name, [*also, *known])}")
        if known[name]:
            raise InputError(f"'{name}' is a factor, but '{expression.text}' needs a number; code it 0/1")


def _expand(term: Term, known: Known, present: set[frozenset[str]]) -> list[Column]:
    associations = [factor for factor in term.factors if isinstance(factor, Association)]
    if len(associations) > 1:
        raise InputError(f"'{associations[0].text}' multiplies '{associations[1].text}'; keep one a term")
    numbers = [f for f in term.factors if isinstance(f, Expression) and not known.get(f.text)]
    for expression in numbers:
        check_names(expression, known)
    steady = tuple(f for f in numbers if "t" not in f.names)
    varying = tuple(sorted((f for f in numbers if "t" in f.names), key=lambda f: f.text))
    texts = frozenset(factor.text for factor in term.factors)
    choices: list[list[tuple[str, tuple[str, int] | None]]] = []
    for factor in term.factors:
        levels = list(enumerate(known.get(factor.text) or ()))
        kept = levels[1:] if texts - {factor.text} in present else levels
        coded = [(f"{factor.text}[{level}]", (factor.text, position)) for position, level in kept]
        choices.append([*coded] if levels else [(factor.text, None)])
    return [
        Column(
            ":".join(name for name, _ in choice),
            tuple(level for _, level in choice if level),
            steady,
            varying,
            associations[0] if associations else None,
        )
        for choice in product(*choices)
    ]
