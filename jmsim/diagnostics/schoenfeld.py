"""Schoenfeld residuals, and the partial likelihood's information with a weight for each event."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, members


class SchoenfeldResiduals(NamedTuple):
    time: Array  # (event,)
    schoenfeld: Array  # (column, event) x of the subject who had it, less the mean of x in the risk set
    information: Callable[[Array], Array]  # from weights w (event,) to the sum of w times the risk set's Var(x)


class Schoenfeld(PartialLikelihood):
    """The batch's data sets are copies of one, with other draws of its random effects, and are averaged over.

    Means and variances in a risk set weight each subject by exp(eta).
    """

    def __init__(self, event: EventModel, batch: Batch, efron: bool) -> None:
        super().__init__(event, batch, efron)
        shift = self.centre - self.centre.mean(axis=1, keepdims=True)  # The copies must share one centre.
        self.centre = self.centre - shift
        self.x_of_cases = self.x_of_cases + shift[:, self.risk.dataset]
        self.x = self.x + self.batch.broadcast(shift)

    def at(self, coefficients: Array) -> SchoenfeldResiduals:
        copies, relative = self.batch.datasets, np.exp(coefficients @ self.x_of_cases)
        sums, weighted_squares = self._risk_set_sums(coefficients)
        sums = sums - self._share * self._over_ties(np.vstack([relative, relative * self.x_of_cases]))
        total = self._averaged(sums[0])
        means = self._averaged(sums[1:]) / total

        def information(weights: Array) -> Array:
            each = np.tile(weights / total, copies) / copies
            left_early = (
                self.x_of_cases * relative * self._over_ties(self._share * each)
            ) @ self.x_of_cases.T  # Efron's rule
            return weighted_squares(each) - left_early - (means * weights) @ means.T

        return SchoenfeldResiduals(self.risk.time[: len(total)], self._averaged(self.x_of_cases) - means, information)

    def _risk_set_sums(self, coefficients: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Of exp(eta) (1, x) for each event; and of exp(eta) x x', as a weighted sum over the events."""
        size, x = len(coefficients), self.x
        if self.constant_in_episodes:
            relative = np.exp(coefficients @ x)
            sums = self.risk.sums(np.vstack([relative, relative * x]))
            return sums, lambda weights: (x * relative * self.risk.exposures(weights[None])) @ x.T
        moments = np.hstack(
            [
                self._varying(coefficients, slice(*self.edges[d : d + 2]), members(np.array([d]), self.batch.size))
                for d in range(self.batch.datasets)
            ]
        )
        return moments[: 1 + size], lambda weights: (moments[1 + size :] @ weights).reshape(size, size)

    def _averaged(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], self.batch.datasets, -1).mean(axis=-2)
