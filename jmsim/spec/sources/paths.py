"""Dotted paths into a file's data, as `--set` and `vary` write them."""

from collections.abc import Mapping, Sequence
from typing import Any

from jmsim.errors import InputError, Key, under
from jmsim.formula.formula import spelling
from jmsim.formula.marker_lists import split_at_dots
from jmsim.formula.syntax import split as split
from jmsim.spec.fields import check_removal, show
from jmsim.spec.yaml.document import MAX_NESTING, parse_yaml, plain

KeyPath = tuple[str, ...]


def parse_path(text: str) -> KeyPath:
    path = tuple(_unquoted(part.strip()) for part in split_at_dots(text))
    if not all(path) or len(path) > MAX_NESTING:
        raise InputError(f"{show(text)} is not a path; write keys joined by dots, as in design.N")
    return path


def _unquoted(part: str) -> str:
    return part[1:-1] if part.count("`") == 2 and part[0] == part[-1] == "`" else part


def path_text(path: KeyPath) -> str:
    return ".".join(f"`{part}`" if len(split_at_dots(part)) > 1 else part for part in path)


def starts_with(key: Key, prefix: Key) -> bool:
    return tuple(map(str, key[: len(prefix)])) == tuple(map(str, prefix))


def parse_settings(settings: Sequence[str] | Mapping[str, Any]) -> list[tuple[KeyPath, Any]]:
    """Each `path=value` with its value read as YAML, or each item of a mapping."""
    if isinstance(settings, Mapping):
        return [(parse_path(path), plain(value, (path,))) for path, value in settings.items()]
    parsed = []
    for setting in [settings] if isinstance(settings, str) else settings:
        path, *rest = split(setting, "=")
        if not "=".join(rest).strip():
            raise InputError(f"--set {show(setting)}: write path=value, as in design.N=100")
        value, _ = parse_yaml("=".join(rest), f"--set {path}", numbered=False)
        parsed.append((parse_path(path), value))
    return parsed


def assign(data: Any, path: KeyPath, value: Any, above: KeyPath = ()) -> Any:
    """A copy of `data` with `value` at `path`. It shares whatever is unchanged."""
    if not path:
        return value
    head, here = path[0], (*above, path[0])
    if here == ("design", "censoring") and path[1:2] == ("0",) and isinstance(data.get(head), dict):
        path = (head, *path[2:])  # A lone mechanism is a list of one.
    if isinstance(data, list):
        if head not in map(str, range(len(data))):
            raise InputError(f"{path_text(above)} is a list; give a position from 0 to {len(data) - 1}", here)
        return [assign(old, path[1:], value, here) if str(i) == head else old for i, old in enumerate(data)]
    if not isinstance(data, dict | None):
        raise InputError(f"{path_text(above)} is a single value and has no keys; set it as a whole", here)
    data = dict(data or {})
    key, rest = _existing(data, path)
    if value is None and not rest and here[0] not in ("generate", "methods", "truth", "vary"):
        with under(*above):
            check_removal(key, data)
    data[key] = assign(data.get(key), rest, value, (*above, key))
    # Within an override an empty value is itself the instruction to remove a key.
    if value is None and not rest and key in data and here[0] not in ("generate", "methods"):
        del data[key]
    counted = isinstance(value, list) or (isinstance(value, dict) and value.keys() & {"times", "rate"})
    if here == ("design", "visits") and not rest and counted:
        data.pop("n_i", None)
    return data


def look_up(data: Any, path: KeyPath) -> Any:
    """The value that `assign` would replace, or None."""
    while path and isinstance(data, dict | list):
        if isinstance(data, list):
            data = {str(position): item for position, item in enumerate(data)}
        key, path = _existing(data, path)
        data = data.get(key, data if key == "0" and "type" in data else None)  # A lone mechanism is a list.
    return None if path else data


def written_depth(data: Any, key: Key) -> int:
    """How many of the key's steps, from the first, the data have."""
    for depth, step in enumerate(key):
        if isinstance(data, list):  # An item goes by its position, and a listed method also by its label.
            labelled = {label: entry for item in data if isinstance(item, dict) for label, entry in item.items()}
            data = labelled | {str(position): item for position, item in enumerate(data)}
        if not isinstance(data, dict) or str(step) not in data:
            return depth
        data = data[str(step)]
    return len(key)


def _existing(data: dict[str, Any], path: KeyPath) -> tuple[str, KeyPath]:
    """The key of `data` that `path` starts with, which may itself hold dots, and the rest of the path."""
    if path[0] not in data:
        keys = {_squeezed(key): key for key in data}
        for length in range(1, len(path) + 1):
            if key := keys.get(_squeezed(".".join(path[:length]))):
                return key, path[length:]
    return path[0], path[1:]


def _squeezed(key: str) -> str:
    return spelling(key).replace(" ", "").replace("`", "")
