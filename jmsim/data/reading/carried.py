"""Copies of a measurement, which `tmerge` puts on each start-stop row until the next is made."""

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.reading.events import recurrence_rows
from jmsim.data.reading.rows import Rows
from jmsim.numerics.arrays import Array, Index, Mask

_MIN_REPEATS = 5
_EXCESS = 3  # times as many repeats as steps to the next value, up or down
_MIN_VALUES = 10  # A marker with fewer different values repeats itself anyway.


def carried_forward(rows: Rows, column: DataColumn, y: Array) -> Mask:
    """(row,) the rows that repeat the time and value of the interval before. `y` is NaN if not measured."""
    copies = np.zeros(len(y), bool)
    if not (intervals := rows.times.intervals):
        return copies
    earlier, later = intervals.successive
    compared = ~np.isnan(y[earlier] + y[later]) & (intervals.start[earlier] < intervals.start[later])
    earlier, later = earlier[compared], later[compared]
    one_time = rows.times.t[earlier] == rows.times.t[later]
    copies[later[one_time & (y[earlier] == y[later])]] = True
    if copies.any():
        rows.reading.tell(f"{copies.sum():,} copies of earlier measurements of {column.name} were not used.")
    if len(np.unique(y[~np.isnan(y)])) > _MIN_VALUES:
        _refuse_timeless_copies(rows, column, y, earlier[~one_time], later[~one_time])
    return copies


def _refuse_timeless_copies(rows: Rows, column: DataColumn, y: Array, earlier: Index, later: Index) -> None:
    """Refuse copies that have no time to show it. They are unusually common, or where an event split an interval."""
    split, same = np.zeros(len(later), bool), y[earlier] == y[later]
    for event in rows.layout.recurrent:
        split |= recurrence_rows(event, rows)[earlier]
    for name in rows.layout.covariates:
        split |= np.not_equal(*rows.columns[name].distinct[1][[earlier, later]])
    share_if_split, share_otherwise = (same[part].sum() / max(1, part.sum()) for part in (split, ~split))
    at_splits = same[split].sum() >= _MIN_REPEATS and share_if_split > 0.5 + share_otherwise
    entry = rows.layout.entry.names if rows.layout.entry else frozenset()
    if at_splits or (rows.layout.t.names <= entry and _repeats_abound(y[earlier], y[later])):
        problem = "it was carried forward from the interval before, so is no new measurement"
        remedy = "leave such values blank, or give data.t a column with the time of the measurement"
        carried = np.isin(np.arange(len(y)), later[same & (split | (not at_splits))])
        raise column.error(carried, f"{problem}; {remedy}", setting="t")


def _repeats_abound(earlier: Array, later: Array) -> bool:
    """Whether repeats are far commoner than steps to the next value, which rounding makes about as common.

    The least and greatest values are ignored, since a floor or a ceiling also makes repeats.
    """
    values, ranks = np.unique([earlier, later], return_inverse=True)
    before, after = ranks.reshape(2, -1)
    steps = np.abs(after - before)[(before > 0) & (before < len(values) - 1)]
    return bool(np.sum(steps == 0) > _MIN_REPEATS + _EXCESS * np.sum(steps == 1))
