"""Read columns from other programs' files, with the packages of the `formats` extra."""

import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.data.io.arrow import as_text, from_arrays
from jmsim.data.io.columns import Column, listing
from jmsim.data.io.endings import EXCEL, STATISTICAL, R
from jmsim.data.io.header import MAX_ROWS, MAX_TITLE_ROWS, Request
from jmsim.data.io.text import collect
from jmsim.errors import InputError, suggest


def from_format(path: Path, part: str | None, request: Request, encoding: str | None) -> dict[str, Column]:
    """`part` names a workbook's sheet, or a data frame in an R file."""
    suffix = path.suffix.lower()
    try:
        library = importlib.import_module("openpyxl" if suffix in EXCEL else "rdata" if suffix in R else "pyreadstat")
    except ImportError:
        remedy = "run pip install 'jmsim[formats]', or save the table as CSV"
        raise InputError(f"{path}: reading {suffix} files needs the formats extra; {remedy}") from None
    path.open("rb").close()  # A file that cannot be opened is reported as any other is.
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and classes that go unused.
            if suffix in EXCEL:
                return _from_excel(library, path, part, request)
            if suffix in R:
                return _from_r(library, path, part, request, encoding)
            return _from_statistical(getattr(library, STATISTICAL[suffix]), path, request, encoding)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # These libraries have no common error for a damaged file.
        remedy = "save it again, or name the encoding of its text with --encoding"
        raise InputError(f"{path}: cannot be read as a {suffix} file ({error}); {remedy}") from None


def _choose(headers: Mapping[str, Sequence[str]], part: str | None, path: Path, request: Request) -> str:
    """The table that was named, or else the only one with the wanted columns."""
    if not headers:
        raise InputError(f"{path} holds no table")
    if part is not None and part not in headers:
        raise InputError(f"{path} has no table '{part}'; {suggest(part, headers)}")
    suited = [part] if part else [name for name, header in headers.items() if request.suits(header)]
    if len(suited) > 1:
        raise InputError(f"{path} holds the tables {listing(suited)}; name one, as in '{path}#{suited[0]}'")
    return suited[0] if suited else max(headers, key=lambda name: request.named(headers[name]))


def _from_excel(openpyxl: Any, path: Path, part: str | None, request: Request) -> dict[str, Column]:
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        tops = {sheet.title: list(islice(_rows(sheet), MAX_TITLE_ROWS)) for sheet in book.worksheets}
        heads = {name: max(top, key=lambda row: request.named(row[1])) for name, top in tops.items() if top}
        name = _choose({name: header for name, (_, header) in heads.items()}, part, path, request)
        start, header = heads[name]
        records = ((n, cells + [""] * len(header)) for n, cells in _rows(book[name]) if n > start)
        return collect(records, request.locate(header), request, f"{path}, sheet {name}, row ")


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its number."""
    sheet.reset_dimensions()  # Some programs understate them, which would lose rows.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [repr(v).removesuffix(".0") if isinstance(v, float) else "" if v is None else str(v) for v in values]
        if "".join(cells).strip():
            yield number, cells


def _from_statistical(
    read: Callable[..., Any], path: Path, request: Request, encoding: str | None
) -> dict[str, Column]:
    header = read(path, metadataonly=True, encoding=encoding, output_format="dict")[1].column_names
    names = [header[position] for position in request.locate(header).values()]
    data, about = read(path, usecols=names, row_limit=MAX_ROWS + 1, encoding=encoding, output_format="dict")

    def values(position: int) -> pa.Array:
        found = pa.array(data[names[position]], from_pandas=True)
        # Two subjects may bear one label, so the id keeps its own values.
        return _labelled(found, about.variable_value_labels.get(names[position], {}) if position else {})

    return from_arrays(names, values, request)


def _labelled(values: pa.Array, labels: Mapping[Any, str]) -> pa.Array:
    """A factor in the order of its codes, if all have labels.

    Otherwise the labels stand among the numbers, so that a code such as 999 for "unknown" is noticed.
    """
    present = values.drop_null().unique().to_pylist() if labels else []
    if not present:
        return values
    codes = pa.array(sorted(present), values.type)
    texts = [
        str(labels.get(code, text)) for code, text in zip(codes.to_pylist(), as_text(codes).to_pylist(), strict=True)
    ]
    places = {code: place for place, code in enumerate(codes.to_pylist())}
    positions = pa.array(map(places.get, values.to_pylist()), pa.int32())
    factor = pa.DictionaryArray.from_arrays(positions, texts)
    return factor if all(code in labels for code in present) else factor.dictionary_decode()


class _Frame(dict[str, Any]):
    """An R data frame's columns."""


def _from_r(rdata: Any, path: Path, part: str | None, request: Request, encoding: str | None) -> dict[str, Column]:
    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP) | {
        "data.frame": lambda columns, _: _Frame(columns),
        # Left to the library, dates would become plain numbers.
        "Date": lambda days, _: _r_vector(days).cast(pa.int32(), safe=False).cast(pa.date32()),
        "POSIXct": lambda seconds, _: _r_vector(seconds).cast(pa.int64(), safe=False).cast(pa.timestamp("s")),
        "haven_labelled": lambda values, attributes: _labelled(_r_vector(values), _r_labels(attributes)),
    }
    found = rdata.read_rds(path, constructor_dict=classes, default_encoding=encoding or "utf-8")
    objects = found if isinstance(found, dict) and not isinstance(found, _Frame) else {path.stem: found}
    frames = {str(name): frame for name, frame in objects.items() if isinstance(frame, _Frame)}
    frame = frames[_choose({name: list(frame) for name, frame in frames.items()}, part, path, request)]
    columns = list(frame.values())
    return from_arrays([str(name) for name in frame], lambda position: _r_vector(columns[position]), request)


def _r_vector(values: Any) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    if hasattr(values, "categories"):
        return pa.array(values)
    values = np.ma.asarray(values)
    if values.size != len(values):  # One column, as scale() gives, is a vector.
        raise ValueError("a column is itself a matrix")
    return pa.array(values.ravel().tolist(), from_pandas=True)


def _r_labels(attributes: Mapping[str, Any]) -> dict[Any, str]:
    labels = attributes.get("labels")
    if labels is None:
        return {}
    return dict(zip(labels.values.tolist(), labels.coords[labels.dims[0]].values.tolist(), strict=True))
