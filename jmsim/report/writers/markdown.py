"""Reports in Markdown, with pipe tables."""

import html
import re
from collections.abc import Sequence

from jmsim.report.writers.layout import Element, Entry, Heading, Items, Paragraph, Table, one_line

# An underscore within a word marks nothing, and names such as two_stage read better unescaped.
MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")


def write(elements: Sequence[Element]) -> str:
    return "\n\n".join(map(_element, elements)) + "\n"


def escape(text: str) -> str:
    return html.escape(MARKUP.sub(r"\\\g<0>", one_line(text).strip()), quote=False)


def _element(element: Element) -> str:
    match element:
        case Heading(text, level):
            return f"{'#' * (level + 1)} {escape(text)}"
        case Paragraph(text, urgent):
            return f"> **{escape(text)}**" if urgent else escape(text)
        case Items(texts):
            return "\n".join(f"- {escape(text)}" for text in texts)
        case Table():
            return "\n\n".join(filter(None, [escape(element.caption), _table(element)]))


def _table(table: Table) -> str:
    def cells(entry: Entry) -> list[str]:
        """Named parts get a column each."""
        return list(entry or [""] * len(table.parts)) if table.parts else [" ".join(entry).strip()]

    header = []
    for name in table.columns:
        header += [f"{name}: {table.parts[0]}", *table.parts[1:]] if table.parts else [name]
    rows = [["", *map(escape, header)], [":--", *["--:"] * len(header)]]
    for block in table.blocks:
        rows.append([f"**{escape(block.title)}**", *[""] * len(header)])
        for row in block.rows:
            texts = [row.label, *(cell for entry in row.entries for cell in cells(entry))]
            rows.append(list(map(escape, texts)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
