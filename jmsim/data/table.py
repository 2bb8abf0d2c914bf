"""A user's measurements and subjects, in one table or two, as a batch of one data set."""

from typing import Any

from jmsim.data.batch import Batch
from jmsim.data.table_covariates import read_covariate
from jmsim.data.table_events import read_events
from jmsim.data.table_files import describe, read_columns
from jmsim.data.table_join import read_joined
from jmsim.data.table_layout import Layout, Reading
from jmsim.data.table_markers import MarkerReader
from jmsim.data.table_rows import Rows


def read_table(
    source: Any, layout: Layout, encoding: str | None = None, subjects: Any = None
) -> tuple[Batch, Reading]:
    """`source` has a row for each visit, and `subjects` one for each subject. Each is a path or a table."""
    if subjects is None:
        reading = Reading(describe(source))
        columns = read_columns(source, layout.wanted(), encoding, layout.optional)
        follow_up = {name: columns[name] for name in layout.follow_up}
    else:
        reading = Reading(f"{describe(source)} with {describe(subjects, 'the table of subjects')}")
        columns, follow_up = read_joined(source, subjects, layout, encoding)
    rows = Rows(columns, follow_up, layout, reading)
    rows.narrow()
    events, entry = read_events(rows)
    for name in layout.covariates:
        rows.covariates |= read_covariate(name, rows)
    reading.ids = rows.subjects.ids
    end = next((event.time for event in events.values()), None)
    readers = [MarkerReader(name, rows, end) for name in layout.markers]
    markers = {reader.name: reader.read() for reader in readers}
    truncated, reading.subjects = all(reader.truncated for reader in readers), len(rows.subjects)
    return Batch(
        1, reading.subjects, markers, events, rows.covariates, reading.levels, truncated, entry
    ), reading
