"""A subject's predictions as they change: a column for each landmark, and a row for each curve."""

from collections.abc import Callable
from typing import Any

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
from jmsim.prediction.forecast import SURVIVAL, CurveKey, Forecast, among, terminal_events
from jmsim.prediction.request import PredictionRequest
from jmsim.report.writers import figures

SUBJECTS = 4
_LANDMARKS = 4
_POINTS = 40  # on each side of a landmark
_SHADE = 0.18

InverseLink = Callable[[Array], Array]  # from a marker's path to its mean


@figures.style()
def draw(request: PredictionRequest, curves: list[CurveKey], format: str) -> bytes:
    if format not in figures.UNDATED:
        raise InputError(f"a plot is one of {', '.join(figures.UNDATED)}, not '{format}'")
    model, shown = request.predictor.model, request.ids[:SUBJECTS]
    rows = len(model.marker_names) + bool(terminal_events(model))
    figure = figures.new(height=0.4 + len(shown) * (0.6 + 1.15 * rows))
    for number, part in enumerate(figure.subfigures(len(shown), squeeze=False).ravel()):
        part.suptitle(f"Subject {figures.label(shown[number], 60)}")
        _subject(part, rows, request, number)
    keys: dict[str, Artist] = {}
    if model.marker_names:
        keys["measured"] = Line2D([], [], color=figures.INK, marker="o", linestyle="")
    for key in curves:
        keys[_label(key)] = Line2D([], [], **_look(key, model))
    if request.draws:
        keys[f"{100 * request.level:g}% interval"] = Patch(color=figures.GREY, alpha=_SHADE)
    figures.legend(figure, list(keys.values()), list(keys))
    return figures.encode(figure, format)


def _subject(part: SubFigure, rows: int, request: PredictionRequest, number: int) -> None:
    model, subject = request.predictor.model, among(request.batch, np.array([number]))
    landmarks = request.landmarks(number, _LANDMARKS)
    times = np.vstack(
        [np.linspace(0, landmarks, _POINTS, endpoint=False), np.linspace(landmarks, request.times[-1], _POINTS)]
    )
    forecast = request.from_each(number, landmarks, times)
    grid = part.subplots(rows, len(landmarks), sharex=True, sharey="row", squeeze=False)
    for column, landmark in enumerate(landmarks):
        grid[0, column].set_title(f"at t = {landmark:.4g}")
        grid[-1, column].set_xlabel("t")
        for axes in grid[:, column]:
            axes.axvline(landmark, color=figures.GREY, linewidth=0.6, linestyle=":")
        for axes, name in zip(grid[:, column], model.marker_names, strict=False):
            t, y, link, unit = _measured(model, subject, name)
            axes.plot(t[t <= landmark], y[t <= landmark], "o", color=figures.INK, markersize=3, zorder=3)
            _curve(axes, model, forecast, ("marker", name), times, (slice(None), column), link)
            axes.set_ylabel(figures.label(name + unit, 36, 18) * (column == 0))
        for key in (key for key in forecast.estimate if key[0] != "marker"):
            _curve(grid[-1, column], model, forecast, key, times, (slice(_POINTS, None), column), np.asarray)
            grid[-1, 0].set(ylim=(0, 1.03), ylabel="Probability")


def _measured(model: JointModel, subject: Batch, name: str) -> tuple[Array, Array, InverseLink, str]:
    """Times and values on the scale of the mean: less any offset, as a rate, or as a share of the trials."""
    marker = next((marker for marker in model.markers if marker.name == name), None)
    if marker is None:
        return *subject.markers[name].rows()[1:3], np.asarray, ""
    t, _, offset, observed = marker.observe(subject)
    y = marker.family.plotted(observed, offset.evaluate() if marker.offset else 0.0)
    t, y, seen = np.broadcast_arrays(t, y, observed.seen > 0)
    return t[seen], y[seen], marker.family.link.inverse, marker.family.unit


def _curve(
    axes: Axes,
    model: JointModel,
    forecast: Forecast,
    key: CurveKey,
    times: Array,
    cells: tuple[slice, int],
    link: InverseLink,
) -> None:
    look = _look(key, model)
    axes.plot(times[cells], link(forecast.estimate[key][cells]), **look)
    if forecast.lower:
        limits = link(forecast.lower[key][cells]), link(forecast.upper[key][cells])
        axes.fill_between(times[cells], *limits, color=look["color"], alpha=_SHADE, linewidth=0)


def _look(key: CurveKey, model: JointModel) -> dict[str, Any]:
    if key[0] == "incidence":
        return figures.look(2 + terminal_events(model).index(key[1])) | {"marker": ""}
    return {"color": figures.RED if key == SURVIVAL else figures.BLUE}


def _label(key: CurveKey) -> str:
    return {"survival": "survival", "marker": "fitted path"}.get(key[0], f"incidence of {key[1]}")
