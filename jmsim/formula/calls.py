"""The grammar of associations, splines and `factor()`, which are whole terms and may take options."""

from collections.abc import Sequence
from itertools import pairwise

from jmsim.errors import suggest
from jmsim.formula.expression import Expression
from jmsim.formula.factors import LAGGED, AsFactor, Association, Spline
from jmsim.formula.marker_lists import is_marker_list, listed_markers
from jmsim.formula.syntax import Parser

MAX_COLUMNS = 30
MAX_DEGREE = 10

Options = dict[str, tuple[float, ...]]

_OPTIONS = {"poly": ["degree"], "ns": ["df", "knots", "bounds"], "bs": ["df", "knots", "degree", "bounds"]}
_LISTS = ("knots", "bounds")


class CallParser(Parser):
    """The rules for a call's arguments. Each starts after the opening parenthesis."""

    def associations(self, kind: str) -> list[Association]:
        markers = self.marker_list(kind) if self.peek() == "[" or self.peek(1) == "." else [self.atom().name]
        if not all(markers) or self.peek() not in (",", ")", ""):
            raise self.error(f"cannot read {kind}()", f"it names one marker, as in {kind}(z)")
        if self.peek() == "," and self.tokens[self.position + 1][0] == "name" and self.peek(2) in (",", ")"):
            raise self.error(f"cannot read {kind}()", f"put several markers in brackets, as in {kind}([y, z])")
        (lag,) = self.options(kind, ["lag"] * (kind in LAGGED)).get("lag", (0.0,))
        if lag < 0:
            raise self.error("a hazard cannot depend on the future", "give a lag of zero or more")
        return [Association(kind, marker, lag) for marker in markers]

    def marker_list(self, kind: str) -> list[str]:
        start, ends = self.position, ("]", "") if self.peek() == "[" else (",", ")", "")
        while self.peek() not in ends:
            self.position += 1
        self.accept("]")
        first, last = self.matches[start], self.matches[self.position - 1]
        if not is_marker_list(text := first.string[first.start() : last.end()]):
            raise self.error(f"cannot read {kind}()", f"write several markers as {kind}(y1..y3) or {kind}([y, z])")
        return listed_markers(text)

    def spline(self, kind: str) -> Spline:
        argument = Expression(self.nested(self.expression))
        options = self.options(kind, _OPTIONS[kind])
        if not argument.names:
            raise self.error(f"{kind}() is of a constant", f"start with a variable, as in {kind}(t, 3)")
        if kind == "poly":
            degree = self.count(options, "degree", 1, MAX_DEGREE)
            return Spline(kind, argument, degree, degree)
        degree = self.count({"degree": (3.0,)} | options, "degree", 1, MAX_DEGREE)
        if ("df" in options) == ("knots" in options):
            raise self.error(f"{kind}() needs either df or knots", f"write {kind}(t, df=3) or knots=[1, 2]")
        knots, bounds = options.get("knots"), options.get("bounds")
        df = None if knots else self.count(options, "df", 1 if kind == "ns" else degree, MAX_COLUMNS)
        if bounds and len(bounds) != 2:
            raise self.error("bounds must be two numbers", "write bounds=[0, 10]")
        if not rising([*(bounds or ())[:1], *(knots or ()), *(bounds or ())[1:]]):
            raise self.error("the knots are out of order", "make them rise, and lie inside the bounds")
        if (spline := Spline(kind, argument, df, degree, knots, bounds)).size > MAX_COLUMNS:
            raise self.error(f"a spline has at most {MAX_COLUMNS} columns", "use fewer knots")
        return spline

    def as_factor(self) -> AsFactor:
        argument = Expression(self.nested(self.expression))
        if not argument.names or self.peek() == ",":
            remedy = "write factor(x), and give any reference level under data.factors"
            raise self.error("factor() takes one variable and no options", remedy)
        self.expect(")")
        return AsFactor(argument)

    def options(self, kind: str, known: list[str]) -> Options:
        """The options up to the closing parenthesis. Only the first may go without its name."""
        options: Options = {}
        while self.accept(","):
            if not known:
                raise self.error(f"{kind}() has no options", "remove them")
            name = known[0]
            if self.peek(1) == "=" or options:
                if (kind, self.peek()) == ("poly", "raw"):
                    raise self.error("poly() is always raw powers", "remove `raw`")
                if (name := self.peek()) not in known or name in options:
                    remedy = suggest(name, [other for other in known if other not in options])
                    raise self.error(f"unexpected option '{name}' of {kind}()", remedy)
                self.position += 1
                self.expect("=")
            options[name] = self.numbers() if name in _LISTS else (self.number(),)
        self.expect(")")
        return options

    def numbers(self) -> tuple[float, ...]:
        if not self.accept("["):
            return (self.number(),)
        values = [self.number()]
        while self.accept(","):
            values.append(self.number())
        self.expect("]")
        return tuple(values)

    def number(self) -> float:
        sign = -1 if self.accept("-") else 1
        if self.tokens[self.position][0] != "number":
            raise self.error(f"'{self.peek()}' is not a number", "write one, or a list as in knots=[1, 2]")
        return sign * self.atom().number + 0.0

    def count(self, options: Options, name: str, least: int, most: int) -> int:
        (value,) = options.get(name, (0.0,))
        if not (value.is_integer() and least <= value <= most):
            raise self.error(f"{name} is missing or out of range", f"give a whole number, {least} to {most}")
        return int(value)


def rising(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values))
