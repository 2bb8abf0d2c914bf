"""Delayed entry: the likelihood divided by the chance of surviving to entry, averaged over the random effects.

Those who entered late are a selected group, so subtracting each subject's own early hazard is not enough.
"""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import FollowUp
from jmsim.likelihood.marginal.information import Derivatives
from jmsim.likelihood.marginal.integral import Likelihood
from jmsim.model.events.event import INSTANT
from jmsim.numerics.arrays import Array, Index


class Conditioned:
    """A likelihood given survival to entry. If nobody enters late it is the likelihood itself."""

    def __init__(self, whole: Likelihood) -> None:
        self.whole, self.parts, batch = whole, [(1.0, whole)], whole.batch
        model = replace(whole.model, survival_only=True)
        if batch.entry is not None and model.factors:
            never = np.zeros(len(batch.entry), bool)
            events = {
                name: FollowUp(np.maximum(batch.entry, INSTANT * f.time), never) for name, f in batch.events.items()
            }
            nodes = whole.ladder[0].nodes if len(whole.ladder) == 1 else None
            self.parts.append(
                (-1.0, type(whole)(model, replace(batch, markers={}, events=events, entry=None), None, nodes))
            )

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        found = self.whole(theta, datasets)
        for _, part in self.parts[1:]:
            for total, term in zip(found, part(theta, datasets), strict=True):
                total -= term
        return found

    @property
    def grids(self) -> Index:
        """(dataset,) a number that rises whenever a rule in time is refined."""
        return np.sum([part.grid.reshape(part.batch.datasets, -1).sum(axis=1) for _, part in self.parts], axis=0)

    def refine_time(self, theta: Array, datasets: Index, tolerance: float) -> None:
        for _, part in self.parts:
            part.refine_time(theta, datasets, tolerance)

    def refine_nodes(self, theta: Array, datasets: Index, tolerance: Array | float) -> Array:
        """Rows of gain and doubt, as `Likelihood.refine_nodes` gives them."""
        return np.sum(
            [sign * np.array(part.refine_nodes(theta, datasets, tolerance)) for sign, part in self.parts], axis=0
        )
