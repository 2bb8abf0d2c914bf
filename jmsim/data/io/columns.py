"""A user's table as columns of text, and what that text means as numbers, levels or a status."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask

MAX_LEVELS = 200
MAX_UNDECLARED_LEVELS = 20

MISSING = frozenset(("", ".", "na", "n/a", "#n/a", "nan", "null"))
_LOGICAL = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(("false", "f", "no", "n"), 0.0)
_NUMBER = re.compile(r"[-+]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_UNUSUAL = re.compile(r"[^-+.0-9eE]")
_DATE = re.compile(r"\d{1,4}[-/. ]?(\d{1,2}|[A-Za-z]{3})[-/. ]\d{1,4}\b|\d{1,2}[A-Za-z]{3}\d{2,4}")
_QUANTITY = re.compile(r"[-+]?[0-9]+[.,][0-9]")
# Text that a spreadsheet would run as a formula is written after an apostrophe, and read without it.
_GUARDED = ("'=", "'+", "'-", "'@")
_BELOW = "<\N{LESS-THAN OR EQUAL TO}"


def clean(text: str) -> str:
    text = text.strip()
    return text[1:] if text.startswith(_GUARDED) else text


def cell(text: str | None) -> str:
    """A value's text as a column holds it."""
    if text and text[0] in "-0123456789" and text[-1].isdigit() and text.isascii():  # Most are, so be quick.
        return text
    text = unicodedata.normalize("NFC", clean(text or ""))  # An accent has two encodings that look alike.
    return "" if text.casefold() in MISSING else text


