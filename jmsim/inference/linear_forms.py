"""Reading a linear combination of parameters from text."""

import re

import numpy as np

from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.formula.formula import spelling
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import show


def linear_form(text: str, names: list[str]) -> Array:
    """The combination's constant, and then the weight of each of these parameters."""
    refusal = InputError(f"{show(text)} must be a sum of parameters times numbers, such as 2 * {names[0]}")
    arithmetic = _numbered(text, names)
    try:
        expression = Expression.parse(arithmetic)
    except InputError:
        raise refusal from None
    if not expression.names <= {f"x{i}" for i in range(len(names))}:
        raise refusal
    # Zero and the unit vectors give the form, and two further points show that it is linear.
    further = np.outer(np.sqrt(np.arange(2.0, len(names) + 2)), [1, -3])
    points = np.column_stack([np.zeros(len(names)), np.eye(len(names)), further])
    with np.errstate(all="ignore"):
        at = expression.evaluate({f"x{i}": row for i, row in enumerate(points)}) + np.zeros(points.shape[1])
        weights = at[1:-2] - at[0]
        if (
            not np.isfinite(at).all()
            or not weights.any()
            or not np.allclose(at[0] + weights @ further, at[-2:], rtol=1e-8, atol=0)
        ):
            raise refusal
    return np.array([at[0], *weights])


def _numbered(text: str, names: list[str]) -> str:
    """The text with x0, x1 and so on for the parameters, which may be in backticks.

    Names hold dots, brackets and operators, so they are found before the arithmetic is parsed.
    """
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`({choices})`|`([^`]+)`|(?<![\w.])({choices})(?![\w.:\[(])")

    def variable(match: re.Match[str]) -> str:
        name = match[1] or match[3] or _respelled(match[2], names)
        return f" x{names.index(name)} "

    arithmetic, rest = pattern.sub(variable, text), pattern.sub(" ", text)
    if "`" in rest:
        raise InputError(f"{show(text)} has a stray backtick; put one on each side of a parameter's name, or none")
    if word := re.search(r"(?<![\w.])[^\W\d][^\s*/+]*", rest):
        raise InputError(f"{show(word[0])} is not a parameter; {suggest(word[0], names)}")
    return arithmetic


def _respelled(quoted: str, names: list[str]) -> str:
    """The parameter that a name in backticks means. It may be spaced in any way, as in `estimands`."""
    squeezed = {name.replace(" ", ""): name for name in names}
    if name := squeezed.get(quoted.replace(" ", "")) or squeezed.get(spelling(quoted).replace(" ", "")):
        return name
    raise InputError(f"{show(quoted)} is not a parameter; {suggest(quoted, names)}")
