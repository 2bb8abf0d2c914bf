"""Group a table's rows by subject."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.data.io.arrays import from_numpy, from_texts, to_numpy
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.spreadsheets import refuse_summaries
from jmsim.data.io.words import listing
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask


def check_ids(column: DataColumn) -> None:
    if not column.present.all():
        raise column.error(~column.present, "every row needs its subject's id")
    refuse_summaries(column)


class Subjects:
    """The subject of each row. Subjects are numbered in the order of their ids, so the order of rows cannot matter."""

    def __init__(self, column: DataColumn) -> None:
        texts, positions = column.labels
        written = from_texts(texts)
        keys = pa.Table.from_arrays([pc.utf8_length(written), written], ["length", "text"])
        order = to_numpy(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]))  # 9 before 10
        self.noun, self.ids = "id" if column.name else "row", [texts[position] for position in order]
        self.of_row: Index = np.argsort(order)[positions]

    def __len__(self) -> int:
        return len(self.ids)

    def having(self, rows: Mask) -> Mask:
        """(subject,) whether each has any of these rows."""
        return np.bincount(self.of_row[rows], minlength=len(self)) > 0

    def naming(self, subjects: Mask) -> str:
        named = listing(self.ids[i] for i in np.flatnonzero(subjects))
        return f"{self.noun}{'s' * (int(subjects.sum()) > 1)} {named}"

    def range_of(self, values: Array) -> tuple[Array, Array]:
        """(subject,) the least and greatest of the values that are not NaN."""
        low, high = np.full((2, len(self)), np.nan)
        np.fmin.at(low, self.of_row, values)
        np.fmax.at(high, self.of_row, values)
        return low, high

    def varies(self, column: DataColumn) -> Mask:
        """(subject,) whether each has two different values in this column."""
        numbers = column.parsed if np.isfinite(column.parsed[column.present]).all() else column.distinct[1]
        return np.less(*self.range_of(np.where(column.present, numbers, np.nan)))

    def single(
        self, column: DataColumn, values: Array, remedy: str = "a subject has only one", tolerance: float = 0.0
    ) -> Array:
        """(subject,) the one value, to a relative tolerance, on each subject's rows. All but one may be blank."""
        low, high = self.range_of(values)
        if (differs := low + tolerance * np.abs(low) * (column.kind != "date") < high).any():
            of_subject = self.of_row == differs.argmax()
            rows = sorted(int((of_subject & (values == end[differs.argmax()])).argmax()) for end in (low, high))
            both = f"{column.shown(rows[0])} here and {column.shown(rows[1])} at {column.at(rows[1])}"
            problem = f"{column.name} differs between the rows of {self.naming(differs)}: {both}"
            raise InputError(f"{column.at(rows[0])}: {problem}; {remedy}")
        return low


def row_numbers(column: DataColumn) -> DataColumn:
    """A nameless column of ids that makes each row a subject."""
    return replace(column, name="", values=from_numpy(column.rows), codes=np.arange(len(column)), order=None)


def repeated(subject: Index, t: Array) -> tuple[Index, Index]:
    """The positions that repeat a subject and time, and for each the one before it."""
    order = np.lexsort((t, subject))
    same = (np.diff(subject[order]) == 0) & (np.diff(t[order]) == 0)
    return order[1:][same], order[:-1][same]
