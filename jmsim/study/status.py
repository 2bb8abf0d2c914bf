"""How far a study has got, from file names and footers alone. Nothing is changed."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jmsim.errors import InputError
from jmsim.spec.source import Source
from jmsim.study import spans
from jmsim.study.pieces import Piece
from jmsim.study.plans import Plan, Wanted, current
from jmsim.study.settings import cell_settings
from jmsim.study.shell import command_line
from jmsim.study.store import Store, patiently


@dataclass(frozen=True)
class Progress:
    """Of one method in one cell, in replicates."""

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
    commands: list[str]  # What finishes the study, if run in this order.


def status(folder: Path) -> Status:
    store = Store(folder, writes=False)
    store.check()
    return patiently(lambda: _status(store))


def _status(store: Store) -> Status:
    contents = store.arrange()
    settings = cell_settings(contents.wanted.values())
    progress = [
        _progress(store, wanted, contents.pieces[series], settings[series.cell])
        for series, wanted in contents.wanted.items()
    ]
    open_plans = {
        id(wanted.plan) for wanted, row in zip(contents.wanted.values(), progress, strict=True) if row.missing
    }
    commands = [_command(store, plan) for plan in current(contents.plans) if id(plan) in open_plans]
    return Status(contents.latest.name, progress, commands)


def _progress(store: Store, wanted: Wanted, pieces: list[Piece], settings: dict[str, Any]) -> Progress:
    stored: list[range] = []
    failed: dict[int, str] = {}
    for piece, footer in store.whole(pieces, Piece.footer):
        stored.append(piece.replicates)
        failed |= footer.failed
    missing = spans.count(spans.missing(wanted.replicates, stored))
    reasons = dict(sorted(Counter(failed.values()).items()))
    return Progress(wanted.series.cell, settings, wanted.method, spans.count(stored), missing, reasons)


def _command(store: Store, plan: Plan) -> str:
    folder = store.path.resolve()
    words = ["jmsim", "run", _scenario(store, plan), "--out", str(folder.parent), *plan.request.arguments()]
    if folder.name != plan.name:  # The folder was renamed.
        words.append(f"--set=name={json.dumps(folder.name, ensure_ascii=False)}")
    return command_line(words)


def _scenario(store: Store, plan: Plan) -> str:
    """The user's own file while it still says what it said, and otherwise the stored copy."""
    copy = store.source_path(plan).resolve()
    if plan.file is None or not os.path.isfile(plan.file):
        return str(copy)
    try:
        same = not copy.exists() or Source.open(plan.file).data == Source.open(copy).data
    except InputError:
        same = False
    return plan.file if same else str(copy)
