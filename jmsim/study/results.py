"""Opening a stored study: one row for each replicate, and an up-to-date summary."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jmsim.errors import InputError
from jmsim.study import spans
from jmsim.study.annotation import annotated, with_against
from jmsim.study.common import may_differ, on_common, with_common
from jmsim.study.measures import summarize
from jmsim.study.pieces import SCHEMA, Footer, Piece, Series, first_message, packages
from jmsim.study.plans import Wanted
from jmsim.study.settings import cell_settings, column
from jmsim.study.store import BLOCK, Contents, Store, patiently

READERS = 2  # Threads that summarise.
LOOKS = 3
KEYS = ("cell", "method", "parameter")
NO_ROWS = with_against(SCHEMA.empty_table(), pa.array([], pa.float64()))

log = logging.getLogger("jmsim")


@dataclass(frozen=True)
class CellInfo:
    settings: dict[str, Any]
    notes: tuple[str, ...]
    censored: float | None  # The achieved share; None with no event, or until a replicate is stored.
    replicates: int  # As planned.
    given: tuple[str, ...]  # The settings that `vary` or --set gave this cell itself.
    level: float


@dataclass(frozen=True)
class Results:
    """A study as it is stored at `path`."""

    name: str
    path: Path
    summary: pa.Table = field(repr=False)
    settings: tuple[str, ...]  # The summary's columns that tell cells apart.
    cells: dict[str, CellInfo] = field(repr=False)
    unfinished: str | None  # A sentence that says how much is missing.
    level: float

    def estimates(self) -> pa.Table:
        """Every stored row, by cell, method and replicate."""
        return Reader(self.path).rows()


class Reader:
    """Reads a part of a study's estimates at a time, since the whole may not fit in memory."""

    def __init__(self, path: Path) -> None:
        self._store = Store(path, writes=False)
        self._listing: Callable[[], Contents] = cache(self._store.contents)

    def rows(self, cell: str | None = None, parameters: Collection[str] | None = None) -> pa.Table:
        """By default of every cell and parameter."""
        listings = iter([self._listing])  # List the folder again only if a running job has moved a file.

        def attempt() -> list[pa.Table]:
            contents = next(listings, self._store.contents)()
            chosen = (series for series in contents.pieces if cell in (None, series.cell))
            blocks = (rows for s in chosen for rows in _blocks(self._store, contents.wanted[s], contents.pieces[s]))
            return [rows if parameters is None else _of_parameters(rows, parameters) for rows in blocks]

        return pa.concat_tables([NO_ROWS, *patiently(attempt)])


