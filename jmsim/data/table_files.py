"""Find named columns in delimited text, Parquet or a table in memory."""

import csv
import os
import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.data.table_columns import MISSING, Column, listing
from jmsim.errors import InputError, Key, suggest

MAX_ROWS = 20_000_000
MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t| "

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt", ".rds", ".rdata", ".rda")
_COMMA_DECIMAL = re.compile(r"[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?")
_POINT_DECIMAL = re.compile(r"[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
# Text that a spreadsheet would run as a formula is written after an apostrophe, and read without it.
_GUARDED = ("'=", "'+", "'-", "'@")

Wanted = dict[str, Key]  # each column's name, and the key of the model file that asks for it
Locate = Callable[[Sequence[str]], dict[str, int]]  # a header to the positions of the columns to read


def describe(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the table"


def read_columns(
    source: Any, wanted: Wanted, encoding: str | None = None, optional: Sequence[str] = ()
) -> dict[str, Column]:
    """`source` is a path, or anything that Arrow can make a table of. The first wanted column is the id."""
    locate = partial(_locate, wanted=wanted, optional=optional, origin=describe(source))
    if not isinstance(source, str | os.PathLike):
        try:
            return _from_arrow(pa.table(source), locate, describe(source))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"the data must be a path or a table with one type a column: {error}") from None
    path = Path(source)
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path}: only delimited text and Parquet can be read; save the table as CSV")
    try:
        return _from_parquet(path, locate) if is_parquet(path) else _from_text(path, wanted, locate, encoding)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _clean(text: str) -> str:
    text = text.strip()
    return text[1:] if text.startswith(_GUARDED) else text


def _cell(text: str | None) -> str:
    text = unicodedata.normalize("NFC", _clean(text or ""))  # An accent has two encodings that look alike.
    return "" if text.casefold() in MISSING else text


def _matches(header: Sequence[str], wanted: Collection[str]) -> dict[str, list[int]]:
    """Each name's positions in a header. Letter case matters only where it tells columns apart."""
    names = [_clean(name) for name in header]
    return {
        name: [i for i, found in enumerate(names) if found == name]
        or [i for i, found in enumerate(names) if found.casefold() == name.casefold() and found not in wanted]
        for name in wanted
    }


def _locate(header: Sequence[str], wanted: Wanted, optional: Sequence[str], origin: str) -> dict[str, int]:
    every = _matches(header, [*wanted, *optional])
    matches = {name: positions for name, positions in every.items() if positions or name in wanted}
    taken = [i for positions in matches.values() for i in positions]
    for name, positions in matches.items():
        if not positions:
            others = [_clean(found) for i, found in enumerate(header) if i not in taken and found.strip()]
            remedy = suggest(name, others) if others else f"it has only {listing(header)}"
            for other in others:  # Such as follow-up, which was read as a subtraction.
                if name in re.split(r"[-+*/]", other):
                    remedy = f'for the column {other}, write "`{other}`" with the quotes'
            raise InputError(f"{origin} has no column '{name}'; {remedy}", wanted[name])
        if len(positions) > 1 or taken.count(positions[0]) > 1:
            raise InputError(f"{origin}: more than one column could be '{name}'; rename one")
    return {name: positions[0] for name, positions in matches.items()}


def _check_size(rows: int, origin: str) -> None:
    if rows == 0:
        raise InputError(f"{origin} has no rows of data")
    if rows > MAX_ROWS:
        raise InputError(f"{origin} has over {MAX_ROWS:,} rows, which is the limit")


def _from_parquet(path: Path, locate: Locate) -> dict[str, Column]:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            _check_size(file.metadata.num_rows, str(path))
            header = file.schema_arrow.names
            names = [header[i] for i in locate(header).values()]
            return _from_arrow(file.read(names), locate, str(path))
    except pa.ArrowException as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def _from_arrow(table: pa.Table, locate: Locate, origin: str) -> dict[str, Column]:
    _check_size(table.num_rows, origin)
    columns, rows = {}, np.arange(1, table.num_rows + 1)
    for name, position in locate(table.column_names).items():
        values, order = table.column(position).combine_chunks(), None
        if pa.types.is_duration(values.type):
            raise InputError(f"{origin}: {name} holds durations; make them numbers, in a unit of your choice")
        if pa.types.is_dictionary(values.type):
            levels = values.dictionary.cast(pa.large_string())
            values, order = levels.take(values.indices), tuple(map(_cell, levels.to_pylist()))
        # Arrow writes a float in the shortest text that reads back exactly.
        encoded = values.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
        texts = [_cell(text) for text in encoded.dictionary.to_pylist()]
        codes = encoded.indices.to_numpy().astype(np.intp)
        columns[name] = Column(name, texts, codes, rows, f"{origin}, row ", order=order)
    return columns


