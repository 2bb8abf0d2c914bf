"""Arithmetic in named values: curves, transformed terms, offsets and responses."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from jmsim.errors import InputError
from jmsim.formula.derivatives import LOG_BASES, derivative, exponents
from jmsim.formula.levels import coded, compared_texts, used_as_numbers
from jmsim.formula.syntax import CONDITIONS, Node, Parser
from jmsim.numerics.autodiff.jet import larger, log_add, value_of

# Values may be objects that carry derivatives, so these use only operators and a few ufuncs.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "exp": np.exp,
    "log": np.log,
    "log10": lambda x: np.log(x) / np.log(10.0),
    "log2": lambda x: np.log(x) / np.log(2.0),
    "log1p": np.log1p,
    "expm1": np.expm1,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "expit": lambda x: np.exp(-log_add(np.float64(0), -x)),
    "abs": lambda x: larger(x, -x),
    "max": lambda *values: reduce(larger, values),
    "min": lambda *values: -reduce(larger, (-x for x in values)),
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negate": operator.neg,
    "round": np.round,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}


@dataclass(frozen=True, repr=False)
class Expression:
    tree: Node

    @classmethod
    def parse(cls, text: str, *, data: bool = False) -> Self:
        """Read an expression. One in the `data` block may also use round()."""
        parser = Parser(text, [*FUNCTIONS, "round"] if data else FUNCTIONS)
        tree = parser.expression()
        parser.expect("")
        return cls(tree)

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(Node("name", name=name))

    @property
    def column(self) -> str | None:
        """The name, if the expression is nothing more."""
        return self.tree.name or None

    @property
    def source(self) -> str:
        """The canonical spelling, which `parse` reads back."""
        return self.tree.source

    @property
    def text(self) -> str:
        """The spelling in parameter names: a bare column has no backticks."""
        return self.column or self.source

    @property
    def names(self) -> frozenset[str]:
        return self.tree.names

    @property
    def compares(self) -> bool:
        """Whether it is a condition, whose value is 1 for true and 0 for false."""
        return self.tree.op in CONDITIONS

    @property
    def texts(self) -> dict[str, tuple[str, ...]]:
        """Each name that is compared with text, and those texts."""
        return compared_texts(self.tree)

    def coded(self, levels: Mapping[str, Sequence[str] | None]) -> Self:
        """The expression for data in which each factor is given as positions among its `levels`."""
        return type(self)(coded(self.tree, levels))

    def numerical(self, levels: Mapping[str, Sequence[str] | None]) -> Self:
        """As `coded`, but refuse it if it does arithmetic on a factor."""
        result = self.coded(levels)
        for name in sorted(used_as_numbers(result.tree)):
            if factor_levels := levels.get(name):
                example = Node("==", (Node("name", name=name), Node("text", text=factor_levels[-1]))).source
                raise InputError(f"'{name}' is a factor, but '{self.text}' needs a number; write ({example}) for it")
        return result

    def renamed(self, old: str, new: str) -> Self:
        return type(self)(self.tree.substituted({old: Node("name", name=new)}))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return _evaluate(self.tree, values)

    def derivative(self, name: str) -> Self:
        """The exact derivative in one name."""
        return type(self)(derivative(self.tree, name))

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"


def _evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    if node.op in ("number", "level"):
        return np.float64(node.number)
    if node.op == "name":
        return values[node.name]
    if node.op in LOG_BASES and (powers := exponents(node.args[0])):
        total = reduce(log_add, (_evaluate(power, values) for power in powers))
        return total / np.float64(LOG_BASES[node.op])
    args = [_evaluate(arg, values) for arg in node.args]
    if node.op in CONDITIONS:
        return _truth(node.op, [value_of(arg) for arg in args])
    return _OPERATIONS[node.op](*args)


def _truth(op: str, args: Sequence[Any]) -> Any:
    """1 or 0, or NaN where a missing value leaves it open. As in R, one true side settles `or`, and a false `and`."""
    unknown = reduce(np.logical_or, map(np.isnan, args))
    if op in ("and", "or"):
        settling = (arg == 0 if op == "and" else np.abs(arg) > 0 for arg in args)
        unknown = unknown & ~reduce(np.logical_or, settling)
    return np.where(unknown, np.nan, _OPERATIONS[op](*args))
