"""A marker aligned forwards from entry and backwards from death, before any model is fitted."""

import math
from typing import Any

from jmsim.api.layout import table_layout
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError, suggest
from jmsim.methods.longitudinal.alignment import align
from jmsim.report.fit.exploration import Exploration
from jmsim.spec.model.model import Model
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import Settings

MAX_GROUPS = 30
MAX_DECIMALS = 5


def explore(
    model: FileOrMapping,
    data: Any,
    *,
    subjects: Any = None,
    marker: str | None = None,
    width: float | None = None,
    groups: int = 9,
    decimals: int | None = None,
    settings: Settings = (),
    encoding: str | None = None,
) -> Exploration:
    """Tabulate a marker's means among those who had the event, in `groups` intervals of `width`.

    The model file only says how to read the table. `decimals` rounds the means before their analysis.
    """
    _check_options(width, groups, decimals)
    file = load_model(model, settings)
    with file.blame():
        marker, event = _marker_and_event(file.method.model, marker)
        batch, reading = read_table(data, table_layout(file.method.model, file.data), encoding, subjects)
    alignment = align(batch.markers[marker], batch.events[event], width, groups, decimals)
    if alignment is None:
        raise InputError(f"{reading.source}: there are no deaths after a measurement of {marker} to align on")
    counts = reading.subjects, reading.events[event]
    return Exploration(marker, event, *counts, **vars(alignment), decimals=decimals, notes=tuple(reading.notes))


def _check_options(width: float | None, groups: int, decimals: int | None) -> None:
    if width is not None and not 0 < width < math.inf:
        raise InputError(f"the width must be a time above zero, not {width:g}")
    if groups not in range(2, MAX_GROUPS + 1):
        raise InputError(f"the number of groups must be from 2 to {MAX_GROUPS}, not {groups}")
    if decimals not in (None, *range(MAX_DECIMALS + 1)):
        raise InputError(f"the number of decimals must be from 0 to {MAX_DECIMALS}, not {decimals}")


def _marker_and_event(model: Model, marker: str | None) -> tuple[str, str]:
    if not model.markers or len(model.competing) != 1:
        raise InputError("needs a marker, and one event that ends follow-up, to be explored", ("model",))
    if marker is None and len(model.markers) > 1:
        raise InputError(f"the model has the markers {', '.join(model.markers)}; choose one with --marker")
    if marker is not None and marker not in model.markers:
        raise InputError(f"there is no marker '{marker}'; {suggest(marker, model.markers)}")
    return marker or next(iter(model.markers)), next(iter(model.competing))
