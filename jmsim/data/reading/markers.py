"""Read one marker's measurements, and its missed visits, from a table's rows."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from jmsim.data.batch import FollowUp, Measurements
from jmsim.data.covariates import Covariates
from jmsim.data.io.arrays import blanked, to_mask
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.numbers import BELOW
from jmsim.data.io.words import listing
from jmsim.data.reading.carried import carried_forward
from jmsim.data.reading.events import recurrence_rows
from jmsim.data.reading.layout import Derived
from jmsim.data.reading.levels import among, as_factor, as_logical
from jmsim.data.reading.rows import Rows
from jmsim.data.reading.subjects import repeated
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array, Mask

_LIMIT_ROUNDING = 1e-3  # A limit on the log scale is often written to four digits.
_FOUR_BYTES = 5e-7  # A value at the limit may have been stored with this relative error.


class MarkerReader:
    def __init__(self, name: str, rows: Rows, follow_up: FollowUp | None) -> None:
        self.name, self.rows, self.marker = name, rows, rows.layout.markers[name]
        self.subjects, self.reading = rows.subjects, rows.reading
        self.end = np.full(len(rows), np.inf) if follow_up is None else follow_up.stop[rows.subjects.of_row]
        self.follow_up = follow_up
        self.truncated = True
        self.present, self.written_below = np.ones(len(rows), bool), np.zeros(len(rows), bool)
        self.valued = self.present.copy()  # unlike <LOD
        self.written = rows.blamed(self.marker.response)
        for part in self.marker.response.names - {"t"}:
            self.present &= rows.columns[part].present
            if self.marker.limit:
                rows.columns[part], below = _without_bounds(rows.columns[part])
                self.written_below |= below
            self.valued &= rows.columns[part].present

    def read(self) -> Measurements:
        missed = self._missed() if self.marker.missed else np.zeros(len(self.rows), bool)
        seen = self._measured(missed)
        t = self.rows.visit_times(seen | missed)
        late = t > self.end
        if self.rows.layout.revival and self.follow_up:
            self._refuse_posthumous(seen & late & self.follow_up.observed[self.subjects.of_row], t)
        self._account_for_late(seen & late, t, seen)
        if self.rows.layout.after_event != "keep":
            seen, missed = seen & ~late, missed & ~late
        if not (seen.any() or self.rows.layout.pinned):
            raise InputError(f"{self.reading.source}: no measurements of {self.marker.response.text} are left")
        y = self._response(seen)
        seen &= ~carried_forward(self.rows, self.written, np.where(seen, y, np.nan))
        columns = self._visit_columns(seen | missed)
        self._account_for(t, seen, missed)

        def pack(rows: Mask, values: Array) -> Measurements:
            chosen = {name: column[rows] for name, column in columns.items()}
            return Measurements.from_rows(len(self.subjects), self.subjects.of_row[rows], t[rows], values[rows], chosen)

        return replace(pack(seen, y), missed=pack(missed, np.zeros(len(y))) if self.marker.missed else None)

    def _measured(self, missed: Mask) -> Mask:
        """(row,) where the marker has a value that `keep` lets through."""
        seen, tell = self.present.copy(), self.reading.tell
        if skipped := np.sum(~seen & ~missed & (self.written.rows > 0)):
            tell(f"{skipped:,} rows have no value of {self.name} and were skipped.", always=True)
        for condition in self._windows():
            if (fails := seen & (self.rows.derive(condition, seen) == 0)).any():
                tell(f"{fails.sum():,} measurements of {self.name} fail {condition.text} and were left out.", True)
                seen &= ~fails
        return seen

    def _windows(self) -> list[Derived]:
        """The conditions that apply to this marker's measurements. One on another marker's value does not."""
        others = {name for marker in self.rows.layout.markers.values() for name in marker.response.names}
        others -= {"t", *self.marker.response.names}
        return [condition for condition in self.rows.layout.windows if not condition.names & others]

    def _missed(self) -> Mask:
        """(row,) the visits that were due and not made."""
        rows, key = self.rows, ("model", "markers", self.name, "missing")
        if column := rows.columns.get(self.marker.missed or ""):
            if (marks := as_logical(column)) is None:
                raise InputError(
                    f"{column.name} holds {listing(column.sorted_labels)}; mark a missed visit with 1", key
                )
            if ((missed := marks == 1) & self.present).any():
                raise column.error(missed & self.present, f"yet {self.name} was measured; correct one of them")
        elif len(rows.layout.markers) > 1:
            problem = "with several markers, a blank need not be a missed visit"
            raise InputError(f"{problem}; add a column {self.marker.missed} that is 1 for those", key)
        else:
            missed = ~self.present & rows.blamed(rows.layout.t).present
            for event in rows.layout.recurrent:
                missed &= ~recurrence_rows(event, rows)
        for condition in self._windows():
            if not condition.names & (self.marker.response.names - {"t"}):
                missed &= rows.derive(condition, missed) == 1
        if not (missed.any() or rows.layout.pinned):
            remedy = f"give each a row with its time and a blank {self.name}, or remove `missing`"
            raise InputError(f"{self.reading.source} shows no missed visit; {remedy}", key)
        return missed

    def _refuse_posthumous(self, late: Mask, t: Array) -> None:
        if late.any():
            row, subjects = int(late.argmax()), self.subjects.naming(self.subjects.having(late))
            raise InputError(
                f"{self.rows.blamed(self.rows.layout.t).at(row)}: {self.name} is measured after death "
                f"for {subjects} (here t = {t[row]:g} and death is at {self.end[row]:g}); "
                "correct the time, or remove the row"
            )

    def _account_for_late(self, late: Mask, t: Array, seen: Mask) -> None:
        rule, tell = self.rows.layout.after_event, self.reading.tell
        problem = f"{late.sum():,} measurements of {self.name} come after the end of follow-up"
        if late.any() and rule == "error":
            row, subjects = int(late.argmax()), self.subjects.naming(self.subjects.having(late))
            raise InputError(
                f"{self.rows.blamed(self.rows.layout.t).at(row)}: {problem}, for {subjects} (here t = {t[row]:g} "
                f"and follow-up ends at {self.end[row]:g}); check that both have the same unit and origin, "
                f"or set data.after_event to {'drop' if self.rows.layout.revival else 'keep or drop'}",
                setting="after_event",
            )
        if late.any():
            self.truncated = rule == "drop"
            tell(f"{problem} and were {'left out' if self.truncated else 'kept'}.", always=self.truncated)
        elif seen.any() and t[seen].max() < self.end.max() / 10 < np.inf:
            tell(f"Visits for {self.name} span under a tenth of follow-up: do both have the same unit?")

    def _response(self, seen: Mask) -> Array:
        rows, marker = self.rows, self.marker
        y = self._two_levels(self.written) if marker.binary and marker.response.column else None
        if y is None:
            y = rows.derive(marker.response, seen & self.valued)
        if marker.limit:
            y = self._floored(y, rows.derive(marker.limit, seen), seen)
        trials = np.ones(len(rows)) if marker.trials is None else rows.derive(marker.trials, seen)
        if (bad := seen & ((trials < 1) | (trials != np.round(trials)))).any() and marker.trials:
            raise rows.blamed(marker.trials).error(bad, "trials must be a whole number, one or more")
        bad[seen] = marker.invalid(y[seen], trials[seen])
        if bad.any():
            raise self.written.error(bad, f"{marker.response.text} must be {marker.expects}")
        return y

    def _floored(self, y: Array, limit: Array, seen: Mask) -> Array:
        """(row,) the limit wherever the marker is below detection."""
        if (bad := seen & self.written_below & (y > limit + _LIMIT_ROUNDING * np.abs(limit))).any():
            problem = f"that is above the limit, {limit[bad][0]:g}"
            raise self.written.error(bad, f"{problem}; correct `limit`, or make it a column if it varies")
        below = self.written_below | (y <= limit + _FOUR_BYTES * np.abs(limit))
        if below[seen].all() and not self.rows.layout.pinned:
            problem = f"every measurement is at or below it; give it on the scale of {self.marker.response.text}"
            raise InputError(problem, ("model", "markers", self.name, "limit"))
        self.reading.notes.append(f"{below[seen].sum():,} measurements of {self.name} are below detection.")
        return np.where(below, limit, y)

    def _two_levels(self, column: DataColumn) -> Array | None:
        """(row,) a binary marker that is written in words or declared a factor, as 0 and 1."""
        first, pinned = self.rows.layout.factors.get(column.name, ()), self.rows.layout.pinned
        if pinned:
            return among(column, pinned.levels[column.name]) if column.name in pinned.levels else as_logical(column)
        y = None if first else as_logical(column)
        if y is None and (first or column.is_text):
            y, levels = as_factor(column, first)
            if len(levels) != 2:
                rarest = np.bincount(y[column.present].astype(int)).argmin()
                raise column.error(y == rarest, f"a binary marker has two values, not {listing(levels)}")
            self.reading.responses[column.name] = levels
        if y is not None and (y == 1).any():
            self.reading.codings[self.name] = f"{column.name} = {column.text(int((y == 1).argmax()))}"
        return y

    def _visit_columns(self, due: Mask) -> dict[str, Array]:
        """(row,) the columns of the offset, trials and limit, unless they are constant in a subject."""
        rows, columns = self.rows, {}
        for derived in self.marker.companions:
            rows.derive(derived, due)
            for name in sorted(derived.names - {"t", *rows.covariates}):
                values = rows.numbers(name, derived, due)
                low, high = self.subjects.range_of(values)
                if (low == high).all():
                    rows.covariates |= Covariates({name: low})
                else:
                    columns[name] = values
        return columns

    def _account_for(self, t: Array, seen: Mask, missed: Mask) -> None:
        name, reading, owner = self.name, self.reading, self.subjects.of_row[seen]
        reading.measurements[name] = len(owner)
        if seen.any():
            reading.times[name] = float(t[seen].min()), float(t[seen].max())
        if (lacking := ~self.subjects.having(seen)).any():
            reading.notes.append(f"No measurement of {name} for {self.subjects.naming(lacking)}.")
        if repeats := len(repeated(owner, t[seen])[0]):
            reading.notes.append(f"{repeats:,} measurements of {name} repeat a subject and time; each was used.")
        if self.marker.missed:
            reading.notes.append(f"{missed.sum():,} visits for {name} count as missed.")


def _without_bounds(column: DataColumn) -> tuple[DataColumn, Mask]:
    """The column with 50 for `<50` and a blank for `<LOD`, and the rows that were written so."""
    if not column.written:
        return column, np.zeros(len(column), bool)
    below = pc.match_substring_regex(column.values, f"^[{BELOW}]")
    bounds = pc.replace_substring_regex(column.values, f"^[{BELOW}][= ]*", "")
    bounds = blanked(bounds, pc.and_(below, pc.match_substring_regex(bounds, r"^(\pL|$)")))
    return replace(column, values=bounds), to_mask(below)[column.codes]
