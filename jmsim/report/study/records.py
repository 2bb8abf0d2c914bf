"""Grouping the rows of a summary, and writing their settings."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as `--set` takes them."""
    return ", ".join(f"{path}={as_typed(value)}" for path, value in settings.items())


def as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
