"""Sums over consecutive runs of the last axis, such as the subjects of each data set."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class Segments:
    groups: Index  # those that have members
    edges: Index  # (group + 1,) where each begins

    @classmethod
    def of(cls, positions: Index, size: int) -> Self:
        """For some rising positions among groups of `size` laid end to end."""
        groups = np.arange(positions[0] // size, positions[-1] // size + 2)
        edges = np.searchsorted(positions, groups * size)
        present = np.flatnonzero(np.diff(edges))
        return cls(groups[present], np.append(edges[present], len(positions)))

    @classmethod
    def whole(cls, members: int) -> Self:
        """One group of them all."""
        return cls(np.zeros(1, np.intp), np.array([0, members]))

    @classmethod
    def singly(cls, members: int) -> Self:
        """Each a group by itself."""
        return cls(np.arange(members), np.arange(members + 1))

    @property
    def slices(self) -> list[slice]:
        return [slice(low, high) for low, high in pairwise(self.edges.tolist())]

    def total(self, values: Array) -> Array:
        """(..., member) to (..., group); one member may stand for all."""
        if values.shape[-1] == 1:
            return values * np.diff(self.edges)
        if values.shape[-1] == len(self.groups):
            return values
        return np.add.reduceat(values, self.edges[:-1], axis=-1)

    def gram(self, a: Array, b: Array) -> Array:
        """Sums of a[i] * b[j] over nodes and members, as (i, j, group), of arrays (row, node, member)."""
        count, sizes = len(self.groups), np.diff(self.edges)
        if count > 1 and sizes.min() == sizes.max() >= 16:
            left = a.reshape(*a.shape[:2], count, -1).transpose(1, 2, 0, 3)
            right = b.reshape(*b.shape[:2], count, -1).transpose(1, 2, 3, 0)
            return (left @ right).sum(axis=0).transpose(1, 2, 0)
        if count > 1 and sizes.max() == 1 and a.shape[1] > 1:
            return (np.ascontiguousarray(a.transpose(2, 0, 1)) @ np.ascontiguousarray(b.T)).transpose(1, 2, 0)
        if len(a) * b.size < 20_000 * count:  # too little work to pay for a call a group
            return self.total(np.einsum("inm,jnm->ijm", a, b))
        sums = np.empty((len(a), len(b), count))
        for group, members in enumerate(self.slices):
            sums[..., group] = a[..., members].reshape(len(a), -1) @ b[..., members].reshape(len(b), -1).T
        return sums
