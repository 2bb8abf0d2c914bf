"""Stata, SAS and SPSS files, read by pyreadstat."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from jmsim.data.io.arrays import from_objects
from jmsim.data.io.dates import SECONDS, from_seconds
from jmsim.data.io.suffixes import STATISTICAL
from jmsim.data.io.table import DataTable, LoadedColumns

# For each program, the display formats that mark a date or duration, its unit in seconds, and the date of its zero.
_SAS = (
    ("DATETIME|DATEAMPM|DTDATE|NLDATM|([EB]|IS)8601D[NTXZ]", 1, "1960-01-01"),
    ("DATE|NLDATE|DDMMYY|MMDDYY|YYMMDD|WORDDAT|WEEKDAT|MONYY|([EB]|IS)8601DA", SECONDS, "1960-01-01"),
    ("TIME|HHMM|MMSS|([EB]|IS)8601TM", 1, None),
)
_SPSS = (("[AEJS]?DATE|YMDHMS|MOYR", 1, "1582-10-14"), ("[DM]?TIME", 1, None))
_STATA = (("%-?t[cC]", 1e-3, "1960-01-01"), ("%-?t?d", SECONDS, "1960-01-01"))
_TIMED = {"read_dta": _STATA, "read_sav": _SPSS, "read_sas7bdat": _SAS, "read_xport": _SAS}


def open_statistical(path: Path, encoding: str | None) -> DataTable:
    """pyreadstat's own dates are turned off: it knows few formats, and takes a duration for a time of day."""
    reader = STATISTICAL[path.suffix.lower()]
    options = {"encoding": encoding, "output_format": "dict", "disable_datetime_conversion": True}
    read = partial(getattr(pyreadstat, reader), path, **options)
    about = read(metadataonly=True)[1]
    header = about.column_names

    def column(name: str, values: Sequence[Any]) -> pa.Array:
        for pattern, seconds, origin in _TIMED[reader]:
            if re.match(pattern, about.original_variable_types.get(name) or "", re.IGNORECASE):
                return from_seconds(np.array(values, float) * seconds, origin)
        return from_objects(values)

    def load(positions: Sequence[int], limit: int) -> LoadedColumns:
        names = [header[position] for position in positions]
        data = read(usecols=names, row_limit=limit)[0]
        return [column(name, data[name]) for name in names], None

    labels = {position: about.variable_value_labels.get(name, {}) for position, name in enumerate(header)}
    return DataTable(str(path), header, load, labels=labels)
