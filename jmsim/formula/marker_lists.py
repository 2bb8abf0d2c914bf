"""Several markers' names written at once: a range, `y1..y20`, or a list of names and ranges, `[bili, y1..y3]`."""

import re

from jmsim.errors import InputError
from jmsim.formula.syntax import split

MAX_MARKERS = 60

_RANGE = re.compile(r"(?<!\w)([^\W\d]\w*?)([0-9]+)\.\.\1([0-9]+)(?!\w)")
_TOO_MANY = f"names over {MAX_MARKERS} markers, the limit; list fewer"


def is_marker_list(text: str) -> bool:
    """One name in brackets, such as the concentration [Na], is no list."""
    if text.startswith("[") and text.endswith("]"):
        return "," in text or is_range(text[1:-1].strip())
    return is_range(text)


def is_range(text: str) -> bool:
    return ".." in text and bool(_RANGE.fullmatch(text))


def listed_markers(text: str) -> list[str]:
    """The names that a range or a list stands for, in order."""
    names: list[str] = []
    for item in map(str.strip, split(text.removeprefix("[").removesuffix("]"), ",")):
        if not item.strip("`"):
            raise InputError("the list has an empty name; write it as in [bili, albumin]")
        for name in _counted(item) if is_range(item) else [item.strip("`")]:
            if name in names:
                raise InputError(f"the list has '{name}' twice; keep one")
            names.append(name)
        if len(names) > MAX_MARKERS:
            raise InputError(f"the list {_TOO_MANY}")
    return names


def _counted(text: str) -> list[str]:
    """The names of a range. Leading zeros, as in y01..y12, are kept."""
    stem, first, last = _RANGE.findall(text)[0]
    if max(len(first), len(last)) > 18 or int(last) - int(first) >= MAX_MARKERS:
        raise InputError(f"the range {_TOO_MANY}")
    if int(last) < int(first):
        raise InputError(f"the range runs backwards; write {stem}{last}..{stem}{first}")
    names = [f"{stem}{number:0{len(first)}}" for number in range(int(first), int(last) + 1)]
    if names[-1] != stem + last:
        raise InputError(f"the range's ends differ in their leading zeros; write {names[0]}..{names[-1]}")
    return names


def split_at_dots(text: str) -> list[str]:
    """The parts of a dotted name. The two dots of a range separate nothing."""
    masked = _RANGE.sub(lambda match: match[0].replace(".", "_"), text) if ".." in text else text
    parts, start = [], 0
    for part in split(masked, "."):
        parts.append(text[start : start + len(part)])
        start += len(part) + 1
    return parts
