"""The times at which an expression has a step or a kink, so that an integral over time can be split there.

Every comparison, `min`, `max` and `abs` switches where some a(t) > b(t) turns true or false. The equation a = b is
solved by algebra, and each root is then moved to the last floating-point number before the switch. The expression is
therefore smooth on every interval (time, next time], including for an event that is tied with a step.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from jmsim.errors import InputError
from jmsim.formula.derivatives import ONE, ZERO, alternatives, derivative
from jmsim.formula.expression import Expression
from jmsim.formula.syntax import COMPARISONS, CONDITIONS, Node
from jmsim.numerics.arrays import Array

MAX_CASES = 64  # smooth forms that one comparison may take, as the switches within it go either way
_NEAR = 1e-6  # how far, relative to its size, a root may lie from the switch

Values = Mapping[str, Any]


def switch_times(expression: Expression, values: Values, unknown: Collection[str] = ()) -> list[Array]:
    """The times at which the expression switches, each with the shape of the `values` that it depends on.

    A time is infinite where there is no such switch. Switches that depend on the `unknown` names are left out.
    """
    times: list[Array] = []
    for switch in switches(expression.tree):
        if "t" in switch.names and switch.names.isdisjoint(unknown):
            times += _fixed_times(switch) if switch.names == {"t"} else _times(switch, values)
    return times


@lru_cache(maxsize=1024)
def switches(tree: Node) -> tuple[Node, ...]:
    """The comparisons a > b on which the tree's form depends."""
    comparisons: list[Node] = []
    for node in tree.walk():
        if node.op in COMPARISONS:
            comparisons += [Node(">", node.args)] * (node.op not in ("<", ">="))
            comparisons += [Node(">", node.args[::-1])] * (node.op not in (">", "<="))
        elif node.op in CONDITIONS:  # A number serves as true unless it is zero.
            comparisons += [
                s for arg in node.args if arg.op not in CONDITIONS for s in switches(Node("!=", (arg, ZERO)))
            ]
        elif choice := alternatives(node):
            comparisons += [choice[0], *(switches(choice[0].args[1]) if len(node.args) > 2 else ())]
    return tuple(dict.fromkeys(comparisons))


def is_step_function(node: Node) -> bool:
    """Whether it is constant in `t` between its switches."""
    return node.op in CONDITIONS or (node.name != "t" and all(map(is_step_function, node.args)))


@lru_cache(maxsize=1024)
def _fixed_times(switch: Node) -> list[Array]:
    return _times(switch, {})


@np.errstate(all="ignore")
def _times(switch: Node, values: Values) -> list[Array]:
    cases = list(islice(_smooth_forms(Node("-", switch.args)), MAX_CASES + 1))
    roots = [_roots(case, values) for case in dict.fromkeys(cases)]
    if len(cases) > MAX_CASES or any(case_roots is None for case_roots in roots):
        problem = f"cannot find the times at which {switch.args[0].source} passes {switch.args[1].source}"
        raise InputError(f"{problem}; compare t itself with those times, as in I(t > 1 and t <= 2)")
    condition = Expression(switch)
    times = (
        _last_before_switch(lambda t: condition.evaluate({**values, "t": t}), np.atleast_1d(root).astype(float))
        for case_roots in roots
        for root in case_roots or ()
    )
    return [time for time in times if np.isfinite(time).any()]


def _smooth_forms(node: Node) -> Iterator[Node]:
    """Every form that the tree may take between its switches in time."""
    if "t" not in node.names or not node.args:
        yield node
    elif node.op in CONDITIONS:
        yield from (ZERO, ONE)
    elif choice := alternatives(node):
        yield from (form for side in choice[1:] for form in _smooth_forms(side))
    else:
        for first in _smooth_forms(node.args[0]):
            others = ((form,) for form in _smooth_forms(node.args[1])) if len(node.args) > 1 else [()]
            yield from (replace(node, args=(first, *other)) for other in others)


def _roots(node: Node, values: Values, target: Any = 0.0) -> list[Any] | None:
    """The times at which a smooth tree may equal `target`; None if they have no formula."""
    if "t" not in node.names:
        return []
    if node.op == "name":
        return [target]
    with_time = [arg for arg in node.args if "t" in arg.names]
    if len(with_time) > 1:
        return _quadratic_roots(node, values, target)
    if len(node.args) == 1:
        targets = [_INVERSES[node.op](target)] if node.op in _INVERSES else None
    elif "t" in node.args[0].names:
        targets = _FIRST_OPERAND[node.op](target, Expression(node.args[1]).evaluate(values))
    else:
        targets = _SECOND_OPERAND[node.op](target, Expression(node.args[0]).evaluate(values))
    roots = [_roots(with_time[0], values, inner) for inner in targets or ()]
    return (
        None
        if not targets or any(inner_roots is None for inner_roots in roots)
        else [r for inner_roots in roots for r in inner_roots or ()]
    )


def _quadratic_roots(node: Node, values: Values, target: Any) -> list[Any] | None:
    """The roots of a t^2 + b t + c = 0, or None if the tree is not quadratic.

    They are c / q and q / a, where q = -(b + sign(b) sqrt(b^2 - 4 a c)) / 2 loses no digits.
    """
    derivatives = node, derivative(node, "t"), derivative(derivative(node, "t"), "t")
    if "t" in derivatives[2].names:
        return None
    value, b, twice_a = (Expression(tree).evaluate({**values, "t": np.float64(0)}) for tree in derivatives)
    a, c = twice_a / 2, value - target
    q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
    return [c / q, q / a]


def _last_before_switch(condition: Callable[[Array], Array], root: Array) -> Array:
    """By bisection, the last time near the root at which the condition is as it was; infinity if it stays so."""
    before = condition(root * (1 - _NEAR))
    switching = (root > 0) & (condition(root * (1 + _NEAR)) == 1 - before)
    low, high = np.where(switching, root * (1 - _NEAR), np.inf), np.where(switching, root * (1 + _NEAR), np.inf)
    probes = [root, np.nextafter(root, 0), np.nextafter(root, np.inf)]  # These usually settle it.
    while (np.nextafter(low, np.inf) < high).any():
        middle = np.clip(probes.pop(), low, high) if probes else low / 2 + high / 2
        unchanged = condition(middle) == before
        low, high = np.where(switching & unchanged, middle, low), np.where(switching & ~unchanged, middle, high)
    return low


_INVERSES: dict[str, Callable[[Any], Any]] = {
    "I": np.positive,
    "negate": np.negative,
    "exp": np.log,
    "expm1": np.log1p,
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda y: np.power(10.0, y),
    "sqrt": np.square,
    "tanh": np.arctanh,
    "expit": lambda y: np.log(y) - np.log1p(-y),
}
# The x for which x op c, or c op x, may be y.
_FIRST_OPERAND: dict[str, Callable[[Any, Any], list[Any]]] = {
    "+": lambda y, c: [y - c],
    "-": lambda y, c: [y + c],
    "*": lambda y, c: [y / c],
    "/": lambda y, c: [y * c],
    "^": lambda y, c: [np.abs(y) ** (1 / c), -(np.abs(y) ** (1 / c))],
}
_SECOND_OPERAND: dict[str, Callable[[Any, Any], list[Any]]] = {
    "+": lambda y, c: [y - c],
    "-": lambda y, c: [c - y],
    "*": lambda y, c: [y / c],
    "/": lambda y, c: [c / y, 0 * c],  # The sign also changes where x passes zero.
    "^": lambda y, c: [np.log(y) / np.log(c)],
}
