"""The cells that `vary` asks for, and what `--set` does to them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from jmsim.errors import InputError, Key, under
from jmsim.spec.sources.paths import KeyPath, assign, parse_path, starts_with
from jmsim.spec.sources.source import Change

MAX_CELLS = 10_000

Choice = tuple[Change, ...]
Axis = list[Choice]  # A cell takes one choice from every axis.


def read_axes(vary: Any) -> list[Axis]:
    """The axes of `vary`. A mapping has an axis for each path; a list is one axis."""
    if isinstance(vary, list) and vary:
        return [[tuple(_listed(cell, ("vary", i))) for i, cell in enumerate(vary)]]
    if not isinstance(vary, dict | None):
        raise InputError("must map paths to lists of values, or be a list of cells", ("vary",))
    axes: dict[KeyPath, Axis] = {}
    for text, values in (vary or {}).items():
        origin = ("vary", text)
        if not isinstance(values, list) or not values:
            raise InputError("must be a list of values under a dotted path, as in design.N: [50, 99]", origin)
        if (path := _path(text, origin)) in axes:
            raise InputError("this path is varied twice; keep one", origin)
        axes[path] = [(Change(path, value, (*origin, i)),) for i, value in enumerate(values)]
    return [axes[path] for path in _outer_first(list(axes))]


def _listed(cell: Any, origin: Key) -> Iterator[Change]:
    if not isinstance(cell, dict | None):
        raise InputError("must map paths to values, as in {design.N: 50}", origin)
    for text, value in (cell or {}).items():
        yield Change(_path(text, (*origin, text)), value, (*origin, text))


def _path(text: str, origin: Key) -> KeyPath:
    with under(*origin):
        path = parse_path(text)
    if path[0] in ("name", "vary"):
        raise InputError(f"`{path[0]}` belongs to the whole study and cannot vary", origin)
    return path


def _outer_first(paths: list[KeyPath]) -> list[KeyPath]:
    """The paths as written, except that one inside another follows it, so that neither undoes the other."""
    return sorted(paths, key=lambda path: sum(path[:length] in paths for length in range(1, len(path))))


def override_axis(axis: Axis, setting: Change, document: dict[str, Any]) -> Axis:
    """Make an axis give way to `--set`. Setting its one path replaces its values.

    Where either lists markers and they have some in common, the axis is written out marker by marker.
    """
    if is_axis_of(axis, setting.path):
        return _give_way(axis, setting)
    plain = [tuple(part for change in choice for part in change.written_out(document)) for choice in axis]
    overridden = reduce(_give_way, setting.written_out(document), plain)
    return axis if overridden is plain else overridden


def _give_way(axis: Axis, setting: Change) -> Axis:
    changes = [change for choice in axis for change in choice]
    if not any(_overlap(change.path, setting.path) for change in changes):
        return axis
    if is_axis_of(axis, setting.path):
        return [(Change(setting.path, value),) for value in _values(setting.value, changes[0].value)]
    distinct: dict[str, Choice] = {}
    for choice in axis:
        kept = tuple(_overridden(c, setting) for c in choice if not starts_with(c.path, setting.path))
        distinct.setdefault(repr([(change.path, change.value) for change in kept]), kept)
    return list(distinct.values())


def is_axis_of(axis: Axis, path: KeyPath) -> bool:
    return all(len(choice) == 1 and choice[0].path == path for choice in axis)


def _overlap(a: KeyPath, b: KeyPath) -> bool:
    return starts_with(a, b) or starts_with(b, a)


def _values(value: Any, example: Any) -> list[Any]:
    """The values that --set gives an axis. A list is several, unless each of the axis's values is such a list."""
    several = isinstance(value, list) and value and _rank(value) > _rank(example)
    return value if several else [value]


def _rank(value: Any) -> int:
    return 1 + max(map(_rank, value), default=0) if isinstance(value, list) else 0


def _overridden(change: Change, setting: Change) -> Change:
    if not starts_with(setting.path, change.path):
        return change
    inner = setting.path[len(change.path) :]
    return replace(change, value=assign(change.value, inner, setting.value, change.path))


def cross(axes: list[Axis]) -> list[Choice]:
    if (count := math.prod(map(len, axes))) > MAX_CELLS:
        shown = f"{count:,}" if count < 10**12 else "too many"
        raise InputError(f"makes {shown} cells; the limit is {MAX_CELLS:,}, so split the study", ("vary",))
    return [tuple(itertools.chain(*choices)) for choices in itertools.product(*axes)]