def _blocks(store: Store, wanted: Wanted, pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    return (annotated(block.rows, wanted) for block in store.load(pieces))


def _of_parameters(rows: pa.Table, parameters: Iterable[str]) -> pa.Table:
    return rows.filter(pc.is_in(rows["parameter"], pa.array(list(parameters), pa.string())))


@dataclass(frozen=True)
class Summarised:
    """What is kept of a series once its rows have been let go."""

    pieces: list[Piece]
    measures: pa.Table
    footers: list[Footer]
    censored: float | None

    @property
    def replicates(self) -> list[range]:
        return [piece.replicates for piece in self.pieces]


def compared_on_common(summary: pa.Table, cells: dict[str, CellInfo], reader: Reader) -> pa.Table:
    """With the measures on the replicates common to the summary's methods, where those differ much."""
    uneven: dict[str, list[dict[str, Any]]] = {}
    for record in summary.select([*KEYS, "replicates"]).filter(may_differ(summary, KEYS)).to_pylist():
        uneven.setdefault(record["cell"], []).append(record)
    records = []
    for cell, own in uneven.items():
        parameters = list(dict.fromkeys(record["parameter"] for record in own))
        methods = pa.array({record["method"] for record in own})
        short = max(record["replicates"] for record in own) <= BLOCK
        for part in [parameters] if short else ([name] for name in parameters):
            rows = reader.rows(cell, part)
            records += on_common(rows.filter(pc.is_in(rows["method"], methods)), KEYS, cells[cell].level)
    return with_common(summary, KEYS, records)


def find_studies(folder: str | os.PathLike[str]) -> list[Path]:
    """The study at `folder`, or else all those below it."""
    found = []
    for parent, children, _ in os.walk(folder, followlinks=False):
        children[:] = sorted(child for child in children if not child.startswith("."))
        if Store(Path(parent)).is_study():
            found.append(Path(parent))
            children.clear()
        # Studies are often linked in from scratch space; the walk itself follows no link, so cannot loop.
        links = (Path(parent, child) for child in children)
        found += [link for link in links if link.is_symlink() and Store(link).is_study()]
    if not found:
        problem = "holds no study" if os.path.isdir(folder) else "is not a folder"
        raise InputError(f"{folder}: {problem}; give a folder that `jmsim run` wrote, such as results")
    return sorted(found)


def open_results(folder: str | os.PathLike[str]) -> Results:
    """Merge what the study's jobs stored and refresh its summary. A read-only folder is only read."""
    store = Store(Path(folder), forgiving=True)
    store.check()
    return refresh(store)


def refresh(store: Store) -> Results:
    known: dict[Series, Summarised] = {}
    # Another job may finish meanwhile. Looking again keeps its newer summary from giving way to ours.
    for _ in range(LOOKS):
        contents = patiently(lambda: _summarise(store, known))
        results = _results(store.path, contents, known)
        _publish(store, results, known)
        after = store.contents()
        if after.wanted.keys() == contents.wanted.keys() and not _changed(after, known):
            break
    return results


def _changed(contents: Contents, known: dict[Series, Summarised]) -> list[Series]:
    return [
        series
        for series, pieces in contents.pieces.items()
        if set(pieces) != set(known[series].pieces if series in known else ())
    ]


def _summarise(store: Store, known: dict[Series, Summarised]) -> Contents:
    """Bring `known` up to date with the folder."""
    contents = store.arrange()
    for series in known.keys() - contents.wanted.keys():
        del known[series]

    def update(series: Series) -> None:
        known.pop(series, None)
        if found := _summarised(store, contents.wanted[series], contents.pieces[series]):
            known[series] = found

    pool = ThreadPoolExecutor(READERS)
    try:
        list(pool.map(update, _changed(contents, known)))
    finally:
        pool.shutdown(cancel_futures=True)
    return contents


def _summarised(store: Store, wanted: Wanted, listed: Sequence[Piece]) -> Summarised | None:
    """A long series is read again for each parameter, so that memory holds one parameter's rows only."""
    short = spans.count(piece.replicates for piece in listed) <= BLOCK
    held: list[pa.Table] = []
    pieces, footers, shares, weights = [], [], [], []
    for block in store.load(listed):
        pieces += block.pieces
        footers.append(block.footer)
        held = [*held, block.rows] if short else [block.rows]
        shares.append(pc.mean(block.rows["censored"]).as_py())
        weights.append(len(block.rows))
    if not pieces:
        return None

    def rows_of(parameter: str) -> pa.Table:
        blocks = (rows.drop_columns(["cell", "method", "censored"]) for rows in _blocks(store, wanted, pieces))
        return pa.concat_tables([_of_parameters(rows, [parameter]) for rows in blocks])

    parameters = pc.unique(held[0]["parameter"]).to_pylist()
    parts = [annotated(pa.concat_tables(held), wanted)] if short else map(rows_of, parameters)
    # Grouping by parameter alone is quicker, and a series has one cell and one method.
    measures = pa.concat_tables(summarize(part, wanted.cell.level, by=("parameter",)) for part in parts)
    for name, value in (("method", wanted.method), ("cell", wanted.series.cell)):
        measures = measures.add_column(0, name, pa.repeat(value, len(measures)))
    return Summarised(pieces, measures, footers, None if None in shares else fmean(shares, weights))


def _results(path: Path, contents: Contents, known: dict[Series, Summarised]) -> Results:
    settings = cell_settings(contents.wanted.values())
    names = tuple(dict.fromkeys(name for own in settings.values() for name in own))
    members: dict[str, list[Wanted]] = {cell: [] for cell in settings}
    for wanted in contents.wanted.values():
        members[wanted.series.cell].append(wanted)
    tables = [known[series].measures for series in contents.wanted if series in known]
    summary = pa.concat_tables(tables or [summarize(NO_ROWS)]).combine_chunks()
    positions = pc.index_in(summary["cell"], pa.array(list(settings), pa.string()))
    for name in reversed(names):
        summary = summary.add_column(1, name, column([own.get(name) for own in settings.values()]).take(positions))
    latest, cells = contents.latest, {cell: _cell_info(settings[cell], study, known) for cell, study in members.items()}
    summary = compared_on_common(summary, cells, Reader(path))
    return Results(
        name=latest.name,
        path=path,
        summary=summary.add_column(0, "scenario", pa.repeat(latest.name, len(summary))),
        settings=names,
        cells=cells,
        unfinished=_unfinished(contents, known),
        level=next(iter(latest.cells.values())).level,
    )


def _cell_info(settings: dict[str, Any], study: Sequence[Wanted], known: dict[Series, Summarised]) -> CellInfo:
    stored = [known[wanted.series] for wanted in study if wanted.series in known]
    fullest = max(stored, key=lambda series: spans.count(series.replicates), default=None)
    notes = [note for wanted in study for note in wanted.cell.notes]
    for series in stored:
        if message := first_message(series.footers):
            notes.append(f"{series.footers[0].method} first failed in replicate {message[0]}: {message[1]}")
    return CellInfo(
        settings=settings,
        notes=tuple(dict.fromkeys(notes)),
        censored=fullest.censored if fullest else None,
        replicates=max(wanted.cell.replicates for wanted in study),
        given=tuple(name for name in settings if any(name in wanted.cell.settings for wanted in study)),
        level=study[0].cell.level,
    )


def _unfinished(contents: Contents, known: dict[Series, Summarised]) -> str | None:
    planned = missing = 0
    for series, wanted in contents.wanted.items():
        planned += len(wanted.replicates)
        missing += spans.count(spans.missing(wanted.replicates, known[series].replicates if series in known else ()))
    if not missing:
        return None
    return (
        f"The study {contents.latest.name} is unfinished: {missing:,} of its {planned:,} fits are missing. "
        "jmsim status gives the command that finishes it."
    )


def _publish(store: Store, results: Results, known: dict[Series, Summarised]) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(results.summary, sink, compression="none")
    store.publish(store.path / "summary.parquet", sink.getvalue().to_pybytes())
    seconds = dict.fromkeys(results.cells, 0.0)
    for series, summarised in known.items():
        seconds[series.cell] += sum(footer.seconds for footer in summarised.footers)
    if used := packages(footer for summarised in known.values() for footer in summarised.footers):
        by_cell = {cell: round(spent, 3) for cell, spent in seconds.items()}
        timings = {"compute_seconds": round(sum(seconds.values()), 3), "by_cell": by_cell}
        store.write_manifest(results.name, dict(sorted(used.items())), timings=timings)
    if len(used.get("numpy", ())) > 1:
        log.warning(
            f"{results.name} was computed with NumPy {' and '.join(used['numpy'])}, whose random numbers may "
            "differ. Each replicate is valid, but repeating it exactly needs the version that made it"
        )
