"""The performance measures of a stored study, computed a series at a time to bound the memory used."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jmsim.study.measures.common import may_differ, on_common, with_common
from jmsim.study.measures.measures import summarize
from jmsim.study.results.annotation import annotated
from jmsim.study.results.rows import EstimateRows, chunks, of_parameters
from jmsim.study.store import spans
from jmsim.study.store.pieces import Footer, Series, StoredPiece
from jmsim.study.store.plans import PlannedSeries
from jmsim.study.store.store import CHUNK, Contents, Store

READERS = 2  # Threads that summarise.
KEYS = ("cell", "method", "parameter")


@dataclass(frozen=True)
class CellInfo:
    settings: dict[str, Any]
    notes: tuple[str, ...]
    censored: float | None  # The achieved share; None with no event, or until a replicate is stored.
    replicates: int  # As planned.
    given: tuple[str, ...]  # The settings that `vary` or --set gave this cell itself.
    level: float


@dataclass(frozen=True)
class Summarised:
    """The measures and totals of a series, which are kept after its rows are freed."""

    pieces: list[StoredPiece]
    measures: pa.Table
    footers: list[Footer]
    censored: float | None

    @property
    def replicates(self) -> list[range]:
        return [piece.replicates for piece in self.pieces]


def compared_on_common(summary: pa.Table, cells: Mapping[str, CellInfo], estimates: EstimateRows) -> pa.Table:
    """The summary, with the measures on the replicates common to its methods wherever those differ much."""
    uneven: dict[str, list[dict[str, Any]]] = {}
    for record in summary.select([*KEYS, "replicates"]).filter(may_differ(summary, KEYS)).to_pylist():
        uneven.setdefault(record["cell"], []).append(record)
    records = []
    for cell, of_cell in uneven.items():
        parameters = list(dict.fromkeys(record["parameter"] for record in of_cell))
        methods = pa.array({record["method"] for record in of_cell})
        short = max(record["replicates"] for record in of_cell) <= CHUNK
        for part in [parameters] if short else ([name] for name in parameters):
            rows = estimates.read(cell, part)
            records += on_common(rows.filter(pc.is_in(rows["method"], methods)), KEYS, cells[cell].level)
    return with_common(summary, KEYS, records)


def changed_series(contents: Contents, known: dict[Series, Summarised]) -> list[Series]:
    """The series whose stored pieces are not those that were summarised."""
    return [
        series
        for series, pieces in contents.pieces.items()
        if set(pieces) != set(known[series].pieces if series in known else ())
    ]


def update_summaries(store: Store, known: dict[Series, Summarised]) -> Contents:
    """Bring `known` up to date with the folder."""
    contents = store.arrange()
    for series in known.keys() - contents.wanted.keys():
        del known[series]

    def update(series: Series) -> None:
        known.pop(series, None)
        if summarised := _summarised(store, contents.wanted[series], contents.pieces[series]):
            known[series] = summarised

    pool = ThreadPoolExecutor(READERS)
    try:
        list(pool.map(update, changed_series(contents, known)))
    finally:
        pool.shutdown(cancel_futures=True)
    return contents


def _summarised(store: Store, wanted: PlannedSeries, listed: Sequence[StoredPiece]) -> Summarised | None:
    """Summarise one series. A long one is read again for each parameter, so that memory holds only one's rows."""
    short = spans.count(piece.replicates for piece in listed) <= CHUNK
    held: list[pa.Table] = []
    pieces, footers, shares, weights = [], [], [], []
    for chunk in store.load(listed):
        pieces += chunk.pieces
        footers.append(chunk.footer)
        held = [*held, chunk.rows] if short else [chunk.rows]
        shares.append(pc.mean(chunk.rows["censored"]).as_py())
        weights.append(len(chunk.rows))
    if not pieces:
        return None

    def rows_of(parameter: str) -> pa.Table:
        tables = (rows.drop_columns(["cell", "method", "censored"]) for rows in chunks(store, wanted, pieces))
        return pa.concat_tables([of_parameters(rows, [parameter]) for rows in tables])

    parameters = pc.unique(held[0]["parameter"]).to_pylist()
    parts = [annotated(pa.concat_tables(held), wanted)] if short else map(rows_of, parameters)
    # Grouping by parameter alone is quicker, and a series has one cell and one method.
    measures = pa.concat_tables(summarize(part, wanted.cell.level, by=("parameter",)) for part in parts)
    for name, value in (("method", wanted.method), ("cell", wanted.series.cell)):
        measures = measures.add_column(0, name, pa.repeat(value, len(measures)))
    return Summarised(pieces, measures, footers, None if None in shares else fmean(shares, weights))
