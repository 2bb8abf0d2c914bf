"""Comparisons of a factor with one of its levels, as in `arm == "B"`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from jmsim.errors import InputError, suggest
from jmsim.formula.syntax import Node

# The covariates that exist, each with its levels if it is a factor and None if it is a number.
Known = Mapping[str, tuple[str, ...] | None]


def compared_texts(tree: Node) -> dict[str, tuple[str, ...]]:
    """Each name that is compared with text, and those texts."""
    texts: dict[str, tuple[str, ...]] = {}
    for name, constant in filter(None, map(_name_and_constant, tree.walk())):
        if constant.op == "text":
            texts[name] = (*texts.get(name, ()), constant.text)
    return texts


def coded(node: Node, levels: Mapping[str, Sequence[str] | None]) -> Node:
    """The tree with each text or number that is compared with a factor replaced by its position among the levels."""
    if not (sides := _name_and_constant(node)):
        args = tuple(coded(arg, levels) for arg in node.args)
        return node if args == node.args else replace(node, args=args)
    name, constant = sides
    if not (known := levels.get(name)):
        if constant.op == "text":
            raise InputError(f"'{name}' is a number, so cannot be {constant.source}; compare it with a number")
        return node
    level = Node("level", (constant,), number=float(_position(name, constant, known)))
    return replace(node, args=tuple(level if arg is constant else arg for arg in node.args))


def used_as_numbers(node: Node) -> frozenset[str]:
    """The names in a coded tree, but for those that are only compared with levels."""
    if any(arg.op == "level" for arg in node.args):
        return frozenset()
    return frozenset(node.names if not node.args else ()).union(*map(used_as_numbers, node.args))


def _name_and_constant(node: Node) -> tuple[str, Node] | None:
    """The two sides, if the node tests whether a name equals a text or a number."""
    if node.op in ("==", "!="):
        for name, constant in node.args, node.args[::-1]:
            magnitude = constant.args[0] if constant.op == "negate" else constant
            if name.op == "name" and magnitude.op in ("text", "number"):
                return name.name, constant
    return None


def _position(name: str, constant: Node, levels: Sequence[str]) -> int:
    written = constant.text if constant.op == "text" else constant.source
    if written in levels:
        return levels.index(written)
    for position, level in enumerate(levels):
        with suppress(ValueError):  # The level 2.0 is the number 2.
            if constant.op != "text" and float(level) == float(written):
                return position
    raise InputError(f"{name} has no level '{written}'; {suggest(written, levels)}")
