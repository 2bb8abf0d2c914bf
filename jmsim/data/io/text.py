"""Delimited text. Arrow splits it into fields; the header, and the line on which each row starts, are found here."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from jmsim.data.io.arrays import from_numpy, from_texts, to_mask, to_numpy
from jmsim.data.io.header import MAX_TITLE_ROWS, HeaderSearch
from jmsim.data.io.table import DataTable, LoadedColumns
from jmsim.errors import InputError
from jmsim.numerics.arrays import Index

SEPARATORS = ",;\t| "
BLOCK = 2**20  # characters at a time, so that columns which are not wanted never fill the memory


def open_text(path: Path, search: HeaderSearch, encoding: str | None) -> DataTable:
    with _opened(path, encoding) as file:
        top = list(islice(file, MAX_TITLE_ROWS))
    line, separator, header = _find_header(top, search, path)
    if _has_row_names(header, top[line + 1 :], separator):
        header = ["", *header]
    return DataTable(str(path), header, _Text(path, encoding, separator, header, line + 1).load, ":", separator)


def _find_header(lines: Sequence[str], search: HeaderSearch, path: Path) -> tuple[int, str, list[str]]:
    """The first line that names all the required columns or, failing that, the one that names the most."""
    options = []
    for number, line in enumerate(lines):
        for separator in SEPARATORS if line.strip() else ():
            header = _fields(line, separator)
            # A title such as "z by id and t" can name them all, so spaces are the last resort.
            named, delimited = search.named(header), separator != " " and len(header) > 1
            if named > 1 and delimited and search.suits(header):
                return number, separator, header
            options.append(((named, delimited), number, separator, header))
    if not options:
        raise InputError(f"{path} is empty")
    return max(options, key=lambda option: option[0])[1:]


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError:
        problem = f"{path}: is not {encoding or 'UTF-8'} text"
        raise InputError(f"{problem}; name its encoding, as in --encoding cp1252 or utf-16") from None
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'; use one such as cp1252 or utf-16") from None


def _fields(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()].replace("\0", "").strip(" \n")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _has_row_names(header: Sequence[str], lines: Sequence[str], separator: str) -> bool:
    """R's `write.table` starts each row with its name, and has no heading for that."""
    rows = [_fields(line, separator) for line in lines if line.strip()]
    longer = all(len(row) == len(header) + 1 for row in rows) and any(row[-1].strip() for row in rows)
    # Between commas, a further field may instead come from a decimal comma.
    return longer and len({row[0] for row in rows}) == len(rows) and (separator != "," or lines[0].startswith('"'))


@dataclass(frozen=True)
class _Text:
    path: Path
    encoding: str | None
    separator: str
    header: Sequence[str]
    skipped: int  # lines, up to and including the header

    def load(self, positions: Sequence[int], limit: int) -> LoadedColumns:
        chunks: list[list[pa.Array]] = [[] for _ in positions]
        lines, before = [np.zeros(0, np.intp)], self.skipped
        with _opened(self.path, self.encoding) as file:
            list(islice(file, self.skipped))
            while sum(map(len, lines)) < limit and (block := self._block(file)):
                fields = _split(block, self.separator, len(self.header))
                rows, starts = self._rows(fields, before + 1)
                for position, chunk in zip(positions, chunks, strict=True):
                    chunk.append(fields[position].take(from_numpy(rows)).dictionary_encode())
                lines.append(starts)
                before += block.count("\n")
        return [pa.chunked_array(chunk, pa.dictionary(pa.int32(), pa.string())) for chunk in chunks], np.concatenate(
            lines
        )

    def _block(self, file: TextIO) -> str:
        """Whole lines, not ending within quotes, and without the padding that Arrow would take for a field's start."""
        parts = [file.read(BLOCK) + file.readline()]
        quotes = parts[0].count('"')
        while quotes % 2 and (line := file.readline()):
            parts.append(line)
            quotes += line.count('"')
        block = "".join(parts)
        if self.separator == " ":
            return re.sub("  +", " ", block).replace("\n ", "\n").replace(" \n", "\n").strip(" ")
        return re.sub(f'([\n{self.separator}]) +"', r'\1"', block) if ' "' in block else block

    def _rows(self, fields: Sequence[pa.Array], first: int) -> tuple[Index, Index]:
        """The rows that are not empty, and the line on which each starts."""
        width = max(position for position, name in enumerate(self.header, 1) if name.strip() or position == 1)
        whole = _joined(fields)
        breaks = to_numpy(pc.count_substring(whole, "\n"))
        starts = first + np.arange(len(whole)) + np.cumsum(breaks) - breaks
        for row in np.flatnonzero(breaks):  # A note may run over several lines, but a stray quote must not hide rows.
            continued = (part for field in fields for part in (field[row].as_py() or "").splitlines()[1:])
            if any(part.count(self.separator) >= width - 1 for part in continued):
                problem = "a quote opens here and takes in the rows below; close or remove it"
                raise InputError(f"{self.path}:{starts[row]}: {problem}")
        filled, ragged = _is_filled(whole), to_mask(fields[width - 1].is_null())
        if beyond := fields[len(self.header) :]:
            ragged |= _is_filled(_joined(beyond))
        if (bad := np.flatnonzero(filled & ragged)).size:
            problem = f"the header has {width} fields and this row has {sum(f[bad[0]].is_valid for f in fields)}"
            raise InputError(f"{self.path}:{starts[bad[0]]}: {problem}; remove notes, and check commas and quotes")
        return np.flatnonzero(filled), starts[filled]


def _split(block: str, separator: str, width: int) -> list[pa.Array]:
    """Every field of every row as text, with null beyond the end of a short row.

    Arrow reads rows of one width, so those of each other width are read apart and put back in their places.
    """
    others: dict[int, dict[int, str]] = {}

    def set_aside(row: Any) -> str:
        others.setdefault(row.actual_columns, {})[row.number - 1] = row.text
        return "skip"

    def read(text: str, count: int) -> pa.Table:
        names, content = list(map(str, range(count))), text.encode()
        return arrow_csv.read_csv(
            pa.py_buffer(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    table = read(block, width)
    if moved := [number for rows in others.values() for number in rows]:
        numbers = np.append(np.delete(np.arange(len(table) + len(moved)), moved), moved)
        apart = [read("\n".join(rows.values()), count) for count, rows in list(others.items())]
        table = pa.concat_tables([table, *apart], promote_options="default").take(from_numpy(np.argsort(numbers)))
    return [column.combine_chunks() for column in table.columns]


def _joined(fields: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*fields, from_texts([""]).cast(pa.string())[0], null_handling="replace")


def _is_filled(texts: pa.Array) -> Any:
    """Whether each text has more than spaces and backticks. A table may have been copied with its Markdown fence."""
    return to_numpy(pc.binary_length(pc.utf8_trim(pc.utf8_trim_whitespace(texts), "`"))) > 0
