"""Weighted sums of smooth functions over runs of very many points, at the cost of a few.

The points form blocks, then blocks of twice the size, and so on up to one that holds all. Each block stands in
for its points with a Gauss rule of their weights. Any run is a few blocks and a few single points.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from jmsim.numerics.arrays import Array, Index

FEW = 64  # points, which are quicker summed as they are


@dataclass(frozen=True)
class Blocks:
    """Its support points are the points themselves, then each level's rules from the smallest blocks up."""

    times: Array  # (support point,)
    weights: Array  # (point,)
    levels: tuple[
        Array, ...
    ]  # each (block, support point, point): a weight times that support point's Lagrange polynomial

    @classmethod
    def of(cls, times: Array, weights: Array, order: int) -> Self:
        """With `order` support points for the block of all, and fewer for narrower ones."""
        rules = [_gauss(times, weights, size, count) for size, count in _layout(len(times), order)]
        return cls(np.concatenate([times, *(rule[0] for rule in rules)]), weights, tuple(rule[1] for rule in rules))

    def condense(self, factors: Array) -> Array:
        """(support point, column) their weights, if those of the points are multiplied by `factors` (point, column)."""
        parts, columns = [self.weights[:, None] * factors], factors.shape[1]
        if self.levels:
            padded = np.zeros((self.levels[-1].shape[2], columns))
            padded[: len(factors)] = factors
        for level in self.levels:
            parts.append((level @ padded.reshape(-1, level.shape[2], columns)[: len(level)]).reshape(-1, columns))
        return np.concatenate(parts)

    def expand(self, values: Array) -> Array:
        """The transpose of `condense`: values (support point, column) taken to the points, times their weights."""
        count = first = len(self.weights)
        total = self.weights[:, None] * values[:count]
        for level in self.levels:
            of_level = values[first : (first := first + level.shape[0] * level.shape[1])]
            total += (level.swapaxes(1, 2) @ of_level.reshape(*level.shape[:2], -1)).reshape(-1, total.shape[1])[:count]
        return total

    def cover(self, low: Index, high: Index) -> Index:
        """(slot, subject) the support points that stand for the runs of points from `low` to `high` (run, subject).

        Slots that a subject does not need hold -1.
        """
        firsts, counts = self._stretches(low, high) if self.levels else (low, high - low)
        totals, counts = counts.sum(axis=0), counts.T.ravel()
        support = np.full((len(totals), totals.max(initial=0)), -1)
        numbers = np.repeat(firsts.T.ravel() - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        support[np.arange(support.shape[1]) < totals[:, None]] = numbers
        return np.ascontiguousarray(support.T)

    def _stretches(self, low: Index, high: Index) -> tuple[Index, Index]:
        """(stretch, subject) the first and the number of consecutive support points."""
        count, smallest = len(self.weights), self.levels[0].shape[2]
        blocks, orders, sizes = np.array([level.shape for level in self.levels]).T[..., None, None]
        end = np.where((high == count) & (low < high), sizes[-1], high)  # the last block may be short
        inner = np.minimum(-(-low // smallest) * smallest, high)
        outer = np.clip(end // smallest * smallest, inner, high)
        left, right = -(-low // sizes), end // sizes
        offsets = count + np.cumsum(blocks * orders, axis=0) - blocks * orders
        taken = (left < right) * orders
        firsts = [low[None], outer[None], offsets + left * orders, offsets + (right - 1) * orders]
        counts = [(inner - low)[None], (high - outer)[None], (left & (left < blocks)) * taken, (right & 1) * taken]
        return np.concatenate(firsts).reshape(-1, low.shape[1]), np.concatenate(counts).reshape(-1, low.shape[1])


def support_needed(count: int, order: int) -> int:
    """At most, for a run from the first of `count` points."""
    levels = _layout(count, order)
    return max(order, levels[0][0] + sum(support for _, support in levels[:-1])) if levels else count


def _layout(count: int, order: int) -> list[tuple[int, int]]:
    """The points and support points of a block at each level, from the smallest."""
    top = (count - 1).bit_length() if count > max(FEW, 2 * order) else 0
    levels = [(2 ** (top - depth), -(-2 * order // (2 + depth))) for depth in reversed(range(top))]
    return [(size, support) for size, support in levels if size > support]


def _gauss(times: Array, weights: Array, size: int, count: int) -> tuple[Array, Array]:
    """The support points of all blocks of this size, and their level (Golub and Welsch 1969)."""
    places = np.arange(-(-len(times) // size) * size).reshape(-1, size)
    t, roots = times.take(places, mode="clip"), np.sqrt(weights.take(places, mode="clip")) * (places < len(times))
    low, high = t.min(axis=1, keepdims=True), t.max(axis=1, keepdims=True)
    x = 2 * (t - low) / np.where(high > low, high - low, 1.0) - 1
    basis = np.linalg.qr(chebvander(x, count - 1) * np.where(np.isfinite(roots), roots, 0)[..., None])[0]
    nodes, eigenvectors = np.linalg.eigh(basis.swapaxes(1, 2) @ (basis * x[..., None]))
    level = (basis @ eigenvectors).swapaxes(1, 2) * roots[:, None]
    level *= level.sum(axis=2, keepdims=True)
    return np.clip(low + (nodes + 1) / 2 * (high - low), low, high).ravel(), level
