"""Copies of a measurement, which `tmerge` puts on each start-stop row until the next is made."""

import numpy as np

from jmsim.data.io.columns import Column
from jmsim.data.reading.events import recurrence_rows
from jmsim.data.reading.rows import Rows
from jmsim.numerics.arrays import Array, Index, Mask

_MIN_REPEATS = 5
_MIN_VALUES = 10  # A marker with fewer different values repeats itself anyway.


def carried_forward(rows: Rows, column: Column, y: Array) -> Mask:
    """(row,) those with the time and value of the interval before. `y` is NaN where there is no measurement."""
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


def _refuse_timeless_copies(rows: Rows, column: Column, y: Array, earlier: Index, later: Index) -> None:
    """They show as repeats that are far commoner where a recurrence or a change of covariate split an interval."""
    split, same = np.zeros(len(later), bool), y[earlier] == y[later]
    for event in rows.layout.recurrent:
        split |= recurrence_rows(event, rows)[earlier]
    for name in rows.layout.covariates:
        split |= np.not_equal(*rows.columns[name].distinct[1][[earlier, later]])
    share_if_split, share_otherwise = (same[part].sum() / max(1, part.sum()) for part in (split, ~split))
    if same[split].sum() >= _MIN_REPEATS and share_if_split > 0.5 + share_otherwise:
        problem = "it was carried forward from the interval before, so is no new measurement"
        remedy = "leave such values blank, or give data.t a column with the time of the measurement"
        raise column.error(np.isin(np.arange(len(y)), later[same & split]), f"{problem}; {remedy}")
