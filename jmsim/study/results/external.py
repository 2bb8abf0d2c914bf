"""Reading and checking a table of estimates that any program has made."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.files import read_columns
from jmsim.data.io.spreadsheets import refuse_summaries
from jmsim.data.io.words import appearance, folded, listing
from jmsim.data.reading.levels import holds
from jmsim.errors import InputError, suggest
from jmsim.fitting.results.estimates import STATUSES
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import is_number
from jmsim.study.measures import measures
from jmsim.study.measures.common import COLUMNS as COMMON_COLUMNS
from jmsim.study.measures.groups import Groups
from jmsim.study.results.results import Reader
from jmsim.study.store.store import Store

KEYS = ("scenario", "cell", "method", "parameter")
NUMBERS = ("estimate", "se", "lower", "upper")
COLUMNS = ("replicate", *KEYS, "truth", "against", *NUMBERS, "status")
CONSTANTS = {"truth": "the truth", "against": "the value tested"}
INFINITE = {"inf": np.inf, "-inf": -np.inf, "+inf": np.inf, "infinity": np.inf, "-infinity": -np.inf}


def read_estimates(
    table: Any,
    by: Sequence[str],
    level: float,
    constants: Mapping[str, float | None],
    columns: Mapping[str, str] | None,
    encoding: str | None,
) -> tuple[pa.Table, list[str]]:
    """The checked table under the standard names, and the columns that group its rows.

    `constants` are the truth and the value tested, each None unless it is given for every row at once.
    """
    columns = dict(columns or {})
    standard_names = {given: name for name, given in columns.items() if name in KEYS}
    by = [standard_names.get(name, name) for name in ([by] if isinstance(by, str) else by)]
    if not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, as in 0.95, not {level}")
    # A summary has its own columns for these, so a group of that name would clash.
    copies = {f"{name}_value": name for name in by if name in CONSTANTS}
    columns |= {name: columns.get(name, name) for name in copies.values()}
    read = _read(table, [name for name in by if name not in CONSTANTS], columns, encoding)
    read |= {copy: read[name] for copy, name in copies.items()}
    by = [f"{name}_value" if name in CONSTANTS else name for name in by]
    keys = [name for name in dict.fromkeys([*KEYS[:2], *by, *KEYS[2:]]) if name in read]
    estimates = _tabulated(read, keys, constants)
    _check(estimates, read, keys)
    for name in keys:
        _check_spellings(estimates, read[name], [key for key in (*keys, "replicate") if key != name])
    return estimates, keys


def _tabulated(read: Mapping[str, DataColumn], keys: Sequence[str], constants: Mapping[str, float | None]) -> pa.Table:
    """The columns as text and numbers, with a further one for each constant that is given."""
    data = {name: _texts(read[name]) for name in (*keys, "replicate")}
    if "status" in read:
        data["status"] = _texts(read["status"], lambda text: folded(text) if folded(text) in STATUSES else text)
    data |= {name: _numbers(read[name]) for name in NUMBERS if name in read}
    data |= {name: read[name].numbers() for name in CONSTANTS if name in read}
    for name, value in constants.items():
        if value is not None:
            if name in read or not is_number(value):
                raise InputError(f"give {CONSTANTS[name]} once: as a column, or as one finite number for every row")
            data[name] = np.full(len(data["estimate"]), float(value))
    return pa.table(data)


def _read(table: Any, by: Sequence[str], renamed: Mapping[str, str], encoding: str | None) -> dict[str, DataColumn]:
    """The columns that the table has, under the standard names."""
    for name in renamed:
        if name not in COLUMNS:
            raise InputError(f"'{name}' is not a column of estimates; {suggest(name, COLUMNS)}")
    for name in by:
        if name in (*COLUMNS, *measures.COLUMNS, *COMMON_COLUMNS, measures.GAIN) and name not in KEYS:
            raise InputError(f"cannot group by a column called '{name}'; copy it under another name")
    names = {name: renamed.get(name, name) for name in (*COLUMNS, *by)}
    names = {
        standard: given
        for standard, given in names.items()
        if standard in (*renamed, *by) or standard not in renamed.values()
    }
    required = [renamed.get(name, name) for name in ("replicate", "method", "estimate", *by, *renamed)]
    optional = [name for name in names.values() if name not in required]
    try:
        read = read_columns(_opened(table), {name: (name,) for name in required}, encoding, optional)
    except InputError as error:
        if not error.key:
            raise
        absent = error.key[0]
        remedy = f" (name yours with --column {absent}=NAME)" if absent in COLUMNS else ""
        raise InputError(error.message + remedy) from None
    return {standard: read[given] for standard, given in names.items() if given in read}


def _texts(column: DataColumn, spelt: Callable[[str], str] = str) -> pa.Array:
    texts, positions = column.labels
    return pa.array(list(map(spelt, texts)), pa.string()).take(positions)


def _numbers(column: DataColumn) -> Array:
    """(row,) numbers that may be infinite, as for a one-sided interval or a fit that diverged."""
    values = column.parsed.copy()
    if (words := column.present & np.isnan(values)).any():
        values[words] = column.take(words).each(lambda text: INFINITE.get(text.casefold(), np.nan))
    infinite = np.isinf(values)
    return np.where(infinite, values, column.numbers(needed=~infinite))


def _opened(table: Any) -> Any:
    """The table in a folder of Parquet files, or else the argument as it is. A study's rows get the values tested."""
    if not (isinstance(table, str | os.PathLike) and os.path.isdir(table)):
        return table
    folder = Path(table).resolve()
    if (store := Store(folder.parent, writes=False)).estimates == folder and store.is_study():
        return Reader(store.path).rows()
    try:
        return pq.read_table(table)
    except pa.ArrowException:
        remedy = "for a study, give its `estimates` folder or use `jmsim report`"
        raise InputError(f"{table} is not a folder of Parquet files; {remedy}") from None


