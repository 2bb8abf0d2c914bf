"""Where a scenario came from, so that an error can point at the line or option at fault."""

import os
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from jmsim.errors import InputError, Key
from jmsim.spec.document import MAX_BYTES, MAX_VALUES, count_values, plain, read_yaml
from jmsim.spec.dumper import as_yaml
from jmsim.spec.fields import one_or_many
from jmsim.spec.paths import Path, path_text, starts_with
from jmsim.spec.pool_file import with_pools

FileOrMapping = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Change:
    """A value put at a path by `vary` or, when it has no `origin` in the file, by `--set`."""

    path: Path
    value: Any
    origin: Key | None = None

    @property
    def as_varied(self) -> Path | None:
        """For a path below `vary`, whose keys are themselves whole paths."""
        return ("vary", path_text(self.path[1:])) if self.path[0] == "vary" and self.path[1:] else None


@dataclass(frozen=True)
class Source:
    file: pathlib.Path | None
    data: dict[str, Any]
    lines: dict[Key, int]

    @classmethod
    def open(cls, source: FileOrMapping) -> Self:
        """With the content of the pools that it names."""
        if isinstance(source, Mapping):
            return cls(None, with_pools((), plain(source), None), {})
        data, lines = read_yaml(file := pathlib.Path(source))
        if not isinstance(data, dict):
            raise InputError(f"{file}:1: is not a scenario or model file; `jmsim init` writes an example")
        whole = with_pools((), data, file)
        if whole != data and not _fits_in_a_file(whole):  # Its stored copy is one file, which jobs must read.
            limits = f"{MAX_VALUES:,} values or {MAX_BYTES:,} bytes"
            raise InputError(f"{file}: with its pools it holds over {limits}; give each pool a scenario of its own")
        return cls(file, whole, lines)

    @contextmanager
    def blame(self, changes: Sequence[Change] = (), suffix: str = "") -> Iterator[None]:
        """Rewrite an InputError that has a key as "file:line: key: message"."""
        try:
            yield
        except InputError as error:
            if not error.key:
                raise
            key = self._as_written(error.key, changes)
            was_set = any(starts_with(error.key, change.path) for change in changes)
            place, path = self._place(error.key if was_set else key, changes), ".".join(map(str, key))
            parts = [place, "" if place.endswith(f"--set {path}") else path, error.message + suffix]
            raise InputError(": ".join(filter(None, parts))) from None

    def _as_written(self, key: Key, changes: Sequence[Change]) -> Key:
        """Without the steps that validation adds, such as the position of a lone mechanism."""
        if key[:2] == ("design", "visits") and key[2:3] == ("times",) and key[:3] not in self.lines:
            return key[:2] + key[3:]
        if key[:3] == ("design", "censoring", 0):
            design = self.data.get("design")
            written = [design.get("censoring") if isinstance(design, dict) else None]
            written += [change.value for change in changes if change.path == key[:2]]
            if not isinstance(written[-1], list):
                return key[:2] + key[3:]
        return key

    def _place(self, key: Key, changes: Sequence[Change]) -> str:
        for change in reversed(changes):
            created = starts_with(change.path, key) and key not in self.lines
            if created or starts_with(key, change.path) or key[:2] == change.as_varied:
                if change.origin is None:
                    return f"{self.file or 'scenario'}, --set {path_text(change.path)}"
                return self._place(change.origin, [c for c in changes if c.path[0] == "vary"])
        if key[0] == "methods" and key[1:] and key[:2] not in self.lines:
            listed = one_or_many(self.data.get("methods"))
            if key[1] in listed:
                key = ("methods", listed.index(key[1]))
            elif not any(isinstance(item, dict) and key[1] in item for item in listed):
                return str(self.file or "")  # It was named on the command line, or is the default.
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.file}:{self.lines.get(key, 1)}" if self.file else ""


def _fits_in_a_file(data: dict[str, Any]) -> bool:
    if count_values(data) > MAX_VALUES:
        return False
    # Writing YAML is slow, and with its indents it is under half as long again as Python's own text.
    return len(repr(data).encode()) < MAX_BYTES / 1.5 or len(as_yaml(data).encode()) <= MAX_BYTES
