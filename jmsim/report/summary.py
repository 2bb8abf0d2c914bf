"""Rows of a summary as a paper's table: methods side by side, the association first."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from jmsim.methods.estimates import STATUSES
from jmsim.report import csv, latex, markdown, text
from jmsim.report.layout import Block, Element, Entry, Paragraph, Row, Table
from jmsim.report.numbers import number, places, uncertainty
from jmsim.study.measures import COLUMNS

Record = Mapping[str, Any]  # a row of a summary
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

WRITERS = {"text": text.write, "markdown": markdown.write, "latex": latex.write}
LABELS = {
    "estimate": "Estimate",
    "bias": "Bias",
    "se": "SE",
    "sample_se": "Sample SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "coverage": "Coverage %",
    "power": "Power %",
}
SHOWN = ("estimate", "bias", "se", "sample_se", "coverage")
SHARES = ("coverage", "power")
ASSOCIATION = re.compile(r"(.*)\.coef\..*\b(?:value|slope|area)\(")


def render_summary(summary: pa.Table, level: float, format: str) -> str:
    """Report a summary that belongs to no stored study: a table for each value of its other keys."""
    if format == "csv":
        return csv.write(summary.column_names, summary.to_pylist())
    keys = [name for name in summary.column_names if name not in (*COLUMNS, "method", "parameter")]
    records = [{"parameter": "Parameter"} | record for record in summary.to_pylist()]
    cells = grouped(records, lambda record: describe({key: record[key] for key in keys}))
    tables = [
        summary_table(f"{cell}{': ' if cell else ''}{100 * level:g}% intervals.", rows)
        for cell, rows in cells.items()
    ]
    return WRITERS[format]([*tables, *legend(records)])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as `--set` takes them."""
    return ", ".join(
        f"{path}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for path, value in settings.items()
    )


def in_order(parameters: Iterable[str]) -> list[str]:
    """Associations, then the other parameters of their events, then the rest."""
    matches = {name: ASSOCIATION.match(name) for name in parameters}
    events = tuple(f"{match[1]}." for match in matches.values() if match)
    return sorted(matches, key=lambda name: (not matches[name], not name.startswith(events)))


def decimals_for(records: Sequence[Record]) -> int:
    """One parameter's decimal places, set by how much its estimates vary."""
    return places(record["sample_se"] or record["se"] or record["estimate"] for record in records)


def on_scale(measure: str, value: float | None, decimals: int) -> tuple[float | None, int]:
    """A measure as it is printed, and its decimal places: shares are percentages."""
    return (100 * value, 1) if measure in SHARES and value is not None else (value, decimals)


def summary_table(caption: str, records: Sequence[Record]) -> Table:
    """The table of one cell, which has one record for each method and parameter."""
    methods = grouped(records, lambda record: record["method"])
    totals = [_counts(max(rows, key=lambda record: record["replicates"])) for rows in methods.values()]
    parameters = grouped(records, lambda record: record["parameter"])
    blocks = []
    for name in in_order(parameters):
        found = {record["method"]: record for record in parameters[name]}
        blocks.append(_block(name, [found.get(method) for method in methods], totals))
    labels = sorted(
        {label: None for total in totals for label in total}, key=lambda s: s.startswith("Failed")
    )
    counts = [Row(label, [(str(total.get(label, 0)),) for total in totals]) for label in labels]
    return Table(caption, list(methods), [*blocks, Block("Replicates", counts)])


def legend(records: Sequence[Record]) -> list[Element]:
    if not records:
        return []
    sentences = [
        "Monte Carlo SEs are in parentheses. Estimate and SE are means over the replicates used;",
        "Sample SE is the SD of the estimates.",
    ]
    if any(record["boundary"] for record in records):
        sentences.append(f"On the boundary: {STATUSES['boundary']}.")
    reasons = sorted({reason for record in records for reason in _failures(record)} & set(STATUSES))
    sentences += [f"{reason}: {STATUSES[reason]}." for reason in reasons]
    return [Paragraph(" ".join(sentences))]


def _block(name: str, records: Sequence[Record | None], totals: Sequence[Mapping[str, int]]) -> Block:
    """One parameter's rows; a method that does not estimate it has no record."""
    present = [record for record in records if record]
    decimals = decimals_for(present)

    def row(label: str, entry: Callable[[Record], Entry]) -> Row:
        return Row(label, [entry(record) if record else () for record in records])

    def measure(key: str) -> Row:
        def entry(record: Record) -> Entry:
            value, error = (on_scale(key, record[column], decimals) for column in (key, f"{key}_mcse"))
            return number(*value), uncertainty(*error)

        return row(LABELS[key], entry)

    def count(label: str) -> Row:
        return row(label, lambda record: (str(_counts(record).get(label, 0)),))

    rows = [measure(key) for key in SHOWN if key == "estimate" or any(r[key] is not None for r in present)]
    if len(truths := {record["truth"] for record in present}) > 1:
        rows.insert(0, row("Truth", lambda record: (number(record["truth"], decimals),)))
    elif (truth := truths.pop()) is None:
        name = f"{name} (no true value)"
    else:
        name = f"{name} = {truth:.6g}"
    # Denominators are repeated here only where they are not those at the foot of the table.
    pairs = [(_counts(record), total) for record, total in zip(records, totals, strict=True) if record]
    unusual = {
        label: None
        for own, total in pairs
        for label in own | dict(total)
        if own.get(label) != total.get(label)
    }
    rows += map(count, unusual)
    if any(record["used_se"] != record["used"] for record in present):
        rows.append(row("With an SE", lambda record: (str(record["used_se"]),)))
    if any(record["used_interval"] != record["used_se"] for record in present):
        rows.append(row("With limits", lambda record: (str(record["used_interval"]),)))
    return Block(name, rows)


def _counts(record: Record) -> dict[str, int]:
    counts = {"Run": record["replicates"], "Used": record["used"]}
    if record["boundary"]:
        counts["On the boundary"] = record["boundary"]
    return counts | {f"Failed: {reason}": count for reason, count in _failures(record).items()}


def _failures(record: Record) -> dict[str, int]:
    return {reason: int(n) for reason, n in re.findall(r"(?s)(.+?): (\d+)(?:, |$)", record["failures"])}
