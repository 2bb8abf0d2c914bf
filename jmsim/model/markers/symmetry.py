"""Curves with exchangeable phases, such as a sum of two exponentials.

The data cannot say which phase is which, so the starting values do: each phase keeps the names whose
starts it lies nearer to.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import Curve
from jmsim.numerics.arrays import Array, Index


def swaps(marker: MarkerModel) -> tuple[Index, ...]:
    """The exchanges of parameters that leave the marker's curve as it is."""
    return _swaps(marker.trajectory) if isinstance(marker.trajectory, Curve) else ()


def relabel(marker: MarkerModel, coefficients: Array) -> Array:
    """The equivalent coefficients (coefficient, dataset) that lie nearest the starts."""
    for swap in swaps(marker) * len(swaps(marker)):
        starts = np.array(marker.starts)[:, None]
        scale = np.abs(starts) + np.abs(starts[swap]) + 1e-300
        here, there = ((((c - starts) / scale) ** 2).sum(axis=0) for c in (coefficients, coefficients[swap]))
        coefficients = np.where(there < here, coefficients[swap], coefficients)
    return coefficients


@cache
def _swaps(curve: Curve) -> tuple[Index, ...]:
    """Found by trial at a few arbitrary points: two different formulas do not agree at all of them."""
    size = len(curve.names)
    orders = np.array(list(_exchanges(tuple(range(size)), 0, 3 if size <= 14 else 2)))
    rng = np.random.default_rng(0)
    values = {name: rng.uniform(0.5, 1.5, 8) for name in sorted(curve.expression.names)}
    shuffled = np.array([values[name] for name in curve.names])[orders.T]
    with np.errstate(all="ignore"):
        curves = curve.expression.evaluate(values | dict(zip(curve.names, shuffled, strict=True)))
    same = np.isclose(curves, curves[0], rtol=1e-10, equal_nan=True).all(axis=1) & np.isfinite(curves).any(axis=1)
    return tuple(orders[1:][same[1:]])


def _exchanges(order: tuple[int, ...], first: int, pairs: int) -> Iterator[tuple[int, ...]]:
    """`order`, then all that exchange up to `pairs` further pairs of places from `first` on."""
    yield order
    free = [i for i in range(first, len(order)) if order[i] == i] if pairs else []
    for position, i in enumerate(free):
        for j in free[position + 1 :]:
            changed = list(order)
            changed[i], changed[j] = j, i
            yield from _exchanges(tuple(changed), i + 1, pairs - 1)
