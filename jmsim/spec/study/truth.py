"""The `truth` block: a number for each parameter's dotted name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jmsim.errors import InputError, Key, meant
from jmsim.formula.factors import SPLINES
from jmsim.formula.formula import spelling
from jmsim.formula.syntax import split
from jmsim.spec.fields import is_number, show
from jmsim.spec.yaml.document import as_number

Rho = float | dict[tuple[str, str], float]

_SPLINE = re.compile(rf"({'|'.join(SPLINES)})\(.*\)")
_spelling = lru_cache(maxsize=1024)(spelling)  # Every cell repeats the same few names.

_PATTERN_KEYS = ("within", "between", "same_term")


@dataclass(frozen=True)
class RhoPattern:
    """The correlations of the pairs of random effects that `rho` does not name."""

    within: float = 0.0  # of one marker's effects
    between: float = 0.0  # of different markers' effects
    same_term: float | dict[str, float] | None = None  # of different markers' effects of one term: any, or by term

    def correlation(self, first: tuple[str, str], second: tuple[str, str]) -> float:
        """That of two different effects, each given as its marker and term."""
        if first[0] == second[0]:
            return self.within
        if first[1] != second[1] or self.same_term is None:
            return self.between
        return self.same_term.get(first[1], self.between) if isinstance(self.same_term, dict) else self.same_term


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


def read_correlations(rho: Any, key: Key) -> tuple[Rho | None, RhoPattern | None]:
    """`truth.rho`: its one number or its named pairs, and any pattern for the other pairs."""
    if not isinstance(rho, dict):
        return None if rho is None else read_rho(rho, key), None
    for text in rho:
        if text not in _PATTERN_KEYS and not {*text} & {*",."}:
            name = meant(text, _PATTERN_KEYS)
            remedy = f"did you mean '{name}'?" if name else f"use {', '.join(_PATTERN_KEYS)}"
            raise InputError(
                f'must be a pattern or two random effects in quotes, as in "z.Intercept, z.t"; {remedy}', (*key, text)
            )
    pattern: dict[str, Any] = {}
    for name in (name for name in _PATTERN_KEYS if rho.get(name) is not None):
        if name == "same_term" and isinstance(rho[name], dict):
            terms = rho[name].items()
            pattern[name] = {_spelling(term): _correlation(value, (*key, name, term)) for term, value in terms}
        else:
            pattern[name] = _correlation(rho[name], (*key, name))
    pairs = read_rho({text: value for text, value in rho.items() if text not in _PATTERN_KEYS}, key)
    return pairs, RhoPattern(**pattern) if pattern else None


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
