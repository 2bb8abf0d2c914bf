"""Stata, SAS and SPSS files, read by pyreadstat."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyreadstat

from jmsim.data.io.arrays import from_objects
from jmsim.data.io.endings import STATISTICAL
from jmsim.data.io.table import Cells, Table


def open_statistical(path: Path, encoding: str | None) -> Table:
    read = partial(getattr(pyreadstat, STATISTICAL[path.suffix.lower()]), path, encoding=encoding, output_format="dict")
    about = read(metadataonly=True)[1]
    header = about.column_names

    def load(positions: Sequence[int], limit: int) -> Cells:
        names = [header[position] for position in positions]
        data = read(usecols=names, row_limit=limit)[0]
        return [from_objects([value if value == value else None for value in data[name]]) for name in names], None

    labels = {position: about.variable_value_labels.get(name, {}) for position, name in enumerate(header)}
    return Table(str(path), header, load, labels=labels)
