"""A user's measurements and subjects, in one table or two, as a batch of one data set."""

from dataclasses import replace
from typing import Any

from jmsim.data.batch import Batch, FollowUp
from jmsim.data.covariates import Covariates
from jmsim.data.io.files import open_table
from jmsim.data.io.header import HeaderSearch
from jmsim.data.io.spreadsheets import check_cells
from jmsim.data.reading.clusters import ClusterReader
from jmsim.data.reading.covariates import changing_covariates, read_covariate, require_first_values
from jmsim.data.reading.events import read_events
from jmsim.data.reading.filters import kept_rows, refuse_mixed_parameters, take
from jmsim.data.reading.join import read_joined
from jmsim.data.reading.layout import PARAMETER, Layout, Reading
from jmsim.data.reading.markers import MarkerReader
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.subjects import row_numbers
from jmsim.data.reading.unnamed import refuse_repeated_subjects
from jmsim.errors import InputError


def read_table(source: Any, layout: Layout, encoding: str | None = None, subjects: Any = None) -> tuple[Batch, Reading]:
    """`source` has a row for each visit or interval, and `subjects` one for each subject. Each is a path or a table."""
    rows = _read_alone(source, layout, encoding) if subjects is None else _read_two(source, subjects, layout, encoding)
    require_first_values(rows)
    events, entry = read_events(rows)
    labels, reading = _read_covariates(rows, events), rows.reading
    reading.ids, reading.subjects = rows.subjects.ids, len(rows.subjects)
    readers = [MarkerReader(name, rows, next(iter(events.values()), None)) for name in layout.markers]
    markers = {reader.name: reader.read() for reader in readers}
    truncated, levels = all(reader.truncated for reader in readers), reading.levels | labels
    return Batch(1, reading.subjects, markers, events, rows.covariates, levels, truncated, entry), reading


def _read_alone(source: Any, layout: Layout, encoding: str | None) -> Rows:
    table = open_table(source, HeaderSearch(layout.wanted(), layout.names), encoding)
    layout, reading = _without_subjects(layout).with_columns(table.name_of, table.name_of), Reading(table.origin)
    optional = [*layout.optional, *[PARAMETER] * bool(layout.markers)]
    if not (columns := table.read(layout.wanted(), optional, layout.id, layout.remedies)):
        raise InputError(f"{table.origin} has no column '{layout.id}'; add one that names the subjects")
    named = layout
    # A column `id` that names the clusters does not name their members.
    if layout.anonymous and (layout.id not in columns or (layout.cluster and layout.cluster.name == layout.id)):
        columns, layout = columns | {"": row_numbers(next(iter(columns.values())))}, replace(layout, id="")
    columns = take(columns, kept_rows(layout.filters, columns, layout, reading))
    check_cells([column for name, column in columns.items() if name])
    refuse_mixed_parameters(columns, {PARAMETER}.difference(*(c.test.names for c in layout.keep)), layout)
    rows = Rows(columns, {name: columns[name] for name in layout.follow_up if name in columns}, layout, reading)
    if not layout.id:
        refuse_repeated_subjects(table, {name: column for name, column in rows.columns.items() if name}, named)
    return rows


def _read_two(source: Any, subjects: Any, layout: Layout, encoding: str | None) -> Rows:
    layout = replace(layout, id_named=True)
    first = open_table(source, HeaderSearch([layout.id, *layout.only_per_visit], layout.names), encoding)
    second = open_table(subjects, HeaderSearch([layout.id], layout.names), encoding, "the table of subjects")
    reading = Reading(f"{first.origin} with {second.origin}")
    layout = layout.with_columns(first.name_of, lambda text: second.name_of(text) or first.name_of(text))
    if not layout.outcomes:  # A table of covariates alone has no rows of outcomes to choose among.
        usable = (c for c in layout.keep if c.table != "subjects" or all(map(second.name_of, c.test.names)))
        layout = replace(layout, keep=tuple(usable))
    columns, follow_up, layout = read_joined(first, second, layout, reading)
    kept = kept_rows(layout.filters, columns, layout, reading)
    return Rows(take(columns, kept), take(follow_up, kept), layout, reading)


def _without_subjects(layout: Layout) -> Layout:
    """The layout without filters on a table of subjects. Prediction needs no outcomes, so may lack that table."""
    keep = tuple(condition for condition in layout.keep if condition.table != "subjects")
    if layout.outcomes and len(keep) < len(layout.keep):
        problem = "there is no table of subjects to filter; give one with --subjects"
        raise InputError(problem, ("data", "keep", "subjects"))
    return replace(layout, keep=keep)


def _read_covariates(rows: Rows, events: dict[str, FollowUp]) -> dict[str, tuple[str, ...]]:
    """Fill in `rows.covariates`, and return the clusters' labels."""
    clusters, changing = rows.layout.cluster and ClusterReader(rows.layout.cluster, rows), changing_covariates(rows)
    if clusters:
        rows.covariates |= Covariates(clusters.read(events))
    for name in [name for name in rows.layout.covariates if name not in rows.covariates]:
        rows.covariates |= read_covariate(name, rows, name in changing)
    return {clusters.layout.name: clusters.labels} if clusters else {}
