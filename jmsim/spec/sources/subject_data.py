"""Where a scenario may hold a pilot subject's own values, and the scenario without them.

They are all of `design.pool`, and the times of empirical censoring. Either may also come from `vary` or `--set`.
Whatever shows a part of a scenario to a reader takes it through `withheld`.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jmsim.errors import InputError, Key
from jmsim.spec.sources.paths import parse_path, parse_settings, path_text

POOL = ("design", "pool")
_CENSORING = ("design", "censoring")


def is_subject_data(key: Key) -> bool:
    return key[:2] == POOL or (key[:2] == _CENSORING and not {"times", "chances"}.isdisjoint(key))


def rewritten(key: Key, value: Any, rewrite: Callable[[Key, Any], Any]) -> Any:
    """A copy of what a scenario holds at `key`, with `rewrite(key, part)` for each part that is subject-level data."""
    if value is None:
        return None
    if key[:1] == ("vary",):
        return _varied(key[1:], value, rewrite)
    if is_subject_data(key):
        # A list of pools is the values of an axis, as --set may give them.
        several = key == POOL and isinstance(value, list) and all(isinstance(pool, str | dict | None) for pool in value)
        return [rewritten(key, pool, rewrite) for pool in value] if several else rewrite(key, value)
    if isinstance(value, dict):
        return {name: rewritten((*key, name), entry, rewrite) for name, entry in value.items()}
    return [rewritten(key, entry, rewrite) for entry in value] if isinstance(value, list) else value


def rewritten_setting(setting: str, rewrite: Callable[[Key, Any], Any]) -> str:
    """`rewritten` for a `path=value`, which is left as it was typed if nothing changes."""
    ((path, value),) = parse_settings([setting])
    if (changed := rewritten(path, value, rewrite)) == value:
        return setting
    return f"{path_text(path)}={json.dumps(changed, ensure_ascii=False)}"


def _varied(key: Key, value: Any, rewrite: Callable[[Key, Any], Any]) -> Any:
    """`rewritten` below `vary`, whose keys are whole paths. `key` is empty for `vary` itself, or one of its cells."""
    if key and str(key[0]).isdigit():
        return rewritten(key[1:], value, rewrite) if key[1:] else _cell(value, rewrite)
    if key:
        axis = isinstance(value, list)
        return [rewritten(key, entry, rewrite) for entry in value] if axis else rewritten(key, value, rewrite)
    if isinstance(value, dict):
        return {text: _varied(_path(text), values, rewrite) for text, values in value.items()}
    return [_cell(cell, rewrite) for cell in value] if isinstance(value, list) else value


def _cell(cell: Any, rewrite: Callable[[Key, Any], Any]) -> Any:
    if not isinstance(cell, dict):
        return cell
    return {text: rewritten(_path(text), value, rewrite) for text, value in cell.items()}


def _path(text: str) -> Key:
    with suppress(InputError):  # Reading the axes reports it, with its line.
        return parse_path(text)
    return (text,)


def withheld(key: Key, value: Any) -> Any:
    """What may be shown of the value at `key`. A pool is its file's name, or else a tag that tells it from others."""
    return rewritten(key, value, _tag)


def withheld_setting(setting: str) -> str:
    """`withheld` for a `path=value`, as it is typed after --set."""
    return rewritten_setting(setting, _tag)


def _tag(key: Key, value: Any) -> str:
    name = value.get("file") if key == POOL and isinstance(value, dict) else value
    if isinstance(name, str) and (key == POOL or name.startswith("withheld-")):
        return name
    return f"withheld-{hashlib.sha256(json.dumps(value).encode()).hexdigest()[:6]}"
