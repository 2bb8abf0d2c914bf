"""Changes to a results folder that are safe against kills, full disks and other jobs, without locks."""

import errno
import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jmsim.errors import JmsimError

TEMPORARY = ".jmsim-*.tmp"
PAUSES = (0.01, 0.05, 0.2, 0.5)  # Seconds between tries at a file that is held open, as by a virus scanner.


class WriteError(JmsimError):
    """The folder cannot be changed. What it held is untouched."""


class FileInUse(WriteError):
    """Windows lets no file be replaced, moved or deleted while another program has it open."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is open in another program, or is read-only; close it there and run again")


class Damaged(Exception):
    """A stored file is not as it was written."""


class Vanished(Exception):
    """Another job moved or merged a file after it was listed, so the folder must be listed again."""


def digest(value: object) -> str:
    """A short name for JSON-able data, the same on every machine."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def visible(folder: Path) -> list[str]:
    """The names in a folder that Arrow would read. A missing folder is empty."""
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
    _write(path, content, path.parent)


def write_in_data_set(path: Path, content: bytes) -> None:
    """As `write`, with the temporary file one folder up, since polars reads every file in a Parquet folder."""
    _write(path, content, path.parent.parent)


def _write(path: Path, content: bytes, temporary_folder: Path) -> None:
    temporary = temporary_folder / TEMPORARY.replace("*", secrets.token_hex(8))
    with _changing(path.parent):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("xb") as file:  # Unlike mkstemp, this leaves permissions to the umask.
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _once_closed(lambda: os.replace(temporary, path), path)
        finally:
            with suppress(OSError):
                temporary.unlink()


def move(path: Path, target: Path) -> None:
    """Move a file, unless another job has already dealt with it."""
    with _changing(target.parent), suppress(FileNotFoundError):
        target.parent.mkdir(exist_ok=True)
        _once_closed(lambda: os.replace(path, target), path, target.parent)


def remove(path: Path) -> None:
    with _changing(path.parent):
        _once_closed(lambda: path.unlink(missing_ok=True), path)


def remove_temporaries(data_set: Path) -> None:
    """Delete what a killed job of release 0.2.0 or earlier left half written in a Parquet folder."""
    for path in data_set.glob(TEMPORARY):
        remove(path)


def _once_closed(change: Callable[[], None], path: Path, *other_folders: Path) -> None:
    """Make a change to `path`, waiting a moment for any program that has it open."""
    for pause in (*PAUSES, None):
        try:
            return change()
        except PermissionError:
            # Windows reports an open file as it does a protected folder, so the folders must be ruled out.
            if not (path.is_file() and all(map(_writable, (path.parent, *other_folders)))):
                raise
            if pause is None:
                raise FileInUse(path) from None
            time.sleep(pause)


def _writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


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
