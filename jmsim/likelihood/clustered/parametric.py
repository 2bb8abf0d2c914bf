"""Clustered events with a parametric baseline. Each row's hazards come from the event's own likelihood."""

from collections.abc import Callable, Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.clustered.frailty import FrailtyIntegral
from jmsim.likelihood.clustered.likelihood import ClusterLikelihood, expected_frailty, with_frailty
from jmsim.likelihood.clustered.members import Members
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives, Jet, Quantity, as_jet, value_of

POINTS_IN_TIME = 32  # in each piece of follow-up, where the cumulative hazard has no closed form


class ParametricClusters(ClusterLikelihood):
    def __init__(self, members: Members, frailty_of: Callable[[Members], FrailtyIntegral]) -> None:
        super().__init__(members, frailty_of)
        self.batches = [members.outcome_batch(outcome) for outcome in range(len(self.model.events))]

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        batches, size = [batch.take(datasets) for batch in self.batches], self.model.size
        log_likelihoods, log_survivals = zip(
            *(self._at_unit_frailty(outcome, batch, theta, datasets) for outcome, batch in enumerate(batches)),
            strict=True,
        )

        def hazards(of_log_survivals: Sequence[Quantity]) -> Array:
            """(dataset, row) from a value or a derivative of each outcome's log survival."""
            pairs = zip(of_log_survivals, batches, strict=True)
            return -np.hstack([np.broadcast_to(np.ravel(x), b.subjects).reshape(b.datasets, b.size) for x, b in pairs])

        terms = self._integrate(theta, datasets, hazards([jet.value for jet in log_survivals]))
        means = np.split(expected_frailty(terms), np.cumsum([batch.size for batch in batches])[:-1], axis=1)
        given = np.zeros(len(datasets)), np.zeros((size, len(datasets))), np.zeros((size, size, len(datasets)))
        for batch, whole, survival, mean in zip(batches, log_likelihoods, log_survivals, means, strict=True):
            # The sum of log h at the events, less E[r] H. The value of the second part is in F.
            at_mean = _totals(whole + survival * (mean.ravel() - 1), batch)
            parts = batch.total(np.ravel(whole.value - survival.value)), *at_mean.dense(size, len(datasets))
            for total, part in zip(given, parts, strict=True):
                total += part
        jacobian = np.array([hazards([jet.grad.get(i, 0.0) for jet in log_survivals]) for i in range(size)])
        return with_frailty(given, jacobian, terms)[0]

    def _at_unit_frailty(self, outcome: int, batch: Batch, theta: Array, datasets: Index) -> tuple[Jet, Jet]:
        """One outcome's log-likelihood at r = 1, and the part of it that is minus the cumulative hazard."""
        event, by_row = self.model.events[outcome], batch.broadcast(theta[: self.model.size])
        near, values, follow_up = (
            self.model.values(by_row),
            self.model.values(by_row, vary="all"),
            batch.events[event.name],
        )
        if follow_up.left is None:
            whole, survival = (
                as_jet(event.bind(data, near, POINTS_IN_TIME)(values))
                for data in (batch, event.survival_until(batch, follow_up.stop))
            )
            return whole, survival
        rows = np.ix_(datasets, self.members.outcome == outcome)
        before, within = event.interval_hazards(batch, near, POINTS_IN_TIME)(values)
        self.interval_hazard[rows] = np.reshape(value_of(within), (len(datasets), -1))
        counts, exposed = self.events[rows].ravel(), self.exposed[rows].ravel()
        survival = as_jet(-before - within * exposed)
        return survival + np.log(within + (counts == 0)) * counts, survival


def _totals(by_row: Jet, batch: Batch) -> Jet:
    return by_row.map(lambda values: batch.total(np.ravel(values)))
