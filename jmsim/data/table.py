"""A user's long table, with a row for each visit, as a batch of one data set."""

from typing import Any

import numpy as np

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.data.table_columns import Column, listing
from jmsim.data.table_files import describe, read_columns
from jmsim.data.table_layout import Derived, Layout, MarkerLayout, Reading
from jmsim.data.table_subjects import Subjects, evaluate, read_covariate, read_follow_up
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask

ROUNDING = 1e-9  # A visit this close to the end of follow-up, in relative terms, is at the end.


def read_table(source: Any, layout: Layout, encoding: str | None = None) -> tuple[Batch, Reading]:
    """`source` is the path of a CSV or Parquet file, or a table that Arrow can read."""
    table = _Table(read_columns(source, layout.wanted(), encoding), layout, Reading(describe(source)))
    return table.batch(), table.reading


class _Table:
    def __init__(self, columns: dict[str, Column], layout: Layout, reading: Reading) -> None:
        self.columns, self.layout, self.reading = columns, layout, reading
        self.subjects = Subjects(columns[layout.id], reading.source)
        self.covariates: dict[str, Array] = {}
        self.truncated = True
        # A window of time leaves out measurements only: losing those who left early would bias survival.
        per_visit = layout.t.names.union({"t"}, *(m.response.names for m in layout.markers.values()))
        self.windows = [condition for condition in layout.keep if condition.names & per_visit]
        self.filters = [condition for condition in layout.keep if condition not in self.windows]

    @property
    def rows(self) -> int:
        return len(self.subjects.of_row)

    def batch(self) -> Batch:
        for condition in self.filters:
            kept = self.derive(condition, np.ones(self.rows, bool)) == 1
            self.select(kept, f"{np.sum(~kept):,} rows fail {condition.text} and were left out.")
        self.require_complete()
        reading, events = self.reading, {}
        for name, event in self.layout.events.items():
            events[name], reading.codings[name] = read_follow_up(name, event, self.columns, self.subjects)
            reading.events[name] = int(events[name].observed.sum())
            reading.times[name] = float(events[name].time.min()), float(events[name].time.max())
        for name in self.layout.covariates:
            first = self.layout.factors.get(name, ())
            self.covariates[name], levels = read_covariate(self.columns[name], first, self.subjects)
            reading.levels |= {name: levels} if levels else {}
        markers = {name: self.measurements(name, m, events) for name, m in self.layout.markers.items()}
        reading.subjects = len(self.subjects)
        return Batch(1, reading.subjects, markers, events, self.covariates, reading.levels, self.truncated)

    def select(self, rows: Mask, note: str) -> None:
        if not rows.any():
            raise InputError(f"{self.reading.source}: nothing is left to fit. {note}")
        if not rows.all():
            self.columns = {name: column.take(rows) for name, column in self.columns.items()}
            self.subjects = Subjects(self.columns[self.layout.id], self.reading.source)
            self.reading.notes.append(note)

    def require_complete(self) -> None:
        """Every subject needs follow-up and covariates, on at least one of their rows."""
        follow_up = [name for e in self.layout.events.values() for name in (*sorted(e.time.names), e.status)]
        for name in [*follow_up, *self.layout.covariates]:
            if not (lacking := ~self.subjects.having(self.columns[name].present)).any():
                continue
            problem = f"{name} is missing for {self.subjects.naming(lacking)}"
            if self.layout.incomplete != "drop":
                remedy = "fill it in, or leave these subjects out with data.incomplete: drop"
                raise InputError(f"{self.reading.source}: {problem}; {remedy}")
            self.select(~lacking[self.subjects.of_row], f"Left out, because {problem}.")

    def numbers(self, name: str, within: Derived, needed: Mask) -> Array:
        """(row,) what a name stands for in an expression."""
        if name == "t" and within is not self.layout.t:
            if not self.layout.markers:
                raise InputError("a model without a marker has no visit times `t`", ("data", "keep"))
            return self.derive(self.layout.t, needed)
        if name in self.covariates and name not in self.reading.levels:
            return self.covariates[name][self.subjects.of_row]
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
        result = evaluate(derived, values, self.rows)
        if (bad := needed & ~np.isfinite(result)).any():
            raise self.blamed(derived).error(bad, f"{derived.text} is then not a finite number")
        return result

    def blamed(self, derived: Derived) -> Column:
        """The column to show when an expression's value is at fault."""
        return self.columns[min(derived.names - {"t"} or self.layout.t.names)]

    def measurements(self, name: str, marker: MarkerLayout, events: dict[str, FollowUp]) -> Measurements:
        seen = self.measured(name, marker)
        t = self.derive(self.layout.t, seen)
        for event, follow_up in events.items():
            t, seen = self.against_follow_up(event, follow_up.time[self.subjects.of_row], t, seen)
        if not seen.any():
            raise InputError(f"{self.reading.source}: no measurements of {marker.response.text} are left")
        y = self.response(name, marker, seen)
        columns = {part: values[seen] for part, values in self.visit_columns(marker, seen).items()}
        self.account_for(name, t, seen)
        return Measurements.from_rows(
            len(self.subjects), self.subjects.of_row[seen], t[seen], y[seen], columns
        )

    def measured(self, name: str, marker: MarkerLayout) -> Mask:
        """(row,) where the marker has a value that `keep` lets through."""
        seen = np.ones(self.rows, bool)
        for part in marker.response.names - {"t"}:
            seen &= self.columns[part].present
        if not seen.all():
            self.reading.notes.append(f"{np.sum(~seen):,} rows have no value of {name} and were skipped.")
        for condition in self.windows:
            if (fails := seen & (self.derive(condition, seen) == 0)).any():
                self.reading.notes.append(
                    f"{fails.sum():,} measurements fail {condition.text} and were left out."
                )
                seen &= ~fails
        return seen

    def against_follow_up(self, event: str, end: Array, t: Array, seen: Mask) -> tuple[Array, Mask]:
        late = seen & (t > end * (1 + ROUNDING))
        if late.any():
            problem = f"{late.sum():,} measurements come after the end of follow-up"
            if self.layout.after_event == "error":
                row, who = int(late.argmax()), self.subjects.naming(self.subjects.having(late))
                raise InputError(
                    f"{self.blamed(self.layout.t).at(row)}: {problem}, for {who} (here t = {t[row]:g} and "
                    f"follow-up ends at {end[row]:g}); check that both have the same unit and origin, "
                    "or set data.after_event to keep or drop"
                )
            self.truncated = self.layout.after_event == "drop"
            self.reading.notes.append(f"{problem} and were {'left out' if self.truncated else 'kept'}.")
        elif seen.any() and t[seen].max() < end.max() / 10:
            self.reading.notes.append(
                f"Visits span under a tenth of the follow-up for {event}: do both have the same unit?"
            )
        return np.where(late, t, np.minimum(t, end)), seen & ~late if self.truncated else seen

    def response(self, name: str, marker: MarkerLayout, seen: Mask) -> Array:
        column = self.blamed(marker.response)
        y = self.two_levels(name, column) if marker.binary and marker.response.column else None
        if y is None:
            y = self.derive(marker.response, seen)
        trials = np.ones(self.rows) if marker.trials is None else self.derive(marker.trials, seen)
        if (bad := seen & ((trials < 1) | (trials != np.round(trials)))).any() and marker.trials:
            raise self.blamed(marker.trials).error(bad, "trials must be a whole number, one or more")
        bad[seen] = marker.invalid(y[seen], trials[seen])
        if bad.any():
            raise column.error(bad, f"{marker.response.text} must be {marker.expects}")
        return y

    def two_levels(self, name: str, column: Column) -> Array | None:
        """(row,) a binary marker that is written in words or declared a factor, as 0 and 1."""
        first = self.layout.factors.get(column.name, ())
        y = None if first else column.logical()
        if y is None and (first or column.is_text):
            y, levels = column.factor(first)
            if len(levels) != 2:
                rarest = np.bincount(y[column.present].astype(int)).argmin()
                raise column.error(y == rarest, f"a binary marker has two values, not {listing(levels)}")
        if y is not None and (y == 1).any():
            self.reading.codings[name] = f"{column.name} = {column.text(int((y == 1).argmax()))}"
        return y

    def visit_columns(self, marker: MarkerLayout, seen: Mask) -> dict[str, Array]:
        """(row,) the columns of the offset and trials, but for those that are constant in a subject."""
        columns = {}
        for derived in filter(None, (marker.offset, marker.trials)):
            self.derive(derived, seen)
            for name in derived.names - {"t", *self.covariates}:
                values = self.numbers(name, derived, seen)
                low, high = self.subjects.spread_of(np.where(seen, values, np.nan))
                if (low == high).all():
                    self.covariates[name] = low
                else:
                    columns[name] = values
        return columns

    def account_for(self, name: str, t: Array, seen: Mask) -> None:
        reading, owner = self.reading, self.subjects.of_row[seen]
        reading.measurements[name] = len(owner)
        reading.times[name] = float(t[seen].min()), float(t[seen].max())
        if (lacking := ~self.subjects.having(seen)).any():
            reading.notes.append(f"No measurement of {name} for {self.subjects.naming(lacking)}.")
        if repeats := len(owner) - len(np.unique(owner + 1j * t[seen])):
            reading.notes.append(f"{repeats:,} measurements repeat a subject and time; each was used.")
