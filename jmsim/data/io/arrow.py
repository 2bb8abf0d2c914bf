"""Read columns from typed tables: Parquet files, and Arrow, polars and pandas tables."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.data.io.columns import Column, cell
from jmsim.data.io.header import Request
from jmsim.errors import InputError


def from_parquet(path: Path, request: Request) -> dict[str, Column]:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            request.check_size(file.metadata.num_rows)
            header = file.schema_arrow.names
            return _from_table(
                file.read([header[i] for i in request.locate(header).values()], use_threads=False), request
            )
    except pa.ArrowException as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def from_memory(source: Any, request: Request) -> dict[str, Column]:
    try:
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            return _from_pandas(source, request)
        return _from_table(pa.table(source), request)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"the data must be a path or a table with one type a column: {error}") from None


def _from_pandas(frame: Any, request: Request) -> dict[str, Column]:
    if indexes := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(indexes)

    def values(position: int) -> pa.Array:
        series = frame.iloc[:, position]
        # Such a column may mix types, as do the ids 7 and "A7".
        return pa.array(series.map(str, na_action="ignore") if series.dtype == object else series)

    return from_arrays([str(name) for name in frame.columns], values, request)


def _from_table(table: pa.Table, request: Request) -> dict[str, Column]:
    def values(position: int) -> pa.Array:
        found = table.column(position)
        # The categories of a polars Categorical, unlike an Enum's, are in no order that the user chose.
        if any(key.startswith(b"_PL_CATEGORICAL") for key in table.field(position).metadata or ()):
            return pa.array(found.to_pylist())
        return found

    return from_arrays(table.column_names, values, request)


def from_arrays(header: Sequence[str], values: Callable[[int], pa.Array], request: Request) -> dict[str, Column]:
    """`values` gives the column at a position, so that the others need never be converted."""
    return {name: _column(name, values(i), request) for name, i in request.locate(header).items()}


def _column(name: str, values: pa.Array, request: Request) -> Column:
    request.check_size(len(values))
    values, order = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values, None
    if pa.types.is_duration(values.type):
        raise InputError(f"{request.origin}: {name} holds durations; make them numbers, in a unit of your choice")
    if pa.types.is_dictionary(values.type):
        levels = as_text(values.dictionary)
        values, order = levels.take(values.indices), tuple(map(cell, levels.to_pylist()))
    encoded = as_text(values).dictionary_encode(null_encoding="encode")
    pa.default_memory_pool().release_unused()  # Arrow would keep its hash table's memory for good.
    texts, codes = list(map(cell, encoded.dictionary.to_pylist())), encoded.indices.to_numpy().astype(np.intp)
    return Column(name, texts, codes, np.arange(1, len(values) + 1), f"{request.origin}, row ", order=order)


def as_text(values: pa.Array) -> pa.Array:
    """A float has the shortest text that reads back exactly, but for long ids, which keep their digits."""
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False).astype(float)
        if np.all(np.isnan(numbers) | ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53))):
            values = pa.array(np.nan_to_num(numbers).astype(np.int64), mask=np.isnan(numbers))
    return values.cast(pa.large_string())
