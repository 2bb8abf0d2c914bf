"""Read columns from delimited text."""

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from jmsim.data.io.columns import Column, cell
from jmsim.data.io.header import MAX_ROWS, MAX_TITLE_ROWS, Request
from jmsim.errors import InputError

SEPARATORS = ",;\t| "

_BLOCK = 500  # Rows held as Python objects at a time: more would keep the garbage collector busy.
_COMMA_DECIMAL = re.compile(r"[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?")
_POINT_DECIMAL = re.compile(r"[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def from_text(path: Path, request: Request, encoding: str | None) -> dict[str, Column]:
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            top = list(islice(file, MAX_TITLE_ROWS))
            start, separator, header = _find_header(top, request, path)
            positions = request.locate(header)
            records = _records(chain(top[start + 1 :], file), separator, header, path, start + 1)
            columns = collect(records, positions, request, f"{path}:")
    except UnicodeError:
        problem = f"{path}: is not {encoding or 'UTF-8'} text"
        raise InputError(f"{problem}; name its encoding, as in --encoding cp1252 or utf-16") from None
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'; use one such as cp1252 or utf-16") from None
    comma = _uses_decimal_comma(list(columns.values())[not request.anonymous :], separator)
    return {name: replace(column, decimal_comma=comma) for name, column in columns.items()}


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: list[str], request: Request, path: Path) -> tuple[int, str, list[str]]:
    """The first line that names all the wanted columns or, failing that, the most."""
    best: tuple[tuple[int, int], int, str, list[str]] | None = None
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            header = next(_reader([line[: csv.field_size_limit()].replace("\0", "")], separator))
            # A title such as "z by id and t" can name them all, so spaces are the last resort.
            score = request.named(header), separator != " " and (len(header) > 1)
            if header and (best is None or score > best[0]):
                best = score, number, separator, header
        if best and best[0] == (len(request.names), True):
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


def collect(
    records: Iterator[tuple[int, Sequence[str]]], positions: dict[str, int], request: Request, place: str
) -> dict[str, Column]:
    """Texts are numbered here and not by Arrow, which takes Python's strings only after importing pandas."""
    lines, records = array("q"), islice(records, MAX_ROWS + 1)
    numbers: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in positions}
    codes = {name: array("q") for name in positions}
    while block := list(islice(records, _BLOCK)):
        lines.extend(line for line, _ in block)
        for name, i in positions.items():
            codes[name].extend(map(numbers[name].__getitem__, [cells[i] for _, cells in block]))
    request.check_size(len(lines))
    rows = np.array(lines, np.intp)
    return {
        name: Column(name, list(map(cell, numbers.pop(name))), np.array(codes.pop(name), np.intp), rows, place)
        for name in positions
    }


def _uses_decimal_comma(columns: list[Column], separator: str) -> bool:
    """Only where no number has a point, and the commas cannot be marking thousands."""
    texts = [text for column in columns for text in column.texts]
    commas = [text for text in texts if "," in text and _COMMA_DECIMAL.fullmatch(text)]
    if not commas or sum(bool(_POINT_DECIMAL.fullmatch(text)) for text in texts) >= len(commas):
        return False
    return separator == ";" or not all(map(_THOUSANDS.fullmatch, commas))
