"""The integral over a cluster's random effects.

Under proportional hazards the effects multiply each row's hazard by some r. Rows of a cluster that have the same r form
a group. With H a group's cumulative hazard at r = 1 and d its events, all that involves the effects is

    F = log E[product over the groups of r^d exp(-H r)].

So d and H are sufficient, and integrating costs no more for a large cluster than for a small one. By Louis's identities
(likelihood/louis.py), the gradient of F in H is -E[r] and its Hessian is Cov[r], both given the cluster's data.
"""

from dataclasses import dataclass

import numpy as np

from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class FrailtyPosterior:
    """F and its derivatives. Groups are held as (group, dataset, cluster)."""

    value: Array  # (dataset,) the sum of F
    score: Array  # (parameter, dataset) in the parameters of the effects' distribution
    hessian: Array
    mean: Array  # E[r]
    covariance: Array  # (group, group, ...) Cov[r]; or if it is `factored`, (group, rank, ...) a factor of it
    cross: Array  # (parameter, group, ...) the derivative of F in a parameter and in H
    factored: bool = False

    @property
    def variance(self) -> Array:
        """Var[r]."""
        return (self.covariance**2).sum(axis=1) if self.factored else np.einsum("gg...->g...", self.covariance)

    def covariance_times(self, v: Array) -> Array:
        """For vectors (vector, group, dataset, cluster)."""
        if self.factored:
            v = np.einsum("gr...,vg...->vr...", self.covariance, v)
        return np.einsum("gr...,vr...->vg...", self.covariance, v)


@dataclass(frozen=True)
class ClusterEffects:
    """The posterior of the effects on the log hazard, for the clusters of one data set."""

    summaries: dict[str, tuple[Array, Array]]  # by the effect's name: means and SDs (cluster,)
    nodes: Array  # (effect, node, cluster)
    weights: Array  # (node, cluster)


class FrailtyIntegral:
    """F for one distribution of the effects. It knows nothing of baselines or coefficients."""

    longest_step = np.inf  # that a search for an interval's limit may take in one of its parameters

    def __init__(self, group: Index, cluster: Index, events: Array, groups: int = 0) -> None:
        """Each is (dataset, row)."""
        self.group, self.cluster = group, cluster
        self.shape = max(groups, int(group.max()) + 1), int(cluster.max()) + 1
        self.events = self.pool(events[None], self.slots(group, cluster))[0]  # d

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

    def set_events(self, events: Array) -> None:
        """Take these (group, dataset, cluster) as d. They need not be whole numbers."""
        self.events[:] = events

    def starting_values(self) -> Array:
        """(parameter, dataset)."""
        raise NotImplementedError

    def integrate(self, parameters: Array, hazard: Array, datasets: Index) -> FrailtyPosterior:
        """At its parameters (parameter, dataset) and H (group, dataset, cluster) of these data sets."""
        raise NotImplementedError

    def cluster_effects(self, parameters: Array, hazard: Array) -> ClusterEffects:
        """The same arguments, for a batch of one data set."""
        raise NotImplementedError

    def cluster_scores(self, parameters: Array, hazard: Array) -> Array:
        """(parameter, cluster) the gradient of each cluster's F in its parameters, for a batch of one data set."""
        raise NotImplementedError

    def refine(self, parameters: Array, hazard: Array, datasets: Index) -> Array:
        """Settle how finely to integrate near here, and return what finer rules would add to the value."""
        return np.zeros(len(datasets))

    def prepare_limits(self) -> None:
        """Choose rules that suit the search for an interval's limits, away from where it was refined."""


def unpool(values: Array, slots: Index) -> Array:
    """(vector, group, dataset, cluster) to (vector, dataset, row)."""
    return values.reshape(len(values), np.prod(values.shape[1:])).take(slots, axis=1)
