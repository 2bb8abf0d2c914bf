"""The `estimands` block: named functions of parameters, each with the value that it is tested against."""

import re
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, model_validator

from jmsim.formula.expression import Expression
from jmsim.formula.formula import spelling
from jmsim.formula.syntax import CONDITIONS, EXTREMES, Node
from jmsim.spec.fields import Block, ExpressionField, Invalid, Number

MAX_ESTIMANDS = 100


def _quoted(text: Any) -> Any:
    if isinstance(text, str) and re.search(r"[^\W\d]\w*\.", re.sub(r"`[^`]*`", "", text)):
        raise Invalid('put each parameter in backticks, with none inside it, as in "exp(`death.coef.arm`)"')
    return text


def _of_parameters(expression: Expression) -> Expression:
    if not expression.names:
        raise Invalid("uses no parameter; name one in backticks")
    if any(node.op in (*CONDITIONS, *EXTREMES, "abs") for node in expression.tree.walk()):
        raise Invalid("a standard error needs a smooth function; remove the comparison, min, max or abs")
    return Expression(_respelled(expression.tree))


def _respelled(node: Node) -> Node:
    return replace(node, name=spelling(node.name), args=tuple(map(_respelled, node.args)))


_Value = Annotated[ExpressionField, BeforeValidator(_quoted), AfterValidator(_of_parameters)]


class Estimand(Block):
    value: _Value
    against: Number | None = None  # None leaves it to the form of the expression

    @property
    def is_ratio(self) -> bool:
        """Whether it is wholly exp(...)."""
        return self.value.tree.op == "exp"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.is_ratio and self.against is not None and self.against <= 0:
            raise Invalid("must be more than 0, as exp(...) always is; no effect is a ratio of 1", "against")
        return self


def _short_form(entry: Any) -> Any:
    """An expression alone stands for {value: ...}."""
    if isinstance(entry, dict | Estimand):
        return entry
    return {"value": TypeAdapter(_Value).validate_python(entry)}


def _checked(estimands: dict[str, Estimand]) -> dict[str, Estimand]:
    if len(estimands) > MAX_ESTIMANDS:
        raise Invalid(f"lists {len(estimands)} estimands; the limit is {MAX_ESTIMANDS}")
    for name in estimands:
        if not re.fullmatch(r"\w[\w -]*", name):  # so that it cannot be taken for a parameter
            raise Invalid("a name may hold only letters, digits, spaces, _ and -; rename it", name)
    return estimands


Estimands = Annotated[dict[str, Annotated[Estimand, BeforeValidator(_short_form)]], AfterValidator(_checked)]
