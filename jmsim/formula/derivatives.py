"""Exact derivatives of syntax trees."""

import math
from collections.abc import Callable
from functools import reduce

from jmsim.formula.syntax import CONDITIONS, EXTREMES, Node

LOG_BASES = {"log": 1.0, "log10": math.log(10), "log2": math.log(2)}


def number(value: float) -> Node:
    """A tree for a constant. The grammar has no negative numbers, so one of those is a negation."""
    return Node("number", number=abs(float(value))) if value >= 0 else Node("negate", (number(-value),))


ZERO, ONE, TWO = number(0), number(1), number(2)


def exponents(node: Node) -> list[Node]:
    """The x of each term, if `node` is a sum of exp(x): its logarithm then need not overflow."""
    if node.op == "exp":
        return [node.args[0]]
    if node.op == "number" and node.number > 0:
        return [number(math.log(node.number))]
    if node.op == "+" and all(sides := [exponents(arg) for arg in node.args]):
        return sides[0] + sides[1]
    return []


def alternatives(node: Node) -> tuple[Node, Node, Node] | None:
    """For `abs`, `min` and `max`: a comparison, the node's value where that holds, and its value elsewhere."""
    if node.op == "abs":
        return Node(">", (node.args[0], ZERO)), node.args[0], _negated(node.args[0])
    if node.op not in EXTREMES:
        return None
    a, b = node.args[0], node.args[1] if len(node.args) == 2 else Node(node.op, node.args[1:])
    return (Node(">", (a, b)), a, b) if node.op == "max" else (Node(">", (a, b)), b, a)


def derivative(node: Node, name: str) -> Node:
    """The derivative in `name`. At a step or a kink, it is that of the side from which the value comes."""
    if name not in node.names or node.op in CONDITIONS:
        return ZERO
    if node.op == "name":
        return ONE
    if node.op in LOG_BASES and (powers := exponents(node.args[0])):
        total = _call("log", node.args[0])
        terms = (_times(_call("exp", _minus(x, total)), derivative(x, name)) for x in powers)
        return _over(reduce(_plus, terms), number(LOG_BASES[node.op]))
    if choice := alternatives(node):
        condition, a, b = choice
        return _plus(_times(condition, derivative(a, name)), _times(Node("not", (condition,)), derivative(b, name)))
    if len(node.args) == 1:
        return _CHAIN[node.op](node.args[0], derivative(node.args[0], name))
    a, b = node.args
    da, db = derivative(a, name), derivative(b, name)
    if node.op in ("+", "-"):
        return _plus(da, db) if node.op == "+" else _minus(da, db)
    if node.op == "*":
        return _plus(_times(da, b), _times(a, db))
    if node.op == "/":
        return _minus(_over(da, b), _over(_times(node, db), b))
    lower = number(b.number - 1) if b.op == "number" else _minus(b, ONE)
    return _plus(_times(_times(b, _power(a, lower)), da), _times(_times(node, _call("log", a)), db))


def _call(function: str, x: Node) -> Node:
    return Node(function, (x,))


def _negated(a: Node) -> Node:
    return a if a == ZERO else a.args[0] if a.op == "negate" else Node("negate", (a,))


def _plus(a: Node, b: Node) -> Node:
    return b if a == ZERO else a if b == ZERO else Node("+", (a, b))


def _minus(a: Node, b: Node) -> Node:
    return _negated(b) if a == ZERO else a if b == ZERO else Node("-", (a, b))


def _times(a: Node, b: Node) -> Node:
    return ZERO if ZERO in (a, b) else b if a == ONE else a if b == ONE else Node("*", (a, b))


def _over(a: Node, b: Node) -> Node:
    return a if a == ZERO or b == ONE else Node("/", (a, b))


def _power(a: Node, b: Node) -> Node:
    return ONE if b == ZERO else a if b == ONE else Node("^", (a, b))


def _logarithm(base: str) -> Callable[[Node, Node], Node]:
    return lambda x, dx: _over(dx, _times(x, number(LOG_BASES[base])))


# From a function's argument, and the derivative of that, to the function's derivative.
_CHAIN: dict[str, Callable[[Node, Node], Node]] = {
    **{base: _logarithm(base) for base in LOG_BASES},
    "I": lambda x, dx: dx,
    "negate": lambda x, dx: _negated(dx),
    "exp": lambda x, dx: _times(_call("exp", x), dx),
    "expm1": lambda x, dx: _times(_call("exp", x), dx),
    "log1p": lambda x, dx: _over(dx, _plus(ONE, x)),
    "sqrt": lambda x, dx: _over(dx, _times(TWO, _call("sqrt", x))),
    "sin": lambda x, dx: _times(_call("cos", x), dx),
    "cos": lambda x, dx: _negated(_times(_call("sin", x), dx)),
    "tanh": lambda x, dx: _times(_minus(ONE, _power(_call("tanh", x), TWO)), dx),
    "expit": lambda x, dx: _times(_times(_call("expit", x), _call("expit", _negated(x))), dx),
}
