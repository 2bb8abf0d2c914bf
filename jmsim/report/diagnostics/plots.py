"""A diagnosis's figures, whose size does not grow with the data."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from jmsim.diagnostics.bands import Check, CheckKind, cuts, group_means
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.findings import EffectEstimates
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.proportional import CoefficientByPeriod
from jmsim.diagnostics.survival import SurvivalComparison, cumulative_hazard
from jmsim.numerics.arrays import Array, Index
from jmsim.report.diagnostics.words import WORDS, p_text
from jmsim.report.writers import figures
from jmsim.report.writers.figures import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, SKY

DOTS = 800  # in a panel, at most
_EXTREMES = 25  # kept on each side
_STEPS = 300  # of a curve, at most

_AXES: dict[CheckKind, tuple[str, str]] = {
    "trend": ("time", "mean residual"),
    "time_left": ("time left to live", "mean residual"),
    "spread": ("subject's trajectory", "size of residuals"),
    "errors": ("residual", "excess over normal"),
    "effect": ("effect", "excess over normal"),
    "baseline": ("time", "observed / expected"),
    "risk": ("risk", "observed / expected"),
    "cox_snell": ("Cox-Snell residual", "observed / expected"),
}


def checks(judged: Sequence[Check]) -> Figure:
    figure, panels = _panels(len(judged))
    for axes, check in zip(panels, judged, strict=True):
        curves = np.array([check.observed, check.lower, check.upper, check.expected])
        if check.kind in ("errors", "effect"):  # from shares below each value to distances
            curves = ndtri(check.expected.clip(1e-4, 1 - 1e-4)) - ndtri(curves.clip(1e-4, 1 - 1e-4))
        elif check.expected.any():  # a size or a ratio
            curves = curves.clip(0)
        outside = (check.observed < check.lower) | (check.observed > check.upper)
        axes.fill_between(check.x, curves[1], curves[2], color=PALE, linewidth=0)
        axes.plot(check.x, curves[3], color=GREY, linewidth=0.8)
        axes.plot(check.x, curves[0], color=BLUE, marker="o", markersize=3)
        axes.plot(check.x[outside], curves[0, outside], "D", color=RED)
        name = figures.label(check.of, 26) if check.kind == "effect" else WORDS[check.kind][0]
        words = f"{name}\np {p_text(check)}{', flagged' * check.flagged}"
        axes.set_title(words, color=RED if check.flagged else INK)
        axes.set(xlabel=_AXES[check.kind][0], ylabel=_AXES[check.kind][1])
    return figure


def coefficients(by_period: Sequence[CoefficientByPeriod], level: float) -> Figure:
    figure, panels = _panels(len(by_period))
    for axes, coefficient in zip(panels, by_period, strict=True):
        axes.fill_between(coefficient.t, *coefficient.band(level), color=PALE, linewidth=0)
        axes.plot(coefficient.t[[0, -1]], [coefficient.estimate] * 2, color=GREY, linewidth=0.8)
        axes.plot(coefficient.t, coefficient.observed, color=BLUE, marker="o", markersize=3)
        axes.set(title=figures.label(coefficient.column, 26), xlabel="time", ylabel="log hazard ratio")
    return figure


def marker(residuals: MarkerResiduals, level: float) -> Figure:
    figure, measured = figures.new(height=4.8), residuals.imputation == 0
    (scatter, means), (in_time, by_fit) = figure.subplots(2, 2)
    t, observed, completed, half = residuals.trend(level)
    handles = [_dots(scatter, residuals.t[measured], residuals.marginal[measured], SKY)]
    handles += means.plot(t, observed, color=BLUE, marker="o", markersize=3)
    labels = ["observed", "mean of the observed"]
    if (first := residuals.imputation == 1).any():
        share = min(1.0, first.sum() / measured.sum())
        beside = residuals.t[first] + 0.012 * np.ptp(residuals.t)  # or on a shared schedule they would hide the others
        handles += [_dots(scatter, beside, residuals.marginal[first], ORANGE, int(DOTS * share))]
        means.fill_between(t, -half, half, color=PALE, linewidth=0)
        handles += means.plot(t, completed, color=GREEN, marker="s", markersize=3, linestyle="--")
        labels += ["one imputation", "mean of the completed"]
    means.axhline(0, color=GREY, linewidth=0.8)
    scatter.set(xlabel="time", ylabel="marginal residual")
    means.set(xlabel="time", ylabel="mean marginal residual")
    for axes, x, name in (in_time, residuals.t, "time"), (by_fit, residuals.fitted, "fitted value"):
        _cloud(axes, x[measured], residuals.standardised[measured])
        axes.set(xlabel=name, ylabel="standardised subject residual")
    figures.legend(figure, handles, labels)
    return figure


def effects(by_name: Mapping[str, EffectEstimates]) -> Figure:
    figure, panels = _panels(len(by_name))
    for axes, (name, effect) in zip(panels, by_name.items(), strict=True):
        normal = ndtri((np.arange(len(effect.means)) + 0.5) / len(effect.means))
        kept = _along(normal, _STEPS // 2)
        axes.plot(normal[kept], effect.quantiles(normal[kept]), color=GREY, linewidth=0.8, linestyle="--")
        axes.plot(normal[kept], np.sort(effect.means)[kept], ".", color=BLUE, markersize=3)
        axes.set(title=figures.label(name, 26), xlabel="normal quantile", ylabel="posterior mean")
    return figure


def event(residuals: EventResiduals, recurrent: bool) -> Figure:
    figure = figures.new(height=2.5)
    if np.ptp(residuals.risk):  # An event without terms gives all subjects one risk.
        _cloud(by_risk := figure.add_subplot(1, 2, 1), residuals.risk, residuals.martingale)
        by_risk.set(xlabel="risk", ylabel="martingale residual")
    other = figure.add_subplot(1, 2, 1 + len(figure.axes))
    if recurrent:
        _cloud(other, residuals.cox_snell, residuals.martingale)
        other.set(xlabel="expected number of events", ylabel="martingale residual")
        return figure
    x, hazard = cumulative_hazard(residuals.cox_snell, residuals.count)
    kept = _along(x, _STEPS)
    other.plot([0, x[-1]], [0, x[-1]], color=GREY, linewidth=0.8, linestyle="--")
    other.step(x[kept], hazard[kept], where="post", color=BLUE)
    other.set(xlabel="Cox-Snell residual", ylabel="its cumulative hazard")
    return figure


def survival(curves: Sequence[SurvivalComparison], estimate: str) -> Figure:
    figure, panels = _panels(len(curves), min(len(curves), 3), 2.9)
    for axes, curve in zip(panels, curves, strict=True):
        kept = np.union1d(_along(curve.t, _STEPS // 2), _along(np.abs(curve.observed - curve.observed[0]), 150))
        t, name = curve.t[kept], ", ".join(filter(None, (curve.event, curve.stratum)))
        axes.fill_between(t, curve.lower[kept], curve.upper[kept], step="post", color=PALE, linewidth=0)
        handles = axes.step(t, curve.observed[kept], where="post", color=INK, linewidth=1)
        handles += axes.plot(t, curve.fitted[kept], color=BLUE, linestyle="--")
        axes.set(xlabel="time", ylabel="cumulative incidence" if curve.incidence else "survival")
        axes.set_title(f"{figures.label(name, 26)}\nlargest gap {curve.gap:.3f}")
    figures.legend(figure, handles, [estimate, "model"])
    return figure


def _panels(count: int, across: int = 3, height: float = 2.3) -> tuple[Figure, list[Axes]]:
    rows = -(-count // across)
    figure = figures.new(height=height * rows)
    return figure, [figure.add_subplot(rows, across, number + 1) for number in range(count)]


def _cloud(axes: Axes, x: Array, y: Array) -> None:
    group = np.searchsorted(cuts(x, int(np.clip(len(x) // 20, 2, 10))), x)
    _dots(axes, x, y, SKY)
    axes.plot(group_means(group, x), group_means(group, y), color=BLUE, marker="o", markersize=3)


def _dots(axes: Axes, x: Array, y: Array, colour: str, most: int = DOTS) -> Line2D:
    """Evenly through the ranks of y, with both its ends. Returns their key for a legend."""
    order = np.argsort(y)
    spaced = order[np.linspace(0, len(y) - 1, max(most, _EXTREMES), dtype=np.intp)]
    kept = np.unique(np.concatenate([spaced, order[:_EXTREMES], order[-_EXTREMES:]]))
    axes.axhline(0, color=GREY, linewidth=0.8)
    x, y = x[kept], y[kept]
    dots = figures.strokes(x, x + 1e-4 * np.ptp(x), y, y)  # a third of the size of markers
    axes.plot(*dots, color=colour, linewidth=1.8, solid_capstyle="round", snap=False)
    return Line2D([], [], color=colour, marker=".", linestyle="")


def _along(rising: Array, most: int) -> Index:
    """Positions about evenly spaced in value, and so all of those that stand apart."""
    if len(rising) <= most:
        return np.arange(len(rising))
    return np.unique(np.searchsorted(rising, np.linspace(rising[0], rising[-1], most)).clip(max=len(rising) - 1))
