"""A marker's means among those who died, by survival time and by time since entry or before death."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import FollowUp, Measurements
from jmsim.numerics.arrays import Array, Index

_ROUNDING = 1e-9  # in widths, so that 0.3 falls in the fourth interval of 0.1


@dataclass(frozen=True)
class Means:
    """Each is (survival time, time), in intervals of one width of which the last has no end."""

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
class Source:
    """A line of an analysis of variance."""

    df: int
    sum_of_squares: float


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


def analysis_of_variance(means: Array) -> dict[str, Source]:
    """Of a table's cells, unweighted, with each of diagonals, columns and rows adjusted for the other two."""
    row, column = np.nonzero(~np.isnan(means))
    y, factors = means[row, column], {"reverse time": row - column, "visit time": column, "survival time": row}

    def residual(kept: list[Index]) -> Source:
        x = np.hstack([factor[:, None] == np.unique(factor) for factor in kept]).astype(float)
        coefficients, _, rank, _ = np.linalg.lstsq(x, y, rcond=None)
        return Source(len(y) - int(rank), float(np.sum((y - x @ coefficients) ** 2)))

    full, lines = residual(list(factors.values())), {}
    for name in factors:
        without = residual([factor for other, factor in factors.items() if other != name])
        lines[name] = Source(without.df - full.df, max(without.sum_of_squares - full.sum_of_squares, 0.0))
    return {name: line if line.df else Source(0, 0.0) for name, line in (lines | {"residual": full}).items()}
