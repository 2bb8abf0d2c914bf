"""The `truth` block: a number for each parameter's dotted name."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jmsim.errors import InputError, Key
from jmsim.formula.factors import SPLINES
from jmsim.formula.formula import spelling
from jmsim.formula.syntax import split
from jmsim.spec.fields import is_number, show
from jmsim.spec.yaml.document import as_number

Rho = float | dict[tuple[str, str], float]

_SPLINE = re.compile(rf"({'|'.join(SPLINES)})\(.*\)")
_spelling = lru_cache(maxsize=1024)(spelling)  # Every cell repeats the same few names.


def flatten(block: Any, key: Key) -> tuple[dict[str, float], dict[str, Key]]:
    """Each name's value, and its path in the file."""
    if not isinstance(block, dict | None):
        raise InputError(f"must be keys with values, not {show(block)}", key)
    values: dict[str, float] = {}
    keys: dict[str, Key] = {}
    for path, value in _leaves(block or {}, ()):
        for name, number, place in _entries(".".join(map(_spelling, path)), value, (*key, *path)):
            if name in values:
                raise InputError(f"{name} is given twice; keep one", place)
            values[name], keys[name] = _number(number, place), place
    return values, keys


def _entries(name: str, value: Any, key: Key) -> list[tuple[str, Any, Key]]:
    """A list stands for the names that end in [1], [2] and so on, or whose spline factor does."""
    if not isinstance(value, list) or not value:
        return [(name, value, key)]
    factors = split(name, ":")
    splines = [i for i, factor in enumerate(factors) if _SPLINE.fullmatch(split(factor, ".")[-1])]
    if len(splines) > 1:
        raise InputError("has two splines; number the first, as in ns(t, df=2)[1], and list the other", key)
    cut = len(":".join(factors[: splines[0] + 1])) if splines else len(name)
    return [(f"{name[:cut]}[{i + 1}]{name[cut:]}", number, (*key, i)) for i, number in enumerate(value)]


def _leaves(block: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in block.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, name))
        elif value is not None:
            yield (*above, name), value


def _number(value: Any, key: Key) -> float:
    if not is_number(value := as_number(value)):
        raise InputError(f"must be a number, not {show(value)}", key)
    return float(value) + 0.0  # Adding zero turns -0.0 into 0.0, which names the same cell.


def read_rho(rho: Any, key: Key) -> Rho:
    if not isinstance(rho, dict):
        return _correlation(rho, key)
    pairs: dict[tuple[str, str], float] = {}
    for text, value in rho.items():
        names = [_spelling(name) for name in split(text, ",")]
        if len(set(names)) != 2 or len(names) != 2:
            raise InputError('must be two random effects in quotes, as in "z.Intercept, z.t"', (*key, text))
        if (names[0], names[1]) in pairs or (names[1], names[0]) in pairs:
            raise InputError("this pair is given twice; keep one", (*key, text))
        pairs[names[0], names[1]] = _correlation(value, (*key, text))
    return pairs


def _correlation(value: Any, key: Key) -> float:
    if abs(number := _number(value, key)) > 1:
        raise InputError(f"a correlation must lie between -1 and 1, not {show(value)}", key)
    return number


def read_covariance(rows: Any, key: Key) -> tuple[tuple[float, ...], ...]:
    if not isinstance(rows, list) or any(not isinstance(row, list) or len(row) != len(rows) for row in rows):
        raise InputError("must be a square matrix, as in [[1, 0.5], [0.5, 2]]", key)
    return tuple(tuple(_number(x, (*key, i, j)) for j, x in enumerate(row)) for i, row in enumerate(rows))
