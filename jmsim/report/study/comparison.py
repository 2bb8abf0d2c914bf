"""The report of a study's results beside a paper's."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from jmsim.report.study.matching import RowComparison, compare, ignored_settings
from jmsim.report.study.measures import LABELS, by_label, decimals_for, on_scale
from jmsim.report.study.published import PublishedRow
from jmsim.report.study.records import describe, grouped
from jmsim.report.study.study import warnings
from jmsim.report.study.summary import WRITERS
from jmsim.report.writers import csv, html
from jmsim.report.writers.layout import Element, Entry, Heading, Items, Paragraph, Row, RowGroup, Table
from jmsim.report.writers.numbers import number
from jmsim.study.measures.agreement import CRITICAL_Z, Difference
from jmsim.study.results.results import Results
from jmsim.study.store import spans

TITLE = "Comparison with published results"


def render_comparison(results: Sequence[Results], published: Sequence[PublishedRow], format: str) -> str:
    comparisons = compare(results, published)
    if format == "csv":
        rows = [row for comparison in comparisons for row in _tidy(comparison)]
        return csv.write(list(rows[0]), rows)
    matched = [comparison for comparison in comparisons if not comparison.unmatched]
    cells = {comparison.record["cell"] for comparison in matched}
    notes = {
        note: None for study in results for cell in study.cells if cell in cells for note in study.cells[cell].notes
    }
    tables = grouped(matched, lambda c: (c.published.printed["table"], c.record["scenario"], c.record["cell"]))
    elements: list[Element] = [
        *warnings(results),
        *([] if format == "html" else [Heading(TITLE)]),
        Paragraph(_overview(comparisons)),
        *_tally(comparisons),
        *(
            Paragraph(f"Every cell of {study.name} was given {describe(shared)}, which matching ignores.")
            for study in results
            if cells & study.cells.keys() and (shared := ignored_settings(study, published))
        ),
        *map(Paragraph, notes),
        *map(_table, tables.values()),
        *_unmatched(comparisons),
    ]
    return html.write(elements, TITLE) if format == "html" else WRITERS[format](elements)


def _overview(comparisons: Sequence[RowComparison]) -> str:
    differences = [d for comparison in comparisons for d in comparison.differences.values()]
    tested = [difference for difference in differences if difference.z is not None]
    matched = sum(not comparison.unmatched for comparison in comparisons)
    text = f"{matched} of {len(comparisons)} published rows are matched."
    if tested:
        text += (
            f" Of {len(tested)} numbers compared, {sum(not d.disagrees for d in tested)} agree to within"
            f" {CRITICAL_Z} Monte Carlo SEs; the others are starred. z is ours less the nearest value that rounds to"
            " theirs, over the Monte Carlo SE of that difference."
        )
    if len(tested) < len(differences):
        text += f" For {len(differences) - len(tested)} more we have no value, or no Monte Carlo SE."
    return text


def _tally(comparisons: Sequence[RowComparison]) -> list[Element]:
    """The counts for each design, and for each of its tables."""

    def row(label: str, members: Sequence[RowComparison]) -> Row:
        tested = [d for comparison in members for d in comparison.differences.values() if d.z is not None]
        counts = (
            len(members),
            sum(not c.unmatched for c in members),
            len(tested),
            sum(not d.disagrees for d in tested),
        )
        return Row(label, [(str(count),) for count in counts])

    blocks = []
    for design, members in grouped(comparisons, lambda c: c.published.printed["design"]).items():
        tables = grouped(members, lambda c: c.published.printed["table"])
        rows = [row(f"Table {name}", part) for name, part in tables.items() if name and len(tables) > 1]
        blocks.append(RowGroup(design or "No design named", [*rows, row("All", members)]))
    table = Table("Agreement by design.", ["Rows", "Matched", "Numbers compared", "Agree"], blocks)
    return [table] if len(table.rows) > 1 else []


def _table(comparisons: Sequence[RowComparison]) -> Table:
    """One published table's rows for one cell."""
    first = comparisons[0].published.printed
    measures = [name for name in LABELS if any(name in c.differences for c in comparisons)] or ["estimate"]
    blocks = []
    for (printed, name), rows in grouped(comparisons, lambda c: _names(c, "parameter")).items():
        decimals, truth = _decimals(rows), rows[0].record["truth"]
        title = (name if name == printed else f"{printed}: {name}") + ("" if truth is None else f" = {truth:.6g}")
        blocks.append(RowGroup(title, [_row(row, measures, decimals) for row in rows]))
    where = ", ".join(filter(None, [first["table"] and f"Table {first['table']}", first["design"], first["setting"]]))
    here, there = _span([c.record["used"] for c in comparisons]), _span([c.published.replicates for c in comparisons])
    renamed = [pair for pair in grouped(comparisons, lambda c: _names(c, "method")) if pair[0] != pair[1]]
    caption = f"{where or comparisons[0].record['scenario']}: {here} replicates used here, {there} there."
    caption += "".join(f" Their {printed} is our {name}." for printed, name in renamed)
    labels = [" or ".join(by_label(name, [c.record for c in comparisons])) for name in measures]
    return Table(caption, labels, blocks, parts=("ours", "theirs", "z "))


