"""Save what a command made, without losing a file of the user's."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from jmsim.cli.kinds import Kind
from jmsim.errors import InputError

RECEIPTS = ".jmsim-written"  # In each folder, a line for each file of a receipted kind that was written there.

force_option = click.option("--force", is_flag=True, help="Replace an existing file even if jmsim did not write it.")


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
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}; make it first")
        if path.exists() and any(source.exists() and path.samefile(source) for source in self.inputs):
            raise InputError(f"{path}: is an input of this command; choose another name to write to")
        if path.resolve() in map(Path.resolve, self.kinds):
            raise InputError(f"{path}: is already in use for another output; choose another name")
        self.kinds[path] = kind
        if not kind.receipted:  # One with no receipt may yet prove to be just what is about to be written.
            self._protect(path, b"")

    def save(self, path: Path, content: bytes) -> None:
        """Replace the file whole or not at all."""
        from jmsim.study.files import write

        self._protect(path, content)
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_bytes(content)  # Such as /dev/stdout, which must be written to and not replaced.
        else:
            write(path, content)
        if self.kinds[path].receipted and path.is_file() and not _has_receipt(path, content):
            with suppress(OSError), _receipts(path).open("ab") as file:  # Without it, the file is only safer.
                file.write(_receipt(path, content))

    def _protect(self, path: Path, content: bytes) -> None:
        if self.force or not path.is_file():
            return
        kind, old = self.kinds[path], path.read_bytes()
        if not (old in (b"", content) or kind.shows_in(old) or (kind.receipted and _has_receipt(path, old))):
            problem = f"exists, and is not a {kind.name} as jmsim wrote it" if kind.replaceable else "is already in use"
            raise InputError(f"{path}: {problem}; choose another name, or replace it with --force")


def _receipts(path: Path) -> Path:
    return path.resolve().with_name(RECEIPTS)


def _receipt(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"  " + os.fsencode(path.resolve().name) + b"\n"


def _has_receipt(path: Path, content: bytes) -> bool:
    return _receipts(path).is_file() and _receipt(path, content) in _receipts(path).read_bytes()
