"""One generated data set, drawn: the markers' trajectories and the events' survival or cumulative incidence."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jmsim.data.batch import Batch, Measurements
from jmsim.numerics.arrays import Array, Mask
from jmsim.report.writers import figures
from jmsim.report.writers.figures import GREY, label, look
from jmsim.study.descriptive import aalen_johansen, binned_means, grid_means

SUBJECTS = 40  # whose trajectories are drawn
BINS = 15  # of time, for the mean of a marker that has no common visits
STEPS = 500  # of a survival curve
ACROSS = 3
FEWEST = 5  # subjects behind a mean, when their values may be a pilot study's own


@figures.style()
def example(batch: Batch, private: bool = False) -> Figure:
    """Draw a batch of one data set. If it is `private`, nothing is drawn at any one subject's time."""
    panels = len(batch.markers) + len(batch.events)
    down = math.ceil(panels / ACROSS)
    across = math.ceil(panels / down)
    figure = figures.new(min(figures.WIDTH, 4.0 * across), 0.2 + 2.3 * down)
    grid, groups = (figure.add_subplot(down, across, i + 1) for i in range(panels)), _groups(batch, private)
    for name, marker in batch.markers.items():
        (_means if private else _trajectories)(next(grid), name, marker, groups)
    for name in batch.events:
        _event(next(grid), name, batch, groups, private)
    if len(groups) > 1:
        figures.legend(figure, figure.axes[0].lines[-len(groups) :], list(groups))
    return figure


def _groups(batch: Batch, private: bool) -> dict[str, Mask]:
    """The subjects by their first constant covariate of two values, such as a trial's arm."""
    for name, values in batch.covariates.items():
        if values.shape == (batch.size,) and len(levels := np.unique(values)) == 2:
            words = batch.levels.get(name)
            if private and not words and not np.isin(levels, (0, 1)).all():
                continue  # The legend would give two subjects' measured values.
            return {f"{name} = {words[int(x)] if words else f'{x:g}'}": values == x for x in levels}
    return {"": np.ones(batch.size, bool)}


def _trajectories(axes: Axes, name: str, marker: Measurements, groups: dict[str, Mask]) -> None:
    subject, t, y, _ = marker.rows()
    binary = np.isin(y, (0, 1)).all()
    drawn = np.isin(subject, np.linspace(0, subject.max(initial=0), SUBJECTS).round())
    breaks = np.flatnonzero(np.diff(subject[drawn])) + 1
    jitter = 0.1 * (subject[drawn] / (subject.max(initial=0) + 1) - 0.5) * binary  # Or all would coincide.
    path = np.insert(t[drawn], breaks, np.nan), np.insert(y[drawn] + jitter, breaks, np.nan)
    axes.plot(*path, color=GREY, linewidth=0.5, alpha=0.25 if binary else 0.45)
    for position, members in enumerate(groups.values()):
        axes.plot(*binned_means(t, y, members[subject], BINS), **look(position, marker="", linewidth=2))
    axes.set(xlabel="Time", ylabel=label(name, 30), title="Trajectories")


def _grid(t: Array, intervals: int) -> Array:
    """Round, evenly spaced times that span zero and `t`."""
    return np.asarray(MaxNLocator(intervals, steps=[1, 2, 5, 10]).tick_values(t.min(initial=0), t.max(initial=0)))


def _means(axes: Axes, name: str, marker: Measurements, groups: dict[str, Mask]) -> None:
    """The mean of the measurements nearest to each time of a grid."""
    subject, t, y, _ = marker.rows()
    grid = _grid(t, BINS)
    for position, members in enumerate(groups.values()):
        rows = members[subject]
        axes.plot(*grid_means(subject[rows], t[rows], y[rows], grid, FEWEST), **look(position, linewidth=2))
    axes.set(xlabel="Time", ylabel=label(name, 30), title="Means")


def _event(axes: Axes, name: str, batch: Batch, groups: dict[str, Mask], private: bool) -> None:
    """Draw the event's cumulative incidence if another event competes with it, and otherwise its survival curve."""
    event, entry = batch.events[name], np.zeros(batch.size) if batch.entry is None else batch.entry
    time, observed = event.stop, event.observed
    others = (other for key, other in batch.events.items() if key != name and not other.recurrences)
    competing = [other.observed for other in others if np.array_equal(other.stop, time)]  # Twins' outcomes are apart.
    if event.recurrences:
        first = event.recurrences.earliest()
        time, observed, name = np.minimum(time, first), np.isfinite(first), f"first {name}"
    ended = np.logical_or.reduce([observed, *competing])
    for position, in_group in enumerate(groups.values()):
        times, incidence = aalen_johansen(entry[in_group], time[in_group], observed[in_group], ended[in_group])
        x, y = np.r_[0, times, time[in_group].max()], np.r_[0, incidence, incidence.max(initial=0)]
        if private:
            grid = _grid(time, 2 * BINS)
            grid = grid[grid <= x[-1]]
            x, y = grid, y[np.searchsorted(x, grid, side="right") - 1]
        kept = np.unique(np.linspace(0, len(x) - 1, STEPS).round().astype(int))
        style = look(position, marker="", drawstyle="default" if private else "steps-post")
        axes.plot(x[kept], y[kept] if competing else 1 - y[kept], **style)
    measure, title = ("Incidence of", "Aalen-Johansen") if competing else ("Free of", "Kaplan-Meier")
    axes.set(xlabel="Time", ylabel=f"{measure} {label(name, 22)}", title=title, ylim=(0, 1.03))