def _check(estimates: pa.Table, columns: Mapping[str, DataColumn], keys: Sequence[str]) -> None:
    complete = columns["replicate"].present & columns["method"].present
    for name in ("replicate", *keys):  # A method may be called "mean", but then its row has a replicate.
        refuse_summaries(columns[name].take(~complete | (name == "replicate")))
    for name in ("replicate", "method"):
        if not columns[name].present.all():
            raise columns[name].error(~columns[name].present, "every row needs one")
    groups = Groups.of(estimates, [*keys, "replicate"])
    if (repeated := groups.first[groups.group] != np.arange(len(estimates))).any():
        remedy = "remove the repeat, or name the columns that tell the rows apart with --by"
        raise columns["replicate"].error(repeated, f"an earlier row has it for the same {', '.join(keys)}; {remedy}")
    if "se" in columns and (negative := estimates["se"].to_numpy() < 0).any():
        raise columns["se"].error(negative, "a standard error cannot be negative")
    if {"lower", "upper"} <= set(columns) and (
        crossed := estimates["lower"].to_numpy() > estimates["upper"].to_numpy()
    ).any():
        raise columns["lower"].error(crossed, "it is above the upper limit")
    groups = Groups.of(estimates, keys)
    for column in (columns[name] for name in CONSTANTS if name in columns):
        known = column.present
        if (gaps := ~known & columns["estimate"].present & (groups.count(known) > 0)[groups.group]).any():
            raise column.error(gaps, "other replicates have one; fill it in")
    if "against" in columns:
        against = estimates["against"].to_numpy()
        if (differs := columns["against"].present & (against != groups.first_known(against)[groups.group])).any():
            raise columns["against"].error(differs, "other replicates test another value; tell them apart with --by")


def _check_spellings(estimates: pa.Table, column: DataColumn, others: Sequence[str]) -> None:
    """Refuse two spellings of one name, which would split a group.

    Names such as `t` and `T` are told apart if one replicate has both, unless they cannot be told apart by eye.
    """
    spellings: dict[str, str] = {}
    for text in column.sorted_labels:
        twin = spellings.setdefault(re.sub(r"(?<=\d)\.0*$|(\.\d*[1-9])0+$", r"\1", folded(text)), text)
        if twin == text:
            continue
        rows, twins = holds(column, text), holds(column, twin)
        group = Groups.of(estimates, others).group
        if appearance(text) == appearance(twin) or not np.isin(group[rows], group[twins]).any():
            rare, usual = (rows, twin) if rows.sum() <= twins.sum() else (twins, text)
            raise column.error(rare, f"other rows say '{listing([usual])}'; spell them alike, or more differently")
