"""Group a table's rows by subject, and read the values that a subject has only one of."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jmsim.data.batch import FollowUp
from jmsim.data.table_columns import Column, listing
from jmsim.data.table_layout import Derived, EventLayout
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask


class Subjects:
    """Subjects are numbered in the order of their ids, so the order of rows cannot matter."""

    def __init__(self, column: Column, origin: str) -> None:
        if not column.present.all():
            raise column.error(~column.present, "every row needs its subject's id")
        self.origin = origin
        self.ids = sorted(column.found, key=lambda text: (len(text), text))
        self.of_row = column.each({text: i for i, text in enumerate(self.ids)}.__getitem__).astype(np.intp)

    def __len__(self) -> int:
        return len(self.ids)

    def having(self, rows: Mask) -> Mask:
        """(subject,) who has any of these rows."""
        return np.bincount(self.of_row[rows], minlength=len(self)) > 0

    def naming(self, subjects: Mask) -> str:
        return f"id{'s' * (int(subjects.sum()) > 1)} {listing(self.ids[i] for i in np.flatnonzero(subjects))}"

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


def evaluate(derived: Derived, values: Mapping[str, Array], size: int) -> Any:
    with np.errstate(all="ignore"):
        return np.broadcast_to(derived.evaluate(values), size).astype(float)


def read_follow_up(
    name: str, event: EventLayout, columns: Mapping[str, Column], subjects: Subjects
) -> tuple[FollowUp, str]:
    """The event's follow-up, and which values of the status do and do not mark it."""
    parts = {part: subjects.single(columns[part], columns[part].numbers()) for part in event.time.names}
    time = evaluate(event.time, parts, len(subjects))
    if (bad := ~(np.isfinite(time) & (time > 0))).any():
        problem = f"{event.time.text} is zero or less for {subjects.naming(bad)}"
        raise InputError(f"{subjects.origin}: {problem}; correct the times, or remove these subjects")
    column = columns[event.status]
    status = column.logical() if event.code is None else column.equals(event.code)
    if status is None or (event.code is not None and not (status == 1).any()):
        problem = f"{column.name} in {subjects.origin} holds {listing(column.found)}"
        key = ("model", "events", name, "code")
        raise InputError(f"{problem}; set `code` to the one that marks the event", key)
    observed = subjects.single(column, status) == 1
    marks, others = (listing(column.take(status == value).found) or "none" for value in (1, 0))
    return FollowUp(time, observed), f"{column.name} = {marks}, against {others}"


def read_covariate(
    column: Column, first: tuple[str, ...], subjects: Subjects
) -> tuple[Array, tuple[str, ...] | None]:
    """(subject,) the values, and the levels if the covariate is a factor."""
    levels = None
    if first or column.order or column.is_text:
        values, levels = column.factor(first)
        if len(levels) < 2:
            raise InputError(f"{subjects.origin}: {column.name} is '{levels[0]}' for all; remove its terms")
    else:
        values = column.numbers(
            f"correct it or, for a factor, name its reference in data.factors.{column.name}"
        )
    return subjects.single(column, values, "a covariate must be constant, so use its baseline value"), levels
