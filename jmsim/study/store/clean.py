"""What a results folder holds and its study no longer uses."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jmsim.errors import InputError, JmsimError, suggest
from jmsim.study.store import files, spans
from jmsim.study.store.pieces import Series, StoredPiece
from jmsim.study.store.plans import current
from jmsim.study.store.store import PLAN_NAME, Store

ABANDONED = 3600  # Seconds. A younger temporary file may belong to a job that is writing it.


@dataclass(frozen=True)
class Unused:
    what: str
    paths: list[Path]

    @property
    def size(self) -> int:
        """The files' total size in bytes."""
        size = 0
        for path in self.paths:
            with suppress(FileNotFoundError):
                size += path.lstat().st_size
        return size


def unused(folder: Path) -> list[Unused]:
    """List the files that the study no longer uses. Nothing is changed."""
    store = Store(folder, writes=False)
    store.check()
    contents = store.contents()
    if store.known_damaged:
        raise JmsimError(f"cannot tell what {folder} uses while a plan is damaged; run the study again first")
    old: dict[Series, list[StoredPiece]] = {}
    for piece in contents.unused:
        old.setdefault(piece.series, []).append(piece)
    earlier = [plan for plan in contents.plans if plan.edition != contents.latest.edition]
    records = {path for plan in earlier for path in (store.plan_path(plan), store.source_path(plan))}
    entries = [
        *(Unused(_describe(pieces), [piece.path for piece in pieces]) for pieces in old.values()),
        Unused("records of earlier editions of the scenario", sorted(records)),
        Unused("damaged files", [path for path in store.damaged.glob("*") if _written_by_jmsim(path)]),
        Unused("temporary files of killed jobs", list(_abandoned(folder.rglob(files.TEMPORARY)))),
    ]
    return [entry for entry in entries if entry.paths]


def delete(entries: Iterable[Unused]) -> None:
    for entry in entries:
        for path in entry.paths:
            files.remove(path)
            if path.parent.parent.name == "plans":
                with suppress(OSError):
                    path.parent.rmdir()


def requests(folder: Path) -> dict[str, list[str]]:
    """The options of each request that adds to the study, by its id."""
    plans = current(Store(folder, writes=False).read_plans())
    return {plan.request.id: plan.request.shown.arguments() for plan in plans}


def forget(folder: Path, ids: Sequence[str]) -> None:
    """Withdraw requests. What only they asked for becomes unused, and is not deleted."""
    known = requests(folder)
    for request in ids:
        if request not in known:
            raise InputError(f"--forget: {folder} has no request '{request}'; {suggest(request, known)}")
    if not known.keys() - set(ids):
        raise InputError(f"--forget would leave no study in {folder}; run the one that you want first")
    store = Store(folder)
    for plan in store.read_plans():
        if plan.request.id in ids:
            files.remove(store.plan_path(plan))


def _describe(pieces: Sequence[StoredPiece]) -> str:
    method = "a method"
    with suppress(files.Damaged, files.Vanished):
        method = pieces[0].footer().method
    count = spans.count(piece.replicates for piece in pieces)
    return f"{count:,} replicate{'s' * (count > 1)} of {method} in cell {pieces[0].series.cell}"


def _written_by_jmsim(path: Path) -> bool:
    """Whether it is a piece or a plan. A user's file is set aside with the damaged ones, but never deleted."""
    return StoredPiece.named(path) is not None or path.match(PLAN_NAME)


def _abandoned(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED:
                yield path
