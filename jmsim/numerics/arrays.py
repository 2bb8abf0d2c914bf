"""Array types and indexing.

Throughout jmsim the long axis comes last: (point, node, subject), where `subject` runs over every
subject of every data set in a batch, and (parameter, dataset). NumPy's inner loops then always
span thousands of numbers, however few the visits or parameters. A last axis of length one holds a
value that all share.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
Selection = Index | slice

A = TypeVar("A", bound=NDArray[Any])


def select(values: A, which: Selection) -> A:
    """Along the last axis, which stays the contiguous one."""
    return values[..., which] if isinstance(which, slice) else values.take(which, axis=-1)  # type: ignore[return-value]


def pick(values: A, which: Selection) -> A:
    """Select, leaving a shared value shared."""
    return values if values.shape[-1] == 1 else select(values, which)


def compact(positions: Index) -> Selection:
    """Rising positions as a slice if they are consecutive, since a slice copies nothing."""
    return slice(positions[0], positions[-1] + 1) if positions[-1] - positions[0] + 1 == len(positions) else positions


def members(groups: Index, size: int) -> Index:
    """The positions of all members of `groups`, when groups of `size` lie end to end."""
    return (groups[:, None] * size + np.arange(size)).ravel()


def central(draws: Array, level: float, axis: int = 0) -> Array:
    """The limits, first axis, between which one more draw falls with this chance. NumPy's default lies inside them."""
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=axis, method="weibull")
