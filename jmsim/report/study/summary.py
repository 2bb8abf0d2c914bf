"""Rows of a summary as a paper's table: methods side by side, the association first."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from jmsim.fitting.results.estimates import STATUSES
from jmsim.report.study.counts import CountLabel, failures, failures_last, replicate_counts
from jmsim.report.writers import csv, latex, markdown, text
from jmsim.report.writers.layout import Block, Element, Entry, Paragraph, Row, Table
from jmsim.report.writers.numbers import number, places, uncertainty
from jmsim.study.measures import common
from jmsim.study.measures.measures import COLUMNS, GAIN, PERCENTAGES, REJECTIONS, SHARES, Record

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
    "power_used": "Power % if usable",
    "mse": "MSE",
    "bias_eliminated_coverage": "Bias-eliminated coverage %",
    "bias_percent": "Bias %",
    "se_error_percent": "Error of model SE %",
    "median": "Median",
    "median_se": "Median SE",
    GAIN: "Precision gain %",
}
SHOWN = ("estimate", "bias", "se", "sample_se", "coverage")
TYPE_1_LABELS = {"power": "Type I error %", "power_used": "Type I error % if usable"}
ON_COMMON = (
    "The methods could use different replicates, so here they are compared on those that all of a parameter's "
    "methods could use."
)
REJECTION_RATES = (
    "Power is the share of all replicates run whose interval excludes the value under Against; a failed fit does "
    "not reject. It is the type I error when that value is true, and a test is valid only if the rate among usable "
    "fits is small enough too."
)
ASSOCIATION = re.compile(r"(.*)\.coef\..*\b(?:value|slope|area|random|effect)\(")


def render_summary(
    summary: pa.Table, level: float, format: str, shown: Sequence[str] = SHOWN, notes: Sequence[str] = ()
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
        for table in cell_tables(f"{cell}{': ' if cell else ''}{100 * level:g}% intervals.", rows, shown)
    ]
    return WRITERS[format]([*map(Paragraph, notes), *tables, *legend(records, shown)])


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
    return value, 1 if measure in PERCENTAGES else 2 * decimals - 2 if measure == "mse" else decimals


def measure_entry(record: Record, measure: str, decimals: int) -> Entry:
    """A measure and its Monte Carlo SE."""
    value, error = (on_scale(measure, record.get(name), decimals) for name in (measure, f"{measure}_mcse"))
    return number(*value), uncertainty(*error)


def defined(measures: Sequence[str], records: Sequence[Record]) -> list[str]:
    """The measures that some record has, or else the first."""
    return [name for name in measures if any(r.get(name) is not None for r in records)] or [measures[0]]


def with_both_rates(measures: Sequence[str], records: Sequence[Record]) -> list[str]:
    """Where failures make them differ, the rate of rejection among usable fits follows that among all."""
    differ = any(record["power"] != record["power_used"] and record["power_used"] is not None for record in records)
    paired = (REJECTIONS if differ and measure == "power" else (measure,) for measure in measures)
    return list(dict.fromkeys(measure for pair in paired for measure in pair))


def label_of(measure: str, record: Record) -> str:
    """Rejecting a value that is true is a type I error."""
    return TYPE_1_LABELS[measure] if measure in REJECTIONS and record["null_holds"] else LABELS[measure]


def by_label(measure: str, records: Sequence[Record]) -> dict[str, list[Record]]:
    """The records that have a measure, or else all of them, by what it is called for each."""
    having = [record for record in records if record.get(measure) is not None]
    return grouped(having or records, lambda record: label_of(measure, record))


def against_entry(record: Record) -> Entry:
    return ("-" if record["against"] is None else f"{record['against']:g}",)


def common_records(records: Sequence[Record]) -> list[Record]:
    """Those that have measures on common replicates, with these in place of their own."""
    return [
        {**record, **{name.removeprefix(common.PREFIX): record[name] for name in common.COLUMNS}}
        for record in records
        if record.get(f"{common.PREFIX}used") is not None
    ]


def common_measures(shown: Sequence[str]) -> list[str]:
    """Those to show on common replicates. The RMSE, which ranks the methods, joins the default ones."""
    measures = [*shown, "rmse"] if tuple(shown) == SHOWN else shown
    conditional = ("power_used" if measure == "power" else measure for measure in measures if measure != GAIN)
    return list(dict.fromkeys(conditional)) or ["sample_se"]


def cell_tables(caption: str, records: Sequence[Record], shown: Sequence[str] = SHOWN) -> list[Table]:
    """One cell's table, and then any on common replicates. It has one record for each method and parameter."""
    compared = common_records(records)
    return [_all_used(caption, records, shown), *([_on_common(compared, shown)] if compared else [])]


def _on_common(records: Sequence[Record], shown: Sequence[str]) -> Table:
    methods, blocks = list(grouped(records, lambda record: record["method"])), []
    for name, of_parameter in _by_parameter(records, methods).items():
        title, rows = _measure_rows(name, of_parameter, common_measures(shown))
        blocks.append(Block(title, [*rows, _row("Used", of_parameter, lambda record: (str(record["used"]),))]))
    return Table(ON_COMMON, methods, blocks)


def _by_parameter(records: Sequence[Record], methods: Iterable[str]) -> dict[str, list[Record | None]]:
    """Each parameter's record for each method, which is None if the method does not estimate it."""
    keyed = {(record["parameter"], record["method"]): record for record in records}
    return {name: [keyed.get((name, method)) for method in methods] for name in in_order(name for name, _ in keyed)}


def _all_used(caption: str, records: Sequence[Record], shown: Sequence[str]) -> Table:
    methods = grouped(records, lambda record: record["method"])
    totals = [replicate_counts(max(rows, key=lambda record: record["replicates"])) for rows in methods.values()]
    blocks = [
        _block(name, of_parameter, totals, shown) for name, of_parameter in _by_parameter(records, methods).items()
    ]
    labels = failures_last(label for total in totals for label in total)
    counts = [Row(label.text, [(str(total.get(label, 0)),) for total in totals]) for label in labels]
    return Table(caption, list(methods), [*blocks, Block("Replicates", counts)])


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
) -> Block:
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
    return Block(title, rows)
