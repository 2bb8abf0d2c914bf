"""One column of a user's table: its values as they were typed, and where in the file each row is."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jmsim.data.io import dates
from jmsim.data.io.arrays import as_text, from_numpy, to_mask, to_numpy
from jmsim.data.io.numbers import is_quantity, parse_numbers, why_not_a_number
from jmsim.data.io.words import listing
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask

Kind = Literal["number", "date", "duration"]

_REMEDY = "correct it, or leave it blank if it is unknown"


@dataclass(frozen=True)
class DataColumn:
    """Row i holds `values[codes[i]]`, so that a text which many rows repeat is interpreted once."""

    name: str
    values: pa.Array  # numbers, dates, durations or text; null where missing
    codes: NDArray[np.integer[Any]]  # (row,)
    rows: Index  # (row,) each row's number, as the user would find it; 0 for a row that the file lacks
    origin: str  # the table's name in messages
    place: str  # what comes between that and a row's number, such as ":"
    order: tuple[str, ...] | None = None  # the levels, where the table itself says that it is a factor
    decimal_mark: str = "."
    unit: str = ""  # of a duration, if its author chose another than days

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Mask | Index | slice) -> Self:
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        values = self.values.take(from_numpy(np.flatnonzero(used)))
        return replace(self, values=values, codes=(np.cumsum(used, dtype=np.int32) - 1)[codes], rows=self.rows[rows])

    def gather(self, rows: Index) -> Self:
        """These rows in this order, where -1 gives a blank."""
        values = pa.concat_arrays([self.values, pa.nulls(1, self.values.type)])
        codes = np.append(self.codes, len(self.values))
        return replace(self, values=values, codes=codes, rows=np.append(self.rows, 0)).take(rows)

    @property
    def written(self) -> bool:
        """Whether the values are text, which may yet spell numbers or dates."""
        return bool(pa.types.is_large_string(self.values.type))

    @cached_property
    def present(self) -> Mask:
        return to_mask(self.values.is_valid())[self.codes]

    @cached_property
    def distinct(self) -> tuple[pa.Array, Index]:
        """The distinct values, and (row,) each row's position among them."""
        encoded = self.values.dictionary_encode(null_encoding="encode")
        return encoded.dictionary, to_numpy(encoded.indices)[self.codes]

    @cached_property
    def labels(self) -> tuple[list[str], Index]:
        """The distinct values as text, which is empty for a missing one, and (row,) each row's position among them."""
        return as_text(self.distinct[0]), self.distinct[1]

    @cached_property
    def sorted_labels(self) -> list[str]:
        """The distinct texts in alphabetical order."""
        return sorted(set(self.labels[0]) - {""}, key=lambda text: (text.casefold(), text))

    def each(self, meaning: Callable[[str], float]) -> Array:
        """(row,) what each row's text means, or NaN where it is missing."""
        texts, positions = self.labels
        return np.array([meaning(text) if text else math.nan for text in texts], float)[positions]

    @cached_property
    def _parsed(self) -> tuple[Kind, Array]:
        if pa.types.is_temporal(self.values.type):
            kind: Kind = "duration" if pa.types.is_duration(self.values.type) else "date"
            return kind, dates.typed_days(self.values)[self.codes]
        if not self.written:
            return "number", to_numpy(self.values)[self.codes].astype(float, copy=False)
        numbers = parse_numbers(self.values, self.decimal_mark)[self.codes]
        if 2 * np.count_nonzero(~np.isnan(numbers)) < np.count_nonzero(self.present):
            texts, positions = self.labels
            if any(map(dates.is_duration, texts[:100])):
                return "duration", self.each(dates.parse_duration)
            if any(map(dates.is_date, texts[:100])):
                return "date", dates.parse_dates(texts)[positions]
        return "number", numbers

    @property
    def kind(self) -> Kind:
        return self._parsed[0]

    @property
    def parsed(self) -> Array:
        """(row,) numbers, or days for dates and durations; NaN for anything else."""
        return self._parsed[1]

    @property
    def is_numeric(self) -> bool:
        return self.kind != "date" and bool(np.isfinite(self.parsed[self.present]).all())

    @property
    def is_text(self) -> bool:
        """Whether no value is a number, even with a unit or a thousands separator, or a date."""
        numeric = not self.written or self.kind == "date" or (self.kind == "number" and np.isfinite(self.parsed).any())
        return not numeric and not any(map(is_quantity, self.sorted_labels))

    def amounts(self, needed: Mask | bool = True, remedy: str = _REMEDY) -> Array:
        """(row,) `parsed`, where every value on the `needed` rows must be a finite number, date or duration."""
        if (bad := needed & self.present & ~np.isfinite(self.parsed)).any():
            text = self.text(int(bad.argmax()))
            if self.kind == "date":
                raise self.error(bad, dates.why_not_a_date(text))
            problem = "a date among numbers" if dates.is_date(text) else "not a number"
            raise self.error(bad, why_not_a_number(text) or f"{problem}; {remedy}")
        return self.parsed

    def numbers(self, remedy: str = _REMEDY, needed: Mask | bool = True) -> Array:
        """(row,) `amounts` that are not dates."""
        if self.kind == "date":
            raise self.error(self.present, "a date, where a number belongs; give the time since another date")
        return self.amounts(needed, remedy)

    def differs(self, other: "DataColumn") -> Mask:
        """(row,) where both have a value, and it is neither the same text nor, to four bytes, the same number."""
        same = np.isclose(self.parsed, other.parsed, rtol=1e-7, atol=0) if self.kind == other.kind else False
        unequal = self.present & other.present & ~np.asarray(same)
        labels = (column.take(unequal).labels for column in (self, other))
        unequal[unequal.copy()] = np.not_equal(*(np.array(texts, object)[rows] for texts, rows in labels))
        return unequal

    def text(self, row: int) -> str:
        return as_text(self.values.slice(self.codes[row], 1))[0]

    def shown(self, row: int) -> str:
        return f"'{listing([self.text(row)])}'" if self.text(row) else "missing"

    def at(self, row: int) -> str:
        return f"{self.origin}{self.place}{self.rows[row] or '(no row for this subject)'}"

    def error(self, bad: Mask, problem: str, setting: str | None = None) -> InputError:
        """Name the first of the `bad` rows and its value."""
        row = int(bad.argmax())
        others = f" (and in {bad.sum() - 1:,} more rows)" if bad.sum() > 1 else ""
        return InputError(f"{self.at(row)}: {self.name} is {self.shown(row)}{others}; {problem}", setting=setting)
