"""Changes to a results folder that are safe against kills, full disks and other jobs, without locks."""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jmsim.errors import JmsimError

TEMPORARY = ".jmsim-*.tmp"  # Readers of a Parquet folder skip names that start with a dot.


class WriteError(JmsimError):
    """The folder cannot be changed. What it held is untouched."""


class Damaged(Exception):
    """A stored file is not as it was written."""


class Vanished(Exception):
    """Another job moved or merged a file after we listed it: list again."""


def digest(value: object) -> str:
    """A short name for JSON-able data, the same on every machine."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def visible(folder: Path) -> list[str]:
    """The names in a folder that a Parquet reader would see. A missing folder is empty."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith((".", "_")))
    except FileNotFoundError:
        return []


def read(path: Path) -> bytes:
    with reading():
        return path.read_bytes()


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):  # NFS gives the second.
            raise Vanished from error
        raise


def write(path: Path, content: bytes) -> None:
    """Make `path` hold all of `content`, or else leave it as it was."""
    temporary = path.with_name(TEMPORARY.replace("*", secrets.token_hex(8)))
    with _changing(path.parent):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("xb") as file:  # Unlike mkstemp, this leaves permissions to the umask.
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            with suppress(OSError):
                temporary.unlink()


def move(path: Path, target: Path) -> None:
    """Move a file, unless another job has already dealt with it."""
    with _changing(target.parent), suppress(FileNotFoundError):
        target.parent.mkdir(exist_ok=True)
        os.replace(path, target)


def remove(path: Path) -> None:
    with _changing(path.parent):
        path.unlink(missing_ok=True)


def sync(folder: Path) -> None:
    """Put the folder's new names on disk, so that a power cut cannot keep a later deletion alone."""
    with suppress(OSError):  # Windows and some network file systems cannot do this to a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space" if full else "make it a writable folder"
        raise WriteError(
            f"cannot write in {folder}: {error.strerror}. Earlier results are whole; {remedy} and run again"
        ) from error
