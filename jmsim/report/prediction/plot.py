"""A subject's predictions as they change: a column for each landmark, and a row for each curve."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, Forecast, Key
from jmsim.prediction.risks import among, endings
from jmsim.report.writers import figures

if TYPE_CHECKING:
    from jmsim.report.prediction.predictions import Predictions

SUBJECTS = 4
_LANDMARKS = 4
_POINTS = 40  # on each side of a landmark
_SHADE = 0.18

Link = Callable[[Array], Array]  # from a marker's path to its mean


@figures.style()
def draw(found: "Predictions", format: str) -> bytes:
    if format not in figures.UNDATED:
        raise InputError(f"a plot is one of {', '.join(figures.UNDATED)}, not '{format}'")
    model, shown = found.predictor.model, found.ids[:SUBJECTS]
    rows = len(model.marker_names) + bool(endings(model))
    figure = figures.new(height=0.4 + len(shown) * (0.6 + 1.15 * rows))
    for number, part in enumerate(figure.subfigures(len(shown), squeeze=False).ravel()):
        part.suptitle(f"Subject {figures.label(shown[number], 60)}")
        _subject(part, rows, found, number)
    keys: dict[str, Artist] = {}
    if model.marker_names:
        keys["measured"] = Line2D([], [], color=figures.INK, marker="o", linestyle="")
    for key in found.forecast.estimate:
        keys[_label(key)] = Line2D([], [], **_look(key, model))
    if found.draws:
        keys[f"{100 * found.level:g}% interval"] = Patch(color=figures.GREY, alpha=_SHADE)
    figures.legend(figure, list(keys.values()), list(keys))
    return figures.encode(figure, format)


def _subject(part: SubFigure, rows: int, found: "Predictions", number: int) -> None:
    model, own = found.predictor.model, among(found.batch, np.array([number]))
    landmarks = _landmarks(own, found.since[number], found.landmark)
    times = np.vstack(
        [np.linspace(0, landmarks, _POINTS, endpoint=False), np.linspace(landmarks, found.times[-1], _POINTS)]
    )
    copies = among(own, np.zeros(len(landmarks), np.intp))
    forecast = found.predictor.predict(copies, landmarks, times, found.draws, found.level, found.seed)
    grid = part.subplots(rows, len(landmarks), sharex=True, sharey="row", squeeze=False)
    for column, landmark in enumerate(landmarks):
        grid[0, column].set_title(f"at t = {landmark:.4g}")
        grid[-1, column].set_xlabel("t")
        for axes in grid[:, column]:
            axes.axvline(landmark, color=figures.GREY, linewidth=0.6, linestyle=":")
        for axes, name in zip(grid[:, column], model.marker_names, strict=False):
            t, y, link, unit = _measured(model, own, name)
            axes.plot(t[t <= landmark], y[t <= landmark], "o", color=figures.INK, markersize=3, zorder=3)
            _curve(axes, model, forecast, ("marker", name), times, (slice(None), column), link)
            axes.set_ylabel(figures.label(name + unit, 36, 18) * (column == 0))
        for key in (key for key in forecast.estimate if key[0] != "marker"):
            _curve(grid[-1, column], model, forecast, key, times, (slice(_POINTS, None), column), np.asarray)
            grid[-1, 0].set(ylim=(0, 1.03), ylabel="Probability")


def _landmarks(own: Batch, since: float, last: float) -> Array:
    """Some visits from the first on, and then the landmark itself."""
    visits = np.unique(np.concatenate([[last], *(data.rows()[1] for data in own.markers.values())]))
    visits = visits[(visits >= since) & (visits <= last)]
    return visits[np.unique(np.linspace(0, len(visits) - 1, _LANDMARKS).round().astype(np.intp))]


def _measured(model: JointModel, own: Batch, name: str) -> tuple[Array, Array, Link, str]:
    """Times and values on the scale of the mean: less any offset, as a rate, or as a share of the trials."""
    marker = next((marker for marker in model.markers if marker.name == name), None)
    if marker is None:
        return *own.markers[name].rows()[1:3], np.asarray, ""
    t, _, offset, observed = marker.observe(own)
    y = marker.family.plotted(observed, offset.evaluate() if marker.offset else 0.0)
    t, y, seen = np.broadcast_arrays(t, y, observed.seen > 0)
    return t[seen], y[seen], marker.family.link.inverse, marker.family.unit


def _curve(
    axes: Axes, model: JointModel, forecast: Forecast, key: Key, times: Array, some: tuple[slice, int], link: Link
) -> None:
    look = _look(key, model)
    axes.plot(times[some], link(forecast.estimate[key][some]), **look)
    if forecast.lower:
        limits = link(forecast.lower[key][some]), link(forecast.upper[key][some])
        axes.fill_between(times[some], *limits, color=look["color"], alpha=_SHADE, linewidth=0)


def _look(key: Key, model: JointModel) -> dict[str, Any]:
    if key[0] == "incidence":
        return figures.look(2 + endings(model).index(key[1])) | {"marker": ""}
    return {"color": figures.RED if key == SURVIVAL else figures.BLUE}


def _label(key: Key) -> str:
    return {"survival": "survival", "marker": "fitted path"}.get(key[0], f"incidence of {key[1]}")
