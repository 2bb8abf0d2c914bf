"""Open a file of any format, or a table in memory."""

import importlib
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from jmsim.data.io.header import HeaderSearch, WantedColumns
from jmsim.data.io.spreadsheets import check_cells
from jmsim.data.io.suffixes import EXCEL, FORMATS, UNREADABLE, R, is_parquet
from jmsim.data.io.table import Columns, DataTable
from jmsim.data.io.text import open_text
from jmsim.data.io.typed import open_memory, open_parquet
from jmsim.errors import InputError


def read_columns(
    source: Any, wanted: WantedColumns, encoding: str | None = None, optional: Sequence[str] = ()
) -> Columns:
    columns = open_table(source, HeaderSearch(wanted, optional), encoding).read(wanted, optional)
    check_cells(columns.values())
    return columns


def open_table(source: Any, search: HeaderSearch, encoding: str | None, unnamed: str = "the table") -> DataTable:
    """Open a path, or anything that Arrow can make a table of. `book.xlsx#visits` names one of several tables."""
    if not isinstance(source, str | os.PathLike):
        return open_memory(source, unnamed)
    path = Path(source)
    name, _, part = path.name.partition("#")
    path, chosen = (path.with_name(name), part) if part and Path(name).suffix.lower() in (*EXCEL, *R) else (path, None)
    with _reporting_damage(path):
        table = _open_file(path, chosen, search, encoding)
    return replace(table, origin=str(source), load=_reporting_damage(path)(table.load))


def _open_file(path: Path, part: str | None, search: HeaderSearch, encoding: str | None) -> DataTable:
    if (suffix := path.suffix.lower()) in UNREADABLE:
        raise InputError(f"{path}: {suffix} files cannot be read; save the table as .csv or .xlsx")
    if suffix not in FORMATS:
        return open_parquet(path) if is_parquet(path) else open_text(path, search, encoding)
    try:
        importlib.import_module("openpyxl" if suffix in EXCEL else "rdata" if suffix in R else "pyreadstat")
    except ImportError:
        remedy = "run pip install 'jmsim[formats]', or save the table as CSV"
        raise InputError(f"{path}: reading {suffix} files needs the formats extra; {remedy}") from None
    path.open("rb").close()  # A file that cannot be opened is reported as any other is.
    if suffix in EXCEL:
        from jmsim.data.io.excel import open_excel

        return open_excel(path, part, search)
    if suffix in R:
        from jmsim.data.io.r import open_r

        return open_r(path, part, search, encoding)
    from jmsim.data.io.statistical import open_statistical

    return open_statistical(path, encoding)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and classes that go unused.
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries have no common error for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        kind = "Parquet" if is_parquet(path) else f"a {path.suffix or 'text'} file"
        remedy = "save it again" + ", or name the encoding of its text with --encoding" * (not is_parquet(path))
        raise InputError(f"{path}: cannot be read as {kind} ({error}); {remedy}") from None
