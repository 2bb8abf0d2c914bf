"""A linear mixed model's sums of squares, split into the part that random effects can explain and the rest.

For each subject Z = Q R, with orthonormal columns in Q. The columns of X and the residuals r have coordinates Q'X and
Q'r between subjects, and what is left of them lies within subjects. The likelihood is a sum of positive terms in these
two parts. In the raw sums of squares it is a difference, which loses every digit when sigma is tiny.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.squares import Squares
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.matrices import diagonal

_ROUNDING = 1e-11  # the share of a sum of squares below which what is left of it is rounding
_PRECISE = 1e-2  # the share of the residuals' that lies within subjects, below which it is worked out afresh


@dataclass(frozen=True)
class WithinBetween:
    """Between subjects the last axes are (dataset, subject). Those of R and Q'X are (1, 1) if all share them."""

    r: Array  # (effect, effect, ...) R, with a row of zeros for each effect that a subject's visits cannot show
    qx: Array  # (effect, fixed, ...) Q'X
    qr: Array  # (effect, ...) Q'r
    xx: Array  # (fixed, fixed, dataset) within subjects, as are the next two
    xr: Array  # (fixed, dataset)
    rr: Array  # (dataset,)
    total: Array  # (dataset,) r'r

    @classmethod
    def of(cls, marker: MarkerModel, batch: Batch, coefficients: Sequence[Array]) -> Self:
        """For residuals from these coefficients, each (subject,)."""
        first = cls._split(marker, batch, marker.squares(batch, coefficients))
        if not (len(first.r) and first.precise.any()):
            return first
        # The residuals from each subject's own least-squares fit are as small as the errors, and keep their digits.
        fitted = iter(first._least_squares().reshape(len(first.r), -1))
        moved = [
            c + next(fitted) if item.effect else c for c, item in zip(coefficients, marker.coefficients, strict=True)
        ]
        second = cls._split(marker, batch, marker.squares(batch, moved))
        return replace(second, qr=first.qr + second.qr, total=first.total)

    @property
    def precise(self) -> Mask:
        """(dataset,) whether the errors are tiny beside the random effects."""
        return self.rr < _PRECISE * self.total

    @classmethod
    def _split(cls, marker: MarkerModel, batch: Batch, squares: Squares) -> Self:
        """By Cholesky's factorisation of the cross-products, as far as the columns of Z."""
        random = [j for j, item in enumerate(marker.coefficients) if item.effect]
        fixed = slice(sum(item.parameter is not None for item in marker.coefficients))
        xx, xr, rr = squares.xx.copy(), squares.xr.copy(), squares.rr.copy()
        rows, qr = np.empty((len(random), *xx.shape[1:])), np.empty((len(random), len(rr)))
        for row, coordinate, j in zip(rows, qr, random, strict=True):
            scale = np.where(xx[j, j] > _ROUNDING * squares.xx[j, j], xx[j, j], np.inf) ** -0.5
            row[:], coordinate[:] = xx[j] * scale, xr[j] * scale
            xx -= row * row[:, None]
            xr -= row * coordinate
            rr -= coordinate * coordinate
        xx, shape = batch.total(xx[fixed, fixed]), (batch.datasets, batch.size)
        varies = diagonal(xx) > _ROUNDING * batch.total(diagonal(squares.xx)[fixed])
        rows = rows.reshape(*rows.shape[:2], *((1, 1) if rows.shape[-1] == 1 else shape))
        within = xx * varies * varies[:, None], batch.total(xr[fixed]) * varies, batch.total(rr)
        return cls(rows[:, random], rows[:, fixed], qr.reshape(len(qr), *shape), *within, batch.total(squares.rr))

    def _least_squares(self) -> Array:
        """(effect, dataset, subject) the b with R b = Q'r, by back-substitution."""
        b = np.zeros(self.qr.shape)
        for j in reversed(range(len(b))):
            left = self.qr[j] - (self.r[j, j + 1 :] * b[j + 1 :]).sum(axis=0)
            b[j] = left / np.where(self.r[j, j] > 0, self.r[j, j], np.inf)
        return b
