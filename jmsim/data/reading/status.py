"""Which values of a status column mark an event."""

import re
from difflib import get_close_matches

import numpy as np

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.words import listing
from jmsim.data.reading.layout import EventLayout, Reading
from jmsim.data.reading.levels import as_logical, has_code
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array

_SAYS_CENSORING = re.compile(
    r"cnsr|(?<!un)[cz]ens(or|ur|ier)|cens(fl|ind|(?![a-z]))|(?<![a-z])cen(?![a-z])"
    r"|^(is.?)?(alive|surviv(ed|or)|event.?free)(.?(fl|flag|ind))?$"
)


def read_status(event: EventLayout, column: DataColumn) -> Array:
    """(row,) 1 for the event, 0 for anything else, and NaN for a blank."""
    if event.codes:
        return np.where(column.present, np.any([has_code(column, code) for code in event.codes], axis=0), np.nan)
    if (status := as_logical(column)) is None:
        raise _ask_for_code(column)
    return status


def check_coding(event: EventLayout, column: DataColumn, reading: Reading) -> None:
    """Refuse a coding that is probably not what the user means."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", column.name).casefold()
    if not event.codes and _SAYS_CENSORING.search(words):
        problem = f"by its name, {column.name} in {column.origin} may mark censoring and not the event"
        remedy = (
            f"set `code` to the value that marks the event, of {listing(column.sorted_labels)}; in ADaM's CNSR it is 0"
        )
        raise InputError(f"{problem}; {remedy}")
    unused = [str(code) for code in event.codes if not has_code(column, code).any()]
    if unused and len(unused) == len(event.codes):
        raise _ask_for_code(column)
    for code in unused:
        others = column.take(read_status(event, column) == 0).sorted_labels
        if not column.is_numeric and (close := get_close_matches(code, others, n=1, cutoff=0.8)):
            raise InputError(f"{column.name} is never '{code}'; did you mean '{close[0]}'? If not, remove it")
        reading.tell(f"{column.name} is never {code}.")


def _ask_for_code(column: DataColumn) -> InputError:
    problem = f"{column.name} in {column.origin} holds {listing(column.sorted_labels)}"
    return InputError(f"{problem}; set `code` to the one that marks the event, or to a list of them")
