"""What a spreadsheet leaves among the data, which would otherwise pass for a subject or a level."""

from collections.abc import Collection

import numpy as np

from jmsim.data.io.arrays import matches
from jmsim.data.io.columns import DataColumn
from jmsim.data.io.table import UNSAVED
from jmsim.errors import InputError

_FAILED = rf"{UNSAVED}|#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
_SUMMARY = "(?i)(totals?|grand total|subtotal|sum|mean|average|median):?"


def check_cells(columns: Collection[DataColumn]) -> None:
    """Refuse formulas with no value, and a row of units below the header."""
    for column in (column for column in columns if column.written):
        if (bad := matches(column.values, _FAILED)[column.codes]).any():
            if column.text(row := int(bad.argmax())) != UNSAVED:
                raise column.error(bad, "a spreadsheet's formula failed here; correct it, or leave the cell blank")
            problem = f"{column.name} is a formula with no saved value"
            raise InputError(f"{column.at(row)}: {problem}; recalculate and save the file in a spreadsheet program")
    tops = [column.take(slice(4)) for column in columns if len(column) > 3]
    numeric = [top for top in tops if np.isfinite(top.parsed[1:]).all()]
    if len(words := [top for top in numeric if top.present[0]]) > 1 and all(np.isnan(top.parsed[0]) for top in words):
        raise words[-1].error(np.arange(4) == 0, "this row has no numbers; if it holds units or headings, delete it")


def refuse_summaries(column: DataColumn) -> None:
    if column.written and (summaries := matches(column.values, _SUMMARY)[column.codes]).any():
        raise column.error(summaries, "that is a summary of other rows; delete the row or, if it is none, rename it")
