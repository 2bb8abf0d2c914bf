"""A study's results folder, which any number of jobs share without locks. docs/results.md has the format.

Two rules make that safe. A file appears whole or not at all. And a piece is deleted only after a whole
piece that outranks it, and holds all of its replicates, is on disk: since rank is a strict order, jobs
that tidy at the same moment can never each delete the other's copy.
"""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pydantic import ValidationError

from jmsim.errors import InputError, JmsimError
from jmsim.study.store import files, spans
from jmsim.study.store.pieces import Footer, Series, StoredPiece, join
from jmsim.study.store.plans import FORMAT, Plan, PlannedSeries, current, wanted

MOST_PIECES = 8  # A series in more files than this is worth rewriting in fewer.
CHUNK = 10_000  # The most replicates read at once or merged into a file, unless overlaps tie more together.
PLAN_NAME = f"{'[0-9a-f]' * 8}*.json"
RESERVED = {
    "manifest.json",
    "scenario.yaml",
    "summary.parquet",
    "estimates",
    "superseded",
    "damaged",
    "plans",
    "origins",
}

T = TypeVar("T")
log = logging.getLogger("jmsim")


@dataclass(frozen=True)
class Contents:
    """The folder at one moment, as its file names and plans tell it."""

    plans: list[Plan]
    wanted: dict[Series, PlannedSeries]
    pieces: dict[Series, list[StoredPiece]]  # Of each wanted series.
    unused: list[StoredPiece]
    strays: list[Path]  # In `estimates`, but not pieces.

    @property
    def latest(self) -> Plan:
        return current(self.plans)[-1]

    def missing(self, series: Series) -> int:
        stored = (piece.replicates for piece in self.pieces[series])
        return spans.count(spans.missing(self.wanted[series].replicates, stored))


class Chunk(NamedTuple):
    """Consecutive replicates of a series."""

    rows: pa.Table
    footer: Footer
    pieces: list[StoredPiece]  # Where they are stored.


