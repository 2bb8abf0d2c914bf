"""Where a scenario came from, so that an error can point at the line or option at fault."""

import os
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from jmsim.errors import InputError, Key
from jmsim.spec.fields import one_or_many
from jmsim.spec.sources.paths import KeyPath, path_text, starts_with, written_depth
from jmsim.spec.sources.pool_file import with_pools
from jmsim.spec.sources.shorthand import Shorthand
from jmsim.spec.yaml.document import MAX_BYTES, MAX_VALUES, count_values, plain, read_yaml
from jmsim.spec.yaml.dumper import as_yaml

FileOrMapping = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Change:
    """A value put at a path by `vary` or, when it has no `origin` in the file, by `--set`."""

    path: KeyPath
    value: Any
    origin: Key | None = None

    @property
    def as_varied(self) -> KeyPath | None:
        """The path as a key of `vary`, whose keys are themselves whole paths; None if it is not below `vary`."""
        return ("vary", path_text(self.path[1:])) if self.path[0] == "vary" and self.path[1:] else None

    def written_out(self, document: Mapping[str, Any]) -> list[Self]:
        """A change with plain names for each marker that this one lists."""
        settings = Shorthand(document).setting(self.path, self.value)
        return [replace(self, path=path, value=value) for path, value in settings]


@dataclass(frozen=True)
class ScenarioSource:
    file: pathlib.Path | None
    data: dict[str, Any]  # with a plain key for each marker of a list
    lines: dict[Key, int]  # by the keys as written
    expansion: Shorthand = field(default_factory=lambda: Shorthand({}), compare=False, repr=False)

    @classmethod
    def open(cls, source: FileOrMapping) -> Self:
        """Read a file or a mapping, with the content of the pools that it names."""
        if isinstance(source, Mapping):
            return cls(None, with_pools((), plain(source), None), {})._written_out()
        data, lines = read_yaml(file := pathlib.Path(source))
        if not isinstance(data, dict):
            raise InputError(f"{file}:1: is not a scenario or model file; `jmsim init` writes an example")
        whole = with_pools((), data, file)
        if whole != data and not _fits_in_a_file(whole):  # Its stored copy is one file, which jobs must read.
            limits = f"{MAX_VALUES:,} values or {MAX_BYTES:,} bytes"
            raise InputError(f"{file}: with its pools it holds over {limits}; give each pool a scenario of its own")
        return cls(file, whole, _lines_by_label(data.get("methods"), lines) | lines)._written_out()

    def _written_out(self) -> Self:
        expansion = Shorthand(self.data)
        with self.blame():
            return replace(self, data=expansion.whole(self.data), expansion=expansion)

    @contextmanager
    def blame(self, changes: Sequence[Change] = (), suffix: str = "", method: str | None = None) -> Iterator[None]:
        """Rewrite an InputError that has a key as "file:line: key: message".

        With `method`, a key under `model` is of that method's model, which may have its own value for it.
        """
        try:
            yield
        except InputError as error:
            if not error.key:
                raise
            located = ("methods", method, *error.key) if method and error.key[0] == "model" else error.key
            located, context = self._inherited(located, list(self._plain(changes)))
            one, located = located, self._with_lists(located, changes)
            context = _which_of_list(one, located) + context
            key = self._as_written(located, changes)
            was_set = any(starts_with(located, c.path) and not starts_with(key, c.path) for c in changes)
            (place, option), path = self._place(located if was_set else key, changes), ".".join(map(str, key))
            place += f", --set {option}" if option else ""
            parts = [place, "" if option == path else path, error.message + context + suffix]
            error.message, error.key = ": ".join(filter(None, parts)), ()  # It keeps its class, for callers to catch.
            error.args = (error.message,)
            raise

    def _plain(self, changes: Sequence[Change]) -> Iterator[Change]:
        for change in changes:
            with suppress(InputError):  # That may be the very error that is being placed.
                yield from change.written_out(self.data)

    def _with_lists(self, key: Key, changes: Sequence[Change]) -> Key:
        """The key with any list of markers that it came from, in the last change to set it or else in the file."""
        is_new = written_depth(self.data, key) < len(key)
        for change in reversed(changes):
            expansion = Shorthand(self.data)
            with suppress(InputError):
                paths = [path for path, _ in expansion.setting(change.path, change.value)]
                if any(starts_with(key, path) or (is_new and starts_with(path, key)) for path in paths):
                    return expansion.as_written(key)
        return self.expansion.as_written(key)

    def _inherited(self, key: Key, changes: Sequence[Change]) -> tuple[Key, str]:
        """The key under `model`, if `generate` or a method's own model takes it from there; and words to add.

        The words are needed where that model changes the same marker or event, since the two may then conflict.
        """
        if key[0] == "generate":
            start, whose = 1, "the generating model"
        elif key[0] == "methods" and key[2:3] == ("model",):
            start, whose = 3, f"the model of the method {key[1]}"
        else:
            return key, ""
        original = ("model", *key[start:])
        overridden_depth = self._depth(key, changes) - start
        if overridden_depth >= self._depth(original, changes) - 1:
            return key, ""
        return original, f" (in {whose})" if overridden_depth >= 2 else ""

    def _depth(self, key: Key, changes: Sequence[Change]) -> int:
        """How many of the key's steps are written, in the file or by a change."""
        depth = written_depth(self.data, key)
        for change in changes:
            shared = next(n for n in range(len(change.path), -1, -1) if starts_with(key, change.path[:n]))
            replaced = shared == len(change.path)
            depth = shared + written_depth(change.value, key[shared:]) if replaced else max(depth, shared)
        return depth

    def _as_written(self, key: Key, changes: Sequence[Change]) -> Key:
        """The key without the steps that validation adds, such as the position of a lone mechanism."""
        if key[:2] == ("design", "visits") and key[2:3] == ("times",) and key[:3] not in self.lines:
            return key[:2] + key[3:]
        if key[:3] == ("design", "censoring", 0):
            design = self.data.get("design")
            written = [design.get("censoring") if isinstance(design, dict) else None]
            written += [change.value for change in changes if change.path == key[:2]]
            if not isinstance(written[-1], list):
                return key[:2] + key[3:]
        return key

    def _place(self, key: Key, changes: Sequence[Change]) -> tuple[str, str | None]:
        """The file and line at which the key is written; or the file, and the path of the --set that gave it."""
        for change in reversed(changes):
            created = starts_with(change.path, key) and key not in self.lines
            if created or starts_with(key, change.path) or key[:2] == change.as_varied:
                if change.origin is None:
                    return str(self.file or "scenario"), path_text(change.path)
                within = (*change.origin, *key[len(change.path) :])
                return self._place(within, [c for c in changes if c.path[0] == "vary"])
        if key[0] == "methods" and key[1:] and key[:2] not in self.lines:
            return str(self.file or ""), None  # It was named on the command line, or is the default.
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.file}:{self.lines.get(key, 1)}" if self.file else "", None


def _which_of_list(key: Key, written: Key) -> str:
    """Words to say which of a list's markers or terms is at fault."""
    differing = [one for one, listed in zip(key, written, strict=False) if not str(listed).startswith(str(one))]
    return f" (for {differing[0]})" if differing else ""


def _lines_by_label(methods: Any, lines: dict[Key, int]) -> dict[Key, int]:
    """The lines of the methods by label, as errors name them, also where `methods` is a list or a single name."""
    labelled: dict[Key, int] = {}
    for position, item in enumerate(one_or_many(methods)):
        if isinstance(item, str):
            labelled["methods", item] = lines.get(("methods", position), lines.get(("methods",), 1))
    if isinstance(methods, list):
        labelled |= {("methods", *key[2:]): line for key, line in lines.items() if key[0] == "methods" and key[2:]}
    return labelled


def _fits_in_a_file(data: dict[str, Any]) -> bool:
    if count_values(data) > MAX_VALUES:
        return False
    # Writing YAML is slow, and with its indents it is under half as long again as Python's own text.
    return len(repr(data).encode()) < MAX_BYTES / 1.5 or len(as_yaml(data).encode()) <= MAX_BYTES
