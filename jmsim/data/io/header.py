"""Which columns of a table are wanted, and where its header has them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from jmsim.data.io.columns import clean, listing
from jmsim.errors import InputError, Key, suggest

MAX_ROWS = 20_000_000
MAX_TITLE_ROWS = 100

Wanted = dict[str, Key]  # each column's name, and the key of the model file that asks for it


@dataclass(frozen=True)
class Request:
    origin: str  # the table's name in messages
    wanted: Wanted
    optional: Sequence[str] = ()
    anonymous: bool = False  # Otherwise the first wanted column is the id.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.wanted, *self.optional]))

    def named(self, header: Sequence[str]) -> int:
        """How many of the columns a row names."""
        return sum(map(bool, _matches(header, self.names).values()))

    def suits(self, header: Sequence[str]) -> bool:
        return all(_matches(header, self.wanted).values())

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each column to read."""
        every = _matches(header, self.names)
        matches = {name: found for name, found in every.items() if found or name in self.wanted}
        taken = [i for positions in matches.values() for i in positions]
        for name, positions in matches.items():
            if not positions:
                others = [clean(found) for i, found in enumerate(header) if i not in taken and found.strip()]
                others = others or get_close_matches(name, map(clean, header), n=1)
                remedy = _nearest(name, others) if others else f"it has only {listing(header)}"
                raise InputError(f"{self.origin} has no column '{name}'; {remedy}", self.wanted[name])
            if len(positions) > 1 or taken.count(positions[0]) > 1:
                raise InputError(f"{self.origin}: more than one column could be '{name}'; rename one")
        return {name: positions[0] for name, positions in matches.items()}

    def check_size(self, rows: int) -> None:
        if rows == 0:
            raise InputError(f"{self.origin} has no rows of data")
        if rows > MAX_ROWS:
            raise InputError(f"{self.origin} has over {MAX_ROWS:,} rows, which is the limit")


def _nearest(name: str, others: list[str]) -> str:
    for other in others:  # Such as follow-up, which was read as a subtraction.
        if name in re.split(r"[-+*/]", other):
            return f'for the column {other}, write "`{other}`" with the quotes'
    return suggest(name, others)


def _matches(header: Sequence[str], wanted: Collection[str]) -> dict[str, list[int]]:
    """Each name's positions in a header. Letter case matters only where it tells columns apart."""
    names = [clean(name) for name in header]
    return {
        name: [i for i, found in enumerate(names) if found == name]
        or [i for i, found in enumerate(names) if found.casefold() == name.casefold() and found not in wanted]
        for name in wanted
    }
