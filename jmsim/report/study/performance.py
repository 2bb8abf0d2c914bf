"""A page's tables: failures, and performance with its shortcomings marked."""

from collections import Counter
from collections.abc import Callable, Sequence

from jmsim.fitting.results.estimates import STATUSES
from jmsim.report.study.correlations import count_in_words, matrices, summary_rows
from jmsim.report.study.counts import CountLabel, failures, failures_last, replicate_counts
from jmsim.report.study.measures import (
    ON_COMMON,
    against_entry,
    by_label,
    common_measures,
    common_records,
    decimals_for,
    defined,
    label_of,
    measure_entry,
)
from jmsim.report.study.records import grouped
from jmsim.report.study.view import View
from jmsim.report.writers.html import Facts, Folded, Part
from jmsim.report.writers.layout import Entry, Marked, Paragraph, Parenthetical, Row, RowGroup, Table
from jmsim.report.writers.numbers import number
from jmsim.study.measures.agreement import CRITICAL_Z
from jmsim.study.measures.measures import REJECTIONS, Record
from jmsim.study.measures.shortfalls import biased, overrejects, undercovers

MARKS = (
    "Monte Carlo SEs are in parentheses. A bias, a coverage below the nominal level or a type I error above it is "
    f"highlighted only when it is beyond Monte Carlo error: as unlikely by chance as {CRITICAL_Z} SEs, by a t or an "
    "exact binomial test. With few replicates, an unmarked number may still hide a real fault."
)


def failure_parts(view: View) -> list[Part]:
    """Each method's fits over all cells, and then the cells in which some failed."""
    series = grouped(view.records, lambda record: (record["cell"], record["method"]))
    fits = [max(records, key=lambda record: record["replicates"]) for records in series.values()]
    failed = [record for record in fits if failures(record)]
    run, lost = sum(r["replicates"] for r in fits), sum(sum(failures(r).values()) for r in fits)
    sentence = f"None of the {run:,} fits failed."
    if lost:
        sentence = f"Of {run:,} fits, {lost:,} failed ({lost / run:.2%}). "
        sentence += "They count as not rejecting, and the other measures leave them out."
    parts: list[Part] = [Paragraph(sentence), _counts({"": fits})]
    reasons = {reason for record in failed for reason in failures(record)}
    reasons |= {"boundary" for record in fits if record["boundary"]}
    if meanings := [(reason, STATUSES[reason]) for reason in sorted(reasons & set(STATUSES))]:
        parts.append(Facts(meanings))
    if failed and len(view.cells) > 1:
        failed.sort(key=lambda record: -sum(failures(record).values()) / record["replicates"])
        cells = grouped(failed, lambda record: view.names[record["cell"]])
        parts.append(Folded(f"Cells with failures, worst first ({len(cells):,})", [_counts(cells)]))
    return parts


def overview(view: View) -> list[Part]:
    """A table of the number of cells in which each method is biased, undercovers or rejects too often."""

    def entry(records: Sequence[Record], measure: str) -> Entry:
        scored = [record for record in records if record[measure] is not None]
        scored = [record for record in scored if measure not in REJECTIONS or record["null_holds"]]
        count = sum(_marked(view, record, measure) for record in scored)
        return ((Marked if count else str)(count), Parenthetical.of(f"of {len(scored)}")) if scored else ()

    def block(title: str, measure: str) -> RowGroup:
        rows = []
        for name, records in view.parameters.items():
            methods = grouped(records, lambda record: record["method"])
            rows.append(Row(name, [entry(methods.get(method, []), measure) for method in view.methods]))
        return RowGroup(title, [row for row in rows if any(row.entries)])

    blocks = [block("Cells with bias", "bias"), block("Cells with undercoverage", "coverage")]
    blocks.append(block("Cells with too many type I errors", "power"))
    table = Table("", view.methods, [block for block in blocks if block.rows])
    return [table] if table.blocks else []


def performance_table(
    view: View, records: Sequence[Record], measures: Sequence[str], title: Callable[[Record], str]
) -> Table:
    """A row for each record, in blocks under `title`."""
    measures = defined(measures, records)
    columns = [(measure, label) for measure in measures for label in by_label(measure, records)]
    tested = bool(set(measures) & set(REJECTIONS))
    groups = grouped(records, lambda record: record["parameter"])
    decimals = {name: decimals_for(group) for name, group in groups.items()}

    def row(record: Record) -> Row:
        places = decimals[record["parameter"]]
        entries: list[Entry] = [(number(record["truth"], places),)]
        entries += [against_entry(record)] * tested
        for measure, label in columns:
            value, error = measure_entry(record, measure, places)
            marked = Marked(value) if _marked(view, record, measure) else value
            entries.append((marked, error) if label_of(measure, record) == label else ())
        fewest = record["used_se"] or record["used"]  # A method that never gives an SE needs no remark.
        remark = Parenthetical.of(f"{fewest:,} with SE") if fewest < record["used"] else ""
        entries.append((f"{record['used']:,}", remark))
        return Row(record["method"], entries)

    blocks = [RowGroup(name, list(map(row, group))) for name, group in grouped(records, title).items()]
    return Table("", ["Truth", *["Against"] * tested, *(label for _, label in columns), "Used"], blocks)


def correlation_parts(view: View, correlations: Sequence[Record], shown: Sequence[str]) -> list[Part]:
    """For each cell, the summary of a large covariance's correlations, and their matrices."""
    parts: list[Part] = []
    for cell, records in grouped(correlations, lambda record: record["cell"]).items():
        methods = list(grouped(records, lambda record: record["method"]))
        tables = [Table("", methods, summary_rows(records, methods, shown))]
        if compared := common_records(records):
            tables.append(Table(ON_COMMON, methods, summary_rows(compared, methods, common_measures(shown))))
        tables += matrices(records, shown, marked=lambda record, measure: _marked(view, record, measure))
        where = f", in the cell {view.names[cell]}" if len(view.cells) > 1 else ""
        parts.append(Folded(count_in_words(records) + where, tables, len(view.cells) == 1))
    return parts


def _marked(view: View, record: Record, measure: str) -> bool:
    if measure in REJECTIONS:
        return overrejects(record, view.cells[record["cell"]].level)
    if measure == "coverage":
        return undercovers(record, view.cells[record["cell"]].level)
    return measure in ("bias", "bias_percent") and record[measure] is not None and biased(record)


def _counts(blocks: dict[str, list[Record]]) -> Table:
    """Each method's counts of replicates, summed over its records in each block."""
    totals: dict[str, dict[str, Counter[CountLabel]]] = {title: {} for title in blocks}
    for title, records in blocks.items():
        for record in records:
            totals[title].setdefault(record["method"], Counter()).update(replicate_counts(record))
    labels = failures_last(label for methods in totals.values() for counts in methods.values() for label in counts)

    def rows(methods: dict[str, Counter[CountLabel]]) -> list[Row]:
        return [Row(name, [(f"{counts[label]:,}",) for label in labels]) for name, counts in methods.items()]

    columns = [label.text for label in labels]
    return Table("", columns, [RowGroup(title, rows(methods)) for title, methods in totals.items()])
