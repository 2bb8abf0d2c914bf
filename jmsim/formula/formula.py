"""Model formulas in R's notation: terms joined by `+`, `-`, `:`, `*` and `^`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from jmsim.errors import InputError
from jmsim.formula.calls import MAX_DEGREE, CallParser
from jmsim.formula.expression import FUNCTIONS, Expression
from jmsim.formula.factors import ASSOCIATIONS, SPLINES
from jmsim.formula.factors import AsFactor as AsFactor
from jmsim.formula.factors import Association as Association
from jmsim.formula.factors import Spline as Spline
from jmsim.formula.marker_lists import is_marker_list, listed_markers, split_at_dots
from jmsim.formula.syntax import Node, split

MAX_TERMS = 200

Factor = Expression | Association | Spline | AsFactor

_CALLS = (*ASSOCIATIONS, *SPLINES, "factor")


@dataclass(frozen=True)
class Term:
    """The product of its factors."""

    factors: tuple[Factor, ...]

    @property
    def text(self) -> str:
        return ":".join(factor.text for factor in self.factors)

    @property
    def source(self) -> str:
        return ":".join(factor.source for factor in self.factors)

    @property
    def variables(self) -> frozenset[str]:
        """Its factors as a set, so that a:b and b:a are the same term."""
        return frozenset(factor.source for factor in self.factors)


@dataclass(frozen=True, repr=False)
class Formula:
    intercept: bool = True
    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        parser = _FormulaParser(text, [*FUNCTIONS, *_CALLS])
        intercept, terms = parser.formula()
        return cls(intercept, terms)

    @property
    def text(self) -> str:
        """The canonical spelling, which `parse` reads back."""
        return " + ".join([str(int(self.intercept)), *(term.source for term in self.terms)])

    @property
    def names(self) -> frozenset[str]:
        """Time and the covariates that the terms use."""
        return frozenset(name for expression in self.expressions for name in expression.names)

    @property
    def expressions(self) -> list[Expression]:
        """The factors that are arithmetic, and the arguments of splines and of `factor()`."""
        factors = (f for term in self.terms for f in term.factors if not isinstance(f, Association))
        return [factor if isinstance(factor, Expression) else factor.argument for factor in factors]

    @property
    def associations(self) -> tuple[Association, ...]:
        return tuple(f for term in self.terms for f in term.factors if isinstance(f, Association))

    @property
    def splines(self) -> tuple[Spline, ...]:
        return tuple(f for term in self.terms for f in term.factors if isinstance(f, Spline))

    @property
    def as_factors(self) -> tuple[AsFactor, ...]:
        return tuple(f for term in self.terms for f in term.factors if isinstance(f, AsFactor))

    def renamed(self, old: str, new: str) -> Self:
        terms = (Term(tuple(dict.fromkeys(_renamed(f, old, new) for f in term.factors))) for term in self.terms)
        return type(self)(self.intercept, _distinct(terms))

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


class _FormulaParser(CallParser):
    def formula(self) -> tuple[bool, tuple[Term, ...]]:
        intercept = True
        terms: tuple[Term, ...] = ()
        sign = self.accept("-") or "+"
        while sign:
            if constant := self.accept("0", "1"):
                intercept = (constant == "1") == (sign == "+")
            elif sign == "-":
                terms = self.removal(terms)
            else:
                terms = _distinct([*terms, *self.crossing()])
            sign = self.accept("+", "-") or ""
        self.expect("")
        return intercept, terms

    def removal(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        """The terms less those subtracted. R ignores an absent one, but that is often a difference without its I()."""
        is_number = self.tokens[self.position][0] == "number"
        removed = set() if is_number else {term.variables for term in self.crossing()}
        if not removed or not removed <= {term.variables for term in terms}:
            raise self.error("only 1 or an earlier term can be subtracted", "write a difference as I(a - b)")
        return tuple(term for term in terms if term.variables not in removed)

    def union(self) -> tuple[Term, ...]:
        terms = self.crossing()
        while self.accept("+"):
            terms = _distinct([*terms, *self.crossing()])
        return terms

    def crossing(self) -> tuple[Term, ...]:
        terms = self.interaction()
        while self.accept("*"):
            others = self.interaction()
            terms = _distinct([*terms, *others, *_products(terms, others)])
        return terms

    def interaction(self) -> tuple[Term, ...]:
        terms = self.operand()
        while self.accept(":"):
            terms = _products(terms, self.operand())
        if self.peek() in ("^", "/"):
            raise self.error(f"'{self.peek()}' outside I()", "write arithmetic inside it, as in I(t^2)")
        return terms

    def operand(self) -> tuple[Term, ...]:
        if self.accept("("):
            terms = self.nested(self.union)
            self.expect(")")
            return self.power(terms) if len(terms) > 1 and self.accept("^") else terms
        if self.at_call():
            return tuple(Term((factor,)) for factor in self.call())
        node = self.atom()
        if not node.names:
            remedy = "1 and 0 stand alone, arithmetic goes inside I(), and random effects under `random`"
            raise self.error(f"'{node.source}' is not a term", remedy)
        return (Term((Expression(node),)),)

    def call(self) -> Sequence[Factor]:
        """One factor, or one for each marker of an association such as `value(y1..y3)`."""
        kind = self.peek()
        self.position += 2
        if kind == "factor":
            return [self.as_factor()]
        if kind == "effect":
            return self.effects()
        return [self.spline(kind)] if kind in SPLINES else self.associations(kind)

    def effects(self) -> list[Association]:
        """The random effect in `effect(z.I(t^2))` is named by a term, so this rule needs the whole grammar."""
        owner, *column = split_at_dots(self.enclosed())
        if not (owner.strip(" `") and column):
            raise self.error("cannot read effect()", "it names one random effect, as in effect(z.Intercept)")
        if not (name := spelling(".".join(column))):
            raise self.error("effect() names no column", "write one, as in effect(z.Intercept)")
        markers = listed_markers(owner.strip()) if is_marker_list(owner.strip()) else [owner.strip().strip("`")]
        return [Association("effect", marker, column=name) for marker in markers]

    def power(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        """(a + b + c)^2 is the terms and their interactions in pairs."""
        crossed = terms
        for _ in range(self.count({"the power": (self.number(),)}, "the power", 1, MAX_DEGREE) - 1):
            crossed = _products(terms, crossed)
        return tuple(sorted(crossed, key=lambda term: len(term.factors)))

    def at_call(self) -> bool:
        return self.peek() in _CALLS and self.peek(1) == "("

    def atom(self) -> Node:
        if self.at_call():
            remedy = "a spline or factor() stands alone, and an association names one marker, as in value(z)"
            raise self.error(f"cannot use {self.peek()}() inside an expression", remedy)
        return super().atom()


def spelling(name: str, renamed: tuple[str, str] | None = None) -> str:
    """A parameter's name as tables print it, however it is spaced: `I(t ** 2) : arm` is `I(t^2):arm`.

    `renamed` is a variable, and the name to put in its place.
    """
    factors = (split(part.strip(), ".") for part in split(name, ":"))
    return ":".join(".".join(_part_spelling(part, renamed) for part in parts) for parts in factors)


def _part_spelling(text: str, renamed: tuple[str, str] | None) -> str:
    call, close, index = text.rpartition(")")
    if call.partition("(")[0].strip().isidentifier():
        with suppress(InputError, ValueError):
            formula = Formula.parse(call + close)
            (term,) = (formula.renamed(*renamed) if renamed else formula).terms
            return term.text + index.strip()
    bare = text.replace("`", "")
    return renamed[1] if renamed and bare == renamed[0] else bare


def _renamed(factor: Factor, old: str, new: str) -> Factor:
    """The factor with a variable renamed. An association holds variables only in the name of a random effect."""
    if isinstance(factor, Association):
        return replace(factor, column=new if factor.column == old else spelling(factor.column, (old, new)))
    return factor.renamed(old, new)


def _products(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    return _distinct(Term(tuple(dict.fromkeys(a.factors + b.factors))) for a in left for b in right)


def _distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Each term once, as first written: a:b and b:a are the same."""
    distinct: dict[frozenset[str], Term] = {}
    for term in terms:
        distinct.setdefault(term.variables, term)
        if len(distinct) > MAX_TERMS:
            raise InputError(f"the formula expands to over {MAX_TERMS} terms; remove some")
    return tuple(distinct.values())
