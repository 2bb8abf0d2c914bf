"""Reports for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from jmsim.report.writers.layout import GAP, Element, Entry, Heading, Items, Paragraph, Parenthetical, Table, one_line

WIDTH = 100
SCREEN = 24  # In a table with more rows the header scrolls out of sight, so it is repeated at the foot.


def write(elements: Sequence[Element]) -> str:
    return "\n\n".join(map(_element, elements)) + "\n"


def _element(element: Element) -> str:
    match element:
        case Heading(text, level):
            return f"{_wrap(text)}\n{'=-'[level - 1] * min(len(text), WIDTH)}"
        case Paragraph(text, urgent):
            # A warning may hold a command, which must survive being pasted.
            return one_line(text) if urgent else _wrap(text)
        case Items(texts):
            return "\n".join(_wrap(f"- {text}", indent="  ") for text in texts)
        case Table():
            panels = ["\n".join(line.rstrip() for line in _lines(panel)) for panel in element.panels(WIDTH)]
            return "\n\n".join(filter(None, [_wrap(element.caption), *panels]))


def _lines(table: Table) -> Iterator[str]:
    columns = range(len(table.columns))
    stub, widths = table.label_width(), [table.column_width(column) for column in columns]
    parts = [table.part_widths(column) for column in columns]
    # Widen narrow tables a little: numbers in parentheses are hard to read close together.
    gap = " " * max(GAP, min(2 * GAP, (WIDTH - stub - sum(widths)) // len(widths)))

    def line(label: str, texts: Sequence[str]) -> str:
        return gap.join([label.ljust(stub), *map(str.center, texts, widths)])

    rule = "-" * len(line("", [""] * len(widths)))
    header = line("", [one_line(name) for name in table.columns])
    yield header
    if table.parts:
        yield line("", [_entry(table.parts, sizes) for sizes in parts])
    yield rule
    for position, block in enumerate(table.blocks):
        if position:
            yield ""
        yield _wrap(block.title)
        for row in block.rows:
            yield line(" " * GAP + one_line(row.label), list(map(_entry, row.entries, parts)))
    yield rule
    if len(table.rows) > SCREEN:
        yield header


def _entry(entry: Entry, widths: Sequence[int]) -> str:
    padded = zip([*entry, *[""] * (len(widths) - len(entry))], widths, strict=True)
    return " ".join(
        part.ljust(width) if isinstance(part, Parenthetical) else part.rjust(width) for part, width in padded
    )


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        one_line(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
