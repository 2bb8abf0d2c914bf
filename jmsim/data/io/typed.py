"""Tables whose columns have types: Parquet files, and Arrow, polars and pandas tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jmsim.data.io.arrays import from_numpy, from_objects
from jmsim.data.io.table import DataTable, LoadedColumns, factor
from jmsim.errors import InputError


def open_parquet(path: Path) -> DataTable:
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        header = pq.ParquetFile(stream).schema_arrow.names

    def load(positions: Sequence[int], limit: int) -> LoadedColumns:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            groups = [group for group in range(len(sizes)) if sum(sizes[:group]) < limit]
            table = file.read_row_groups(groups, [header[position] for position in positions], use_threads=False)
        return [_from_arrow(table, table.column_names.index(header[position])) for position in positions], None

    return DataTable(str(path), header, load)


def open_memory(source: Any, origin: str) -> DataTable:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        indexes = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(indexes) if indexes else source
        header = list(map(str, frame.columns))
        return DataTable(origin, header, lambda at, limit: ([_from_pandas(frame.iloc[:limit, i]) for i in at], None))
    try:
        table = pa.table(source)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"the data must be a path or a table with one type a column: {error}") from None
    return DataTable(origin, table.column_names, lambda at, limit: ([_from_arrow(table[:limit], i) for i in at], None))


def _from_arrow(table: pa.Table, position: int) -> pa.Array:
    values = table.column(position)
    if not pa.types.is_dictionary(values.type):
        return values
    if pa.types.is_string_view(values.type.value_type):
        chunks = [factor(chunk.indices, chunk.dictionary.cast(pa.large_string())) for chunk in values.chunks]
        values = pa.chunked_array(chunks)
    values = values.combine_chunks()
    # The categories of a polars Categorical, unlike an Enum's, are in no order that the user chose.
    if any(key.startswith(b"_PL_CATEGORICAL") for key in table.field(position).metadata or ()):
        return values.dictionary_decode()
    return factor(values.indices, values.dictionary)


def _from_pandas(series: Any) -> pa.Array:
    if hasattr(series, "cat"):
        codes = series.cat.codes.to_numpy()
        return factor(from_numpy(codes, codes < 0), _from_pandas(series.cat.categories.to_series()))
    if series.dtype.kind in "biufmM" or series.dtype.name.startswith("str"):
        return pa.array(series.sparse.to_dense() if hasattr(series, "sparse") else series)
    # Such a column may mix types, as do the ids 7 and "A7", or hold what Arrow has no type for, as intervals.
    return from_objects(series.astype(object).where(series.notna(), None).tolist())
