"""Find named columns in a file of any format, or in a table in memory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jmsim.data.io.columns import Column
from jmsim.data.io.endings import EXCEL, FORMATS, UNREADABLE, R, is_parquet
from jmsim.data.io.header import Request, Wanted
from jmsim.data.io.text import from_text
from jmsim.errors import InputError


def describe(source: Any, unnamed: str = "the table") -> str:
    return str(source) if isinstance(source, str | os.PathLike) else unnamed


def read_columns(
    source: Any, wanted: Wanted, encoding: str | None = None, optional: Sequence[str] = ()
) -> dict[str, Column]:
    """`source` is a path, or anything that Arrow can make a table of. The first wanted column is the id."""
    return read_request(source, Request(describe(source), wanted, optional), encoding)


def read_request(source: Any, request: Request, encoding: str | None) -> dict[str, Column]:
    """Arrow is slow to import, and text does without it."""
    if not isinstance(source, str | os.PathLike):
        from jmsim.data.io.arrow import from_memory

        return from_memory(source, request)
    path, part = _with_part(Path(source))
    if path.suffix.lower() in UNREADABLE:
        raise InputError(f"{path}: {path.suffix} files cannot be read; save the table as .csv or .xlsx")
    try:
        if path.suffix.lower() in FORMATS:
            from jmsim.data.io.formats import from_format

            return from_format(path, part, request, encoding)
        if is_parquet(path):
            from jmsim.data.io.arrow import from_parquet

            return from_parquet(path, request)
        return from_text(path, request, encoding)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def _with_part(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#visits` names one table of a file that holds several."""
    name, _, part = path.name.partition("#")
    return (path.with_name(name), part) if part and Path(name).suffix.lower() in (*EXCEL, *R) else (path, None)
