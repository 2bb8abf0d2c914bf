"""A report as one HTML page that loads nothing and runs nothing."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jmsim.report.writers.layout import (
    Element,
    Entry,
    Heading,
    Items,
    Marked,
    Paragraph,
    Parenthetical,
    Table,
    one_line,
)

LONG = 60  # rows, beyond which a table scrolls under its header
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@dataclass(frozen=True)
class Picture:
    svg: str  # From figures.inline; the only string here that is not escaped.
    caption: str


@dataclass(frozen=True)
class Preformatted:
    text: str


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]  # each a name and its value


@dataclass(frozen=True)
class Folded:
    """Parts that a click on the title shows or hides."""

    title: str
    parts: Sequence["Part"]
    open: bool = False


Part = Element | Picture | Preformatted | Facts | Folded


def write(parts: Sequence[Part], title: str = "jmsim") -> str:
    """The page. Its headings of level 1 are linked from the top."""
    sections = {i: part.text for i, part in enumerate(parts) if isinstance(part, Heading) and part.level == 1}
    links = "".join(f'<a href="#s{i}">{escape(text)}</a>' for i, text in sections.items())
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        f'<title>{escape(title)}</title>\n<link rel="icon" href="data:,">',
        f"<style>\n{files('jmsim.report').joinpath('page.css').read_text('utf-8')}</style>\n</head>\n<body>",
        f"<h1>{escape(title)}</h1>",
        f"<nav>{links}</nav>" if len(sections) > 1 else "",
        *(_part(part, f' id="s{i}"' if i in sections else "") for i, part in enumerate(parts)),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def escape(text: str) -> str:
    return html.escape(one_line(text))


def _part(part: Part, anchor: str = "") -> str:
    match part:
        case Heading(text, level):
            return f"<h{level + 1}{anchor}>{escape(text)}</h{level + 1}>"
        case Paragraph(text, urgent):
            return f'<p class="urgent">{escape(text)}</p>' if urgent else f"<p>{escape(text)}</p>"
        case Items(texts):
            return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>"
        case Facts(pairs):
            return f"<dl>{''.join(f'<dt>{escape(a)}</dt><dd>{escape(b)}</dd>' for a, b in pairs)}</dl>"
        case Preformatted(text):
            return f"<pre>{html.escape(text)}</pre>"
        case Picture(svg, caption):
            return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"
        case Folded(title, parts, shown):
            inside = "\n".join(map(_part, parts))
            return f"<details{' open' * shown}><summary>{escape(title)}</summary>\n{inside}</details>"
        case Table():
            return "\n".join(_table(part))


def _table(table: Table) -> Iterator[str]:
    """The table's lines of HTML. Each part of an entry has a column, so that like parts are aligned."""
    spans = [max(1, len(table.part_widths(column))) for column in range(len(table.columns))]
    if table.caption:
        yield f'<p class="caption">{escape(table.caption)}</p>'
    names = (f'<th colspan="{n}">{escape(name)}</th>' for name, n in zip(table.columns, spans, strict=True))
    kind = "scroll long" if len(table.rows) > LONG else "scroll"
    yield f'<div class="{kind}"><table><thead><tr><th></th>{"".join(names)}</tr>'
    if table.parts:
        yield f"<tr><th></th>{''.join(f'<th>{escape(name)}</th>' for name in table.parts) * len(spans)}</tr>"
    yield "</thead><tbody>"
    for block in table.blocks:
        if block.title:
            yield f'<tr><th colspan="{1 + sum(spans)}">{escape(block.title)}</th></tr>'
        for row in block.rows:
            yield f"<tr><th>{escape(row.label)}</th>{''.join(map(_entry, row.entries, spans))}</tr>"
    yield "</tbody></table></div>"


def _entry(entry: Entry, span: int) -> str:
    cells = []
    for part in [*entry, *[""] * span][:span]:
        text = f"<mark>{escape(part)}</mark>" if isinstance(part, Marked) else escape(part)
        cells.append(f'<td class="part">{text}</td>' if isinstance(part, Parenthetical) else f"<td>{text}</td>")
    return "".join(cells)
