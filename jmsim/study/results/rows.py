"""A study's estimates, read a part at a time, since the whole may not fit in memory."""

import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jmsim.errors import JmsimError
from jmsim.study.results.annotation import annotated, with_against
from jmsim.study.store.pieces import SCHEMA, Series, StoredPiece
from jmsim.study.store.plans import PlannedSeries
from jmsim.study.store.store import Store, retrying

NO_ROWS = with_against(SCHEMA.empty_table(), pa.array([], pa.float64()))
IN_MEMORY = 16_000_000  # Bytes of a copy of the rows. A larger copy is a temporary file.


class EstimateRows:
    def read(self, cell: str | None = None, parameters: Collection[str] | None = None) -> pa.Table:
        """The estimates in order of cell, method and replicate; by default those of every cell and parameter."""

        def attempt() -> list[pa.Table]:
            return [rows if parameters is None else of_parameters(rows, parameters) for rows in self._chunks(cell)]

        return pa.concat_tables([NO_ROWS, *retrying(attempt)])

    def _chunks(self, cell: str | None) -> Iterator[pa.Table]:
        raise NotImplementedError


class StoredRows(EstimateRows):
    """The estimates of some series, read from wherever in the folder they then are."""

    def __init__(
        self, path: Path, wanted: Mapping[Series, PlannedSeries], pieces: Mapping[Series, Sequence[StoredPiece]]
    ) -> None:
        self._store, self._wanted, self._pieces = Store(path, writes=False), wanted, pieces

    def _chunks(self, cell: str | None) -> Iterator[pa.Table]:
        chosen = [series for series in self._wanted if cell in (None, series.cell)]
        if not all(piece.path.exists() for series in chosen for piece in self._pieces.get(series, ())):
            self._pieces = self._store.pieces()  # A running job has moved one.
        for series in chosen:
            yield from chunks(self._store, self._wanted[series], self._pieces.get(series, ()))


class CopiedRows(EstimateRows):
    """A copy of the estimates, which lasts as long as this object whatever becomes of the folder."""

    def __init__(self, tables: Iterable[pa.Table], spare_folder: Path | None = None) -> None:
        """Copy tables of one cell each. A large copy goes to `spare_folder`, as the system's may be in memory."""
        folder = str(spare_folder) if spare_folder else None
        self._file = SpooledTemporaryFile(IN_MEMORY, prefix=".jmsim-", dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._parts: list[tuple[str, int, int]] = []  # Cell, first byte and length.
        for table in tables:
            sink = pa.BufferOutputStream()
            pq.write_table(table, sink, compression="none")
            try:
                self._parts.append((table["cell"][0].as_py(), self._file.tell(), self._file.write(sink.getvalue())))
            except OSError as error:
                raise JmsimError(
                    f"cannot keep a copy of the estimates in {spare_folder}: {error.strerror}. "
                    "The results are stored; free some space and run again"
                ) from None

    def _chunks(self, cell: str | None) -> Iterator[pa.Table]:
        for part_cell, start, length in self._parts:
            if cell in (None, part_cell):
                with self._lock:
                    self._file.seek(start)
                    content = self._file.read(length)
                yield pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return CopiedRows, (list(self._chunks(None)),)


def chunks(store: Store, wanted: PlannedSeries, pieces: Sequence[StoredPiece]) -> Iterator[pa.Table]:
    return (annotated(chunk.rows, wanted) for chunk in store.load(pieces))


def of_parameters(rows: pa.Table, parameters: Iterable[str]) -> pa.Table:
    return rows.filter(pc.is_in(rows["parameter"], pa.array(list(parameters), pa.string())))
