"""The `estimands` block: named functions of parameters."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from jmsim.spec.calls import spelling
from jmsim.spec.expression import Expression
from jmsim.spec.fields import ExpressionField, Invalid
from jmsim.spec.syntax import Node

MAX_ESTIMANDS = 100


def _quoted(block: Any) -> Any:
    for name, text in block.items() if isinstance(block, dict) else ():
        if isinstance(text, str) and re.search(r"[^\W\d]\w*\.", re.sub(r"`[^`]*`", "", text)):
            raise Invalid('put each parameter in backticks, as in "exp(`death.coef.arm`)"', name)
    return block


def _checked(estimands: dict[str, Expression]) -> dict[str, Expression]:
    if len(estimands) > MAX_ESTIMANDS:
        raise Invalid(f"lists {len(estimands)} estimands; the limit is {MAX_ESTIMANDS}")
    for name, expression in estimands.items():
        if not re.fullmatch(r"\w[\w -]*", name):  # so that it cannot be taken for a parameter
            raise Invalid("a name may hold only letters, digits, spaces, _ and -; rename it", name)
        if not expression.names:
            raise Invalid("uses no parameter; name one in backticks", name)
    return {name: Expression(_respelled(expression.tree)) for name, expression in estimands.items()}


def _respelled(node: Node) -> Node:
    name = node.name if node.name.startswith("rho(") or not node.name else spelling(node.name)
    return replace(node, name=name, args=tuple(map(_respelled, node.args)))


Estimands = Annotated[dict[str, ExpressionField], BeforeValidator(_quoted), AfterValidator(_checked)]
