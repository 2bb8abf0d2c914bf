"""Plots of one parameter's performance (Morris, White and Crowther 2019; Rücker and Schwarzer 2014)."""

import textwrap
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jmsim.numerics.arrays import Array
from jmsim.report.study.cells import Cells, brief_values, factors, short_paths, value_in
from jmsim.report.study.measures import by_label
from jmsim.report.study.records import grouped
from jmsim.report.study.view import View
from jmsim.report.writers import figures
from jmsim.report.writers.figures import GREY, INK, PALE, label, look, strokes
from jmsim.study.measures.measures import REJECTIONS, SHARES, Record
from jmsim.study.measures.replicates import Replicates

Z = 1.96  # Monte Carlo intervals are 95% ones.
ROW = 0.15  # inches for each method in each cell
MOST_SETTINGS = 8  # the most settings that a nested-loop plot spells out


@figures.style()
def estimates(view: View, records: Sequence[Record], rows: Mapping[tuple[str, str], Replicates]) -> Figure:
    """Draw the quantiles of each method's estimates. `rows` is by cell and method."""
    figure, (axes,), heights = _by_row(view, records, 1)
    for method, of_method in grouped(records, lambda record: record["method"]).items():
        replicates = [rows[record["cell"], method] for record in of_method]
        y, style = np.array([heights[record["cell"], method] for record in of_method]), _look(view, method)
        levels = (0.025, 0.25, 0.5, 0.75, 0.975)
        q = np.array([np.quantile(r.estimate[r.used] if r.used.any() else np.nan, levels) for r in replicates]).T
        axes.plot(*strokes(q[0], q[4], y, y), color=style["color"], linewidth=1)
        axes.plot(*strokes(q[1], q[3], y, y), color=style["color"], linewidth=6, alpha=0.45, solid_capstyle="butt")
        axes.plot(q[2], y, **_look(view, method, linestyle="none"))
    truth, y = _values(records, "truth"), np.array([heights[r["cell"], r["method"]] for r in records])
    axes.plot(*strokes(truth, truth, y - 0.5, y + 0.5), color=INK, linewidth=1, solid_capstyle="butt")
    _leave_out_outliers(axes, "x", truth)
    axes.set_xlabel("Estimate" if np.isnan(truth).all() else "Estimate (the black line is the truth)")
    return figure


@figures.style()
def lollipop(view: View, records: Sequence[Record], measures: Sequence[str]) -> Figure:
    """Each measure as a stick from its ideal value, with its Monte Carlo interval."""
    figure, panels, heights = _by_row(view, records, len(measures))
    for axes, measure in zip(panels, measures, strict=True):
        for method, of_method in grouped(records, lambda record: record["method"]).items():
            y, style = np.array([heights[record["cell"], method] for record in of_method]), _look(view, method)
            x, margin = _values(of_method, measure), Z * _values(of_method, f"{measure}_mcse")
            ideal = np.array([_ideal(view, record, measure) for record in of_method])
            low, high = np.clip([x - margin, x + margin], *((0, 100) if measure in SHARES else (-np.inf, np.inf)))
            axes.plot(*strokes(ideal, x, y, y), color=style["color"], linewidth=0.8)
            axes.plot(*strokes(low, high, y, y), color=style["color"], linewidth=6, alpha=0.3, solid_capstyle="butt")
            axes.plot(x, y, **_look(view, method, linestyle="none"))
        for value in sorted({_ideal(view, record, measure) for record in records}):
            axes.axvline(value, color=INK, linewidth=0.8, zorder=1)
        axes.set_xlabel(_axis_label(measure, records))
        if measure not in SHARES:
            _leave_out_outliers(axes, "x")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


@figures.style()
def nested_loop(view: View, records: Sequence[Record], measures: Sequence[str]) -> Figure:
    """Every cell along one axis, in the order of loops over the settings, which are drawn beneath."""
    present = {record["cell"]: view.cells[record["cell"]] for record in records}
    settings = _loops(present, records, measures[-1])
    ranks = {c: [levels.index(value_in(info, p)) for p, levels in settings.items()] for c, info in present.items()}
    cells = sorted(present, key=ranks.__getitem__)
    sizes = [1.25] * len(measures) + [0.1 + 0.36 * min(len(settings), MOST_SETTINGS)]
    figure = figures.new(height=0.7 + sum(sizes))
    *panels, key = figure.subplots(len(sizes), height_ratios=sizes)
    methods, by_cell = (grouped(records, itemgetter(key)) for key in ("method", "cell"))
    for axes, measure in zip(panels, measures, strict=True):
        if measure != "sample_se":
            ideal = [max(_ideal(view, record, measure) for record in by_cell[cell]) for cell in cells]
            axes.plot(*_steps(ideal), color=GREY, linewidth=0.6)
        for method, of_method in methods.items():
            values = dict(zip((record["cell"] for record in of_method), _values(of_method, measure), strict=True))
            y = [values.get(cell, np.nan) for cell in cells]
            axes.plot(*_steps(y), **_look(view, method, marker="", linewidth=1.3 if len(cells) < 50 else 0.9))
        axes.set(ylabel=_axis_label(measure, records), xticks=[], xlim=(0, len(cells)))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if measure not in SHARES:
            _leave_out_outliers(axes, "y")
    words = {path: brief_values(view.cells, path) for path in settings}
    levels = {path: [words[path][value] for value in values] for path, values in settings.items()}
    _setting_steps(key, levels, np.array([ranks[cell] for cell in cells]))
    figure.align_ylabels()
    figure.suptitle(label(records[0]["parameter"], 80))
    figures.legend(figure, [Line2D([], [], **_look(view, m, marker="")) for m in methods], list(methods))
    return figure


