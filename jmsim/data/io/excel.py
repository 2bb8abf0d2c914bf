"""Excel workbooks, read by openpyxl."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl  # type: ignore[import-untyped]

from jmsim.data.io.arrays import from_objects
from jmsim.data.io.header import MAX_TITLE_ROWS, HeaderSearch
from jmsim.data.io.table import MISSING, UNSAVED, DataTable, LoadedColumns


def open_excel(path: Path, part: str | None, search: HeaderSearch) -> DataTable:
    heads = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            top = islice(_rows(sheet), MAX_TITLE_ROWS)
            texts = [(n, ["" if cell.value is None else str(cell.value) for cell in cells]) for n, cells in top]
            if texts:
                heads[sheet.title] = max(texts, key=lambda row: search.named(row[1]))
    name = search.choose({name: header for name, (_, header) in heads.items()}, part, path)
    start, header = heads[name]

    def load(positions: Sequence[int], limit: int) -> LoadedColumns:
        rows, formulas = {}, []
        with closing(openpyxl.load_workbook(path, read_only=True)) as book:
            for number, cells in islice(_rows(book[name], start), limit):
                rows[number] = [cell.value for cell in cells] + [None] * (len(header) - len(cells))
                formulas += [(number, i) for i, cell in enumerate(cells) if cell.data_type == "f"]
        for (number, position), value in _saved_values(path, name, formulas).items():
            rows[number][position] = value if position in positions else None
        # Formulas that were filled down past the data give rows of empty text, or of nothing that is read.
        rows = {number: cells for number, cells in rows.items() if any(map(_is_filled, cells))}
        columns = ([_value(cells[position]) for cells in rows.values()] for position in positions)
        return list(map(from_objects, columns)), np.array(list(rows), np.intp)

    return DataTable(str(path), header, load, f", sheet {name}, row ")


def _rows(sheet: Any, skipped: int = 0) -> Iterator[tuple[int, Sequence[Any]]]:
    """The cells of each row that is not empty, with its number."""
    sheet.reset_dimensions()  # Some programs understate them, which would lose rows.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > skipped and any(_is_filled(cell.value) for cell in cells):
            yield number, cells


def _is_filled(value: Any) -> bool:
    return value is not None and bool(str(value).strip())


def _saved_values(path: Path, name: str, formulas: Sequence[tuple[int, int]]) -> dict[tuple[int, int], Any]:
    """The values of the formulas at these rows and positions. Programs that cannot calculate save none, or all 0."""
    if not formulas:
        return {}
    places = set(formulas)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        book[name].reset_dimensions()
        rows = enumerate(book[name].iter_rows(max_row=formulas[-1][0]), 1)
        cells = {(n, i): cell for n, row in rows for i, cell in enumerate(row) if (n, i) in places}
    if len(cells) > 1 and all(cell.value == 0 and cell.data_type == "n" for cell in cells.values()):
        return dict.fromkeys(cells, UNSAVED)
    return {at: UNSAVED if cell.value is None and cell.data_type == "n" else cell.value for at, cell in cells.items()}


def _value(value: Any) -> Any:
    """None for text such as NA, so that it does not make a column of numbers into one of text."""
    return None if isinstance(value, str) and re.match(MISSING, value.strip()) else value
