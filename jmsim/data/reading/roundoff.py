"""Times that are equal but for round-off are made exactly equal, whatever their unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.numerics.arrays import Array, Index

TOLERANCE = float(np.sqrt(np.finfo(float).eps))  # relative, as in `aeqSurv` of R's survival package
DOUBLE = 1e-12  # the relative error that a few steps of eight-byte arithmetic can leave

_MOST = 1e-5  # the largest relative difference between tied times, which protects those far below the mean
_DIGITS = 7  # the significant digits of a four-byte float


@dataclass(frozen=True)
class Inexact:
    values: Array
    error: Array | float = 0.0  # the most by which storage in four bytes can have moved each

    def tolerance(self) -> Array:
        return TOLERANCE * np.abs(self.values) + 2 * self.error


def storage_error(values: Array) -> Array | None:
    """Half the spacing of four-byte floats, if the values were once stored as such.

    The values show that, and not their type, since programs widen them when they convert a file. Whole numbers,
    halves, quarters and so on are exact in either size.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32)
        if not np.array_equal(single, values, equal_nan=True) or not (64 * values % 1 > 0).any():
            return None
        return np.spacing(np.abs(single)).astype(float) / 2


def as_decimals(values: Array, error: Array | float) -> Array:
    """The decimal of at most seven digits that lies within `error` of each value, where there is one."""
    with np.errstate(all="ignore"):
        places = np.minimum(_DIGITS - 1 - np.floor(np.log10(np.abs(values))), np.floor(-np.log10(2 * error)))
        scale = 10.0 ** np.clip(places, 0, 22)  # Larger powers of ten are not exact.
        rounded = np.round(values * scale) / scale
        return np.where(np.abs(values) <= error, 0.0, np.where(np.abs(rounded - values) < error, rounded, values))


def tied(times: Sequence[Inexact]) -> list[Array]:
    """The same arrays, in which times that differ only by round-off, within or between them, have one value."""
    every = np.concatenate([part.values for part in times])
    if (known := np.isfinite(every)).any():
        distinct = np.unique(every[known])
        position = np.searchsorted(distinct, every[known])
        error = np.zeros(len(distinct))
        if any(np.any(part.error) for part in times):
            errors = np.concatenate([np.broadcast_to(part.error, len(part.values)) for part in times])
            np.fmax.at(error, position, errors[known])
        every[known] = as_decimals(distinct, error + DOUBLE * np.abs(distinct))[_chosen(distinct, error)][position]
    return np.split(every, np.cumsum([len(part.values) for part in times])[:-1])


def _chosen(distinct: Array, error: Array) -> Index:
    """For each of these rising times, the position of the most precise of those that it is tied with."""
    size = np.abs(distinct)
    tolerance = np.minimum(TOLERANCE * np.maximum(size, (size / len(size)).sum()), _MOST * size) + 4 * error
    starts = np.append(True, np.diff(distinct) > np.maximum(tolerance[1:], tolerance[:-1]))
    first, group = np.flatnonzero(starts), np.cumsum(starts) - 1
    # A long chain of close times comes from a great many continuous ones, and is no tie.
    span = np.maximum.reduceat(distinct, first) - distinct[first]
    members = np.flatnonzero(((span > 0) & (span <= 4 * np.maximum.reduceat(tolerance, first)))[group])
    ranked = members[np.lexsort((error[members], group[members]))]
    chosen = np.arange(len(distinct))
    chosen[members] = ranked[np.searchsorted(group[ranked], group[members])]
    return chosen
