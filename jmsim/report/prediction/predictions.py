"""The result of predicting for some subjects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, CurveKey, Forecast
from jmsim.prediction.request import PredictionRequest
from jmsim.report.fit.grid import grid
from jmsim.report.writers.numbers import in_full, number, places
from jmsim.study.measures.measures import nullable


@dataclass(frozen=True, eq=False)
class Predictions:
    """`str` gives what `jmsim predict` prints."""

    ids: tuple[str, ...] = field(repr=False)
    landmark: float
    times: tuple[float, ...]
    level: float
    forecast: Forecast = field(repr=False)
    notes: tuple[str, ...]
    request: PredictionRequest = field(repr=False)

    @property
    def draws(self) -> int:
        return self.request.draws

    @property
    def table(self) -> pa.Table:
        """A row for each subject and time: id, t, survival, lower, upper, and then the other curves."""
        subject, time = np.divmod(np.arange(len(self.ids) * len(self.times)), len(self.times))
        columns = {"id": pa.array(self.ids).take(subject), "t": pa.array(self.times).take(time)}
        for key in self.forecast.estimate:
            limits = ("lower", "upper") if key == SURVIVAL else (f"{_name(key)}.lower", f"{_name(key)}.upper")
            columns |= dict(zip((_name(key), *limits), map(nullable, self._values(key)), strict=True))
        return pa.table(columns)

    def plot(self, format: str = "png") -> bytes:
        """The first subjects' curves as they change from visit to visit, as a png, pdf or svg file."""
        from jmsim.report.prediction.plot import draw  # Matplotlib is slow to import.

        return draw(self.request, list(self.forecast.estimate), format)

    def __str__(self) -> str:
        keys = list(self.forecast.estimate)
        labels = [(name, f"{t:g}") for name in self.ids for t in self.times]
        rows = [[*label, *entries] for label, *entries in zip(labels, *map(self._entries, keys), strict=True)]
        intervals = f", with {100 * self.level:g}% intervals" * bool(self.draws)
        title = f"Given all that is known at time {self.landmark:g}{intervals}."
        return f"{title}\n\n{grid(['id', 't', *map(_name, keys)], rows)}"

    def _values(self, key: CurveKey) -> list[Array]:
        """The estimate and its limits, each (row,)."""
        blank, sides = np.full_like(self.forecast.estimate[key], np.nan), vars(self.forecast).values()
        return [side.get(key, blank).T.ravel() for side in sides]

    def _entries(self, key: CurveKey) -> list[str]:
        values = self._values(key)
        write = _marker_writer(values) if key[0] == "marker" else partial(number, decimals=3)
        texts = ([write(None if np.isnan(x) else x) for x in side.tolist()] for side in values)
        return [f"{x} ({low}, {high})" if self.draws else x for x, low, high in zip(*texts, strict=True)]


def _marker_writer(values: list[Array]) -> Callable[[float | None], str]:
    """To three digits; but a marker far from zero is written in full, with the decimals that show its range."""
    decimals, known = places(values[0].tolist()), np.extract(np.isfinite(values), values)
    width = np.ptp(known) if len(known) else 0
    if 1e-9 * np.abs(known).max(initial=0) < width < 10.0 ** (1 - decimals):
        return partial(in_full, decimals=places([width]))
    return partial(number, decimals=decimals)


def _name(key: CurveKey) -> str:
    return "survival" if key == SURVIVAL else f"{key[1]}.{key[0].replace('marker', 'value')}"
