"""Rows of a summary as a paper's table: methods side by side, the association first."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import pyarrow as pa

from jmsim.fitting.results.estimates import STATUSES
from jmsim.report.study.correlations import matrices, set_apart, summary_rows
from jmsim.report.study.counts import CountLabel, failures, failures_last, replicate_counts
from jmsim.report.study.measures import (
    ON_COMMON,
    REJECTION_RATES,
    SHOWN,
    against_entry,
    by_label,
    common_measures,
    common_records,
    decimals_for,
    defined,
    measure_entry,
    with_both_rates,
)
from jmsim.report.study.ordering import in_order
from jmsim.report.study.records import describe, grouped
from jmsim.report.writers import csv, latex, markdown, text
from jmsim.report.writers.layout import Element, Entry, Paragraph, Row, RowGroup, Table
from jmsim.report.writers.numbers import number
from jmsim.study.measures import common
from jmsim.study.measures.measures import COLUMNS, GAIN, REJECTIONS, Record

WRITERS = {"text": text.write, "markdown": markdown.write, "latex": latex.write}


def render_summary(
    summary: pa.Table,
    level: float,
    format: str,
    shown: Sequence[str] = SHOWN,
    notes: Sequence[str] = (),
    every_row: bool = False,
) -> str:
    """Report a summary that belongs to no stored study: a table for each value of its other keys."""
    if format == "csv":
        return csv.write(summary.column_names, summary.to_pylist())
    measured = (*COLUMNS, *common.COLUMNS, GAIN, f"{GAIN}_mcse", "method", "parameter")
    keys = [name for name in summary.column_names if name not in measured]
    records = [{"parameter": "Parameter"} | record for record in summary.to_pylist()]
    cells = grouped(records, lambda record: describe({key: record[key] for key in keys}))
    tables = [
        table
        for cell, rows in cells.items()
        for table in cell_tables(
            f"{cell}{': ' if cell else ''}{100 * level:g}% intervals.", rows, shown, every_row, cell
        )
    ]
    return WRITERS[format]([*map(Paragraph, notes), *tables, *legend(records, shown)])


def cell_tables(
    caption: str, records: Sequence[Record], shown: Sequence[str] = SHOWN, every_row: bool = False, cell: str = ""
) -> list[Table]:
    """One cell's table, and then any on common replicates. It has one record for each method and parameter.

    The correlations of a large covariance are summarised, and follow as matrices, unless `every_row` is asked for.
    `cell` names the cell in their captions.
    """
    tables = [_all_used(caption, records, shown, every_row)]
    if compared := common_records(records):
        tables.append(_on_common(compared, shown, every_row))
    return tables + matrices(set_apart(records, every_row)[1], shown, cell)


def _on_common(records: Sequence[Record], shown: Sequence[str], every_row: bool) -> Table:
    methods, blocks = list(grouped(records, lambda record: record["method"])), []
    in_rows, correlations = set_apart(records, every_row)
    for name, of_parameter in _by_parameter(in_rows, methods).items():
        title, rows = _measure_rows(name, of_parameter, common_measures(shown))
        blocks.append(RowGroup(title, [*rows, _row("Used", of_parameter, lambda record: (str(record["used"]),))]))
    return Table(ON_COMMON, methods, blocks + summary_rows(correlations, methods, common_measures(shown)))


def _by_parameter(records: Sequence[Record], methods: Iterable[str]) -> dict[str, list[Record | None]]:
    """Each parameter's record for each method, which is None if the method does not estimate it."""
    keyed = {(record["parameter"], record["method"]): record for record in records}
    return {name: [keyed.get((name, method)) for method in methods] for name in in_order(name for name, _ in keyed)}


def _all_used(caption: str, records: Sequence[Record], shown: Sequence[str], every_row: bool) -> Table:
    in_rows, correlations = set_apart(records, every_row)
    methods = grouped(records, lambda record: record["method"])
    totals = [replicate_counts(max(rows, key=lambda record: record["replicates"])) for rows in methods.values()]
    blocks = [
        _block(name, of_parameter, totals, shown) for name, of_parameter in _by_parameter(in_rows, methods).items()
    ]
    blocks += summary_rows(correlations, list(methods), shown)
    labels = failures_last(label for total in totals for label in total)
    counts = [Row(label.text, [(str(total.get(label, 0)),) for total in totals]) for label in labels]
    return Table(caption, list(methods), [*blocks, RowGroup("Replicates", counts)])


def legend(records: Sequence[Record], shown: Sequence[str]) -> list[Element]:
    if not records:
        return []
    sentences = [
        "Monte Carlo SEs are in parentheses. Estimate and SE are means over the replicates used;",
        "Sample SE is the SD of the estimates.",
    ]
    if set(shown) & set(REJECTIONS):
        sentences.append(REJECTION_RATES)
    if any(record["boundary"] for record in records):
        sentences.append(f"On the boundary: {STATUSES['boundary']}.")
    reasons = sorted({reason for record in records for reason in failures(record)} & set(STATUSES))
    sentences += [f"{reason}: {STATUSES[reason]}." for reason in reasons]
    return [Paragraph(" ".join(sentences))]


def _row(label: str, records: Sequence[Record | None], entry: Callable[[Record], Entry]) -> Row:
    return Row(label, [entry(record) if record else () for record in records])


def _measure_rows(name: str, records: Sequence[Record | None], measures: Sequence[str]) -> tuple[str, list[Row]]:
    """One parameter's title, and its rows of measures."""
    present = [record for record in records if record]
    decimals, measures, rows = decimals_for(present), defined(measures, present), []
    for measure in measures:
        labels = by_label(measure, present)
        for label, labelled in labels.items():
            entries = [
                measure_entry(r, measure, decimals) if r and (len(labels) == 1 or r in labelled) else ()
                for r in records
            ]
            rows.append(Row(label, entries))
    if set(measures) & set(REJECTIONS):
        rows.append(_row("Against", records, against_entry))
    if len(truths := {record["truth"] for record in present}) > 1:
        return name, [_row("Truth", records, lambda record: (number(record["truth"], decimals),)), *rows]
    return (f"{name} (no true value)" if (truth := truths.pop()) is None else f"{name} = {truth:.6g}"), rows


def _block(
    name: str, records: Sequence[Record | None], totals: Sequence[Mapping[CountLabel, int]], shown: Sequence[str]
) -> RowGroup:
    """One parameter's measures, and their denominators."""
    present = [record for record in records if record]
    title, rows = _measure_rows(name, records, with_both_rates(shown, present))

    def count(label: CountLabel) -> Row:
        return _row(label.text, records, lambda record: (str(replicate_counts(record).get(label, 0)),))

    # Denominators are repeated here only where they are not those at the foot of the table.
    pairs = [(replicate_counts(record), total) for record, total in zip(records, totals, strict=True) if record]
    unusual = {
        label: None
        for counts, total in pairs
        for label in counts | dict(total)
        if counts.get(label) != total.get(label)
    }
    rows += map(count, unusual)
    if any(record["used_se"] != record["used"] for record in present):
        rows.append(_row("With an SE", records, lambda record: (str(record["used_se"]),)))
    if any(record["used_interval"] != record["used_se"] for record in present):
        rows.append(_row("With limits", records, lambda record: (str(record["used_interval"]),)))
    return RowGroup(title, rows)
