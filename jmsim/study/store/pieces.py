"""A piece: one Parquet file, with one method's estimates on consecutive replicates of one cell.

A piece never changes. Its name says what it holds and ends in the checksum of its bytes.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from jmsim.fitting.results.estimates import USABLE, Estimates
from jmsim.numerics.arrays import Array
from jmsim.study.store import files

TEXT = ("cell", "method", "parameter", "status")
NUMBERS = ("estimate", "se", "lower", "upper")
COLUMNS = ("cell", "replicate", "method", "parameter", "truth", *NUMBERS, "status", "censored")
SCHEMA = pa.schema(
    (name, pa.string() if name in TEXT else pa.int64() if name == "replicate" else pa.float64()) for name in COLUMNS
)
NAME = re.compile(r"([0-9a-z]+)-([0-9a-f]+)-([0-9]+)-([0-9]+)-([0-9a-f]{8})\.parquet")


class Series(NamedTuple):
    """All the replicates of one method in one cell."""

    cell: str
    key: str  # A hash of the method's label and fingerprint.


class Footer(BaseModel):
    """The metadata of a piece, which spare `status` from reading its rows."""

    method: str
    failed: dict[int, str]  # Replicate to status.
    seconds: float  # Its share of the time spent computing.
    packages: dict[str, list[str]]  # The versions that computed it.
    message: tuple[int, str] | None = None  # The first replicate in which a user's method failed, and why.


@dataclass(frozen=True)
class StoredPiece:
    path: Path
    series: Series
    replicates: range
    checksum: int

    @classmethod
    def named(cls, path: Path) -> "StoredPiece | None":
        if not (match := NAME.fullmatch(path.name)):
            return None
        cell, key, first, last, checksum = match.groups()
        return cls(path, Series(cell, key), range(int(first), int(last) + 1), int(checksum, 16))

    @classmethod
    def write(cls, folder: Path, series: Series, replicates: range, rows: pa.Table, footer: Footer) -> "StoredPiece":
        sink = pa.BufferOutputStream()
        repeating = [name for name in COLUMNS if name not in NUMBERS]
        with pq.ParquetWriter(
            sink, rows.schema, compression="none", use_dictionary=repeating, store_schema=False
        ) as writer:
            writer.write_table(rows)
            writer.add_key_value_metadata({"jmsim": footer.model_dump_json()})
        content = sink.getvalue().to_pybytes()
        checksum = zlib.crc32(content)
        name = f"{series.cell}-{series.key}-{replicates[0]:07}-{replicates[-1]:07}-{checksum:08x}.parquet"
        files.write_in_data_set(folder / name, content)
        return cls(folder / name, series, replicates, checksum)

    def content(self) -> bytes:
        content = files.read(self.path)
        if zlib.crc32(content) != self.checksum:
            raise files.Damaged
        return content

    def read(self) -> tuple[pa.Table, Footer]:
        file = pq.ParquetFile(pa.BufferReader(self.content()), pre_buffer=False)
        return file.read(use_threads=False).replace_schema_metadata(), _footer(file.metadata)

    def footer(self) -> Footer:
        """Read the end of the file alone. This notices a file cut short, but not one altered inside."""
        with files.reading(), self.path.open("rb") as file:
            try:
                return _footer(pq.read_metadata(file))
            except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
                raise files.Damaged from error


def _footer(metadata: pq.FileMetaData) -> Footer:
    return Footer.model_validate_json(metadata.metadata[b"jmsim"])


def tabulate(
    cell: str, method: str, replicates: range, truths: Sequence[float | None], estimates: Estimates, censored: Array
) -> pa.Table:
    """One row for each replicate and parameter, failed replicates included."""
    width = len(estimates.parameters)
    replicate, parameter = np.divmod(np.arange(len(replicates) * width, dtype=np.int32), width)
    same = np.zeros_like(replicate)
    numbers = {name: getattr(estimates, name).T.ravel() for name in NUMBERS}
    numbers["truth"] = np.array(truths, np.float64)[parameter]
    numbers["censored"] = censored[replicate]
    columns = {
        "cell": pa.array([cell]).take(same),
        "replicate": replicate + np.int64(replicates.start),
        "method": pa.array([method]).take(same),
        "parameter": pa.array(estimates.parameters).take(parameter),
        "status": pa.array(estimates.status, pa.string()).take(replicate),
        **{name: pa.array(values, mask=np.isnan(values)) for name, values in numbers.items()},
    }
    return pa.table(columns, SCHEMA)


def failures(replicates: range, estimates: Estimates) -> dict[int, str]:
    return {r: str(status) for r, status in zip(replicates, estimates.status, strict=True) if status not in USABLE}


def message(replicates: range, estimates: Estimates) -> tuple[int, str] | None:
    messages = estimates.diagnostics.get("message", ())
    return next(((r, str(text)) for r, text in zip(replicates, messages, strict=False) if text), None)


def first_message(footers: Iterable[Footer]) -> tuple[int, str] | None:
    return min((footer.message for footer in footers if footer.message), default=None)


def join(parts: Sequence[tuple[StoredPiece, pa.Table, Footer]]) -> tuple[pa.Table, Footer]:
    """The rows of pieces given in order of their first replicates, with each replicate taken once."""
    failed: dict[int, str] = {}
    tables, seconds, reached = [], 0.0, 0
    for piece, rows, footer in parts:
        fresh = piece.replicates[max(0, reached - piece.replicates.start) :]
        width = len(rows) // len(piece.replicates)
        tables.append(rows.slice(len(rows) - len(fresh) * width))
        failed |= {replicate: status for replicate, status in footer.failed.items() if replicate in fresh}
        seconds += footer.seconds * len(fresh) / len(piece.replicates)
        reached = max(reached, piece.replicates.stop)
    footers = [footer for _, _, footer in parts]
    footer = Footer(
        method=footers[0].method,
        failed=failed,
        seconds=seconds,
        packages=packages(footers),
        message=first_message(footers),
    )
    return pa.concat_tables(tables), footer


def packages(footers: Iterable[Footer]) -> dict[str, list[str]]:
    """Every version of each package that any of the pieces was computed with."""
    versions: dict[str, set[str]] = {}
    for footer in footers:
        for name, used in footer.packages.items():
            versions.setdefault(name, set()).update(used)
    return {name: sorted(used) for name, used in versions.items()}
