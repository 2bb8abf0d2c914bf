"""A table of any format whose header is known, and its columns as Arrow holds them."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.data.io.arrays import as_text, blanked, from_numpy, from_texts, to_numpy
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.header import GUARD, MAX_ROWS, WantedColumns, absent, clean, positions
from jmsim.data.io.numbers import decimal_mark
from jmsim.data.io.words import appearance
from jmsim.errors import InputError
from jmsim.numerics.arrays import Index

MISSING = r"(?i)^(|\.|na|n/a|#n/a|nan|null)$"
UNSAVED = "#UNSAVED!"  # stands for a spreadsheet's formula that has no saved value

Columns = dict[str, DataColumn]
LoadedColumns = tuple[Sequence[pa.Array], Index | None]  # some columns, and the rows' numbers unless they count from 1


@dataclass(frozen=True)
class DataTable:
    origin: str  # its name in messages
    header: Sequence[str]
    load: Callable[
        [Sequence[int], int], LoadedColumns
    ]  # the columns at these positions; it may stop after so many rows
    place: str = ", row "  # what comes between the name and a row's number
    separator: str = ""
    labels: Mapping[int, Mapping[Any, str]] = field(default_factory=dict)  # of the codes at each position
    units: Mapping[int, str] = field(default_factory=dict)  # as `DataColumn.unit`, by position

    def name_of(self, text: str) -> str | None:
        """The header's own spelling, if it has this column."""
        return next((clean(self.header[position]) for position in positions(self.header, [text])[text]), None)

    def read(
        self,
        wanted: WantedColumns,
        optional: Iterable[str] = (),
        id: str = "",
        remedies: Mapping[str, str] | None = None,
    ) -> Columns:
        """The column `id` keeps its own values, since two may bear one label. `remedies` are for absent columns."""
        places_by_name = positions(self.header, dict.fromkeys([*wanted, *optional]))
        taken = [position for places in places_by_name.values() for position in places]
        for name, places in places_by_name.items():
            if not places and name in wanted:
                remedy = (remedies or {}).get(name) or absent(name, self.header, places_by_name)
                raise InputError(f"{self.origin} has no column '{name}'; {remedy}", wanted[name])
            if len(places) > 1 or (places and taken.count(places[0]) > 1):
                raise InputError(f"{self.origin}: more than one column could be '{name}'; rename one")
        names = {places[0]: name for name, places in places_by_name.items() if places}
        columns = self._columns(names, MAX_ROWS + 1, id) if names else {}
        pa.default_memory_pool().release_unused()  # Arrow would keep what it has freed for good.
        if nested := [name for name in names.values() if name not in columns]:
            raise InputError(f"{self.origin}: {nested[0]} is not one plain value on each row; make it numbers or text")
        if any(len(column) > MAX_ROWS for column in columns.values()):
            raise InputError(f"{self.origin} has over {MAX_ROWS:,} rows, which is the limit")
        return columns

    def sample(self, names: Collection[str], rows: int) -> Columns:
        """About so many rows of those columns that can be read."""
        return self._columns({i: clean(name) for i, name in enumerate(self.header) if clean(name) in names}, rows, "")

    def _columns(self, names: Mapping[int, str], limit: int, id: str) -> Columns:
        arrays, rows = self.load(list(names), limit)
        if not len(each := np.arange(max(map(len, arrays)), dtype=np.int32)):
            raise InputError(f"{self.origin} has no rows of data")
        rows, columns = np.arange(1, len(each) + 1) if rows is None else rows, {}
        for (position, name), values in zip(names.items(), arrays, strict=True):
            with suppress(pa.ArrowException):  # A list, say, cannot be made into text.
                column = _column(
                    DataColumn(name, values, each, rows, self.origin, self.place, unit=self.units.get(position, ""))
                )
                columns[name] = column if name == id else _labelled(column, self.labels.get(position, {}))
        texts = [column.values for name, column in columns.items() if column.written and name != id]
        mark = decimal_mark(texts, self.separator)
        return {name: replace(column, decimal_mark=mark) for name, column in columns.items()}


def _column(raw: DataColumn) -> DataColumn:
    """The column, of any Arrow type, as numbers, dates, durations or tidy text."""
    values = raw.values.combine_chunks() if isinstance(raw.values, pa.ChunkedArray) else raw.values
    if not pa.types.is_dictionary(values.type):
        if _is_measured(values.type):
            return replace(raw, values=_tidy(values))
        values = values.cast(pa.large_string()).dictionary_encode()
    levels = _tidy(values.dictionary)
    blank = from_numpy(np.array([len(levels)], np.int32))[0]
    codes = to_numpy(pc.coalesce(values.indices.cast(pa.int32()), blank))
    column = replace(raw, values=pa.concat_arrays([levels, pa.nulls(1, levels.type)]), codes=codes)
    return replace(column.take(slice(None)), order=tuple(as_text(levels)) if values.type.ordered else None)


def _is_measured(kind: pa.DataType) -> bool:
    temporal = pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind)
    return bool(temporal or pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _tidy(values: pa.Array) -> pa.Array:
    """The values with null for every way of writing a missing one, and with text trimmed."""
    if _is_measured(values.type):
        missing = values.is_null(nan_is_null=True)
        return blanked(values, missing) if missing.true_count > values.null_count else values
    texts = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
    if pc.any(pc.match_substring_regex(texts, "[^ -~]")).as_py():
        # An accent has two encodings, and a text that only looks like another of its column is that other.
        listed = [unicodedata.normalize("NFC", text) for text in as_text(texts)]
        known = set(listed)
        texts = from_texts([plain if (plain := appearance(text)) in known else text for text in listed])
    if pc.any(pc.starts_with(texts, "'")).as_py():
        texts = pc.replace_substring_regex(texts, GUARD, r"\1")
    return blanked(texts, pc.match_substring_regex(texts, MISSING))


def factor(positions: pa.Array, levels: pa.Array) -> pa.Array:
    """A column whose levels the table has put in order."""
    return pa.DictionaryArray.from_arrays(positions, levels, ordered=True)


def _labelled(column: DataColumn, labels: Mapping[Any, str]) -> DataColumn:
    """A factor in the order of its codes, if all have labels.

    Otherwise the labels stand among the numbers, so that a code such as 999 for "unknown" is noticed.
    """
    codes = column.values.drop_null().unique().sort() if labels else pa.nulls(0)
    named = [labels.get(code) for code in codes.to_pylist()]
    if not any(named):
        return column
    texts = _tidy(from_texts([str(label or text) for label, text in zip(named, as_text(codes), strict=True)]))
    values = texts.take(pc.index_in(column.values, codes))
    return replace(column, values=values, order=tuple(as_text(texts)) if all(named) else None)
