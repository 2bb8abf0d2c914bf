"""How far a study has got, from file names and footers alone. Nothing is changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jmsim.study.results.corrections import outdated, sentence
from jmsim.study.store import spans
from jmsim.study.store.commands import commands
from jmsim.study.store.pieces import Footer, StoredPiece
from jmsim.study.store.plans import PlannedSeries
from jmsim.study.store.settings import cell_settings
from jmsim.study.store.store import Store, retrying


@dataclass(frozen=True)
class Progress:
    """The numbers of replicates done, missing and failed for one method in one cell."""

    cell: str
    settings: dict[str, Any]
    method: str
    done: int  # Stored, failed ones included.
    missing: int
    failed: dict[str, int]  # By reason.


@dataclass(frozen=True)
class Status:
    name: str
    progress: list[Progress]
    outdated: str | None  # A sentence that says which methods have been corrected since their results were stored.
    commands: list[str]  # What finishes the study and brings it up to date, if run in this order.


def status(folder: Path) -> Status:
    store = Store(folder, writes=False)
    store.check()
    return retrying(lambda: _status(store))


def _status(store: Store) -> Status:
    contents = store.arrange()
    settings = cell_settings(contents.wanted.values())
    progress, corrected, lacking = [], [], []
    for series, wanted in contents.wanted.items():
        stored = list(store.whole(contents.pieces[series], StoredPiece.footer))
        progress.append(_progress(wanted, stored, settings[series.cell]))
        if superseded := outdated(wanted, [footer for _, footer in stored]):
            corrected.append(superseded)
        if superseded or progress[-1].missing:
            lacking.append(wanted)
    return Status(contents.latest.name, progress, sentence(corrected), commands(store, contents.plans, lacking))


def _progress(
    wanted: PlannedSeries, pieces: Sequence[tuple[StoredPiece, Footer]], settings: dict[str, Any]
) -> Progress:
    stored = [piece.replicates for piece, _ in pieces]
    failed = {replicate: reason for _, footer in pieces for replicate, reason in footer.failed.items()}
    missing = spans.count(spans.missing(wanted.replicates, stored))
    reasons = dict(sorted(Counter(failed.values()).items()))
    return Progress(wanted.series.cell, settings, wanted.method, spans.count(stored), missing, reasons)
