"""A table with no ids has a row for each subject, unless one of its other columns shows that subjects repeat."""

import re

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.header import clean
from jmsim.data.io.spreadsheets import refuse_summaries
from jmsim.data.io.table import Columns, DataTable
from jmsim.data.reading.layout import Layout
from jmsim.data.reading.subjects import Subjects
from jmsim.errors import InputError
from jmsim.numerics.arrays import Index

SAMPLE = 50_000  # rows

_SUBJECT = re.compile(
    r"(id[ _.]?)?(u?subj(ect)?|patient|participant|person|individual)[ _.]?(id|no|nr|num|number)?"
    r"|(pat|pt?|record|case)[ _.]?(id|no)|mrn"
)
_MIN_SUBJECTS = 5  # Fewer groups of rows could agree by chance.


def refuse_repeated_subjects(table: DataTable, columns: Columns, layout: Layout) -> None:
    """Refuse a table with no ids if another column shows that subjects repeat. `columns` are the model's."""
    rows = next(iter(columns.values())).rows
    if not (names := [name for name in map(clean, table.header) if name and name not in map(table.name_of, columns)]):
        return
    outcome = _combinations([columns[name] for name in layout.follow_up if name in columns], len(rows))
    if (
        not layout.entry and np.mean(np.bincount(outcome) > 1) < 0.2
    ):  # Spare the reading of a large table with no sign of repeats.
        names = [names[0], *(name for name in names if _SUBJECT.fullmatch(name.casefold()))]
    likely, visits = [], []
    for other in table.sample(names, SAMPLE).values():
        other = other.take(np.isin(other.rows, rows) & other.present)
        if other.name == clean(table.header[0]):
            # Only a last row with a text of its own, since "total" may also be a level.
            alone = np.bincount(other.distinct[1])[other.distinct[1]] == 1
            refuse_summaries(other.take(alone & (other.rows == rows[-1])))
        positions = np.searchsorted(rows, other.rows)
        if len(other) and _repeats(other, {name: column.take(positions) for name, column in columns.items()}, layout):
            likely.append(other)
        elif _counts_visits(other, outcome[positions]):
            visits.append(other.name)
    if likely:
        best = max(likely, key=lambda c: (_names_subjects(c), c.name.casefold().endswith("id"), len(c.sorted_labels)))
        problem = f"{table.origin} has no column '{layout.id}', so each row would be a subject, yet {best.name} repeats"
        remedy = f"set data.id to {best.name} or, if each row is another subject, add a column {layout.id} that says so"
        raise InputError(f"{problem} as a subject's id would; {remedy}", setting="id")
    if visits:
        problem = f"{table.origin} has no column '{layout.id}', yet follow-up repeats for each value of {visits[0]}"
        raise InputError(f"{problem}, as on one subject's visits; add a column {layout.id} that names the subjects")


def _counts_visits(candidate: DataColumn, outcome: Index) -> bool:
    """Whether nearly every set of rows with one outcome has the column's least value once, as a first visit."""
    if not (len(candidate) and candidate.is_numeric):
        return False
    sizes = np.bincount(outcome)
    firsts = np.bincount(outcome, candidate.parsed == candidate.parsed.min())[sizes > 2]
    return len(firsts) >= 4 * _MIN_SUBJECTS and bool(np.mean(firsts == 1) > 0.85)


def _names_subjects(column: DataColumn) -> bool:
    return bool(_SUBJECT.fullmatch(column.name.casefold()))


def _repeats(candidate: DataColumn, columns: Columns, layout: Layout) -> bool:
    """Whether the rows that share a value look like one subject's, as those of a centre or a pair do not."""
    groups = Subjects(candidate)
    several = np.bincount(groups.of_row) > 1
    fractions = candidate.is_numeric and (candidate.parsed % 1 > 0).any()
    if not several.any() or ((fractions or candidate.kind != "number") and not _names_subjects(candidate)):
        return False
    follow_up = [columns[name] for name in layout.follow_up if name in columns]
    covariates = [columns[name] for name in layout.covariates]
    same_outcome, same_covariates = (not any(groups.varies(c).any() for c in part) for part in (follow_up, covariates))
    if _intervals_adjoin(groups, columns, layout):
        return _names_subjects(candidate) or int(several.sum()) >= _MIN_SUBJECTS
    if _names_subjects(candidate):  # Yet centres may number their subjects alike.
        shared = several.sum() >= _MIN_SUBJECTS and any(not groups.varies(column).any() for column in covariates)
        return bool(shared or (same_outcome and follow_up)) or (same_covariates and bool(covariates or not follow_up))
    enough = several.sum() >= max(_MIN_SUBJECTS * (1 if same_covariates else 4), len(groups) / 4)
    telling = len(np.unique(_combinations(follow_up, len(candidate)))) > 2
    return bool(same_outcome and enough and telling) and not any(_is_rescaled(candidate, c) for c in follow_up)


def _intervals_adjoin(groups: Subjects, columns: Columns, layout: Layout) -> bool:
    """Whether each of a group's rows starts as the last one stops."""
    times = layout.entry, next(iter(layout.events.values())).time
    if not all(time and time.column in columns for time in times):
        return False
    start, stop = (columns[time.text].parsed for time in times if time)
    order = np.lexsort((start, groups.of_row))
    return bool(np.isclose(start[order[1:]], stop[order[:-1]])[np.diff(groups.of_row[order]) == 0].all())


def _is_rescaled(candidate: DataColumn, time: DataColumn) -> bool:
    """Whether the column rises with the time, as follow-up in days does beside follow-up in years."""
    steps = np.diff(time.parsed[np.argsort(candidate.parsed, kind="stable")])
    return candidate.is_numeric and bool(np.count_nonzero(steps) > 1 and (steps >= 0).all())


def _combinations(columns: list[DataColumn], size: int) -> Index:
    """(row,) numbers that are equal where all these columns are."""
    numbers = np.zeros(size, np.intp)
    for column in columns:
        numbers = np.unique(numbers * len(column.values) + column.distinct[1], return_inverse=True)[1]
    return numbers
