"""A plain table of text."""

from collections.abc import Sequence

from tabulate import tabulate

from jmsim.report.writers.layout import one_line


def grid(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(one_line, row)) for row in rows]
    alignment = ["left", *["right"] * (len(headers) - 1)]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignment) + "\n"
