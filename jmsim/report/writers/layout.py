"""What a report holds, whatever its format. Every string is plain text, which the writers escape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

GAP = 2  # spaces between columns

# A column's numbers in one row, such as a value and its Monte Carlo SE. Like parts are aligned.
Entry = tuple[str, ...]


class Marked(str):
    """A part of an entry that a page highlights."""


class Parenthetical(str):
    """A part of an entry that qualifies the number before it, such as its standard error. It is aligned left."""

    @classmethod
    def of(cls, text: str) -> "Parenthetical":
        return cls(f"({text})")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    text: str
    urgent: bool = False


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Row:
    label: str
    entries: Sequence[Entry]  # one for each column; () leaves it blank


@dataclass(frozen=True)
class RowGroup:
    """Rows under a title that spans the table, so that a long title widens no column."""

    title: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    blocks: Sequence[RowGroup]
    parts: Entry = ()  # names of an entry's parts, where they need a header of their own

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block.rows]

    def label_width(self) -> int:
        return GAP + max(len(row.label) for row in self.rows)

    def part_widths(self, column: int) -> list[int]:
        entries = [self.parts, *(row.entries[column] for row in self.rows)]
        return [max(map(len, parts)) for parts in zip_longest(*entries, fillvalue="")]

    def column_width(self, column: int) -> int:
        parts = self.part_widths(column)
        return max(len(self.columns[column]), sum(parts) + len(parts) - 1)

    def panels(self, width: int) -> list["Table"]:
        """Share the columns evenly among the fewest tables that fit in `width` characters."""
        total = len(self.columns)
        widths = [GAP + self.column_width(column) for column in range(total)]
        room = width - self.label_width()
        splits = (_split(total, panels) for panels in range(1, total + 1))
        fitting = (s for s in splits if all(sum(widths[part]) <= room or len(widths[part]) == 1 for part in s))
        return [self._select(part) for part in next(fitting)]

    def _select(self, columns: slice) -> "Table":
        blocks = []
        for block in self.blocks:
            rows = [Row(row.label, row.entries[columns]) for row in block.rows if any(row.entries[columns])]
            if rows:
                blocks.append(RowGroup(block.title, rows))
        return replace(self, columns=self.columns[columns], blocks=blocks)


Element = Heading | Paragraph | Items | Table


def one_line(text: str) -> str:
    """A label with its line breaks and control characters turned to spaces."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def _split(total: int, panels: int) -> list[slice]:
    edges = [-(-total * panel // panels) for panel in range(panels + 1)]
    return [slice(edges[panel], edges[panel + 1]) for panel in range(panels)]
