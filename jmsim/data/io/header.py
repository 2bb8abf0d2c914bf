"""Where a table's header has the columns that are wanted."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from jmsim.data.io.words import folded, listing
from jmsim.errors import InputError, Key, suggest

MAX_ROWS = 20_000_000
MAX_TITLE_ROWS = 100
# Text that a spreadsheet would run as a formula is written after an apostrophe, and read without it.
GUARD = r"^'([-=+@])"

WantedColumns = dict[str, Key]  # each column's name, and the key of the model file that asks for it


@dataclass(frozen=True)
class HeaderSearch:
    """The columns by which a header is told from titles, and a table from others in the same file."""

    required: Collection[str]
    optional: Collection[str] = ()

    def named(self, header: Sequence[str]) -> int:
        return sum(map(bool, positions(header, {*self.required, *self.optional}).values()))

    def suits(self, header: Sequence[str]) -> bool:
        return all(positions(header, self.required).values())

    def choose(self, headers: Mapping[str, Sequence[str]], part: str | None, origin: object) -> str:
        """The table that `part` names, or else the only one with the required columns."""
        if not headers:
            raise InputError(f"{origin} holds no table")
        if part is not None and part not in headers:
            raise InputError(f"{origin} has no table '{part}'; {suggest(part, headers, loose=True)}")
        most = max(map(self.named, headers.values()))
        suited = [name for name, header in headers.items() if self.suits(header)]
        suited = [part] if part else suited or [name for name, header in headers.items() if self.named(header) == most]
        if len(suited) > 1:
            raise InputError(f"{origin} holds the tables {listing(suited)}; name one, as in '{origin}#{suited[0]}'")
        return suited[0]


def clean(name: str) -> str:
    return re.sub(GUARD, r"\1", name.strip())


def positions(header: Sequence[str], wanted: Collection[str]) -> dict[str, list[int]]:
    """Each name's positions in a header. Letter case and spaces matter only where they tell columns apart."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(map(clean, header)):
        (exact.setdefault(name, []) if name in wanted else loose.setdefault(_loosely(name), [])).append(position)
    return {name: exact.get(name) or loose.get(_loosely(name), []) for name in wanted}


def absent(name: str, header: Sequence[str], wanted: Collection[str]) -> str:
    """The remedy for a column that is not in the header."""
    taken = [position for places in positions(header, wanted).values() for position in places]
    others = [clean(other) for position, other in enumerate(header) if position not in taken and other.strip()]
    others = others or get_close_matches(name, map(clean, header), n=1)
    for other in others:  # Such as follow-up, which was read as a subtraction.
        if name in re.split(r"[-+*/]", other):
            return f"for the column {other}, write `{other}` with the backticks, and quote the whole value"
    return suggest(name, others, loose=True) if others else f"it has only {listing(header)}"


def _loosely(name: str) -> str:
    return folded(name).replace(" ", "")
