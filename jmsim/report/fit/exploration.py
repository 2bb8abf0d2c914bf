"""What `jmsim explore` shows: tables of means, their analysis of variance, and a figure."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from jmsim.inference.output import as_json
from jmsim.methods.longitudinal.alignment import AnovaLine, Means
from jmsim.numerics.arrays import Array
from jmsim.report.fit.grid import grid
from jmsim.report.writers import text
from jmsim.report.writers.layout import Items, Paragraph, one_line
from jmsim.report.writers.numbers import number, places

_READING = (
    "Each source is adjusted for the other two, which leaves out linear trends, since T = t + s. A large "
    "mean square for reverse time favours aligning the marker on death. The cells differ in precision and "
    "share subjects, so this describes the table and tests nothing."
)


@dataclass(frozen=True)
class Exploration:
    """`str(exploration)` is what `jmsim explore` prints."""

    marker: str
    event: str
    subjects: int
    deaths: int
    width: float
    forward: Means  # by survival time and visit time
    reverse: Means  # by survival time and time left to live
    anova: dict[str, AnovaLine]  # of the forward table
    decimals: int | None  # to which its cells were first rounded
    notes: tuple[str, ...]

    @property
    def intervals(self) -> list[str]:
        edges = [f"{k * self.width:g}" for k in range(len(self.forward.counts))]
        return [*map("{} to {}".format, edges, edges[1:]), f"{edges[-1]}+"]

    def to_dict(self) -> dict[str, Any]:
        tables = {
            name: {"means": _listed(table.means), "counts": table.counts.astype(int).tolist()}
            for name, table in (("forward", self.forward), ("reverse", self.reverse))
        }
        anova = {name: asdict(line) for name, line in self.anova.items()}
        return vars(self) | tables | {"anova": anova, "intervals": self.intervals}

    def to_json(self) -> str:
        return as_json(self.to_dict())

    def __str__(self) -> str:
        means, counts = self.forward.means, self.forward.counts
        decimals = places(means[counts > 0].tolist()) if self.decimals is None else self.decimals
        opening = (
            f"{self.deaths:,} of {self.subjects:,} subjects had the event {self.event}. Only their "
            f"{int(counts.sum()):,} measurements of {self.marker} are used."
        )
        rounded = "" if self.decimals is None else ", as rounded above"
        return "\n".join(
            [
                text.write([Paragraph(opening), *[Items(self.notes)] * bool(self.notes)]),
                _title(f"Mean {self.marker}, by survival time T (rows) and visit time t (columns):"),
                self._table(means, decimals),
                _title("Numbers of measurements:"),
                self._table(np.where(counts > 0, counts, np.nan), 0),
                _title(f"Analysis of variance of the means{rounded}:"),
                self._anova(),
                _title(_READING),
            ]
        )

    def _table(self, values: Array, decimals: int) -> str:
        cells = [["" if x is None else number(x, decimals) for x in row] for row in _listed(values)]
        starts = [f"{k * self.width:g}" for k in range(len(values))]
        rows = [[label, *row] for label, row in zip(self.intervals, cells, strict=True)]
        return grid(["T; t from", *starts], rows)

    def _anova(self) -> str:
        decimals = places(line.sum_of_squares for line in self.anova.values()) + 1
        rows = []
        for name, line in self.anova.items():
            values = line.sum_of_squares, line.sum_of_squares / line.df if line.df else None
            rows.append([name, str(line.df), *(number(value, decimals) for value in values)])
        return grid(["Source", "df", "Sum of squares", "Mean square"], rows)

    def plot(self, format: str) -> bytes:
        """Forward against reverse alignment, as a pdf, svg or png file."""
        from matplotlib import colormaps

        from jmsim.report.writers import figures

        rows = np.flatnonzero(self.forward.counts.any(axis=1)).tolist()
        colours = colormaps["viridis"](np.linspace(0, 0.88, len(rows)))
        with figures.style():
            figure = figures.new(height=3.6)
            left, right = figure.subplots(1, 2, sharey=True)
            for axes, table in (left, self.forward), (right, self.reverse):
                for row, colour in zip(rows, colours, strict=True):
                    seen, look = table.counts[row] > 0, figures.look(row) | {"color": colour, "linestyle": "-"}
                    axes.plot(table.times[row, seen], table.means[row, seen], **look)
            left.set(title="Forward", xlabel="Visit time, t", ylabel=one_line(f"Mean {self.marker}"))
            right.set(title="Reverse", xlabel=one_line(f"Time before {self.event}, s = T - t"))
            right.invert_xaxis()
            figures.legend(figure, left.lines, [f"T {self.intervals[row]}" for row in rows])
        return figures.encode(figure, format)


def _title(sentence: str) -> str:
    return text.write([Paragraph(sentence)])


def _listed(values: Array) -> list[list[float | None]]:
    return [[None if np.isnan(x) else x for x in row] for row in values.tolist()]