def _decimals(rows: Sequence[RowComparison]) -> int:
    """The decimal places to show: few more than the paper prints, since added zeros would pass for its precision."""
    printed = (Decimal(repr(x)).as_tuple().exponent for row in rows for x in row.published.numbers.values())
    return min(decimals_for([row.record for row in rows]), max([3, *(-int(exponent) for exponent in printed)]))


def _names(comparison: RowComparison, kind: str) -> tuple[str, str]:
    return comparison.published.printed[kind], comparison.record[kind]


def _span(counts: Sequence[int]) -> str:
    return f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")


def _row(comparison: RowComparison, measures: Sequence[str], decimals: int) -> Row:
    def entry(measure: str) -> Entry:
        if (difference := comparison.differences.get(measure)) is None:
            return ()
        simulated, published = (
            number(*on_scale(measure, x, decimals)) for x in (difference.simulated, difference.published)
        )
        return simulated, published, number(difference.z, 1) + ("*" if difference.disagrees else " ")

    return Row(comparison.record["method"], [entry(measure) for measure in measures])


def _unmatched(comparisons: Sequence[RowComparison]) -> list[Element]:
    reasons = grouped(comparisons, lambda comparison: comparison.unmatched)
    items = [f"{_lines(members)}: {reason}" for reason, members in reasons.items() if reason]
    remedy = "Where the paper's names are not the study's, translate them with --names."
    return [Heading("Published rows with no match", 2), Paragraph(remedy), Items(items)] if items else []


def _lines(comparisons: Sequence[RowComparison]) -> str:
    """Where these rows are in the published table."""
    rows = [comparison.published for comparison in comparisons]
    if len(rows) == 1:
        return f"Line {rows[0].line} ({', '.join(filter(None, rows[0].printed.values()))})"
    runs = spans.union(range(row.line, row.line + 1) for row in rows)
    lines = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"Lines {lines} ({len(rows):,} rows)"


def _tidy(comparison: RowComparison) -> Iterator[dict[str, Any]]:
    """A row for each published number, and at least one for each published row."""
    published = comparison.published
    counterpart = {
        f"our_{name}": comparison.record.get(name) for name in ("scenario", "cell", "parameter", "method", "used")
    }
    for measure in [name for name in LABELS if name in published.numbers] or ["estimate"]:
        alone = Difference(None, None, published.numbers.get(measure), None)
        difference = comparison.differences.get(measure, alone)
        yield {
            **published.printed,
            "replicates": published.replicates,
            **counterpart,
            "measure": measure,
            "ours": difference.simulated,
            "ours_mcse": difference.simulated_mcse,
            "theirs": difference.published,
            "theirs_mcse": difference.published_mcse,
            "rounding": difference.rounding,
            "z": difference.z,
            "unmatched": comparison.unmatched,
        }
