"""Text to syntax trees. Formulas have a grammar of their own, so none of their text reaches Python."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from jmsim.errors import InputError, suggest

T = TypeVar("T")

MAX_LENGTH = 4000
MAX_DEPTH = 60

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
CONDITIONS = (*COMPARISONS, "and", "or", "not")  # The operators whose value is 1 for true and 0 for false.
EXTREMES = ("min", "max")  # The functions that take two arguments or more.

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME}(?:\.\w+)*|`[^`]+`)"
    r"""|(?P<text>"[^"]*"|'[^']*')|(?P<symbol>\*\*|[<>=!]=|&&|\|\||\S)"""
)
_BINDING = {"or": -3, "and": -2, "not": -1} | dict.fromkeys(COMPARISONS, 0)
_BINDING |= {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_COMPARE_TEXT = 'text can only be compared with a name, as in I(arm == "B")'
_HINTS = {
    "~": "write only the right-hand side, without '~'",
    "|": "random effects go under the marker's `random` key",
    ".": "put a name that starts or ends with a dot in backticks",
    ",": "only min and max take several arguments, and decimals take a point",
    "`": "close the backticks",
    "=": "write == to compare",
    "%": 'R\'s %in% and %% are not available; join comparisons with `or`, as in I(arm == "A" or arm == "B")',
    **dict.fromkeys("'\"", "close the quotes"),
    **dict.fromkeys("[{", "formulas hold only names, numbers and arithmetic, and cannot call Python"),
    **dict.fromkeys((*COMPARISONS, "and", "or", "&"), "write a condition inside I(), as in I(t > 1 and t <= 2)"),
}

# What R writes in a formula, and where it goes here.
_FROM_R = {
    "offset": "give it as a marker's `offset` key",
    "strata": "give it as the event's `strata` key",
    "cluster": "give it as the event's `cluster` key",
    "frailty": "give the event `random: 1`, and a `cluster` if subjects share it",
    "Surv": "write only the right-hand side; the event's `time` and `status` keys name the columns",
    "as.factor": "write factor() in its place",
    "as.numeric": "write I() in its place, since a comparison is already 0 or 1",
    "pmin": "write min() in its place",
    "pmax": "write max() in its place",
    "ifelse": "multiply by the condition, as in I((t > 2)*a + (t <= 2)*b)",
    "tt": "multiply the covariate by a function of time, as in arm:log(t)",
}


@dataclass(frozen=True)
class Node:
    """A leaf, or an operator or function applied to `args`.

    A leaf's `op` is "number", "name", "text" or "level". A level is a text, or a number, that is compared with a
    factor. Its `number` is its position among the factor's levels, and its `args` hold what the user wrote.
    """

    op: str
    args: tuple["Node", ...] = ()
    number: float = 0.0
    name: str = ""
    text: str = ""

    def __post_init__(self) -> None:
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression is over {MAX_DEPTH} operations deep; simplify it")

    @cached_property
    def depth(self) -> int:
        return 1 + max((arg.depth for arg in self.args), default=0)

    @cached_property
    def names(self) -> frozenset[str]:
        name = [self.name] if self.op == "name" else []
        return frozenset(name).union(*(arg.names for arg in self.args))

    @cached_property
    def source(self) -> str:
        """The one spelling of this tree, which parses back to it."""
        if self.op == "number":
            return repr(self.number).removesuffix(".0")
        if self.op == "name":
            return self.name if re.fullmatch(_NAME, self.name) and self.name != "not" else f"`{self.name}`"
        if self.op == "text":
            return f"'{self.text}'" if '"' in self.text else f'"{self.text}"'
        if self.op == "level":
            return self.args[0].source
        if self.op not in _BINDING:
            return f"{self.op}({', '.join(arg.source for arg in self.args)})"
        binding = _BINDING[self.op]
        if self.op == "negate":
            return "-" + self.args[0].bound(binding)
        if self.op == "not":
            return "not " + self.args[0].bound(_BINDING["^"])
        left, right = self.args
        if self.op == "^":
            return f"{left.bound(binding + 1)}^{right.bound(binding)}"
        symbol = self.op if binding > 1 else f" {self.op} "
        return left.bound(binding + (self.op in COMPARISONS)) + symbol + right.bound(binding + 1)

    def bound(self, binding: int) -> str:
        """The source, in parentheses unless it binds at least this tightly."""
        return self.source if _BINDING.get(self.op, binding) >= binding else f"({self.source})"

    def walk(self) -> Iterator["Node"]:
        """Itself and every node below it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def substituted(self, meanings: Mapping[str, "Node"]) -> "Node":
        """The tree with these trees in place of their names."""
        return meanings.get(self.name) or replace(self, args=tuple(arg.substituted(meanings) for arg in self.args))


class Parser:
    """A cursor over the tokens of one text, with the grammar of arithmetic."""

    def __init__(self, text: str, functions: Collection[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
        self.text, self.functions = " ".join(text.split()), functions
        self.matches = list(_TOKEN.finditer(text))
        self.tokens = [(str(m.lastgroup), "^" if m[0] == "**" else m[0]) for m in self.matches]
        self.tokens += [("end", "")] * 2
        self.position = self.nesting = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead][1]

    def accept(self, *symbols: str) -> str | None:
        """Step over the next token if it is one of these."""
        if (token := self.peek()) not in symbols:
            return None
        self.position += 1
        return token

    def expect(self, symbol: str) -> None:
        """Step over `symbol`; the empty string is the end of the text."""
        if self.accept(symbol) is None:
            raise self.unexpected()

    def enclosed(self) -> str:
        """The text as written, up to the parenthesis that closes the present one, which is stepped over."""
        start, depth = self.matches[self.position - 1], 1
        while depth:
            if not (token := self.peek()):
                raise self.unexpected()
            depth += (token == "(") - (token == ")")
            self.position += 1
        return start.string[start.end() : self.matches[self.position - 1].start()].strip()

    def error(self, problem: str, remedy: str) -> InputError:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return InputError(f"{problem} in '{shown}'; {remedy}")

    def unexpected(self) -> InputError:
        kind, token = self.tokens[self.position]
        if kind == "end":
            return self.error("unexpected end", "finish the last term and close all parentheses")
        if kind == "text":
            return self.error(f"unexpected text {token}", _COMPARE_TEXT)
        if kind == "symbol" or token in _HINTS:
            return self.error(f"unexpected '{token}'", _HINTS.get(token, "check what surrounds it"))
        return self.error(f"unexpected '{token}'", "add an operator, or put a name with spaces in backticks")

    def nested(self, rule: Callable[[], T]) -> T:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.error(f"over {MAX_DEPTH} levels of nesting", "simplify it")
        result = rule()
        self.nesting -= 1
        return result

    def expression(self) -> Node:
        node = self.conjunction()
        while self.accept("or", "|", "||"):
            node = Node("or", (node, self.conjunction()))
        return node

    def conjunction(self) -> Node:
        node = self.negation()
        while self.accept("and", "&", "&&"):
            node = Node("and", (node, self.negation()))
        return node

    def negation(self) -> Node:
        kind, following = self.tokens[self.position + 1]
        before_operand = kind in ("name", "number", "text") or following in ("(", "!")
        if self.peek() == "!" or (self.peek() == "not" and before_operand):  # Otherwise it is a column called `not`.
            self.position += 1
            return Node("not", (self.nested(self.negation),))
        return self.comparison()

    def comparison(self) -> Node:
        sides = [self.side()]
        if op := self.accept(*COMPARISONS):
            sides.append(self.side())
        if self.peek() in COMPARISONS:
            raise self.error("two comparisons in a row", "join them with `and`, as in t > 1 and t <= 2")
        kinds = sorted(side.op for side in sides)
        if "text" in kinds and (op not in ("==", "!=") or kinds != ["name", "text"]):
            raise self.error("unexpected text", f"{_COMPARE_TEXT}, by == or !=")
        return Node(op, tuple(sides)) if op else sides[0]

    def side(self) -> Node:
        kind, token = self.tokens[self.position]
        if kind != "text":
            return self.sum()
        self.position += 1
        return Node("text", text=token[1:-1])

    def sum(self) -> Node:
        node = self.product()
        while op := self.accept("+", "-"):
            node = Node(op, (node, self.product()))
        return node

    def product(self) -> Node:
        node = self.signed()
        while op := self.accept("*", "/"):
            node = Node(op, (node, self.signed()))
        return node

    def signed(self) -> Node:
        if sign := self.accept("+", "-"):
            node = self.nested(self.signed)
            return Node("negate", (node,)) if sign == "-" else node
        base = self.atom()
        return Node("^", (base, self.nested(self.signed))) if self.accept("^") else base

    def atom(self) -> Node:
        kind, token = self.tokens[self.position]
        if self.accept("("):
            node = self.nested(self.expression)
            self.expect(")")
            return node
        if kind not in ("number", "name"):
            raise self.unexpected()
        self.position += 1
        if kind == "number":
            if math.isinf(float(token)):
                raise self.error("a number is too large", "rescale it")
            return Node("number", number=float(token))
        if self.peek() != "(":
            return Node("name", name=token.strip("`"))
        if token not in self.functions:
            remedy = _FROM_R.get(token) or suggest(token, self.functions)
            raise self.error(f"unknown function '{token}'", remedy)
        return Node(token, self.arguments(token))

    def arguments(self, function: str) -> tuple[Node, ...]:
        self.expect("(")
        arguments = [self.nested(self.expression)]
        while function in EXTREMES and self.accept(","):
            arguments.append(self.nested(self.expression))
        self.expect(")")
        if function in EXTREMES and len(arguments) < 2:
            raise self.error(f"{function}() has one argument", f"give the values to compare, as in {function}(t, 2)")
        return tuple(arguments)


def split(text: str, separator: str) -> list[str]:
    """Split at each `separator` that lies outside brackets and backticks."""
    parts, start, depth, quoted = [], 0, 0, False
    for position, character in enumerate(text):
        if character == "`":
            quoted = not quoted
        elif not quoted:
            depth += (character in "([{") - (character in ")]}")
            if character == separator and depth == 0:
                parts.append(text[start:position])
                start = position + 1
    return [*parts, text[start:]]
