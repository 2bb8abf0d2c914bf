"""One data set as a long table, with a row for each visit."""

import numpy as np
import pyarrow as pa

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array, Mask


def to_table(batch: Batch) -> pa.Table:
    """Columns `id`, `t`, the marker, covariates, `time` and `status`.

    A subject with no measurement keeps one row, whose `t` and marker are null.
    """
    subject, columns = np.arange(batch.size), {}
    for name, marker in batch.markers.items():
        measured, t, y, extra = marker.rows()
        unmeasured = np.setdiff1d(subject, measured)
        subject = np.concatenate([measured, unmeasured])
        order = np.argsort(subject, kind="stable")
        subject = subject[order]
        for column, values in ({"t": t, name: y} | extra).items():
            columns[column] = _numbers(np.pad(values, (0, len(unmeasured)))[order], order >= len(measured))
    for name, values in batch.covariates.items():
        values = np.broadcast_to(values, batch.size)[subject]
        if name in batch.levels:
            columns[name] = pa.DictionaryArray.from_arrays(values.astype(np.int32), list(batch.levels[name]))
        else:
            columns[name] = _numbers(values)
    for event in batch.events.values():
        columns["time"] = pa.array(event.time[subject])
        columns["status"] = pa.array(event.observed[subject].astype(np.int64))
    return pa.table({"id": subject + 1} | columns)


def _numbers(values: Array, missing: Mask | None = None) -> pa.Array:
    """Counts and indicators as integers, which is how other programs expect them."""
    whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
    return pa.array(values.astype(np.int64) if whole else values, mask=missing)
