"""Save what a command made."""

from collections.abc import Iterable
from pathlib import Path

from jmsim.errors import InputError


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, a file that cannot be made or that the command reads."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}; make it first")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is an input of this command; choose another name to write to")


def save(path: Path, content: bytes, inputs: Iterable[Path] = ()) -> None:
    """Replace the file whole or not at all."""
    from jmsim.study.files import write

    check_destination(path, inputs)
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(content)  # Such as /dev/stdout, which must be written to and not replaced.
    else:
        write(path, content)
