"""Spline bases, each held as a matrix over truncated powers so that one product evaluates them all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.numerics.arrays import Array


@dataclass(frozen=True)
class SplineBasis:
    """Either kind sums to one.

    B-splines continue as their end polynomials. Natural cubic splines continue as lines, and each is one at
    its own knot and zero at the others, so a coefficient is the function's value at a knot.
    """

    knots: tuple[float, ...]  # rising, with both bounds
    degree: int = 3
    natural: bool = False

    def __len__(self) -> int:
        return len(self.knots) + (0 if self.natural else self.degree - 1)

    def __call__(self, x: Array, slope: bool = False, which: slice | int = slice(None)) -> Array:
        """(function, *x's axes), or x's axes alone for one function."""
        width = self.knots[-1] - self.knots[0]
        scaled = (x - self.knots[0]) / width
        inside = np.clip(scaled, 0, 1) if self.natural else scaled
        powers = self._powers(inside, slope) / width if slope else self._powers(inside, False)
        if self.natural and not slope and np.any(inside != scaled):
            powers += self._powers(inside, True) * (scaled - inside)
        return np.tensordot(self._matrix[which], powers, axes=1)

    @cached_property
    def _places(self) -> Array:
        return (np.array(self.knots) - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def _powers(self, x: Array, slope: bool) -> Array:
        rows = np.empty((self.degree + len(self.knots) - 1, *np.shape(x)))
        rows[0] = not slope
        terms = [(x, k) for k in range(1, self.degree + 1)]
        terms += [(np.maximum(x - knot, 0), self.degree) for knot in self._places[1:-1]]
        for number, (base, power) in enumerate(terms, 1):
            rows[number] = power * (base is x or base > 0) if slope else base
            for _ in range(power - 1):
                rows[number] *= base
        return rows

    @cached_property
    def _matrix(self) -> Array:
        """(function, power)."""
        places = self._places
        if self.natural:
            straight = np.array([[0, 0, 1, *[0] * (len(places) - 1)], [0, 0, 1, *3 * (1 - places[:-1])]])
            return np.linalg.inv(np.vstack([self._powers(places, False).T, straight])).T[:-2]
        x = np.interp(np.arange(0.5, 5 * (len(places) - 1)) / 5, np.arange(len(places)), places)
        return _de_boor(x, places, self.degree) @ np.linalg.pinv(self._powers(x, False))


def _de_boor(x: Array, places: Array, degree: int) -> Array:
    """(function, point) by the Cox-de Boor recursion."""
    knots = np.pad(places, degree, mode="edge")[:, None]
    basis = ((knots[:-1] <= x) & (x < knots[1:])).astype(float)
    for k in range(1, degree + 1):
        span = knots[k:] - knots[:-k]
        rise = (x - knots[:-k]) / np.where(span > 0, span, 1)
        basis = rise[:-1] * basis[:-1] + (1 - rise[1:]) * basis[1:]
    return basis
