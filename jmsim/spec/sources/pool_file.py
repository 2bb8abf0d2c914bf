"""Pools that a scenario names by their files.

A pool is read into the scenario as soon as that is opened, with its file's name under `file`. So stored work is keyed
on the pool's content, and a stored scenario needs no other file.
"""

import copy
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from jmsim.errors import InputError, Key
from jmsim.spec.design.pool import Pool, file_of
from jmsim.spec.sources.subject_data import POOL, rewritten, rewritten_setting
from jmsim.spec.yaml.document import parse_yaml, read_text

_REMEDY = "`jmsim fit --scenario` writes a pool beside its scenario"


def with_pools(key: Key, value: Any, scenario: Path | None) -> Any:
    """What a scenario holds at `key`, with the content of each pool that it names."""
    folder = _folder(scenario)

    def included(place: Key, part: Any) -> Any:
        # A missing file is reported only if a cell needs it, since --set may give another.
        if (name := _named(place, part)) is None or not os.path.isfile(folder / name):
            return part
        return {"file": name} | copy.deepcopy(_parse(read_text(folder / name), str(folder / name)))

    return rewritten(key, value, included)


def anchored(settings: Sequence[str], scenario: Path | None) -> tuple[str, ...]:
    """Settings that name each pool by its full path, so that they mean the same to a stored copy of the scenario."""
    folder = _folder(scenario).absolute()

    def in_full(place: Key, part: Any) -> Any:
        return part if (name := _named(place, part)) is None else str(folder / name)

    return tuple(rewritten_setting(setting, in_full) for setting in settings)


def _folder(scenario: Path | None) -> Path:
    """Where paths start: beside the scenario's file, or for a mapping in the working directory."""
    return scenario.parent if scenario else Path()


def _named(key: Key, part: Any) -> str | None:
    return file_of(part) if key == POOL else None


@lru_cache(maxsize=4)  # A search for power opens its scenario at every step.
def _parse(text: str, origin: str) -> dict[str, Any]:
    content, lines = parse_yaml(text, origin, private=True)
    if not isinstance(content, dict) or content.keys().isdisjoint(Pool.model_fields):
        raise InputError(f"{origin}: is not a pool, which has keys such as `covariates` and `visits`; {_REMEDY}")
    content.pop("file", None)
    try:
        Pool.read(content)
    except InputError as error:
        key = error.key
        while key and key not in lines:
            key = key[:-1]
        raise InputError(f"{origin}:{lines.get(key, 1)}: {error}") from None
    return content
