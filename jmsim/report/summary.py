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
from jmsim.study.measures import COLUMNS, GAIN
from jmsim.study.paired import LEFT_OUT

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
    "mse": "MSE",
    "bias_eliminated_coverage": "Bias-eliminated coverage %",
    "bias_percent": "Bias %",
    "se_error_percent": "Error of model SE %",
    "median": "Median",
    "median_se": "Median SE",
    GAIN: "Precision gain %",
}
SHOWN = ("estimate", "bias", "se", "sample_se", "coverage")
SHARES = ("coverage", "bias_eliminated_coverage", "power")
ASSOCIATION = re.compile(r"(.*)\.coef\..*\b(?:value|slope|area|random|effect)\(")


def render_summary(
    summary: pa.Table, level: float, format: str, shown: Sequence[str] = SHOWN, notes: Sequence[str] = ()
) -> str:
    """Report a summary that belongs to no stored study: a table for each value of its other keys."""
    if format == "csv":
        return csv.write(summary.column_names, summary.to_pylist())
    keys = [
        name for name in summary.column_names if name not in (*COLUMNS, GAIN, f"{GAIN}_mcse", "method", "parameter")
    ]
    records = [{"parameter": "Parameter"} | record for record in summary.to_pylist()]
    cells = grouped(records, lambda record: describe({key: record[key] for key in keys}))
    tables = [
        summary_table(f"{cell}{': ' if cell else ''}{100 * level:g}% intervals.", rows, shown)
        for cell, rows in cells.items()
    ]
    return WRITERS[format]([*map(Paragraph, notes), *tables, *legend(records)])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as `--set` takes them."""
    return ", ".join(f"{path}={typed(value)}" for path, value in settings.items())


def typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
    if measure in SHARES and value is not None:
        return 100 * value, 1
    return value, 1 if measure.endswith("_percent") else 2 * decimals - 2 if measure == "mse" else decimals


def measure_entry(record: Record, measure: str, decimals: int) -> Entry:
    """A measure and its Monte Carlo SE."""
    value, error = (on_scale(measure, record.get(name), decimals) for name in (measure, f"{measure}_mcse"))
    return number(*value), uncertainty(*error)


def defined(measures: Sequence[str], records: Sequence[Record]) -> list[str]:
    """The measures that some record has, or else the first."""
    return [name for name in measures if any(r.get(name) is not None for r in records)] or [measures[0]]


def summary_table(caption: str, records: Sequence[Record], shown: Sequence[str] = SHOWN) -> Table:
    """The table of one cell, which has one record for each method and parameter."""
    methods = grouped(records, lambda record: record["method"])
    totals = [replicate_counts(max(rows, key=lambda record: record["replicates"])) for rows in methods.values()]
    parameters = grouped(records, lambda record: record["parameter"])
    blocks = []
    for name in in_order(parameters):
        found = {record["method"]: record for record in parameters[name]}
        blocks.append(_block(name, [found.get(method) for method in methods], totals, shown))
    labels = sorted({label: None for total in totals for label in total}, key=lambda s: s.startswith("Failed"))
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
    reasons = sorted({reason for record in records for reason in failures(record)} & set(STATUSES))
    sentences += [f"{reason}: {STATUSES[reason]}." for reason in reasons]
    return [Paragraph(" ".join(sentences))]


def _block(
    name: str, records: Sequence[Record | None], totals: Sequence[Mapping[str, int]], shown: Sequence[str]
) -> Block:
    """One parameter's rows; a method that does not estimate it has no record."""
    present = [record for record in records if record]
    decimals = decimals_for(present)

    def row(label: str, entry: Callable[[Record], Entry]) -> Row:
        return Row(label, [entry(record) if record else () for record in records])

    def measure(key: str) -> Row:
        return row(LABELS[key], lambda record: measure_entry(record, key, decimals))

    def count(label: str) -> Row:
        return row(label, lambda record: (str(replicate_counts(record).get(label, 0)),))

    rows = list(map(measure, defined(shown, present)))
    if len(truths := {record["truth"] for record in present}) > 1:
        rows.insert(0, row("Truth", lambda record: (number(record["truth"], decimals),)))
    elif (truth := truths.pop()) is None:
        name = f"{name} (no true value)"
    else:
        name = f"{name} = {truth:.6g}"
    # Denominators are repeated here only where they are not those at the foot of the table.
    pairs = [(replicate_counts(record), total) for record, total in zip(records, totals, strict=True) if record]
    unusual = {label: None for own, total in pairs for label in own | dict(total) if own.get(label) != total.get(label)}
    rows += map(count, unusual)
    if any(record["used_se"] != record["used"] for record in present):
        rows.append(row("With an SE", lambda record: (str(record["used_se"]),)))
    if any(record["used_interval"] != record["used_se"] for record in present):
        rows.append(row("With limits", lambda record: (str(record["used_interval"]),)))
    return Block(name, rows)


def replicate_counts(record: Record) -> dict[str, int]:
    counts = {"Run": record["replicates"], "Used": record["used"]}
    if record["boundary"]:
        counts["On the boundary"] = record["boundary"]
    if left_out := _reasons(record).get(LEFT_OUT):
        counts["Left out by --common"] = left_out
    return counts | {f"Failed: {reason}": count for reason, count in failures(record).items()}


def failures(record: Record) -> dict[str, int]:
    return {reason: count for reason, count in _reasons(record).items() if reason != LEFT_OUT}


def _reasons(record: Record) -> dict[str, int]:
    return {reason: int(n) for reason, n in re.findall(r"(?s)(.+?): (\d+)(?:, |$)", record["failures"])}
