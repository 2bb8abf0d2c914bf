"""The zip plot: every confidence interval, ranked by how nearly it misses the truth."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jmsim.numerics.arrays import Array
from jmsim.report.study.records import grouped
from jmsim.report.study.view import View
from jmsim.report.writers import figures
from jmsim.report.writers.figures import INK, RED, SKY, label, strokes
from jmsim.study.measures.measures import Record
from jmsim.study.measures.replicates import Replicates

INTERVALS = 250  # in a panel: about as many as it has room for
ACROSS = 5


@figures.style()
def zip_plot(view: View, records: Sequence[Record], rows: Mapping[tuple[str, str], Replicates]) -> Figure:
    """A panel for each record, all of which have a coverage. `rows` is by cell and method."""
    cells = grouped(records, lambda record: record["cell"])
    methods = list(dict.fromkeys(record["method"] for record in records))
    down = math.ceil(len(methods) / ACROSS)
    across = math.ceil(len(methods) / down)
    figure = figures.new(min(figures.WIDTH, 2 + 2.2 * across), 0.75 + (0.2 + 1.7 * down) * len(cells))
    bands = figure.subfigures(len(cells), squeeze=False)[:, 0]
    for band, (cell, of_cell) in zip(bands, cells.items(), strict=True):
        grid = band.add_gridspec(down, across)
        if len(view.names) > 1:
            band.suptitle(label(view.names[cell], 22 * min(across + 1, 4)), fontsize=8.5, fontweight="bold")
        level, intervals = view.cells[cell].level, {r["method"]: ranked(rows[cell, r["method"]]) for r in of_cell}
        limits = _limits(list(intervals.values()))
        for position, record in enumerate(of_cell):
            row, column = divmod(methods.index(record["method"]), across)
            axes = band.add_subplot(grid[row, column])
            _panel(axes, intervals[record["method"]], limits, level)
            name = label(record["method"], 90 // (across + 1) + 2)
            axes.set_title(f"{name}\n{record['coverage']:.1%}", fontsize=8)
            if position and column:
                axes.set_yticks([])
            else:
                axes.set_yticks([0, 50, 100 * level])
                axes.set_ylabel("Centile")
    figure.suptitle(f"{label(records[0]['parameter'], 50)}: limits less the truth")
    handles = [Line2D([], [], color=SKY), Line2D([], [], color=RED), Line2D([], [], color=INK, linestyle=":")]
    figures.legend(figure, handles, ["Covers", "Misses", "Nominal level"])
    return figure


def ranked(rows: Replicates) -> Array:
    """(lower, upper) less the truth, by replicate, evenly thinned. Intervals that miss come last.

    The rank is the error over the distance from the estimate to the limit on the truth's side, which is in
    proportion to |z| where intervals are symmetric.
    """
    keep = rows.with_interval & ~np.isnan(rows.truth)
    error, lower, upper = ((values - rows.truth)[keep] for values in (rows.estimate, rows.lower, rows.upper))
    with np.errstate(all="ignore"):
        distance = np.abs(error / (error - np.where(error > 0, lower, upper)))
    order = np.lexsort((np.nan_to_num(distance), (lower > 0) | (upper < 0)))
    shown = min(len(order), INTERVALS)
    return np.array([lower, upper])[:, order[((np.arange(shown) + 0.5) * len(order) / shown).astype(int)]]


def _limits(intervals: Sequence[Array]) -> tuple[float, float]:
    """The horizontal limits that a cell's panels share, which a few extreme intervals do not stretch."""
    ends = np.concatenate([[0.0], *(limits[np.isfinite(limits)] for limits in intervals)])
    low, high = np.quantile(ends, [0.01, 0.99])
    low, high = min(low, 0), max(high, 0)
    margin = 0.12 * (high - low) or 1
    return low - margin, high + margin


def _panel(axes: Axes, intervals: Array, limits: tuple[float, float], level: float) -> None:
    (low, high), stub = limits, 0.04 * (limits[1] - limits[0])  # What shows of one that is off the scale.
    lower, upper = np.clip(intervals[0], low, high - stub), np.clip(intervals[1], low + stub, high)
    y, misses = 100 * (np.arange(len(lower)) + 0.5) / len(lower), (lower > 0) | (upper < 0)
    width = float(np.clip(100 / len(y), 0.45, 1.5))
    for chosen, colour in (~misses, SKY), (misses, RED):
        axes.plot(
            *strokes(lower[chosen], upper[chosen], y[chosen], y[chosen]), color=colour, linewidth=width, snap=False
        )
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.axhline(100 * level, color=INK, linewidth=0.8, linestyle=":")
    axes.set(xlim=limits, ylim=(0, 101))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
