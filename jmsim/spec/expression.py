"""Arithmetic in named values: curves, transformed terms, offsets and responses."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from jmsim.numerics.jet import log_add
from jmsim.spec.slopes import LOG_BASES, exponents, slope
from jmsim.spec.syntax import COMPARISONS, Node, Parser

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
}


@dataclass(frozen=True, repr=False)
class Expression:
    tree: Node

    @classmethod
    def parse(cls, text: str, *, data: bool = False) -> Self:
        """Expressions in `data` may also round and compare, which have no derivatives."""
        parser = Parser(text, [*FUNCTIONS, "round"] if data else FUNCTIONS, compare=data)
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
        return self.tree.op in COMPARISONS

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return _evaluate(self.tree, values)

    def slope(self, name: str) -> Self:
        """The exact derivative in one name."""
        return type(self)(slope(self.tree, name))

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"


def _evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    if node.op == "number":
        return np.float64(node.number)
    if node.op == "name":
        return values[node.name]
    if node.op in LOG_BASES and (powers := exponents(node.args[0])):
        total = reduce(log_add, (_evaluate(power, values) for power in powers))
        return total / np.float64(LOG_BASES[node.op])
    args = [_evaluate(arg, values) for arg in node.args]
    if node.op in COMPARISONS:
        undefined = np.isnan(args[0]) | np.isnan(args[1])
        return np.where(undefined, np.nan, _OPERATIONS[node.op](*args))
    return _OPERATIONS[node.op](*args)
