"""A long table's rows while they are being read: their subjects and times, and expressions in their columns."""

import numpy as np
import pyarrow as pa

from jmsim.data.covariates import Covariates
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.table import Columns
from jmsim.data.io.words import listing
from jmsim.data.reading.expressions import check_texts, check_units, evaluate, operand
from jmsim.data.reading.filters import take
from jmsim.data.reading.layout import Derived, Layout, Reading
from jmsim.data.reading.subjects import Subjects, check_ids
from jmsim.data.reading.times import TimeReader
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask

_MIN_SUBJECTS = 5  # Fewer could have an outcome to themselves by chance.


class Rows:
    def __init__(self, columns: Columns, follow_up: Columns, layout: Layout, reading: Reading) -> None:
        self.columns, self.follow_up, self.layout, self.reading = columns, follow_up, layout, reading
        check_ids(columns[layout.id])
        self.subjects = Subjects(columns[layout.id])
        self.covariates = Covariates()
        self._require_complete()
        pa.default_memory_pool().release_unused()  # of the hash table and the sort that numbered the subjects
        self.times = TimeReader(self.columns, self.follow_up, self.subjects, layout, reading).read()

    def __len__(self) -> int:
        return len(self.subjects.of_row)

    def _require_complete(self) -> None:
        """Refuse, or leave out, subjects whose follow-up or covariates are blank on all their rows."""
        follow_up = [name for name in self.follow_up if name not in self.layout.spared]
        for name in dict.fromkeys([*follow_up, *self.layout.covariates, *self.layout.complete]):
            if (lacking := ~self.subjects.having((self.columns | self.follow_up)[name].present)).any():
                self._refuse_missing_by_outcome(name, lacking)
                self._drop(lacking, f"{name} is missing for {self.subjects.naming(lacking)}")

    def _refuse_missing_by_outcome(self, name: str, lacking: Mask) -> None:
        """Refuse a time that is missing for everyone with one status, as a date of death is for all who lived.

        Leaving them out would keep only the subjects with the event.
        """
        for event in (event for event in self.layout.events.values() if name in event.time.names):
            if (status := self.follow_up.get(event.status)) is None or lacking.sum() < _MIN_SUBJECTS or lacking.all():
                continue
            statuses, others = (status.take(part[self.subjects.of_row]).sorted_labels for part in (lacking, ~lacking))
            if statuses and not set(statuses).intersection(others):
                problem = f"{name} is missing for all whose {status.name} is {listing(statuses)}"
                remedy = "leaving them out would bias the fit, so give them the end of their follow-up there"
                raise InputError(f"{self.reading.source}: {problem}; {remedy}")

    def _drop(self, subjects: Mask, problem: str) -> None:
        if self.layout.incomplete != "drop":
            remedy = "fill it in, or leave these subjects out with data.incomplete: drop"
            raise InputError(f"{self.reading.source}: {problem}; {remedy}", setting="incomplete")
        if subjects.all():
            raise InputError(f"{self.reading.source}: nothing is left to fit, because {problem}")
        kept = ~subjects[self.subjects.of_row]
        self.columns, self.follow_up = take(self.columns, kept), take(self.follow_up, kept)
        self.subjects = Subjects(self.columns[self.layout.id])
        self.reading.tell(f"Left out, because {problem}.", always=True)

    def numbers(self, name: str, within: Derived, needed: Mask) -> Array:
        """(row,) what a name stands for in an expression."""
        if name == "t" and within is not self.layout.t:
            return self.visit_times(needed)
        plain = name not in self.reading.levels and name not in within.texts
        if plain and name in self.layout.covariates and name in self.covariates:
            by_row = self.covariates.only([name]).take(self.subjects.of_row)
            return (by_row.at(self.visit_times(needed), before=False) if by_row.change_times else by_row)[name]
        values = operand(self.columns[name], within, needed)
        if name not in within.texts and (bad := needed & np.isnan(values)).any():
            raise self.columns[name].error(bad, "fill it in, or remove the row")
        return values

    def derive(self, derived: Derived, needed: Mask) -> Array:
        """(row,) an expression's values, which must be finite on the `needed` rows."""
        columns = {name: self.columns[name] for name in self.layout.columns_of(derived)}
        if not self.layout.pinned:
            check_texts(derived, columns)
        check_units(derived, columns, self.reading)
        values = {name: self.numbers(name, derived, needed) for name in derived.names}
        result = evaluate(derived, values, columns, len(self))
        if (bad := needed & ~np.isfinite(result)).any():
            raise self.blamed(derived).error(bad, f"{derived.text} is then not a finite number")
        return result

    def visit_times(self, needed: Mask) -> Array:
        """(row,) the model's time."""
        if (bad := needed & ~np.isfinite(self.times.t)).any():
            if not self.layout.t.names <= self.columns.keys():
                raise self.columns[self.layout.id].error(bad, "this row has no time; name its column in data.t", "t")
            self.derive(self.layout.t, bad)  # It names the value that is at fault.
        return self.times.t

    def change_times(self, needed: Mask) -> Array:
        """(row,) when a covariate takes the row's value: at the start of its interval, or else at its time."""
        if not (intervals := self.times.intervals):
            return self.visit_times(needed)
        return np.where(intervals.rows, intervals.start, self.visit_times(needed & ~intervals.rows))

    def blamed(self, derived: Derived) -> DataColumn:
        """The column to show when an expression's value is at fault."""
        return self.columns[min(derived.names - {"t"} or self.layout.t.names)]
