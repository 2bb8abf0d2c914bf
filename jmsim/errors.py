"""The errors that users see: a short message, never a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Key = tuple[str | int, ...]


class JmsimError(Exception):
    """A failure that is not the input's fault, such as a full disk. Commands exit with 1."""


class InputError(JmsimError):
    """Bad input. Commands exit with 2.

    `key` is the path of the offending entry in a scenario, where there is one; whoever holds the
    file turns it into a line number.
    """

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.message = message
        self.key = key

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


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    folded = {name.lower(): name for name in names}
    if close := get_close_matches(word.lower(), folded, n=1):
        return f"did you mean '{folded[close[0]]}'?"
    if not names:
        return "remove it"
    return f"use one of {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"
