"""A user's measurements and subjects, in one table or two, as a batch of one data set."""

from dataclasses import replace
from typing import Any

from jmsim.data.batch import Batch, FollowUp
from jmsim.data.io.columns import Column
from jmsim.data.io.files import describe, read_request
from jmsim.data.io.header import Request
from jmsim.data.reading.clusters import Clusters
from jmsim.data.reading.covariates import read_covariate
from jmsim.data.reading.events import read_events
from jmsim.data.reading.join import read_joined
from jmsim.data.reading.layout import Layout, Reading
from jmsim.data.reading.markers import MarkerReader
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.subjects import row_numbers
from jmsim.errors import InputError


def read_table(source: Any, layout: Layout, encoding: str | None = None, subjects: Any = None) -> tuple[Batch, Reading]:
    """`source` has a row for each visit, and `subjects` one for each subject. Each is a path or a table."""
    if subjects is None:
        reading = Reading(describe(source))
        columns, layout = _read_alone(source, layout, encoding)
        follow_up = {name: columns[name] for name in layout.follow_up if name in columns}
    else:
        reading = Reading(f"{describe(source)} with {describe(subjects, 'the table of subjects')}")
        layout = replace(layout, id_named=True)
        columns, follow_up = read_joined(source, subjects, layout, encoding)
    rows = Rows(columns, follow_up, layout, reading)
    rows.narrow()
    events, entry = read_events(rows)
    labels = _read_covariates(rows, events)
    reading.ids = rows.subjects.ids
    end = next(iter(events.values()), None)
    readers = [MarkerReader(name, rows, end) for name in layout.markers]
    markers = {reader.name: reader.read() for reader in readers}
    truncated, reading.subjects = all(reader.truncated for reader in readers), len(rows.subjects)
    return Batch(
        1, reading.subjects, markers, events, rows.covariates, reading.levels | labels, truncated, entry
    ), reading


def _read_alone(source: Any, layout: Layout, encoding: str | None) -> tuple[dict[str, Column], Layout]:
    request = Request(describe(source), layout.wanted(), layout.optional, layout.anonymous)
    columns = read_request(source, request, encoding)
    if not columns:
        raise InputError(f"{request.origin} has no column '{layout.id}'; add one that names the subjects")
    # A column `id` that names the clusters does not name their members.
    if layout.anonymous and (layout.id not in columns or (layout.cluster and layout.cluster.name == layout.id)):
        return columns | {"": row_numbers(next(iter(columns.values())))}, replace(layout, id="")
    return columns, layout


def _read_covariates(rows: Rows, events: dict[str, FollowUp]) -> dict[str, tuple[str, ...]]:
    """Fill in `rows.covariates`, and return the clusters' labels."""
    clusters = rows.layout.cluster and Clusters(rows.layout.cluster, rows)
    if clusters:
        rows.covariates |= clusters.read(events)
    for name in [name for name in rows.layout.covariates if name not in rows.covariates]:
        rows.covariates |= read_covariate(name, rows)
    return {clusters.layout.name: clusters.labels} if clusters else {}
