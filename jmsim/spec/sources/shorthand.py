"""Keys that stand for several markers, such as `y1..y20`, written out with a plain key for each.

A file is written out as soon as it is opened, and a value of `--set` or `vary` as it is applied. So cells, stored work
and saved fits see only plain names. Each new key remembers the one that was written, for errors to name.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

from jmsim.errors import InputError, Key, under
from jmsim.formula.expression import Expression
from jmsim.formula.factors import ASSOCIATIONS
from jmsim.formula.formula import spelling
from jmsim.formula.marker_lists import is_marker_list, listed_markers, split_at_dots
from jmsim.formula.syntax import split
from jmsim.spec.model.model import inheritable
from jmsim.spec.sources.paths import KeyPath, look_up
from jmsim.spec.yaml.document import MAX_VALUES, count_values

_ASSOCIATION = re.compile(rf"\b(?:{'|'.join(ASSOCIATIONS)})\(\s*(\[[^\]]*\]|\w+\.\.\w+)")

# What one written key stands for: each plain key below its mapping, with its value. None if it is plain already.
Entries = list[tuple[KeyPath, Any]] | None


@dataclass
class Shorthand:
    """The writing out of one document, or of one value that is to be put into it."""

    document: Mapping[str, Any]
    written: dict[Key, Key] = field(default_factory=dict)  # by each new key, the one that it came from
    size: int = 0  # the number of values made

    def as_written(self, key: Key) -> Key:
        """The key that the user wrote for this plain one."""
        for length in range(len(key), 0, -1):
            if source := self.written.get(key[:length]):
                return (*source, *key[length:])
        return key

    def whole(self, data: dict[str, Any]) -> dict[str, Any]:
        parts: dict[str, Callable[[Any, Key], Any]] = {
            "model": self._model,
            "generate": self._model,
            "truth": self._truth,
            "design": self._with_markers,
            "departures": self._with_markers,
            "methods": self._methods,
        }
        return _rewritten(data, (), parts)

    def setting(self, path: KeyPath, value: Any) -> list[tuple[KeyPath, Any]]:
        """The plain paths that a path stands for, each with its value written out."""
        with under(*path):
            if path[:2] == ("truth", "rho") and self._pairs(pair := ".".join(path[2:]), value):
                path = (*path[:2], pair)
        settings: list[tuple[KeyPath, Any]] = [((), self.whole(_nested(path, value)))]
        for _ in path:
            settings = [((*above, key), entry) for above, block in settings for key, entry in block.items()]
        return settings

    @cached_property
    def _single_names(self) -> set[str]:
        """Names that may look like lists, but which the document shows to be one marker's or one event's."""
        models = [self.document.get(key) for key in ("model", "generate", "methods")]
        model = _mapping(models[0])
        with_response = (name for name, m in _mapping(model.get("markers")).items() if _mapping(m).get("response"))
        return {*re.findall(r"`([^`]+)`", repr(models)), *with_response, *_mapping(model.get("events"))}

    def _names(self, text: str) -> list[str] | None:
        return listed_markers(text) if is_marker_list(text) and text not in self._single_names else None

    def _methods(self, methods: Any, key: Key) -> Any:
        if isinstance(methods, list):  # Errors name a method by its label, and not by its position.
            return [self._methods(item, key) if isinstance(item, dict) else item for item in methods]
        parts = {"model": self._model, "truth": self._truth}
        return _each(methods, key, lambda entry, place: _rewritten(entry, place, parts))

    def _model(self, model: Any, key: Key) -> Any:
        def event(block: Any, place: Key) -> Any:
            return _rewritten(block, place, {"reference": self._terms})

        parts = {"correlated": self._correlated, "events": lambda events, place: _each(events, place, event)}
        return _rewritten(self._with_markers(model, key), key, parts)

    def _with_markers(self, block: Any, key: Key) -> Any:
        def entries(text: str, value: Any) -> Entries:
            names = self._names(text)
            return None if names is None else [((name,), value) for name in names]

        return _rewritten(block, key, {"markers": lambda markers, place: self._written_out(markers, place, entries)})

    def _correlated(self, blocks: Any, key: Key) -> Any:
        def written_out(block: Any) -> Any:
            items = block if isinstance(block, list) else [block]
            names = [name for item in items for name in (isinstance(item, str) and self._effects(item)) or [item]]
            self._count(names)
            return block if names == items else names

        with under(*key):
            return list(map(written_out, blocks)) if isinstance(blocks, list) else blocks

    def _effects(self, text: str) -> list[str] | None:
        """The names that `y1..y3.Intercept` stands for."""
        owner, *rest = split_at_dots(text.strip())
        names = self._names(owner)
        return None if names is None else [".".join([name, *rest]) for name in names]

    def _truth(self, truth: Any, key: Key) -> Any:
        with under(*key):
            shared = {name for text in _mapping(truth) for name in self._owners(text)}

        def entries(text: str, value: Any) -> Entries:
            """A dotted key, such as `y3.coef.t`, is nested so that it can override a part of what is shared."""
            owner, *rest = split_at_dots(text)
            below = (rest[0], ".".join(rest[1:])) if len(rest) > 1 else tuple(rest)
            names = self._names(owner) or ([owner] if owner in shared and rest else None)
            return None if names is None else [((name, *below), value) for name in names]

        truth = _rewritten(truth, key, {"rho": lambda rho, place: self._written_out(rho, place, self._pairs, _pair)})
        return self._terms(self._written_out(truth, key, entries), key)

    def _owners(self, text: str) -> list[str]:
        with under(text):
            return self._names(split_at_dots(text)[0]) or []

    def _pairs(self, text: str, value: Any) -> Entries:
        """Under `rho`, one list of effects stands for all the pairs within it, and two for all those across them."""
        sides = split(text, ",")
        lists = list(map(self._effects, sides))
        if len(sides) > 2 or not any(lists):
            return None
        effects = [names or [side.strip()] for names, side in zip(lists, sides, strict=True)]
        pairs: dict[frozenset[str], KeyPath] = {}
        for first, second in product(effects[0], effects[-1]):
            if first != second:
                pairs.setdefault(frozenset((first, second)), (f"{first}, {second}",))
        return [(pair, value) for pair in pairs.values()]

    def _terms(self, block: Any, key: Key) -> Any:
        """The block with each key such as `value(y1..y3)`, at any depth, written out."""
        return _each(self._written_out(block, key, self._associations, spelling), key, self._terms)

    def _associations(self, text: str, value: Any) -> Entries:
        lists = [(match, names) for match in _ASSOCIATION.finditer(text) if (names := self._names(match[1]))]
        if not lists:
            return None
        if len(lists) > 1:
            raise InputError("has two lists of markers; give a key for each marker of the first")
        ((match, names),) = lists
        values = value if isinstance(value, list) else [value] * len(names)
        if len(values) != len(names):
            raise InputError(f"lists {len(values)} values for {len(names)} markers; give one each, or one number")
        before, after = text[: match.start(1)], text[match.end(1) :]
        terms = (before + Expression.named(name).source + after for name in names)
        return [((term,), each) for term, each in zip(terms, values, strict=True)]

    def _written_out(
        self, block: Any, key: Key, entries: Callable[[str, Any], Entries], same: Callable[[str], Hashable] = str
    ) -> Any:
        """The mapping with plain keys, in order of first mention. Keys are one if `same` gives them one value.

        A later list overrides an earlier one, key by key, and a single name overrides any list.
        """
        meanings: dict[str, Entries] = {}
        for text, value in _mapping(block).items():
            with under(*key, text):
                meanings[text] = entries(text, value)
                for _, each in meanings[text] or ():
                    self._count(each)
        if all(meaning is None for meaning in meanings.values()):
            return block
        layers = {text: [((text,), block[text])] if each is None else each for text, each in meanings.items()}
        spellings: dict[Hashable, str] = {}
        for path, _ in (entry for layer in layers.values() for entry in layer):
            spellings.setdefault(same(path[0]), path[0])
        plain: dict[str, Any] = dict.fromkeys(spellings.values())
        sources = {text: self.as_written((*key, text)) for text in layers}
        for text in sorted(layers, key=lambda text: len(layers[text]) == 1):
            for (head, *below), value in layers[text]:
                name = spellings[same(head)]
                self.written.setdefault((*key, name), sources[text])
                self.written |= {(*key, name, *below, *inner): (*sources[text], *inner) for inner in _keys(value)}
                plain[name] = _overlaid(plain[name], _nested(below, deepcopy(value)))
        return plain

    def _count(self, value: Any) -> None:
        self.size += 1 + count_values(value)
        if self.size > MAX_VALUES:
            raise InputError(f"written out for each marker, the file holds over {MAX_VALUES:,} values; split the study")


def shared_value(document: Mapping[str, Any], path: KeyPath) -> Any:
    """The value at a path. Where that lists markers, it is the value that they all have, or else None."""
    values = [look_up(document, plain) for plain, _ in Shorthand(document).setting(path, None)]
    return values[0] if values and all(value == values[0] for value in values) else None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _each(block: Any, key: Key, rewrite: Callable[[Any, Key], Any]) -> Any:
    return _rewritten(block, key, dict.fromkeys(_mapping(block), rewrite))


def _rewritten(block: Any, key: Key, parts: Mapping[str, Callable[[Any, Key], Any]]) -> Any:
    """The mapping with these parts rewritten. Anything else is left for validation to refuse."""
    if not isinstance(block, dict):
        return block
    return {name: parts[name](value, (*key, name)) if name in parts else value for name, value in block.items()}


def _keys(value: Any) -> Iterator[Key]:
    """The path of the value itself, and of all that its mappings hold."""
    yield ()
    for name, entry in _mapping(value).items():
        yield from ((name, *inner) for inner in _keys(entry))


def _pair(text: str) -> frozenset[str]:
    return frozenset(map(spelling, split(text, ",")))


def _overlaid(base: Any, changes: Any) -> Any:
    """`changes` laid over `base`, key by key. An empty value is kept, since under `generate` it removes a key."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    if isinstance(kind := changes.get("type"), str) and kind != base.get("type"):
        return changes
    base = inheritable(base, changes)
    keys = {spelling(name): name for name in base}
    renamed = {keys.get(spelling(name), name): value for name, value in changes.items()}
    return base | {name: _overlaid(base.get(name), value) for name, value in renamed.items()}
