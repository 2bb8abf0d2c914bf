"""Descriptive estimates from one generated data set, without standard errors."""

import numpy as np

from jmsim.numerics.arrays import Array, Index, Mask


def kaplan_meier(entry: Array, time: Array, observed: Mask) -> tuple[Array, Array]:
    """The distinct event times, and the Kaplan-Meier estimate at each: S(t) = product over s <= t of 1 - d / Y.

    At time s there are d events, and Y subjects have entry < s <= time. The arguments are (subject,).
    """
    times, events = np.unique(time[observed & (time > entry)], return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), times) - np.searchsorted(np.sort(time), times)
    return times, np.cumprod(1 - events / at_risk)


def aalen_johansen(entry: Array, time: Array, observed: Mask, ended: Mask) -> tuple[Array, Array]:
    """The times at which any event `ended` follow-up, and the cumulative incidence of the one `observed`.

    This is the Aalen-Johansen estimate F(t) = sum over s <= t of (S(s-) - S(s)) d_k / d, where S is the Kaplan-Meier
    estimate for all causes together, and d_k of the d events at s are of this cause.
    """
    times, survival = kaplan_meier(entry, time, ended)
    of_cause, of_any_cause = (
        np.bincount(np.searchsorted(times, time[m & (time > entry)]), minlength=len(times)) for m in (observed, ended)
    )
    return times, np.cumsum(-np.diff(survival, prepend=1) * of_cause / of_any_cause)


def binned_means(t: Array, y: Array, chosen: Mask, bins: int) -> tuple[Array, Array]:
    """The mean time and mean value of the chosen measurements, at each distinct time.

    If there are over twice as many times as `bins`, they are first grouped by the quantiles of all the times.
    """
    times, position = np.unique(t, return_inverse=True)
    if len(times) > 2 * bins:
        position = np.searchsorted(np.quantile(t, np.arange(1, bins) / bins), t)
    counts = np.bincount(position[chosen])
    mean_t, mean_y = (np.bincount(position[chosen], x[chosen])[counts > 0] / counts[counts > 0] for x in (t, y))
    return mean_t, mean_y


def grid_means(subject: Index, t: Array, y: Array, grid: Array, fewest: int) -> tuple[Array, Array]:
    """The times of the grid that are nearest to measurements of at least `fewest` subjects, and their means."""
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, t)
    shown = [k for k in range(len(grid)) if len(np.unique(subject[nearest == k])) >= fewest]
    return grid[shown], np.array([y[nearest == k].mean() for k in shown])
