"""YAML to plain data, with the line of every key."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import yaml

from jmsim.errors import InputError, Key

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_NESTING = 30

_TOO_MANY = f"holds over {MAX_VALUES:,} values, counting each use of an alias; split the study"
_TOO_DEEP = f"is nested over {MAX_NESTING} levels deep, or refers to itself"
_QUOTE = "quote any formula or key that starts with a backtick or holds ': ', or one of , [ ] inside braces"

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("str", "map", "seq", "null", "bool", "int", "float", "merge")}
# YAML 1.1 reads 1e-3 as text, 010 as eight and 1:30 as ninety.
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_DECIMAL = re.compile(r"[-+]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}


class _Fault(Exception):
    def __init__(self, message: str, mark: Any, key: Key = ()) -> None:
        self.line, self.error = mark.line + 1, InputError(message, key)


class _Loader(yaml.BaseLoader):
    """Only composes nodes, and stops at the limits. No tag ever builds an object."""

    depth = count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth, self.count = self.depth + 1, self.count + 1
        if self.depth > MAX_NESTING or self.count > MAX_VALUES:
            raise _Fault(_TOO_MANY if self.count > MAX_VALUES else _TOO_DEEP, self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def scan_flow_scalar(self, style: Any) -> Any:
        """Refuse an escape whose number is no character, since it could be neither shown nor stored."""
        with suppress(ValueError, OverflowError):
            token = super().scan_flow_scalar(style)
            token.value.encode()
            return token
        raise _Fault("a backslash escape names no character; type the character itself", self.get_mark())


def _count_quickly(text: str) -> None:
    """Apply the limit on values with the C parser, which is ten times quicker. Other faults are left to `_Loader`."""
    depth = count = 0
    with suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            count += isinstance(event, yaml.NodeEvent)
            if count > MAX_VALUES:
                raise _Fault(_TOO_MANY, event.start_mark)
            if depth > MAX_NESTING:
                return


class _Builder:
    def __init__(self, private: bool) -> None:
        self.private = private
        self.lines: dict[Key, int] = {}
        self.count = 0

    def build(self, node: yaml.Node, key: Key = (), depth: int = 0) -> Any:
        self.count += 1
        if depth > MAX_NESTING or self.count > MAX_VALUES:
            raise _Fault(_TOO_MANY if self.count > MAX_VALUES else _TOO_DEEP, node.start_mark)
        if node.tag not in _PLAIN_TAGS:
            raise _Fault("a file is plain data; remove the tag that starts with '!'", node.start_mark, key)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, key, depth)
        self.lines |= {(*key, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
        return [self.build(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]

    def mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        written: dict[str, Any] = {}
        # Merges go first, so that a key's line is that of the entry that wins.
        pairs = ((_list_as_text(name), value) for name, value in node.value)
        for name, value in sorted(pairs, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(name, yaml.ScalarNode):
                raise _Fault(f"a key must be text; {_QUOTE}", name.start_mark, key)
            path = (*key, name.value)
            if name.value in written:
                problem = f"duplicate key, also on line {self.lines[path]}; keep one"
                raise _Fault(problem, name.start_mark, path)
            if node.flow_style and value.value == "" and re.fullmatch(r"[^(]*\).*|[0-9]+", name.value):
                private = self.private or "pool" in key or "times" in written
                problem = f"inside braces {'a comma' if private else f'the comma before {name.value!r}'}"
                raise _Fault(
                    f"{problem} starts a new key; quote a formula, and write 0.5 for 0,5", name.start_mark, key
                )
            if name.value == "<<":
                inherited = self.merged(value, key, depth) | inherited
            else:
                if name.value in inherited:  # Nothing of the merged value is kept, so nor are its lines.
                    self.lines = {known: line for known, line in self.lines.items() if known[: len(path)] != path}
                written[name.value] = self.build(value, path, depth + 1)
                self.lines[path] = name.start_mark.line + 1
        return inherited | written

    def merged(self, node: yaml.Node, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in reversed(node.value) if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise _Fault("<< takes an alias of a mapping, as in <<: *name", node.start_mark, key)
            merged |= self.build(source, key, depth + 1)
        return merged


def _list_as_text(key: yaml.Node) -> yaml.Node:
    """A key that lists markers, `[a, b]`, is the same as that text in quotes."""
    if not isinstance(key, yaml.SequenceNode) or not all(isinstance(item, yaml.ScalarNode) for item in key.value):
        return key
    if len(key.value) == 1:
        return cast(yaml.Node, key.value[0])
    names = (f"`{item.value}`" if "," in item.value else item.value for item in key.value)
    return yaml.ScalarNode(_TAG + "str", f"[{', '.join(names)}]", key.start_mark, key.end_mark)


def _scalar(text: str) -> Any:
    return _WORDS.get(text.lower(), as_number(text))


def as_number(value: Any) -> Any:
    """The number that a text spells, or else the value as it is. Where only a number will do, it may be in quotes."""
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value.replace("_", ""))
    if isinstance(value, str) and _DECIMAL.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return value


def parse_yaml(text: str, origin: str, numbered: bool = True, private: bool = False) -> tuple[Any, dict[Key, int]]:
    """The data in `text` and each key's line. Errors start with `origin`, and quote none of a `private` text."""
    builder, text = _Builder(private), text.replace("\xa0", " ")  # Text copied from a page has no-break spaces.
    try:
        if yaml.__with_libyaml__:
            _count_quickly(text)
        node = yaml.compose(text, _Loader)
        return None if node is None else builder.build(node), builder.lines
    except _Fault as fault:
        line, message = fault.line, str(fault.error)
    except yaml.MarkedYAMLError as error:
        line, message = _syntax_error(error, text, private)
    except yaml.reader.ReaderError as error:
        line, message = text.count("\n", 0, error.position) + 1, "holds a control character; save it as UTF-8"
    raise InputError(f"{origin}:{line}: {message}" if numbered else f"{origin}: {message}")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, private: bool) -> tuple[int, str]:
    problem, context = error.problem or "", error.context or ""
    # An unclosed bracket or quote is noticed lines later than it was opened.
    opened = "flow" in context or "quoted" in context or "simple key" in context
    mark = error.context_mark if opened else error.problem_mark
    if fence := re.search(r"(?m)^ *```", text):
        return text.count("\n", 0, fence.end()) + 1, "``` is Markdown, not YAML; remove the lines that start with it"
    if "'\\t'" in problem:
        remedy = "use spaces, not tabs"
    elif "single document" in context:
        remedy = "keep one scenario in a file"
    else:
        remedy = f"check indentation and brackets, and {_QUOTE}"
    return mark.line + 1 if mark else 1, f"not valid YAML{'' if private else f' ({problem})'}; {remedy}"


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    return parse_yaml(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: is over {MAX_BYTES:,} bytes, the limit for a scenario, model or pool file")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: is not UTF-8 text; save it as UTF-8") from None


def count_values(value: Any) -> int:
    """The number of keys, values, lists and mappings, which `MAX_VALUES` limits."""
    inside = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, inside))


def plain(value: Any, key: Key = ()) -> Any:
    """A copy of a caller's own data in the types that a file gives."""
    if len(key) > MAX_NESTING:
        raise InputError(_TOO_DEEP, key[:1])
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(name): plain(entry, (*key, str(name))) for name, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(entry, (*key, i)) for i, entry in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"must be a number, text, list or mapping, not {type(value).__name__}", key)
