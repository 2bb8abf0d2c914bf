"""Opening a stored study: one row for each replicate, and an up-to-date summary."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jmsim.errors import InputError
from jmsim.study.measures.measures import summarize
from jmsim.study.results.corrections import Outdated, outdated, sentence
from jmsim.study.results.rows import NO_ROWS, CopiedRows, EstimateRows, StoredRows, chunks
from jmsim.study.results.summaries import CellInfo, Summarised, changed_series, compared_on_common, update_summaries
from jmsim.study.store import spans
from jmsim.study.store.commands import commands
from jmsim.study.store.pieces import Footer, Series, StoredPiece, first_message, packages
from jmsim.study.store.plans import PlannedSeries
from jmsim.study.store.settings import cell_settings, column, given_paths
from jmsim.study.store.store import Contents, Store, retrying

LOOKS = 3

log = logging.getLogger("jmsim")


@dataclass(frozen=True)
class Results:
    """A study as it was stored at `path` when this was made."""

    name: str
    path: Path
    summary: pa.Table = field(repr=False)
    settings: tuple[str, ...]  # The summary's columns that tell cells apart.
    cells: dict[str, CellInfo] = field(repr=False)
    unfinished: str | None  # A sentence that says how much is missing.
    outdated: str | None  # A sentence that says which methods have been corrected since their results were stored.
    level: float
    contents: Contents = field(repr=False, compare=False)  # The folder's plans, as they were.
    rows: EstimateRows = field(repr=False, compare=False)

    def estimates(self) -> pa.Table:
        """The rows that the summary is of, by cell, method and replicate."""
        return self.rows.read()

    @property
    def warnings(self) -> list[str]:
        """The sentences that must head any report of the study."""
        return list(filter(None, [self.unfinished, self.outdated]))


class Reader:
    """A study's estimates, without its summary. Nothing is changed."""

    def __init__(self, path: Path) -> None:
        self._store = Store(path, writes=False)

    def rows(self) -> pa.Table:
        def attempt() -> tuple[Contents, list[Outdated]]:
            contents = self._store.contents()
            footers = {
                s: [f for _, f in self._store.whole(pieces, StoredPiece.footer)]
                for s, pieces in contents.pieces.items()
            }
            return contents, _outdated(contents, footers)

        contents, corrected = retrying(attempt)
        _advise(self._store, contents, corrected)
        return StoredRows(self._store.path, contents.wanted, contents.pieces).read()


def find_studies(folder: str | os.PathLike[str]) -> list[Path]:
    """The study at `folder`, or else all those below it."""
    studies = []
    for parent, children, _ in os.walk(folder, followlinks=False):
        children[:] = sorted(child for child in children if not child.startswith("."))
        if Store(Path(parent)).is_study():
            studies.append(Path(parent))
            children.clear()
        # Studies are often linked in from scratch space; the walk itself follows no link, so cannot loop.
        links = (Path(parent, child) for child in children)
        studies += [link for link in links if link.is_symlink() and Store(link).is_study()]
    if not studies:
        problem = "holds no study" if os.path.isdir(folder) else "is not a folder"
        raise InputError(f"{folder}: {problem}; give a folder that `jmsim run` wrote, such as results")
    return sorted(studies)


def open_results(folder: str | os.PathLike[str], lasting: bool = True) -> Results:
    """Merge what the study's jobs stored and refresh its summary. A read-only folder is only read."""
    store = Store(Path(folder), forgiving=True)
    store.check()
    return refresh(store, lasting)