def listing(items: Iterable[str], limit: int = 8) -> str:
    texts = [item if item.isprintable() else repr(item)[1:-1] for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(text if len(text) <= 40 else text[:37] + "..." for text in texts[:limit]) + more


def natural_order(labels: Iterable[str]) -> list[str]:
    """Short before long, so that 9 comes before 10."""
    return sorted(labels, key=lambda text: (len(text), text))


@dataclass(frozen=True)
class Column:
    """Each distinct text is held, and so interpreted, once."""

    name: str
    texts: Sequence[str]  # a missing value is ""
    codes: Index  # (row,) positions in `texts`
    rows: Index  # (row,) each row's number, as the user would find it
    place: str  # what comes before that number in a message, such as "data.csv:"
    decimal_comma: bool = False
    order: tuple[str, ...] | None = None  # the levels, where the table itself says that it is a factor

    def take(self, rows: Mask) -> Self:
        used = np.bincount(self.codes[rows], minlength=len(self.texts)) > 0
        texts, codes = list(compress(self.texts, used)), (np.cumsum(used) - 1)[self.codes[rows]]
        return replace(self, texts=texts, codes=codes, rows=self.rows[rows])

    def gather(self, rows: Index) -> Self:
        """These rows in this order, where -1 gives a blank that is numbered 0."""
        codes, numbers = np.append(self.codes, len(self.texts))[rows], np.append(self.rows, 0)[rows]
        return replace(self, texts=[*self.texts, ""], codes=codes, rows=numbers).take(np.ones(len(rows), bool))

    def without_bounds(self) -> tuple[Self, Mask]:
        """The column with 50 for `<50` and a blank for `<LOD`, and the rows that were written so."""
        bounds = {text: text[1:].lstrip("= ") for text in self.texts if text and text[0] in _BELOW}
        bounds = {text: rest if rest and not rest[0].isalpha() else "" for text, rest in bounds.items()}
        plain = replace(self, texts=[bounds.get(text, text) for text in self.texts])
        return plain, self.each(bounds.__contains__) == 1

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def shown(self, row: int) -> str:
        return f"'{listing([self.text(row)])}'" if self.text(row) else "missing"

    def at(self, row: int) -> str:
        return f"{self.place}{self.rows[row] or '(no row for this subject)'}"

    def error(self, bad: Mask, problem: str) -> InputError:
        """Name the first of the `bad` rows and its value."""
        row = int(bad.argmax())
        others = f" (and in {bad.sum() - 1:,} more rows)" if bad.sum() > 1 else ""
        return InputError(f"{self.at(row)}: {self.name} is {self.shown(row)}{others}; {problem}")

    def each(self, meaning: Callable[[str], float]) -> Array:
        """(row,) what each row's text means, or NaN where it is missing."""
        return np.array([meaning(text) if text else math.nan for text in self.texts], float)[self.codes]

    @cached_property
    def present(self) -> Mask:
        return np.array([bool(text) for text in self.texts], bool)[self.codes]

    @cached_property
    def found(self) -> list[str]:
        """The distinct texts in alphabetical order."""
        return sorted(set(self.texts) - {""}, key=lambda text: (text.casefold(), text))

    @cached_property
    def _parsed(self) -> Array:
        if not self.decimal_comma and not _UNUSUAL.search("".join(self.texts)):
            with suppress(ValueError):  # With only these characters, `float` takes just what _NUMBER does.
                return self.each(float)
        return self.each(self._number)

    def _number(self, text: str) -> float:
        if self.decimal_comma:
            text = "" if "." in text else text.replace(",", ".")
        text = text.replace("\N{MINUS SIGN}", "-")
        return float(text) if _NUMBER.fullmatch(text) else math.nan

    @property
    def is_text(self) -> bool:
        """Whether no value is a number, a decimal with a unit, or a date."""
        numeric = np.isfinite(self._parsed).any()
        return not numeric and not any(_QUANTITY.match(text) or _DATE.match(text) for text in self.found)

    @property
    def is_numeric(self) -> bool:
        return bool(np.isfinite(self._parsed[self.present]).all())

    def differs(self, other: "Column") -> Mask:
        """(row,) where both have a value, and it is neither the same text nor the same number."""
        mine, theirs = (np.array(column.texts, object)[column.codes] for column in (self, other))
        return self.present & other.present & (mine != theirs) & (self._parsed != other._parsed)

    def numbers(self, remedy: str = "correct it, or leave it blank if it is unknown") -> Array:
        if (bad := self.present & ~np.isfinite(self._parsed)).any():
            raise self.error(bad, _why_not_a_number(self.text(int(bad.argmax()))) or f"not a number; {remedy}")
        return self._parsed

    def factor(self, first: Sequence[str] = ()) -> tuple[Array, tuple[str, ...]]:
        """Each row's position among the levels, and the levels, which start with those of `first`."""
        remedy = f"list its levels under data.factors.{self.name}"
        if first and first[0] not in self.found:
            problem = f"{self.name} has no level '{first[0]}'; use one of {listing(self.found)}"
            raise InputError(problem, ("data", "factors", self.name))
        if len(self.found) > (MAX_LEVELS if first or self.order else MAX_UNDECLARED_LEVELS):
            problem = f"the column holds {len(self.found):,} different texts; if it is a factor"
            raise self.error(self.present, f"{problem} of at most {MAX_LEVELS} levels, {remedy}")
        ordered = dict.fromkeys([*first, *(self.order or ()), *self.found])
        levels = tuple(level for level in ordered if level in self.found)
        spellings: dict[str, str] = {}
        for level in levels:
            twin = spellings.setdefault(" ".join(level.casefold().split()), level)
            if twin != level and level not in first:
                problem = f"other rows say '{twin}'; spell them alike or, if they differ, {remedy}"
                raise self.error(self.each(level.__eq__) == 1, problem)
        return self.each(levels.index), levels

    def among(self, levels: Sequence[str]) -> Array:
        """Each row's position among levels that a fit has settled. A number may be spelt another way."""
        places = {text: self._place(text, levels) for text in self.found}
        if (bad := self.each(places.__getitem__) < 0).any():
            raise self.error(bad, f"the fit never met that level; use one of {listing(levels, 20)}")
        return self.each(places.__getitem__)

    def _place(self, text: str, levels: Sequence[str]) -> int:
        if text in levels:
            return levels.index(text)
        return next((n for n, level in enumerate(levels) if self._number(level) == self._number(text)), -1)

    def logical(self) -> Array | None:
        """The column as 0 and 1, if it holds only 0/1, true/false or yes/no."""
        values = self.each(self.meaning)
        return values if np.isin(values[self.present], (0, 1)).all() else None

    def meaning(self, text: str) -> float:
        """As a number, where yes is 1 and no is 0; NaN if it is neither."""
        return _LOGICAL.get(text.casefold(), self._number(text))

    def equals(self, code: str | bool) -> Array:
        """1 where the column holds `code`, however a number or a yes is spelt, and 0 elsewhere."""
        if isinstance(code, bool):
            return self.each(lambda text: self.meaning(text) == code)
        number = float(code) if _NUMBER.fullmatch(code) else math.nan
        return self.each(lambda text: text.casefold() == code.casefold() or self._number(text) == number)


def _why_not_a_number(text: str) -> str | None:
    if text[0] in _BELOW:
        return "not a number; if it is a marker's detection limit, give that as the marker's `limit`"
    if text[0] in ">\N{GREATER-THAN OR EQUAL TO}":
        return "not a number, and only a lower detection limit can be modelled; put a number in its place"
    if _NUMBER.fullmatch(re.sub(r"[,.'\s]", "", text)) and not _DATE.match(text):
        return "not a plain number; use one decimal mark throughout the table, and no thousands separator"
    if _DATE.match(text):
        return "a date, where a number belongs; give times as durations since the subject's entry"
    return None
