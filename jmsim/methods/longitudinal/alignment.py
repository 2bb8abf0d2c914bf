"""A marker's means among those who died, by survival time and by time since entry or before death."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import FollowUp, Measurements
from jmsim.numerics.arrays import Array, Index

_ROUNDING = 1e-9  # in widths, so that 0.3 falls in the fourth interval of 0.1


@dataclass(frozen=True)
class Means:
    """A table of a marker's means. Each array is (survival time, time), in equal intervals but for the last."""

    counts: Array
    means: Array  # NaN in an empty cell
    times: Array  # the mean time of a cell's measurements

    @classmethod
    def of(cls, survival: Array, time: Array, y: Array, width: float, groups: int) -> Self:
        row, column = (np.clip(x / width + _ROUNDING, 0, groups - 1).astype(np.intp) for x in (survival, time))
        counts, sums, times = (
            np.bincount(row * groups + column, values, groups**2).reshape(groups, groups)
            for values in (np.ones(len(y)), y, time)
        )
        divisor = np.where(counts > 0, counts, np.nan)
        return cls(counts.astype(float), sums / divisor, times / divisor)

    def rounded(self, decimals: int | None) -> Array:
        """The means as they print, which NumPy's rounding does not always give."""
        if decimals is None:
            return self.means
        return np.array([[round(mean, decimals) for mean in row] for row in self.means.tolist()])


@dataclass(frozen=True)
class AnovaLine:
    """A line of an analysis of variance."""

    df: int
    sum_of_squares: float


@dataclass(frozen=True)
class Alignment:
    """A marker's means aligned on entry and on death."""

    width: float  # of an interval of time
    forward: Means  # by survival time and visit time
    reverse: Means  # by survival time and time left to live
    anova: dict[str, AnovaLine]  # of the forward table


def align(
    marker: Measurements, death: FollowUp, width: float | None, groups: int, decimals: int | None
) -> Alignment | None:
    """Tabulate the measurements of those who died, or return None if they have none.

    With `decimals`, the means are rounded before their analysis of variance.
    """
    survival, t, y = before_death(marker, death)
    if not len(y):
        return None
    width = width or round_width(death.stop[death.observed], groups)
    forward, reverse = (Means.of(survival, time, y, width, groups) for time in (t, survival - t))
    return Alignment(width, forward, reverse, analysis_of_variance(forward.rounded(decimals)))


def before_death(marker: Measurements, death: FollowUp) -> tuple[Array, Array, Array]:
    """The survival time, visit time and value of each measurement of those who died."""
    subject, t, y, _ = marker.rows()
    kept = death.observed[subject] & (t <= death.stop[subject])
    return death.stop[subject][kept], t[kept], y[kept]


def round_width(deaths: Array, groups: int) -> float:
    """1, 2 or 5 times a power of ten, such that the last interval holds about a twentieth of the deaths."""
    exact = np.quantile(deaths, 0.95) / (groups - 1)
    choices = np.array([1, 2, 5, 10]) * 10.0 ** np.floor(np.log10(exact))
    return float(f"{choices[np.abs(np.log(choices / exact)).argmin()]:.1g}")


def analysis_of_variance(means: Array) -> dict[str, AnovaLine]:
    """The unweighted analysis of variance of a table's cells, by its diagonals, columns and rows.

    Each factor's sum of squares is the rise in the residual sum of squares when it alone is left out.
    """
    row, column = np.nonzero(~np.isnan(means))
    y, factors = means[row, column], {"reverse time": row - column, "visit time": column, "survival time": row}

    def residual(kept: list[Index]) -> AnovaLine:
        x = np.hstack([factor[:, None] == np.unique(factor) for factor in kept]).astype(float)
        coefficients, _, rank, _ = np.linalg.lstsq(x, y, rcond=None)
        return AnovaLine(len(y) - int(rank), float(np.sum((y - x @ coefficients) ** 2)))

    full, lines = residual(list(factors.values())), {}
    for name in factors:
        without = residual([factor for other, factor in factors.items() if other != name])
        lines[name] = AnovaLine(without.df - full.df, max(without.sum_of_squares - full.sum_of_squares, 0.0))
    return {name: line if line.df else AnovaLine(0, 0.0) for name, line in (lines | {"residual": full}).items()}
