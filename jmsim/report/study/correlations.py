"""The correlations of a large covariance in a study's report: a short summary and matrices, in place of rows."""

from collections.abc import Callable, Sequence
from statistics import fmean

from jmsim.report.study.measures import LABELS, SHOWN, by_label, decimals_for, defined, on_scale, with_both_rates
from jmsim.report.study.records import grouped
from jmsim.report.writers.layout import Entry, Marked, Row, RowGroup, Table
from jmsim.report.writers.matrix import CorrelationMatrix, large_matrices
from jmsim.report.writers.numbers import number
from jmsim.study.measures.measures import REJECTIONS, Record
from jmsim.study.results.parameter_names import correlated_pairs

_IN_MATRICES = ("bias", "coverage")  # unless other measures are asked for
_MEAN: dict[str, Callable[[Sequence[float]], float]] = {"mean": fmean}
_MEAN_AND_RANGE = _MEAN | {"lowest": min, "highest": max}


def set_apart(records: Sequence[Record], every_row: bool) -> tuple[list[Record], list[Record]]:
    """The records that have rows of their own, and those of the correlations that are shown together."""
    series = grouped(() if every_row else records, _series)
    together = {
        (key, name) for key, group in series.items() for matrix in _matrices_of(group) for name in matrix.names.values()
    }
    apart = grouped(records, lambda record: (_series(record), record["parameter"]) in together)
    return apart.get(False, []), apart.get(True, [])


def count_in_words(correlations: Sequence[Record]) -> str:
    pairs = correlated_pairs(record["parameter"] for record in correlations)
    return f"{len(pairs):,} correlations of {len({e for pair in pairs.values() for e in pair})} random effects"


def summary_rows(correlations: Sequence[Record], methods: Sequence[str], shown: Sequence[str]) -> list[RowGroup]:
    """Each measure's mean over one cell's correlations, and the range of bias and coverage, by method."""
    if not correlations:
        return []
    decimals, rows = decimals_for(correlations), []
    for measure in defined(with_both_rates(shown, correlations), correlations):
        for label, records in by_label(measure, correlations).items():
            for word, statistic in (_MEAN_AND_RANGE if measure in _IN_MATRICES else _MEAN).items():
                figures = [statistic(values) if values else None for values in _by_method(records, methods, measure)]
                rows.append(Row(f"{label}, {word}", [(number(*on_scale(measure, x, decimals)),) for x in figures]))
    used = _by_method(correlations, methods, "used")
    rows.append(Row("Correlations", [(str(len(counts)),) for counts in used]))
    rows.append(Row("Used, fewest", [(str(min(counts, default="-")),) for counts in used]))
    return [RowGroup(f"{count_in_words(correlations)}; --parameter 'rho(*' gives each its own rows", rows)]


def matrices(
    correlations: Sequence[Record],
    shown: Sequence[str],
    cell: str = "",
    marked: Callable[[Record, str], bool] | None = None,
) -> list[Table]:
    """For each method of one cell, a matrix of each measure. With no truth there is no bias, so one of estimates."""

    def entry(record: Record, measure: str, decimals: int) -> Entry:
        text = number(*on_scale(measure, record.get(measure), decimals))
        return (Marked(text) if marked and marked(record, measure) else text,)

    tables, decimals = [], max(2, decimals_for(correlations) - 1)
    for method, records in grouped(correlations, lambda record: record["method"]).items():
        measures = shown
        if tuple(shown) == SHOWN:
            measures = _IN_MATRICES if any(record["bias"] is not None for record in records) else ("estimate",)
        for measure in (name for name in measures if any(record.get(name) is not None for record in records)):
            entries = {record["parameter"]: entry(record, measure, decimals) for record in records}
            title = LABELS[measure] + " (type I error where the true correlation is 0)" * (measure in REJECTIONS)
            caption = f"Correlations by {method}{f' ({cell})' if cell else ''}. Columns are numbered as the rows are."
            tables += [matrix.table(caption, title, entries) for matrix in _matrices_of(records)]
    return tables


def _series(record: Record) -> tuple[str | None, str]:
    """Methods, and cells, may differ in which effects they correlate."""
    return record.get("cell"), record["method"]


def _matrices_of(records: Sequence[Record]) -> list[CorrelationMatrix]:
    return large_matrices(correlated_pairs(record["parameter"] for record in records))


def _by_method(records: Sequence[Record], methods: Sequence[str], measure: str) -> list[list[float]]:
    return [[r[measure] for r in records if r["method"] == m and r.get(measure) is not None] for m in methods]
