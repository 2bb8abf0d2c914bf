"""The factors of a formula that are not arithmetic: associations, splines and `factor()`."""

from dataclasses import dataclass, replace
from typing import Self

from jmsim.formula.expression import Expression
from jmsim.formula.syntax import Node

LAGGED = ("value", "slope", "area")
ASSOCIATIONS = (*LAGGED, "random", "effect")
SPLINES = ("poly", "ns", "bs")


@dataclass(frozen=True)
class Association:
    """A feature of a marker's true trajectory, or a random effect, as a covariate of an event."""

    kind: str
    marker: str  # for an effect, this may be an event with a frailty
    lag: float = 0.0
    column: str = ""  # which effect

    @property
    def text(self) -> str:
        return self._spelt(self.marker)

    @property
    def source(self) -> str:
        return self._spelt(Expression.named(self.marker).source, quote="`")

    def _spelt(self, owner: str, quote: str = "") -> str:
        if self.column:
            quote = "" if self.column.isidentifier() or "`" in self.column else quote
            return f"{self.kind}({owner}.{quote}{self.column}{quote})"
        return f"{self.kind}({owner}, lag={_number(self.lag)})" if self.lag else f"{self.kind}({owner})"


@dataclass(frozen=True)
class Spline:
    """A basis in one expression. Either `df` or the interior `knots` give its size."""

    kind: str
    argument: Expression
    df: int | None = None
    degree: int = 3
    knots: tuple[float, ...] | None = None
    bounds: tuple[float, ...] | None = None

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.df or len(self.knots or ()) + (1 if self.kind == "ns" else self.degree)

    @property
    def knot_count(self) -> int:
        """The number of knots, counting the two bounds."""
        return self.size + (1 if self.kind == "ns" else 2 - self.degree)

    @property
    def names(self) -> frozenset[str]:
        return self.argument.names

    @property
    def source(self) -> str:
        if self.kind == "poly":
            return f"poly({self.argument.source}, {self.degree})"
        parts = [self.argument.source, f"df={self.df}" if self.df else f"knots={_list(self.knots or ())}"]
        parts += [f"degree={self.degree}"] if self.degree != 3 else []
        parts += [f"bounds={_list(self.bounds)}"] if self.bounds else []
        return f"{self.kind}({', '.join(parts)})"

    @property
    def text(self) -> str:
        return self.source

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, argument=self.argument.renamed(old, new))


@dataclass(frozen=True)
class AsFactor:
    """An expression whose distinct values are the levels of a factor."""

    argument: Expression

    @property
    def names(self) -> frozenset[str]:
        return self.argument.names

    @property
    def source(self) -> str:
        return f"factor({self.argument.source})"

    @property
    def text(self) -> str:
        return self.source

    def key(self, owner: str) -> str:
        """The key under which `model.knots` holds its levels, which may differ between markers."""
        return f"{owner}.{self.text}"

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, argument=self.argument.renamed(old, new))


def _number(value: float) -> str:
    return Node("number", number=float(value)).source


def _list(values: tuple[float, ...]) -> str:
    return f"[{', '.join(map(_number, values))}]"
