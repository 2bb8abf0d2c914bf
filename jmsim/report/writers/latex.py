"""Reports in LaTeX, to be \\input by a document that loads booktabs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jmsim.report.writers.layout import Element, Entry, Heading, Items, Paragraph, Row, RowGroup, Table, one_line

# What the standard article class holds at \footnotesize: characters across, and rows down.
WIDTH, HEIGHT = 92, 46
FLOATS = 8  # LaTeX stops at 52 waiting tables, and older releases at 18.

GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau phi chi psi omega"
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # They would modify a preceding \\ or letter.
    | {unicodedata.lookup(f"GREEK SMALL LETTER {name}"): f"$\\{name}${{}}" for name in GREEK.split()}
    | {
        "\N{GREEK SMALL LETTER LAMDA}": r"$\lambda${}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
    }
)


def write(elements: Sequence[Element]) -> str:
    pieces, floats = [r"% Needs \usepackage{booktabs}"], 0
    for element in elements:
        match element:
            case Heading(text, level):
                pieces.append(f"\\{'sub' * level}section*{{{escape(text)}}}")
            case Paragraph(text, urgent):
                pieces.append(f"\\textbf{{{escape(text)}}}" if urgent else escape(text))
            case Items(texts):
                items = [f"\\item {escape(text)}" for text in texts]
                pieces.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
            case Table():
                for page in _pages(element):
                    if floats and floats % FLOATS == 0:
                        pieces.append(r"\clearpage")
                    pieces.append("\n".join(_lines(page)))
                    floats += 1
    return "\n\n".join(pieces) + "\n"


def escape(text: str) -> str:
    text = re.sub("-(?=-)", "-{}", one_line(text).translate(ESCAPES))
    return re.sub(r"(?<=[ =])-(?=\d)", "$-$", text)


def _pages(table: Table) -> Iterator[Table]:
    """Cut the table into pieces that each fit on a page, since a tabular cannot break."""
    caption = table.caption
    for panel in _with_powers(table).panels(WIDTH):
        pages: list[list[RowGroup]] = [[]]
        for block in (piece for whole in panel.blocks for piece in _pieces(whole)):
            if pages[-1] and sum(1.5 + len(b.rows) for b in [*pages[-1], block]) > HEIGHT:
                pages.append([])
            pages[-1].append(block)
        for blocks in pages:
            yield replace(panel, caption=caption, blocks=blocks)
            caption = f"{table.caption} (continued)".strip()


def _pieces(block: RowGroup) -> list[RowGroup]:
    """The block, cut if it alone is longer than a page, as a large matrix is."""
    starts = range(0, max(len(block.rows), 1), HEIGHT)
    return [RowGroup(block.title, block.rows[start : start + HEIGHT]) for start in starts]


def _with_powers(table: Table) -> Table:
    """Write 1e-7 as 1x10^-7, which also counts about as many characters as it takes room."""

    def row(old: Row) -> Row:
        return Row(old.label, [tuple(re.sub(r"(?<=\d)e", "x10^", part) for part in e) for e in old.entries])

    return replace(table, blocks=[RowGroup(block.title, list(map(row, block.rows))) for block in table.blocks])


def _lines(table: Table) -> Iterator[str]:
    alignment = ["r"] * len(table.parts) or ["r", "l"]
    span, columns = len(alignment), len(table.columns)

    def line(label: str, entries: Sequence[Entry]) -> str:
        parts = [_number(part) for entry in entries for part in [*entry, *[""] * span][:span]]
        return " & ".join([f"\\quad {escape(label)}", *parts]) + r" \\"

    yield from (r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}")
    yield f"\\caption{{{escape(table.caption)}}}\\smallskip"
    yield r"\begin{tabular}{l" + r"@{\ }".join(alignment) * columns + "}"
    yield r"\toprule"
    yield "".join(f" & \\multicolumn{{{span}}}{{c}}{{{escape(name)}}}" for name in table.columns) + r" \\"
    if table.parts:
        yield line("", [table.parts] * columns)
    for position, block in enumerate(table.blocks):
        yield r"\addlinespace" if position else r"\midrule"
        yield f"\\multicolumn{{{1 + span * columns}}}{{l}}{{{escape(block.title)}}} \\\\"
        yield from (line(row.label, row.entries) for row in block.rows)
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _number(text: str) -> str:
    """Set a number with a true minus sign and power of ten."""
    text = re.sub(r"x10\^(-?\d+)", r"{\\cdot}10^{\1}", text).replace("*", "^*")
    return f"${text}$" if re.search(r"\d|\*", text) else escape(text)
