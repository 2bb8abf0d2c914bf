"""Group a table's rows by subject."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jmsim.data.io.columns import Column, listing, natural_order
from jmsim.data.reading.layout import Derived
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Index, Mask

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average", "median"}


def check_ids(column: Column) -> None:
    """A spreadsheet's row of totals would otherwise pass for a subject."""
    if not column.present.all():
        raise column.error(~column.present, "every row needs its subject's id")
    if (summaries := column.each(lambda text: text.casefold().rstrip(":") in _SUMMARIES) > 0).any():
        raise column.error(summaries, "that is a summary of other rows; delete the row, or rename the subject")


class Subjects:
    """Subjects are numbered in the order of their ids, so the order of rows cannot matter."""

    def __init__(self, column: Column, origin: str) -> None:
        check_ids(column)
        self.origin, self.noun = origin, "id" if column.name else "row"
        self.ids = natural_order(set(column.texts) - {""})
        self.of_row = column.each({text: i for i, text in enumerate(self.ids)}.__getitem__).astype(np.intp)

    def __len__(self) -> int:
        return len(self.ids)

    def having(self, rows: Mask) -> Mask:
        """(subject,) who has any of these rows."""
        return np.bincount(self.of_row[rows], minlength=len(self)) > 0

    def naming(self, subjects: Mask) -> str:
        named = listing(self.ids[i] for i in np.flatnonzero(subjects))
        return f"{self.noun}{'s' * (int(subjects.sum()) > 1)} {named}"

    def spread_of(self, values: Array) -> tuple[Array, Array]:
        """(subject,) the least and greatest of the values that are not NaN."""
        low, high = np.full((2, len(self)), np.nan)
        np.fmin.at(low, self.of_row, values)
        np.fmax.at(high, self.of_row, values)
        return low, high

    def single(self, column: Column, values: Array, remedy: str = "a subject has only one") -> Array:
        """(subject,) the one value on each subject's rows, which may be blank on all but one of them."""
        low, high = self.spread_of(values)
        if (differs := low < high).any():
            own = self.of_row == differs.argmax()
            rows = sorted(int((own & (values == end[differs.argmax()])).argmax()) for end in (low, high))
            both = f"{column.shown(rows[0])} here and {column.shown(rows[1])} at {column.at(rows[1])}"
            problem = f"{column.name} differs between the rows of {self.naming(differs)}: {both}"
            raise InputError(f"{column.at(rows[0])}: {problem}; {remedy}")
        return low


def row_numbers(column: Column) -> Column:
    """A nameless column of ids that makes each row a subject."""
    return Column("", list(map(str, column.rows.tolist())), np.arange(len(column.rows)), column.rows, column.place)


def evaluate(derived: Derived, values: Mapping[str, Array], size: int) -> Any:
    with np.errstate(all="ignore"):
        return np.broadcast_to(derived.evaluate(values), size).astype(float)


def repeated(subject: Index, t: Array) -> tuple[Index, Index]:
    """The positions that repeat a subject and time, and for each the one before it."""
    order = np.lexsort((t, subject))
    same = (np.diff(subject[order]) == 0) & (np.diff(t[order]) == 0)
    return order[1:][same], order[:-1][same]
