"""One generated data set, drawn: the markers' trajectories and the Kaplan-Meier curves."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.numerics.arrays import Array, Mask
from jmsim.report import figures
from jmsim.report.figures import GREY, label, look

SUBJECTS = 40  # whose trajectories are drawn
BINS = 15  # of time, for the mean of a marker that has no common visits
STEPS = 500  # of a survival curve
ACROSS = 3


@figures.style()
def example(batch: Batch) -> Figure:
    """`batch` holds one data set."""
    panels = len(batch.markers) + len(batch.events)
    down = math.ceil(panels / ACROSS)
    across = math.ceil(panels / down)
    figure = figures.new(min(figures.WIDTH, 4.0 * across), 0.2 + 2.3 * down)
    grid, groups = (figure.add_subplot(down, across, i + 1) for i in range(panels)), _groups(batch)
    for name, marker in batch.markers.items():
        _trajectories(next(grid), name, marker, groups)
    for name, event in batch.events.items():
        _survival(next(grid), name, event, np.zeros(batch.size) if batch.entry is None else batch.entry, groups)
    if len(groups) > 1:
        figures.legend(figure, figure.axes[0].lines[-len(groups) :], list(groups))
    return figure


def kaplan_meier(entry: Array, time: Array, observed: Mask) -> tuple[Array, Array]:
    """The times of events, and the survival just after each."""
    times, events = np.unique(time[observed & (time > entry)], return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), times) - np.searchsorted(np.sort(time), times)
    return times, np.cumprod(1 - events / at_risk)


def _groups(batch: Batch) -> dict[str, Mask]:
    """The subjects by their first constant covariate of two values, such as a trial's arm."""
    for name, values in batch.covariates.items():
        if values.shape == (batch.size,) and len(levels := np.unique(values)) == 2:
            words = batch.levels.get(name)
            return {f"{name} = {words[int(x)] if words else f'{x:g}'}": values == x for x in levels}
    return {"": np.ones(batch.size, bool)}


def _trajectories(axes: Axes, name: str, marker: Measurements, groups: dict[str, Mask]) -> None:
    subject, t, y, _ = marker.rows()
    binary = np.isin(y, (0, 1)).all()
    drawn = np.isin(subject, np.linspace(0, subject.max(initial=0), SUBJECTS).round())
    breaks = np.flatnonzero(np.diff(subject[drawn])) + 1
    spread = 0.1 * (subject[drawn] / (subject.max(initial=0) + 1) - 0.5) * binary  # Or all would coincide.
    path = np.insert(t[drawn], breaks, np.nan), np.insert(y[drawn] + spread, breaks, np.nan)
    axes.plot(*path, color=GREY, linewidth=0.5, alpha=0.25 if binary else 0.45)
    times, bins = np.unique(t, return_inverse=True)
    if len(times) > 2 * BINS:
        bins = np.searchsorted(np.quantile(t, np.arange(1, BINS) / BINS), t)
    for position, members in enumerate(groups.values()):
        own = members[subject]
        counts = np.bincount(bins[own])
        means = (np.bincount(bins[own], values[own])[counts > 0] / counts[counts > 0] for values in (t, y))
        axes.plot(*means, **look(position, marker="", linewidth=2))
    axes.set(xlabel="Time", ylabel=label(name, 30), title="Trajectories")


def _survival(axes: Axes, name: str, event: FollowUp, entry: Array, groups: dict[str, Mask]) -> None:
    time, observed = event.time, event.observed
    if event.recurrences:
        first = event.recurrences.earliest()
        time, observed, name = np.minimum(time, first), np.isfinite(first), f"first {name}"
    for position, own in enumerate(groups.values()):
        times, survival = kaplan_meier(entry[own], time[own], observed[own])
        x, y = np.r_[0, times, time[own].max()], np.r_[1, survival, survival.min(initial=1)]
        kept = np.unique(np.linspace(0, len(x) - 1, STEPS).round().astype(int))
        axes.plot(x[kept], y[kept], drawstyle="steps-post", **look(position, marker=""))
    axes.set(xlabel="Time", ylabel=f"Free of {label(name, 24)}", title="Kaplan-Meier", ylim=(0, 1.03))