class Store:
    def __init__(self, path: Path, *, writes: bool = True, forgiving: bool = False, edition: str | None = None) -> None:
        """A `forgiving` store goes on without writing once it finds that it cannot write.

        Given an `edition`, it sees the study as that edition of the scenario asks for it, and not as the latest does.
        """
        self.path, self.writes, self.forgiving, self.edition = path, writes, forgiving, edition
        self.origins, self.scenario = path / "origins", path / "scenario.yaml"
        self.estimates, self.superseded = path / "estimates", path / "superseded"
        self.damaged, self.plans, self.manifest = path / "damaged", path / "plans", path / "manifest.json"
        self.known_damaged: set[Path] = set()

    def check(self) -> None:
        """Refuse a folder in a newer format, or one where writing would replace somebody's own files."""
        if any(path.exists() and not path.is_dir() for path in (self.path, *self.path.parents)):
            raise InputError(f"{self.path} cannot be a folder, as a file is in the way; choose another --out")
        taken = RESERVED.intersection(files.visible(self.path))
        if taken and not self.is_study():
            raise InputError(
                f"{self.path} has its own '{min(taken)}' and is not a results folder; "
                "choose another --out, or another `name` in the scenario"
            )
        with suppress(files.Vanished, files.Damaged):
            _record(self.manifest)
        self.read_plans()

    def is_study(self) -> bool:
        """Whether it has a manifest or plans. The manifest is written first, and can be restored from the plans."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if "jmsim" in json.loads(self.manifest.read_bytes())["packages"]:
                return True
        return any(self.plans.glob(f"{'[0-9a-f]' * 16}/{PLAN_NAME}"))

    def plan_path(self, plan: Plan) -> Path:
        return self.plans / plan.edition / f"{plan.request.id}{'-kept' if plan.kept else ''}.json"

    def source_path(self, plan: Plan) -> Path:
        """The path of the scenario's copy, as it was before any request was applied to it."""
        return self.plans / plan.edition / f"{plan.name}.yaml"

    def read_plans(self) -> list[Plan]:
        plans = []
        for path in sorted(self.plans.glob(f"{self.edition or '*'}/{PLAN_NAME}")):
            try:
                plans.append(Plan.model_validate(_record(path)))
            except files.Vanished:
                continue
            except (files.Damaged, ValidationError):
                self.set_aside(path, "is damaged; repeat the command that it recorded")
        return plans

    def contents(self) -> Contents:
        # Pieces before plans: a job writes its plan first, so no listed piece is newer than the plans read.
        paths = self._paths()
        plans = self.read_plans()
        if not plans:
            raise InputError(f"{self.path} has no record of a study; run its scenario with `jmsim run`")
        study = wanted(plans)
        contents = Contents(plans, study, {series: [] for series in study}, [], [])
        for path in paths:
            if piece := StoredPiece.named(path):
                contents.pieces.get(piece.series, contents.unused).append(piece)
            elif path.parent == self.estimates:
                contents.strays.append(path)
        return contents

    def pieces(self) -> dict[Series, list[StoredPiece]]:
        """The pieces of every series, whether or not the study still asks for it."""
        by_series: dict[Series, list[StoredPiece]] = {}
        for piece in filter(None, map(StoredPiece.named, self._paths())):
            by_series.setdefault(piece.series, []).append(piece)
        return by_series

    def _paths(self) -> list[Path]:
        paths = (folder / name for folder in (self.superseded, self.estimates) for name in files.visible(folder))
        return [path for path in paths if self.writes or path not in self.known_damaged]

    def arrange(self) -> Contents:
        """Leave in `estimates` the pieces of the current study, all of them and nothing else."""
        if self.writes:
            with self.changing():
                files.remove_temporaries(self.estimates)
        contents = self.contents()
        for path in contents.strays:
            self.set_aside(path, "is not a piece of this study")
        leaving = [piece for piece in contents.unused if piece.path.parent == self.estimates]
        returning = [p for pieces in contents.pieces.values() for p in pieces if p.path.parent != self.estimates]
        if not (self.writes and (leaving or returning)):
            return contents
        with self.changing():
            for piece in returning:
                files.move(piece.path, self.estimates / piece.path.name)
            for piece in leaving:
                files.move(piece.path, self.superseded / piece.path.name)
            if leaving:
                log.warning(f"Results that the scenario no longer asks for are kept in {self.superseded}")
        return self.contents()

    def whole(self, pieces: Iterable[StoredPiece], read: Callable[[StoredPiece], T]) -> Iterator[tuple[StoredPiece, T]]:
        """Read each piece, naming and leaving out those that are damaged."""
        for piece in pieces:
            try:
                yield piece, read(piece)
            except files.Damaged:
                self.set_aside(piece.path, "is damaged; `jmsim run` redoes its replicates")

    def load(self, pieces: Sequence[StoredPiece]) -> Iterator[Chunk]:
        """A series in order, with no replicate twice. Pieces that overlap, or are many, get merged."""
        untidy = overlapping(pieces) or len(pieces) > MOST_PIECES
        for group in _groups(pieces):
            parts = [(piece, *content) for piece, content in self.whole(group, StoredPiece.read)]
            for run in spans.union(piece.replicates for piece, _, _ in parts):
                in_run = [part for part in parts if part[0].replicates.start in run]
                chunk = Chunk(*join(in_run), [piece for piece, _, _ in in_run])
                if untidy and self.writes:
                    with self.changing():
                        chunk = self._merge(run, chunk)
                yield chunk

    def _merge(self, run: range, chunk: Chunk) -> Chunk:
        """Replace pieces by one. The longer piece outranks the shorter, and then the name decides."""
        best = chunk.pieces[0]
        if best.replicates != run:
            best = StoredPiece.write(self.estimates, best.series, run, chunk.rows, chunk.footer)
            files.sync(self.estimates)
        for piece in chunk.pieces:
            if piece.path.name != best.path.name:
                files.remove(piece.path)
        return chunk._replace(pieces=[best])

    def set_aside(self, path: Path, why: str) -> None:
        if path not in self.known_damaged:
            log.warning(f"{path} {why}{f'. Moved to {self.damaged}' if self.writes else ''}")
        self.known_damaged.add(path)
        if self.writes:
            target = self.damaged / path.name
            while target.exists():
                target = target.with_name(f"0{target.name}")
            with self.changing():
                files.move(path, target)

    def write_manifest(self, name: str, packages: dict[str, list[str]], **more: object) -> None:
        manifest = {"format_version": FORMAT, "name": name, "packages": packages, **more}
        self.publish(self.manifest, f"{json.dumps(manifest, indent=2)}\n".encode())

    def update(self, path: Path, content: bytes) -> None:
        with suppress(files.Vanished):
            if files.read(path) == content:
                return
        if self.writes:
            with self.changing():
                files.write(path, content)

    def publish(self, path: Path, content: bytes) -> None:
        """Update a file that is only for the user to read, and that they may therefore have open."""
        try:
            self.update(path, content)
        except files.FileInUse as error:
            log.warning(f"Not brought up to date: {error}")

    @contextmanager
    def changing(self) -> Iterator[None]:
        try:
            yield
        except files.WriteError as error:
            if not self.forgiving:
                raise
            if self.writes:
                cause = getattr(error.__cause__, "strerror", error)
                log.warning(f"Reading {self.path} without updating its files: {cause}")
            self.writes = False


def overlapping(pieces: Sequence[StoredPiece]) -> bool:
    return spans.count(piece.replicates for piece in pieces) < sum(len(piece.replicates) for piece in pieces)


def _groups(pieces: Sequence[StoredPiece]) -> list[list[StoredPiece]]:
    """Pieces by first replicate and then by rank, in groups that share no replicate."""
    groups: list[list[StoredPiece]] = []
    reached = 0
    for piece in sorted(pieces, key=lambda p: (p.replicates.start, -p.replicates.stop, p.path.name)):
        span = piece.replicates
        if not groups or (span.start >= reached and span.stop - groups[-1][0].replicates.start > CHUNK):
            groups.append([])
        groups[-1].append(piece)
        reached = max(reached, span.stop)
    return groups


def retrying(action: Callable[[], T]) -> T:
    """Repeat `action`, which must list the folder afresh, while other jobs move the files that it lists."""
    for _ in range(50):
        try:
            return action()
        except files.Vanished as error:
            cause = error.__cause__
    raise JmsimError(f"a stored file keeps going missing ({cause}); try again when other jobs have ended")


def _record(path: Path) -> dict[str, Any]:
    """Read a manifest or a plan."""
    try:
        record = json.loads(files.read(path))
        newer = record["format_version"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise files.Damaged from error
    if newer:
        raise InputError(
            f"{path} is in results format version {record['format_version']}, newer than this jmsim reads "
            f"(version {FORMAT}); upgrade jmsim"
        )
    return record
