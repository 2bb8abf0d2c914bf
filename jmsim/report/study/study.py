"""The report of stored studies."""

from collections.abc import Sequence

from jmsim.report.study.measures import SHOWN
from jmsim.report.study.records import describe, grouped
from jmsim.report.study.summary import WRITERS, cell_tables, legend
from jmsim.report.writers import csv
from jmsim.report.writers.layout import Element, Heading, Paragraph
from jmsim.study.measures.measures import Record
from jmsim.study.results.results import Results


def render(results: Sequence[Results], format: str, shown: Sequence[str] = SHOWN, every_row: bool = False) -> str:
    """The studies' tables, where `format` is text, markdown, latex or csv. `every_row` is as for `cell_tables`."""
    if format == "csv":
        return _tidy(results)
    elements, records = warnings(results), []
    for study in results:
        rows = study.summary.to_pylist()
        elements += _study(study, rows, shown, every_row)
        records += rows
    return WRITERS[format](elements + legend(records, shown))


def warnings(results: Sequence[Results]) -> list[Element]:
    """The paragraphs that come first when a study is unfinished or out of date."""
    return [Paragraph(warning, urgent=True) for study in results for warning in study.warnings]


def _common_notes(study: Results, cells: Sequence[str]) -> list[str]:
    """The notes that these cells all have."""
    lists = [study.cells[cell].notes for cell in cells]
    return [note for first in lists[:1] for note in first if all(note in other for other in lists)]


def _study(study: Results, records: Sequence[Record], shown: Sequence[str], every_row: bool) -> list[Element]:
    cells = grouped(records, lambda record: record["cell"])
    common = _common_notes(study, list(cells))
    elements: list[Element] = [Heading(study.name), *map(Paragraph, common)]
    for cell, rows in cells.items():
        info = study.cells[cell]
        name = ", ".join(filter(None, [study.name, describe(info.settings)]))
        caption = f"{name}: {max(row['replicates'] for row in rows):,} replicates"
        if info.censored is not None:
            caption += f", {info.censored:.1%} censored"
        caption += f", {100 * info.level:g}% intervals"
        notes = [note for note in info.notes if note not in common]
        elements += cell_tables(" ".join([f"{caption}.", *notes]), rows, shown, every_row, name)
    return elements


def _tidy(results: Sequence[Results]) -> str:
    """The summaries one below another. What a report says of a cell is in three more columns."""
    columns, rows = ["scenario", "cell", *(name for study in results for name in study.settings)], []
    for study in results:
        columns += study.summary.column_names
        for record in study.summary.to_pylist():
            info = study.cells[record["cell"]]
            rows.append(record | {"planned": info.replicates, "censored": info.censored, "notes": " ".join(info.notes)})
    return csv.write([*dict.fromkeys(columns), "planned", "censored", "notes"], rows)
