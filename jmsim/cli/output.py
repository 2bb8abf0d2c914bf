"""Save what a command made, without losing a file of the user's.

Each file that a command writes gets a receipt: its checksum, kind and name, on a line of a hidden file in its folder.
A file is replaced only while it matches a receipt of the kind that is being written.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import click

from jmsim.errors import InputError
from jmsim.spec.sources.file_names import forbidden
from jmsim.study.store import files

RECEIPTS = ".jmsim-written"
SAVED_ELSEWHERE = "jmsim.saved_elsewhere"  # Set in click's `meta` when an output could not take its own name.

force_option = click.option("--force", is_flag=True, help="Replace an existing file even if jmsim did not write it.")


@dataclass(frozen=True)
class Kind:
    name: str
    replaceable: bool = True
    quick: bool = False  # Whether it is made before any refusal, since a file that already holds it needs none.


SCENARIO = Kind("scenario", replaceable=False)  # It is there to be edited and run, so an old one is somebody's work.
POOL = Kind("pool", replaceable=False)  # An older scenario may still draw on it.
DATA = Kind("simulated table", quick=True)
REPORT = Kind("report", quick=True)
FIT = Kind("fit")
POWER = Kind("search for power")
DIAGNOSTICS = Kind("page of diagnostics")
CLUSTERS = Kind("table of clusters")
BASELINE = Kind("baseline hazard")
RESIDUALS = Kind("table of residuals")
CURVES = Kind("table of curves")
PREDICTIONS = Kind("prediction")
FIGURE = Kind("figure")


class Outputs:
    """The files that one command writes. Claim each before the work, and save it after."""

    def __init__(self, inputs: Iterable[Path | None], force: bool) -> None:
        named = list(filter(None, inputs))
        self.inputs = [*named, *(path.parent / path.name.partition("#")[0] for path in named)]  # book.xlsx#visits
        self.force = force
        self.kinds: dict[Path, Kind] = {}

    def claim(self, path: Path | None, kind: Kind) -> None:
        if path is None:
            return
        if (problem := forbidden(path.name)) and not path.is_char_device():
            raise InputError(f"{path}: {problem}; choose another name")
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}; make it first")
        if path.exists() and any(source.exists() and path.samefile(source) for source in self.inputs):
            raise InputError(f"{path}: is an input of this command; choose another name to write to")
        if path.resolve() in map(Path.resolve, self.kinds):
            raise InputError(f"{path}: is already in use for another output; choose another name")
        self.kinds[path] = kind
        if not kind.quick:
            self._protect(path, b"")

    def claim_figure(self, path: Path | None) -> None:
        if path:
            figure_format(path)
        self.claim(path, FIGURE)

    def save(self, path: Path, content: bytes) -> None:
        """Replace the file whole or not at all. If another program holds it open, save beside it."""
        try:
            self._protect(path, content)
            _write(path, content, self.kinds[path])
        except files.FileInUse:
            spare = next(other for n in count(2) if not (other := path.with_stem(f"{path.stem}-{n}")).exists())
            _write(spare, content, self.kinds[path])
            problem = f"{path} is open in another program, or is read-only"
            click.echo(f"Error: {problem}, so the new {self.kinds[path].name} is in {spare}", err=True)
            click.get_current_context().meta[SAVED_ELSEWHERE] = True

    def _protect(self, path: Path, content: bytes) -> None:
        kind = self.kinds[path]
        if self.force or may_replace(path, kind, content):
            return
        problem = f"exists, and is not a {kind.name} as jmsim wrote it" if kind.replaceable else "is already in use"
        raise InputError(f"{path}: {problem}; choose another name, or replace it with --force")


def may_replace(path: Path, kind: Kind, content: bytes = b"") -> bool:
    """Whether writing `content` there would lose nothing but earlier output of this kind."""
    if not path.is_file():
        return True
    try:
        old = path.read_bytes()
    except PermissionError:
        raise files.FileInUse(path) from None
    return old in (b"", content) or _has_receipt(path, old, kind)


def figure_format(path: Path) -> str:
    if (suffix := path.suffix.lower()[1:]) not in ("png", "pdf", "svg"):
        raise InputError(f"{path}: end the name of a figure in .png, .pdf or .svg")
    return suffix


def _write(path: Path, content: bytes, kind: Kind) -> None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(content)  # Such as /dev/stdout, which must be written to and not replaced.
    else:
        files.write(path, content)
    if kind.replaceable and path.is_file() and not _has_receipt(path, content, kind):
        with suppress(OSError), _receipts(path).open("ab") as file:  # Without it, the file is only safer.
            file.write(_receipt(path, content, kind))


def _receipts(path: Path) -> Path:
    return path.resolve().with_name(RECEIPTS)


def _receipt(path: Path, content: bytes, kind: Kind) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()}\t{kind.name}\t".encode() + os.fsencode(path.resolve().name) + b"\n"


def _has_receipt(path: Path, content: bytes, kind: Kind) -> bool:
    with suppress(OSError):
        return _receipt(path, content, kind) in _receipts(path).read_bytes()
    return False