def refresh(store: Store, lasting: bool = True, edition: str | None = None) -> Results:
    """Summarise the stored estimates, and write the summary to the folder.

    `lasting` results have a copy of their rows, which a command that prints them and ends can do without. Given an
    `edition` of the scenario, they are its results even if another has been run meanwhile.
    """
    known: dict[Series, Summarised] = {}

    def look() -> Results:
        results = _results(store.path, update_summaries(store, known), known)
        if not lasting:
            return results
        wanted = results.contents.wanted
        tables = (rows for s in wanted if s in known for rows in chunks(store, wanted[s], known[s].pieces))
        return replace(results, rows=CopiedRows(tables, store.path.parent if store.writes else None))

    # Another job may finish meanwhile. Looking again keeps its newer summary from being replaced by this one.
    for _ in range(LOOKS):
        results = retrying(look)
        _publish(store, results, known)
        after = store.contents()
        if after.wanted.keys() == results.contents.wanted.keys() and not changed_series(after, known):
            break
    if edition not in (None, results.contents.latest.edition):
        return refresh(Store(store.path, writes=False, edition=edition), lasting)
    _advise(store, results.contents, _outdated(results.contents, _footers(known)))
    return results


def _footers(known: Mapping[Series, Summarised]) -> dict[Series, list[Footer]]:
    return {series: summarised.footers for series, summarised in known.items()}


def _outdated(contents: Contents, footers: Mapping[Series, Sequence[Footer]]) -> list[Outdated]:
    return list(filter(None, (outdated(wanted, footers.get(series, ())) for series, wanted in contents.wanted.items())))


def _advise(store: Store, contents: Contents, corrected: Sequence[Outdated]) -> None:
    """Log the commands that repeat outdated results. They name this machine's files, so are no part of a report."""
    if corrected:
        lines = commands(store, contents.plans, (entry.wanted for entry in corrected))
        log.warning("\n  ".join([f"{store.path}: {sentence(corrected)} To run them again:", *lines]))


def _results(path: Path, contents: Contents, known: dict[Series, Summarised]) -> Results:
    settings = cell_settings(contents.wanted.values())
    names = tuple(dict.fromkeys(name for cell_values in settings.values() for name in cell_values))
    members: dict[str, list[PlannedSeries]] = {cell: [] for cell in settings}
    for wanted in contents.wanted.values():
        members[wanted.series.cell].append(wanted)
    tables = [known[series].measures for series in contents.wanted if series in known]
    summary = pa.concat_tables(tables or [summarize(NO_ROWS)]).combine_chunks()
    positions = pc.index_in(summary["cell"], pa.array(list(settings), pa.string()))
    for name in reversed(names):
        summary = summary.add_column(
            1, name, column([cell_values.get(name) for cell_values in settings.values()]).take(positions)
        )
    latest, cells = contents.latest, {cell: _cell_info(settings[cell], study, known) for cell, study in members.items()}
    rows = StoredRows(path, contents.wanted, {series: summarised.pieces for series, summarised in known.items()})
    summary = compared_on_common(summary, cells, rows)
    corrected = sentence(_outdated(contents, _footers(known)))
    return Results(
        name=latest.name,
        path=path,
        summary=summary.add_column(0, "scenario", pa.repeat(latest.name, len(summary))),
        settings=names,
        cells=cells,
        unfinished=_unfinished(contents, known),
        outdated=corrected and f"{corrected} Run them again, with the commands that jmsim status gives.",
        level=next(iter(latest.cells.values())).level,
        contents=contents,
        rows=rows,
    )


def _cell_info(settings: dict[str, Any], study: Sequence[PlannedSeries], known: dict[Series, Summarised]) -> CellInfo:
    stored = [known[wanted.series] for wanted in study if wanted.series in known]
    fullest = max(stored, key=lambda series: spans.count(series.replicates), default=None)
    notes = [note for wanted in study for note in wanted.notes]
    corrected = (outdated(wanted, known[wanted.series].footers) for wanted in study if wanted.series in known)
    notes += filter(None, [sentence(filter(None, corrected))])
    for series in stored:
        if message := first_message(series.footers):
            notes.append(f"{series.footers[0].method} first failed in replicate {message[0]}: {message[1]}")
    given = given_paths({wanted.method: wanted for wanted in study})
    return CellInfo(
        settings=settings,
        notes=tuple(dict.fromkeys(notes)),
        censored=fullest.censored if fullest else None,
        replicates=max(wanted.cell.replicates for wanted in study),
        given=tuple(name for name in settings if name in given),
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
