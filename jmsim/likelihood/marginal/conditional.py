"""log f(data | b) at quadrature nodes, with its gradient g and Hessian G in the inputs, as dense arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Jet


@dataclass(frozen=True)
class ConditionalDerivatives:
    """All lie in the `rows` of one array, each (node, subject), and are numbered as in the Jacobian.

    Rows of G for the inputs that hold a random effect are stored whole. Of the rest of G, only the entries that are
    not zero are stored.
    """

    jacobian: ParameterJacobian
    rows: Array
    sparse_entries: list[tuple[int, int]]
    nonzero: Index  # (2, pair) the pairs of inputs for which G is not zero

    @classmethod
    def allocate(cls, jacobian: ParameterJacobian, like: Jet, nodes: int, subjects: int) -> Self:
        """Zeros, with room for the derivatives that this jet has."""
        pairs = [(jacobian.place[i], jacobian.place[j]) for i, j in like.hess]
        sparse = [pair for pair in pairs if min(pair) >= len(jacobian.effects)]
        hessian = len(jacobian.effects) * jacobian.inputs + len(sparse) if like.second_order else 0
        rows = np.zeros((1 + jacobian.inputs + hessian, nodes, subjects))
        return cls(jacobian, rows, sparse, np.array(pairs, np.intp).reshape(-1, 2).T)

    @property
    def value(self) -> Array:
        return self.rows[0]

    @property
    def gradient(self) -> Array:
        """(input, node, subject)."""
        return self.rows[1 : 1 + self.jacobian.inputs]

    @property
    def hessian_rows(self) -> Array:
        """All that are stored, in the order that `hessian_row_numbers` gives."""
        return self.rows[1 + self.jacobian.inputs :]

    @property
    def hessian_with_effects(self) -> Array:
        """(input with an effect, input, node, subject)."""
        shape = len(self.jacobian.effects), self.jacobian.inputs
        return self.hessian_rows[: shape[0] * shape[1]].reshape(*shape, *self.rows.shape[1:])

    def hessian_row_numbers(self) -> Index:
        """(input, input) the place of each entry of G among the `hessian_rows`, or -1 if it is zero."""
        random, size = len(self.jacobian.effects), self.jacobian.inputs
        numbers = np.full((size, size), -1)
        numbers[:random] = np.arange(random * size).reshape(random, size)
        numbers[random:, :random] = numbers[:random, random:].T
        for number, (i, j) in enumerate(self.sparse_entries, random * size):
            numbers[i, j] = numbers[j, i] = number
        return numbers

    def with_hessian_averaged(self, weights: Array) -> Self:
        """With a sum over the nodes in place of each node, for each row of weights (row, node, subject)."""
        averaged = replace(self, rows=np.zeros((len(self.rows), len(weights), self.rows.shape[-1])))
        numbers, (i, j) = self.hessian_row_numbers(), self.nonzero
        by_subject = np.empty((self.rows.shape[-1], len(i), self.rows.shape[1]))
        for place, number in enumerate(numbers[i, j].tolist()):  # Row by row, the transposition stays in the cache.
            by_subject[:, place] = self.hessian_rows[number].T
        sums = (by_subject @ np.ascontiguousarray(weights.T)).transpose(1, 2, 0)
        averaged.hessian_rows[numbers[i, j]] = averaged.hessian_rows[numbers[j, i]] = sums
        return averaged

    def fill(self, nodes: slice, jet: Jet) -> None:
        place, gradient = self.jacobian.place, self.gradient
        self.rows[0, nodes] = jet.value
        for i, derivative in jet.grad.items():
            gradient[place[i], nodes] = derivative
        if not jet.second_order:
            return
        dense = self.hessian_with_effects
        sparse = iter(self.hessian_rows[len(dense) * len(place) :])
        for pair, entry in jet.hess.items():
            i, j = sorted(place[number] for number in pair)
            if i >= len(dense):
                next(sparse)[nodes] = entry
                continue
            dense[i, j, nodes] = entry
            if i < j < len(dense):
                dense[j, i, nodes] = entry