def _from_text(path: Path, wanted: Wanted, locate: Locate, encoding: str | None) -> dict[str, Column]:
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            top = list(islice(file, MAX_TITLE_ROWS))
            start, separator, header = _find_header(top, wanted, path)
            positions = locate(header)
            records = _records(chain(top[start + 1 :], file), separator, header, path, start + 1)
            columns = _collect(records, positions, path)
    except UnicodeError:
        problem = f"{path}: is not {encoding or 'UTF-8'} text"
        raise InputError(f"{problem}; name its encoding, as in --encoding cp1252 or utf-16") from None
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'; use one such as cp1252 or utf-16") from None
    comma = _uses_decimal_comma(list(columns.values())[1:], separator)
    return {name: replace(column, decimal_comma=comma) for name, column in columns.items()}


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: list[str], wanted: Wanted, path: Path) -> tuple[int, str, list[str]]:
    """The first line that names all the wanted columns or, failing that, the most."""
    best: tuple[tuple[int, int], int, str, list[str]] | None = None
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            header = next(_reader([line[: csv.field_size_limit()].replace("\0", "")], separator))
            named = sum(map(bool, _matches(header, wanted).values()))
            # A title such as "z by id and t" can name them all, so spaces are the last resort.
            score = named, separator != " " and (len(header) > 1)
            if header and (best is None or score > best[0]):
                best = score, number, separator, header
        if best and best[0] == (len(wanted), True):
            break
    if best is None:
        raise InputError(f"{path} is empty")
    return best[1:]


def _records(
    lines: Iterator[str], separator: str, header: list[str], path: Path, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    width = max(i for i, name in enumerate(header) if name.strip()) + 1
    reader, line = _reader(lines, separator), skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) < width or "".join(cells[len(header) :]).strip():
                    problem = f"the header has {width} fields and this row has {len(cells)}"
                    raise InputError(f"{path}:{line}: {problem}; remove notes, and check commas and quotes")
                if reader.line_num + skipped > line:
                    _refuse_swallowed_rows(cells, separator, width, f"{path}:{line}")
                yield line, cells
            line = reader.line_num + skipped + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}; look for a quote that is not closed") from None


def _refuse_swallowed_rows(cells: list[str], separator: str, width: int, place: str) -> None:
    """A note may run over several lines, but a stray quote must not hide the rows below it."""
    continued = (part for cell in cells for part in cell.splitlines()[1:])
    if any(part.count(separator) >= width - 1 for part in continued):
        raise InputError(f"{place}: a quote opens here and takes in the rows below; close or remove it")


def _collect(
    records: Iterator[tuple[int, list[str]]], positions: dict[str, int], path: Path
) -> dict[str, Column]:
    lines = array("q")
    stores: list[tuple[int, dict[str, int], array[int]]] = [(i, {}, array("q")) for i in positions.values()]
    for line, cells in islice(records, MAX_ROWS + 1):
        lines.append(line)
        for position, seen, codes in stores:
            codes.append(seen.setdefault(cells[position], len(seen)))
    _check_size(len(lines), str(path))
    rows = np.array(lines, np.intp)
    return {
        name: Column(name, [_cell(text) for text in seen], np.array(codes, np.intp), rows, f"{path}:")
        for name, (_, seen, codes) in zip(positions, stores, strict=True)
    }


def _uses_decimal_comma(columns: list[Column], separator: str) -> bool:
    """Only where no number has a point, and the commas cannot be marking thousands."""
    texts = [text for column in columns for text in column.texts]
    commas = [text for text in texts if "," in text and _COMMA_DECIMAL.fullmatch(text)]
    if not commas or sum(bool(_POINT_DECIMAL.fullmatch(text)) for text in texts) >= len(commas):
        return False
    return separator == ";" or not all(map(_THOUSANDS.fullmatch, commas))