def _loops(cells: Cells, records: Sequence[Record], measure: str) -> dict[str, list[str]]:
    """The settings, outermost first. One that moves the measure most would make a comb if it were inside."""
    settings, values = factors(cells), _values(records, measure)
    known = np.isfinite(values)
    ranks = np.searchsorted(np.sort(values[known]), values[known])  # So that no outlier decides.

    def explained(path: str) -> float:
        levels = np.array([settings[path].index(value_in(cells[r["cell"]], path)) for r in records])[known]
        return float((np.bincount(levels, ranks) ** 2 / np.maximum(np.bincount(levels), 1)).sum())

    return {path: settings[path] for path in sorted(settings, key=explained, reverse=True)}


def _setting_steps(axes: Axes, settings: Mapping[str, Sequence[str]], ranks: Array) -> None:
    """Draw a line that steps through each setting's values. `ranks` (cell, setting) has each value's position."""
    short, shown = short_paths(settings), list(settings.items())[:MOST_SETTINGS]
    for row, (path, levels) in enumerate(shown):
        axes.plot(*_steps(0.4 * ranks[:, row] / (len(levels) - 1) - row), color=GREY, linewidth=0.9)
        axes.text(0, 0.55 - row, label(f"{short[path]}: {', '.join(levels)}", 100), fontsize=7.5)
    axes.set(xlim=(0, len(ranks)), ylim=(0.9 - len(shown), 1))
    axes.set_axis_off()


def _leave_out_outliers(axes: Axes, axis: str, anchors: Sequence[float] | Array = (0.0,)) -> None:
    """Keep a few huge values from flattening the rest, and say so. The `anchors` always stay in sight."""
    values = np.concatenate([np.asarray(line.get_xydata())[:, "xy".index(axis)] for line in axes.lines])
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 20:
        return
    low, high = np.quantile(values, [0.1, 0.9])
    margin = 2 * (high - low)
    inliers = values[((low - margin <= values) & (values <= high + margin)) | np.isin(values, anchors)]
    if margin and np.ptp(values) > 3 * np.ptp(inliers):
        axes.set(**{f"{axis}lim": (inliers.min() - 0.05 * np.ptp(inliers), inliers.max() + 0.05 * np.ptp(inliers))})
        outliers = np.setdiff1d(values, inliers)
        axes.set_title(f"Off the scale: to {max(outliers, key=abs):.3g}", loc="right", fontsize=7, color=GREY, pad=2)


def _by_row(
    view: View, records: Sequence[Record], panels: int
) -> tuple[Figure, list[Axes], dict[tuple[str, str], float]]:
    """Panels side by side with a row for each record, in bands by cell; and each row's height."""
    cells, top = grouped(records, lambda record: record["cell"]), 0.0
    heights: dict[tuple[str, str], float] = {}
    names = [textwrap.wrap(label(view.names[cell], 120), 30) for cell in cells]
    bands = []
    for of_cell, name in zip(cells.values(), names, strict=True):
        size = max(len(of_cell), len(name)) + 0.8
        heights |= {(r["cell"], r["method"]): top + (size - len(of_cell) + 1) / 2 + i for i, r in enumerate(of_cell)}
        bands.append((top, top := top + size))
    alone = len(cells) == 1
    figure = figures.new(height=0.8 + 1.6 * ROW * top if alone else 1.3 + min(ROW * top, 7.4))
    grid = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in grid:
        for band in bands[1::2]:
            axes.axhspan(*band, color=PALE, alpha=0.45, linewidth=0)
        axes.set(ylim=(top, 0), yticks=[])
        axes.spines["left"].set_visible(False)
    methods, title = list(dict.fromkeys(record["method"] for record in records)), records[0]["parameter"]
    if alone:
        grid[0].set_yticks(list(heights.values()), [label(method, 30) for method in methods])
        title += f", {view.names[records[0]['cell']]}" if len(view.names) > 1 else ""
    else:
        grid[0].set_yticks(np.mean(bands, axis=1), ["\n".join(name) for name in names])
        figures.legend(figure, [Line2D([], [], **_look(view, m, linestyle="-")) for m in methods], methods)
    grid[0].tick_params(axis="y", length=0)
    figure.suptitle(label(title, 80))
    return figure, grid, heights


def _look(view: View, method: str, **changes: Any) -> dict[str, Any]:
    return look(view.methods.index(method), **changes)


def _values(records: Sequence[Record], column: str) -> Array:
    """One column of the records on its printed scale, where proportions are percentages."""
    scale = 100 if column.removesuffix("_mcse") in SHARES else 1
    values = scale * np.array([record.get(column) for record in records], float)
    return np.where(np.isfinite(values), values, np.nan)


def _ideal(view: View, record: Record, measure: str) -> float:
    level = view.cells[record["cell"]].level
    if measure in REJECTIONS:
        return 100 * (1 - level) if record["null_holds"] else 0.0
    return 100 * level if measure in SHARES else 0.0


def _axis_label(measure: str, records: Sequence[Record]) -> str:
    """The measure's label. A rate of rejection may be a power in some cells and a type I error in others."""
    tested = sorted({record["against"] for record in records} - {None}) if measure in REJECTIONS else []
    against = f"\nagainst {', '.join(f'{value:g}' for value in tested)}" if tested else ""
    return " or\n".join(by_label(measure, records)) + against


def _steps(values: Sequence[float] | Array) -> tuple[Array, Array]:
    """A flat step for each value; one with no neighbour still shows."""
    return np.repeat(np.arange(len(values) + 1.0), 2)[1:-1], np.repeat(values, 2)
