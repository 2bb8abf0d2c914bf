"""The errors that users see: a short message, never a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Key = tuple[str | int, ...]

MOST_LISTED = 25  # names in one message


class JmsimError(Exception):
    """A failure that is not the input's fault, such as a full disk. Commands exit with 1."""


class InputError(JmsimError):
    """Bad input. Commands exit with 2.

    `key` is the path of the offending entry in a scenario, where there is one; whoever holds the
    file turns it into a line number. `setting` is the key of the model file's `data` block that the remedy
    would change, if the message ends in such a remedy.
    """

    def __init__(self, message: str, key: Key = (), setting: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.key = key
        self.setting = setting

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.message}" if self.key else self.message


@contextmanager
def under(*key: str | int) -> Iterator[None]:
    """Place any InputError raised inside below `key`."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


@contextmanager
def remedied_by(setting: str | None) -> Iterator[None]:
    """Give this `setting` to any InputError raised inside."""
    try:
        yield
    except InputError as error:
        error.setting = setting
        raise


def suggest(word: str, known: Iterable[str], loose: bool = False) -> str:
    """The remedy for an unknown name: the known one that was probably meant, or else all of them.

    `loose` also offers a name that is merely similar, which suits the columns and levels of a user's table.
    """
    names = list(known)
    if (name := meant(word, names) or (_most_similar(word, names, 0.6) if loose else None)) is not None:
        return f"did you mean '{name}'?"
    return choices(names)


def choices(known: Iterable[str]) -> str:
    """The remedy that lists the known names."""
    if not (names := list(known)):
        return "remove it"
    return f"use one of {', '.join(names[:MOST_LISTED])}{', ...' * (len(names) > MOST_LISTED)}"


def meant(word: str, known: Iterable[str]) -> str | None:
    """The name of which `word` is a slip of typing or a shortening, if there is one."""
    names = list(known)
    slips = [name for name in names if _is_slip(word, name)]
    return _most_similar(word, slips or [name for name in names if _shortens(word, name)], 0)


def _is_slip(word: str, name: str) -> bool:
    """Whether they differ by case and punctuation, and at most by one keystroke, or two in a long word."""
    typed, wanted = _words(word), _words(name)
    # What the two share, such as `death.coef`, does not make `age` a long word.
    length = max(sum(map(len, set(typed) - set(wanted))), sum(map(len, set(wanted) - set(typed))))
    allowed = 2 if length > 6 else 1 if length > 1 or len(typed) > 1 else 0
    return _within("".join(typed), "".join(wanted), allowed)


def _shortens(word: str, name: str) -> bool:
    """As `exp` does `exponential`, and `z.t` does `z.coef.t`."""
    typed, wanted = _words(word), _words(name)
    return bool(typed) and (set(typed) < set(wanted) or (len(word) > 2 and name.lower().startswith(word.lower())))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _within(a: str, b: str, edits: int) -> bool:
    """Whether so many edits turn a into b. An edit drops, adds or changes a letter, or swaps two neighbours."""
    if a == b or not edits:
        return a == b
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *([(a[2:], b[2:])] if a[:2] == b[1::-1] else [])]
    return any(_within(*rest, edits - 1) for rest in rests)


def _most_similar(word: str, names: Iterable[str], cutoff: float) -> str | None:
    folded = {name.lower(): name for name in names}
    return next((folded[name] for name in get_close_matches(word.lower(), folded, 1, cutoff)), None)
