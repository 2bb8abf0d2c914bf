"""Prognosis under the revival model: the time of death given the measurements, and survival so far."""

from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.models.revival.model import RevivalModel
from jmsim.models.revival.records import Records
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor

_PANELS = 8


@dataclass(frozen=True)
class Prognosis(Predictor):
    """The marker's path is its mean among those alive at each time. Its interval is of that mean."""

    model: RevivalModel

    def expected(self, known: Batch, times: Array) -> Curves:
        return {
            key: curve[:, 0] for key, curve in self._curves(known, times, self.state.theta[:, None]).items()
        }

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        return self._curves(known, times, draws.theta)

    def _curves(self, known: Batch, times: Array, thetas: Array) -> Curves:
        """Surviving to t is being censored at t, so survival is a ratio of two likelihoods."""
        model, rows = self.model, self.state.rows(self.model)
        ends, everyone = (
            np.vstack([known.end, np.maximum(times, known.end)]),
            np.tile(np.arange(known.size), 1 + len(times)),
        )
        alive = {name: FollowUp(ends.ravel(), np.zeros(ends.size, bool)) for name in known.events}
        steps = self.state.steps.get(model.events[0].name)
        batch = replace(known.subset(everyone, 1, ends.size), events=alive)
        records, found = (
            Records.of_all(model, batch, self.state.theta[rows], _PANELS, steps),
            np.empty((2, ends.size, thetas.shape[1])),
        )
        for group in records.groups:
            t, visits = (
                group.batch.end,
                np.nan_to_num(group.batch.markers[model.marker].schedule().T, posinf=0.0),
            )
            x = model.design(t[None, None], group.times, group.batch.covariates)[:, 0]
            for draw, theta in enumerate(thetas[rows].T):
                at, (reach, sd) = (
                    records.solve(group, theta),
                    model.sizes(list(theta[model.mean_rows.stop :])),
                )
                shared = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2 * np.exp(
                    -np.abs(t[:, None] - visits) / reach
                )
                path = np.einsum("c,cns->sn", theta[model.mean_rows], x) + np.einsum(
                    "sv,svn->sn", shared, at.whitened
                )
                found[:, group.subjects, draw] = at.log_mass, (path * at.weights).sum(axis=1)
        masses, paths = found.reshape(2, *ends.shape, -1).swapaxes(2, 3)
        if steps:  # its chances were already given survival to each end
            masses -= np.append(0, np.cumsum(np.exp(steps.log_jumps)))[
                np.searchsorted(steps.times, ends, side="right")
            ][:, None]
        return {SURVIVAL: np.minimum(np.exp(masses[1:] - masses[0]), 1), ("marker", model.marker): paths[1:]}
