"""A linear Gaussian marker's sufficient statistics, which make its cost independent of the number of visits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import Measurements
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Jet, Quantity, value_of
from jmsim.numerics.matrices import inner


@dataclass(frozen=True)
class Squares:
    """Weighted cross-products of a subject's design matrix X and residuals r."""

    xx: Array  # (coefficient, coefficient, subject), with one subject if all have the same
    xr: Array  # (coefficient, subject)
    rr: Array  # (subject,)

    @classmethod
    def of(cls, data: Measurements, columns: Sequence[Array], residual: Array, weights: Array) -> Self:
        """Columns, residuals and weights are (visit, 1, strip)."""

        def total(a: Array, b: Array) -> Array:
            return data.collect(inner(a, b)[0])

        weighted = [weights * column for column in columns]
        pairs = {(j, k): total(weighted[j], columns[k]) for j in range(len(columns)) for k in range(j + 1)}
        xx = np.empty((len(columns), len(columns), max(map(len, pairs.values()))))
        for (j, k), entry in pairs.items():
            xx[j, k] = xx[k, j] = entry
        xr = np.array([total(column, residual) for column in weighted])
        return cls(xx, xr, total(weights * residual, residual))

    def half_sum(self, centre: Sequence[Array], coefficients: Sequence[Quantity]) -> Quantity:
        """Half the residual sum of squares, (r'r - 2 d'X'r + d'X'X d) / 2.

        d is the coefficients less the `centre`, at which the residuals r were taken. Its gradient is X'X d - X'r, and
        its Hessian X'X.
        """
        shifts = [value_of(c) - origin for c, origin in zip(coefficients, centre, strict=True)]
        value, gradient = self.rr, []
        for j, shift in enumerate(shifts):
            gradient.append(sum((self.xx[j, k] * other for k, other in enumerate(shifts)), -self.xr[j]))
            value = value + shift * (gradient[j] - self.xr[j])
        # Negative numbers keep these variables clear of the caller's until the chain rule replaces them.
        jets = {-1 - j: c for j, c in enumerate(coefficients) if isinstance(c, Jet)}
        if not jets:
            return 0.5 * value
        hessian = {(i, j): self.xx[-1 - i, -1 - j] for i in jets for j in jets if i <= j}
        return Jet(0.5 * value, {i: gradient[-1 - i] for i in jets}, hessian).substitute(jets)
