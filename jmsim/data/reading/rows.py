"""A long table's rows while they are being read: their subjects, and expressions in their columns."""

import numpy as np

from jmsim.data.histories import changes, current
from jmsim.data.io.columns import Column
from jmsim.data.reading.layout import Derived, Layout, Reading
from jmsim.data.reading.subjects import Subjects, evaluate
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask

ROUNDING = 1e-9  # A time this close to the end of follow-up, in relative terms, is at the end.


class Rows:
    def __init__(
        self, columns: dict[str, Column], follow_up: dict[str, Column], layout: Layout, reading: Reading
    ) -> None:
        self.columns, self.follow_up, self.layout, self.reading = columns, follow_up, layout, reading
        self.subjects = Subjects(columns[layout.id], reading.source)
        self.covariates: dict[str, Array] = {}
        # A window of time leaves out measurements only: losing those who left early would bias survival.
        per_visit = layout.t.names.union({"t"}, *(m.response.names for m in layout.markers.values()))
        self.windows = [condition for condition in layout.keep if condition.names & per_visit]
        self.filters = [condition for condition in layout.keep if condition not in self.windows]

    def __len__(self) -> int:
        return len(self.subjects.of_row)

    def narrow(self) -> None:
        """Apply the filters. Those who remain need follow-up and covariates, on at least one row."""
        for condition in self.filters:
            kept = self.derive(condition, np.ones(len(self), bool)) == 1
            self._select(kept, f"{np.sum(~kept):,} rows fail {condition.text} and were left out.")
        follow_up = [name for name in self.follow_up if name not in self.layout.spared]
        for name in dict.fromkeys([*follow_up, *self.layout.covariates, *self.layout.complete]):
            if not (lacking := ~self.subjects.having((self.columns | self.follow_up)[name].present)).any():
                continue
            problem = f"{name} is missing for {self.subjects.naming(lacking)}"
            if self.layout.incomplete != "drop":
                remedy = "fill it in, or leave these subjects out with data.incomplete: drop"
                raise InputError(f"{self.reading.source}: {problem}; {remedy}")
            self._select(~lacking[self.subjects.of_row], f"Left out, because {problem}.")

    def _select(self, rows: Mask, note: str) -> None:
        if not rows.any():
            raise InputError(f"{self.reading.source}: nothing is left to fit. {note}")
        if not rows.all():
            self.columns = {name: column.take(rows) for name, column in self.columns.items()}
            self.follow_up = {name: column.take(rows) for name, column in self.follow_up.items()}
            self.subjects = Subjects(self.columns[self.layout.id], self.reading.source)
            self.reading.notes.append(note)

    def numbers(self, name: str, within: Derived, needed: Mask) -> Array:
        """(row,) what a name stands for in an expression."""
        if name == "t" and within is not self.layout.t:
            if not self.layout.timed:
                raise InputError("a model without a marker has no visit times `t`", ("data", "keep"))
            return self.times(needed)
        if name in self.layout.covariates and name in self.covariates and name not in self.reading.levels:
            own = {n: v[..., self.subjects.of_row] for n, v in self.covariates.items() if n in (name, changes(name))}
            return own[name] if len(own) == 1 else current(own, [name], self.times(needed), before=False)[name]
        column = self.columns[name]
        values = column.numbers()
        if within in self.filters and not column.present.all():
            values = self.subjects.single(column, values, "fill in its blanks")[self.subjects.of_row]
        if (bad := needed & np.isnan(values)).any():
            raise column.error(bad, "fill it in, or remove the row")
        return values

    def derive(self, derived: Derived, needed: Mask) -> Array:
        """(row,) an expression's values, which must be finite on the `needed` rows."""
        values = {name: self.numbers(name, derived, needed) for name in derived.names}
        result = evaluate(derived, values, len(self))
        if (bad := needed & ~np.isfinite(result)).any():
            raise self.blamed(derived).error(bad, f"{derived.text} is then not a finite number")
        return result

    def times(self, needed: Mask) -> Array:
        """(row,) the model's time."""
        return self.derive(self.layout.t, needed)

    def blamed(self, derived: Derived) -> Column:
        """The column to show when an expression's value is at fault."""
        return self.columns[min(derived.names - {"t"} or self.layout.t.names)]
