"""What a cluster's random effects contribute to its likelihood.

Members whose hazards the effects multiply by the same factor r form a group. With H the group's cumulative
hazard at r = 1 and d its events, all that involves the effects is F = log E[product of r^d exp(-H r)].
A frailty supplies F with its derivatives, and knows nothing of baselines or coefficients.
"""

from dataclasses import dataclass

import numpy as np

from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class FrailtyIntegral:
    """Groups are held as (group, dataset, cluster)."""

    value: Array  # (dataset,) the sum of F
    gradient: Array  # (parameter, dataset) in the frailty's own parameters
    hessian: Array
    mean: Array  # of r given the data, which is minus the slope of F in H
    spread: Array  # (group, group, ...) the covariance of r, which is F's curvature in H; or a factor of it
    cross: Array  # (parameter, group, ...) the slope of F in a parameter and in H
    factored: bool = False

    @property
    def variance(self) -> Array:
        """Of r given the data."""
        return (self.spread**2).sum(axis=1) if self.factored else np.einsum("gg...->g...", self.spread)

    def covariance_times(self, v: Array) -> Array:
        """For vectors (vector, group, dataset, cluster)."""
        if self.factored:
            v = np.einsum("gr...,vg...->vr...", self.spread, v)
        return np.einsum("gr...,vr...->vg...", self.spread, v)


class Frailty:
    """Rows are each data set's subjects, once for each outcome."""

    longest_step = np.inf  # that a search for an interval's limit may take in one of its parameters

    def __init__(self, group: Index, cluster: Index, observed: Array, groups: int = 0) -> None:
        """Each is (dataset, row)."""
        self.group, self.cluster = group, cluster
        self.shape = max(groups, int(group.max()) + 1), int(cluster.max()) + 1
        self.events = self.pool(observed[None], self.slots(group, cluster))[0]

    def slots(self, group: Index, cluster: Index) -> Index:
        """Where rows (dataset, row) of some data sets fall among those data sets' groups, flattened."""
        return (group * len(group) + np.arange(len(group))[:, None]) * self.shape[1] + cluster

    def pool(self, values: Array, slots: Index) -> Array:
        """Sum (vector, dataset, row) to (vector, group, dataset, cluster)."""
        shape = self.shape[0], len(slots), self.shape[1]
        sums = np.zeros((len(values), shape[0] * shape[1] * shape[2]))
        for total, vector in zip(sums, values, strict=True):
            np.add.at(total, slots.ravel(), vector.ravel())
        return sums.reshape(len(values), *shape)

    def count(self, events: Array) -> None:
        """Take these (group, dataset, cluster) as the numbers of events, which need not be whole."""
        self.events[:] = events

    def start(self) -> Array:
        """(parameter, dataset)."""
        raise NotImplementedError

    def integrate(self, own: Array, hazard: Array, datasets: Index) -> FrailtyIntegral:
        """At its parameters (parameter, dataset) and H (group, dataset, cluster) of these data sets."""
        raise NotImplementedError

    def refine(self, own: Array, hazard: Array, datasets: Index) -> Array:
        """Settle how finely to integrate near here, and return what finer rules would add to the value."""
        return np.zeros(len(datasets))

    def prepare_limits(self) -> None:
        """Choose rules that suit the search for an interval's limits, away from where it was refined."""

    def effects(self) -> dict[str, tuple[Array, Array]]:
        """Posterior means and SDs (cluster,) in the first data set, as of the last integration."""
        return {}

    def posteriors(self, own: Array) -> tuple[Array, Array] | None:
        """The first data set's effects at nodes (effect, node, cluster) and their weights, if prediction uses them."""
        return None


def unpool(values: Array, slots: Index) -> Array:
    """(vector, group, dataset, cluster) to (vector, dataset, row)."""
    return values.reshape(len(values), np.prod(values.shape[1:])).take(slots, axis=1)
