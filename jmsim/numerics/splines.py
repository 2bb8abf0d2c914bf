"""Spline bases, from SciPy."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import factorial
from typing import Any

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

    def __call__(self, x: Array, slope: bool = False, which: int | None = None) -> Array:
        """The functions or their slopes, as (function, *x's axes); or x's axes alone for one function."""
        x = np.asarray(x, float)
        start, *knots, _ = self._pieces.x
        terms = list(product([x - start], range(self.degree + 1)))
        terms += [(np.maximum(x - knot, 0), self.degree) for knot in knots]
        rows = np.empty((len(terms), *x.shape))
        for number, (base, power) in enumerate(terms):
            rows[number] = power * (number <= self.degree or base > 0) if slope else base if power else 1.0
            for _ in range(power - 1):
                rows[number] *= base
        return np.tensordot(self._coefficients if which is None else self._coefficients[which], rows, axes=1)

    @cached_property
    def _coefficients(self) -> Array:
        """(function, term) of the first piece's powers, and of (x - knot)^degree beyond each knot.

        In this form one matrix product evaluates them all, in half the time that SciPy takes.
        """
        by_piece = self._pieces.c  # (power from the highest, piece, function)
        return np.vstack([by_piece[::-1, 0], np.diff(by_piece[0], axis=0)]).T

    @cached_property
    def _pieces(self) -> Any:
        """All the functions as polynomials between the knots."""
        from scipy.interpolate import BSpline, CubicSpline, PPoly  # slow to import, and most models never need it

        knots, unit = np.array(self.knots), np.eye(len(self))
        if not self.natural:
            spline = BSpline(np.pad(knots, self.degree, mode="edge"), unit, self.degree)
            taylor = [spline(knots[:-1], k) / factorial(k) for k in range(self.degree, -1, -1)]
            return PPoly(np.array(taylor), knots)
        spline, width = CubicSpline(knots, unit, bc_type="natural"), knots[-1] - knots[0]
        (first, last), (first_slope, last_slope) = spline(knots[[0, -1]]), spline(knots[[0, -1]], 1)
        before, after = np.zeros((2, 4, 1, len(self)))
        before[2:, 0], after[2:, 0] = (first_slope, first - width * first_slope), (last_slope, last)
        return PPoly(np.hstack([before, spline.c, after]), [knots[0] - width, *knots, knots[-1] + width])
