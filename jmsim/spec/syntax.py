"""Text to syntax trees. Formulas have a grammar of their own, so none of their text reaches Python."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from jmsim.errors import InputError, suggest

T = TypeVar("T")

MAX_LENGTH = 4000
MAX_DEPTH = 60

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME}|`[^`]+`)"
    r"|(?P<symbol>\*\*|[<>=!]=|\S)"
)
_BINDING = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_HINTS = {
    "~": "write only the right-hand side, without '~'",
    "|": "random effects go under the marker's `random` key",
    ".": "formulas cannot call Python, and a column name with a dot goes in backticks",
    ",": "functions take one argument, and decimals take a point",
    "`": "close the backticks",
    "=": "write == to compare",
    **dict.fromkeys("'\"[{", "formulas hold only names, numbers and arithmetic, and cannot call Python"),
    **dict.fromkeys(COMPARISONS, "only `response` and `data.keep` may compare, once each"),
}

# What R writes in a formula, and where it goes here.
_FROM_R = {
    "offset": "give it as a marker's `offset` key",
    "strata": "give it as the event's `strata` key",
    "cluster": "give it as the event's `cluster` key",
    "frailty": "give the event `random: 1`, and a `cluster` if subjects share it",
    "factor": "write the bare name, and list the column under data.factors or give the covariate `levels`",
    "Surv": "write only the right-hand side; the event's `time` and `status` keys name the columns",
}


@dataclass(frozen=True)
class Node:
    """A leaf (`op` is "number" or "name"), or an operator or function applied to `args`."""

    op: str
    args: tuple["Node", ...] = ()
    number: float = 0.0
    name: str = ""

    def __post_init__(self) -> None:
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression is over {MAX_DEPTH} operations deep; simplify it")

    @cached_property
    def depth(self) -> int:
        return 1 + max((arg.depth for arg in self.args), default=0)

    @cached_property
    def names(self) -> frozenset[str]:
        own = [self.name] if self.op == "name" else []
        return frozenset(own).union(*(arg.names for arg in self.args))

    @cached_property
    def source(self) -> str:
        """The one spelling of this tree, which parses back to it."""
        if self.op == "number":
            return repr(self.number).removesuffix(".0")
        if self.op == "name":
            return self.name if re.fullmatch(_NAME, self.name) else f"`{self.name}`"
        if self.op not in _BINDING:
            return f"{self.op}({self.args[0].source})"
        binding = _BINDING[self.op]
        if self.op == "negate":
            return "-" + self.args[0].bound(binding)
        left, right = self.args
        if self.op == "^":
            return f"{left.bound(binding + 1)}^{right.bound(binding)}"
        symbol = self.op if binding > 1 else f" {self.op} "
        return left.bound(max(binding, 1)) + symbol + right.bound(binding + 1)

    def bound(self, binding: int) -> str:
        """The source, in parentheses unless it binds at least this tightly."""
        return self.source if _BINDING.get(self.op, binding) >= binding else f"({self.source})"


class Parser:
    """A cursor over the tokens of one text, with the grammar of arithmetic."""

    def __init__(self, text: str, functions: Collection[str], compare: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
        self.text, self.functions, self.compare = " ".join(text.split()), functions, compare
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
        if kind == "symbol":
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
        left = self.sum()
        if self.compare and (op := self.accept(*COMPARISONS)):
            return Node(op, (left, self.sum()))
        return left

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
        return Node(token, (self.atom(),))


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
