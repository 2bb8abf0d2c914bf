"""Functions of time written as coefficients times basis functions, and sums over their points.

Differentiating a sum over points with respect to the few coefficients, and only then with respect
to the parameters behind them, keeps the chain rule off the largest arrays.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import (
    ONE,
    Derivatives,
    Gradient,
    Hessian,
    Jet,
    Quantity,
    accumulate,
    as_jet,
    pairings,
    times,
    value_of,
)

_CONSTANT = -1  # coefficients are numbered downwards from here, clear of the caller's variables


@dataclass(frozen=True)
class Expansion:
    """constant + sum of coefficient * basis + rest. None stands for zero."""

    constant: Quantity | None = None  # (node, subject), as is each coefficient
    # Equal keys promise equal bases, each (point, 1, subject), so that their terms can merge.
    terms: dict[Hashable, tuple[Quantity, Array]] = field(default_factory=dict)
    rest: Quantity | None = None  # (point, node, subject): whatever has no such form

    def __add__(self, other: "Expansion") -> "Expansion":
        terms = dict(self.terms)
        for key, (coefficient, basis) in other.terms.items():
            terms[key] = (terms[key][0] + coefficient if key in terms else coefficient, basis)
        return Expansion(_sum((self.constant, other.constant)), terms, _sum((self.rest, other.rest)))

    @property
    def is_constant(self) -> bool:
        """Whether it is the same at every point."""
        return not self.terms and self.rest is None

    def less(self, number: float) -> "Expansion":
        """Minus a number near its values, taken from the part that holds their bulk so that no digits are lost."""
        if self.rest is not None:
            return Expansion(self.constant, self.terms, self.rest - number)
        known = [key for key, (coefficient, _) in self.terms.items() if coefficient is ONE]
        if not known:
            return self + Expansion(-number)
        terms = dict(self.terms)
        terms[known[0], number] = (ONE, terms.pop(known[0])[1] - number)
        return Expansion(self.constant, terms)

    def scaled(self, factor: Quantity) -> "Expansion":
        """Times something that does not vary between points."""
        return Expansion(
            None if self.constant is None else times(self.constant, factor),
            {key: (times(weight, factor), basis) for key, (weight, basis) in self.terms.items()},
            None if self.rest is None else times(self.rest, factor),
        )

    def shaped(self, key: Hashable, basis: Array) -> "Expansion":
        """Times a basis function."""
        terms: dict[Hashable, tuple[Quantity, Array]] = {
            (old, key): (coefficient, shape * basis) for old, (coefficient, shape) in self.terms.items()
        }
        if self.constant is not None:
            terms[key] = (self.constant, basis)
        return Expansion(None, terms, None if self.rest is None else self.rest * basis)

    def renamed(self, label: Hashable) -> "Expansion":
        """With keys of its own, for bases that are no longer what the old keys promised."""
        return Expansion(self.constant, {(label, key): term for key, term in self.terms.items()}, self.rest)

    def evaluate(self) -> Quantity:
        """(point, node, subject), or a shape that broadcasts to it."""
        parts = [times(coefficient, basis) for coefficient, basis in self.terms.values()]
        total = _sum((*parts, self.rest, self.constant))
        return 0.0 if total is None else total


def combine(functions: Sequence[Expansion], coefficients: Sequence[Quantity]) -> Expansion:
    """The sum of the functions times the first of the coefficients."""
    return sum((f.scaled(c) for f, c in zip(functions, coefficients, strict=False)), Expansion())


class PointSums:
    """Sums over an expansion's points, each (node, subject).

    They carry derivatives with respect to the coefficients. Combine them freely, then call `finish`
    once for derivatives with respect to the caller's variables. Weights are (point, 1, subject).
    """

    def __init__(self, expansion: Expansion) -> None:
        rest = None if expansion.rest is None else as_jet(expansion.rest)
        self._rest = None if rest is None else rest.value
        self._slopes: dict[int, Any] = dict(rest.grad) if rest else {}
        self._curved = rest or Jet(None, {}, {})
        self._terms = [(value_of(coefficient), basis) for coefficient, basis in expansion.terms.values()]
        self._constant = None if expansion.constant is None else value_of(expansion.constant)
        self._inner: dict[int, Jet] = {}
        for position, (weight, basis) in enumerate([(expansion.constant, ONE), *expansion.terms.values()]):
            if isinstance(weight, Jet):
                self._inner[_CONSTANT - position] = weight
                self._slopes[_CONSTANT - position] = basis
        self._second_order = all(jet.second_order for jet in (self._curved, *self._inner.values()))

    def finish(self, result: Quantity) -> Quantity:
        return result.substitute(self._inner) if isinstance(result, Jet) else result

    def values(self, weights: Array) -> Array:
        """The function itself, at the points that these weights belong to."""
        return _sum((self._varying(weights), self._constant))

    def gradients(self) -> list[tuple[Any, Gradient]]:
        """Its gradient in the caller's variables, as a sum of bases times gradients that no point enters."""
        return [(basis, self._inner[i].grad if i in self._inner else {i: ONE}) for i, basis in self._slopes.items()]

    def linear(self, weights: Array, points: slice = slice(None)) -> Quantity:
        """The weighted sum of the function itself over `points`, to which the weights belong."""

        def selected(values: Any) -> Any:
            return values[points] if np.ndim(values) == 3 and len(values) > 1 else values

        def total(values: Any) -> Array:
            return _contract(weights, selected(values))

        parts = [coefficient * total(basis) for coefficient, basis in self._terms]
        parts += [] if self._rest is None else [total(self._rest)]
        parts += [] if self._constant is None else [self._constant * total(ONE)]
        value = _sum(parts) if parts else total(0.0)
        if not self._slopes:
            return value
        grad = {i: total(slope) for i, slope in self._slopes.items()}
        return Jet(value, grad, self._curvature(weights, selected), (), self._second_order)

    def of(self, function: Callable[[Array], Derivatives], weights: Array) -> Quantity:
        """The weighted sum of `function` of the function."""
        value, first, second = function(self.values(weights))
        if not self._slopes:
            return _contract(weights, value)
        return self._moments(_contract(weights, value), weights * first, weights * second, self._slopes)

    def exponential(self, weights: Array) -> Quantity:
        """The weighted sum of its exponential, S = sum of w exp(c + sum of a_j B_j).

        Its derivatives in the coefficients a_j are the same sum with the weights w B_j and w B_j B_k. The basis of the
        constant c is 1, so those in c need no further sums: dS/dc = S.
        """
        exponent = self._varying(weights)
        constant = 0.0 if self._constant is None else self._constant
        factor: Quantity = ONE
        if np.ndim(constant) > 1 and len(constant) > exponent.shape[1]:  # type: ignore[arg-type]
            # Only the constant differs between nodes, so one sum over the points serves them all.
            peak = exponent.max(axis=0)
            factor, constant = np.exp(constant + peak), -peak
        summands = np.exp(exponent + constant) * weights
        value = summands.sum(axis=0)
        if not self._slopes:
            return times(value, factor)
        slopes = {i: slope for i, slope in self._slopes.items() if i != _CONSTANT}
        jet = self._moments(value, summands, summands, slopes)
        jet = jet if factor is ONE else jet * factor
        if _CONSTANT in self._slopes:  # Every derivative in the constant is the sum itself.
            jet.grad[_CONSTANT] = jet.value
            jet.hess.update({(min(i, _CONSTANT), max(i, _CONSTANT)): g for i, g in jet.grad.items()})
        return jet

    def _varying(self, weights: Array) -> Array:
        total = _sum((*(times(coefficient, basis) for coefficient, basis in self._terms), self._rest))
        return total if np.ndim(total) == 3 else np.zeros_like(weights) + (0.0 if total is None else total)

    def _moments(self, value: Array, first: Array, second: Array, slopes: dict[int, Any]) -> Jet:
        """The jet of a sum whose summands have these derivatives with respect to the function."""
        grad = {i: _contract(first, slope) for i, slope in slopes.items()}
        if not self._second_order:
            return Jet(value, grad, {}, (), False)
        hess = self._curvature(first, lambda values: values)
        _add_product(hess, second, slopes, None)
        return Jet(value, grad, hess)

    def _curvature(self, weights: Array, selected: Callable[[Any], Any]) -> Hessian:
        """The weighted sum of the function's own Hessian, over the points that `selected` keeps."""
        hess = {ij: _contract(weights, selected(h)) for ij, h in self._curved.entries.items()}
        for weight, *sides in self._curved.products:
            left, right = ({i: selected(g) for i, g in (side or {}).items()} for side in sides)
            _add_product(hess, times(weights, selected(weight)), left, None if sides[1] is None else right)
        return hess


def _add_product(hess: Hessian, weights: Array, left: Gradient, right: Gradient | None) -> None:
    for i, slope, partners in pairings(left, right):
        row = None
        for j, other in partners:
            # Multiply slopes first where that keeps the node axis out of it.
            if max(np.size(slope), np.size(other)) < weights.size:
                term = _contract(weights, times(slope, other))
            else:
                row = times(weights, slope) if row is None else row
                term = _contract(row, other)
            accumulate(hess, (min(i, j), max(i, j)), term)


def _contract(a: Array, b: Any) -> Array:
    """The sum over points of a * b."""
    return np.einsum("p...,p...->...", a, b) if np.ndim(b) == 3 else times(a.sum(axis=0), b)


def _sum(parts: Iterable[Quantity]) -> Quantity:
    """Leaving out None, which is also the sum of nothing."""
    present = [part for part in parts if part is not None]
    return reduce(add, present) if present else None
