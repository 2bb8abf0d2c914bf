"""Prognosis under the revival model: the time of death given the measurements, and survival so far."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.revival.model import RevivalModel
from jmsim.models.revival.records import Group, Records, Solved
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor

_PANELS = 8


@dataclass(frozen=True)
class Prognosis(Predictor):
    """The marker's path is its mean among those alive at each time. Its interval is of that mean."""

    model: RevivalModel

    def expected(self, known: Batch, times: Array) -> Curves:
        found = self._curves(known, times, self.state.theta[:, None], self.state.steps)
        return {key: curve[:, 0] for key, curve in found.items()}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        return self._curves(known, times, draws.theta, draws.steps)

    def _curves(self, known: Batch, times: Array, thetas: Array, drawn: Mapping[str, Steps]) -> Curves:
        """Surviving to t is being censored at t, so survival is a ratio of two likelihoods."""
        model, rows, event = self.model, self.state.rows(self.model), self.model.events[0].name
        t = np.vstack([known.end, times])
        alive = FollowUp(np.maximum(t, known.end).ravel(), np.zeros(t.size, bool))
        batch = replace(
            known.subset(np.tile(np.arange(known.size), len(t)), 1, t.size), events={event: alive}
        )
        steps, found = self.state.steps.get(event), np.empty((2, t.size, thetas.shape[1]))
        records = Records.of_all(model, batch, self.state.theta[rows], _PANELS, steps)
        for group in records.groups:
            path = self._path(group, t.ravel()[group.subjects])
            groups = _reweighted(group, steps, drawn[event]) if steps else repeat(group)
            for draw, (theta, own) in enumerate(zip(thetas[rows].T, groups, strict=False)):
                at = records.solve(own, theta)
                found[:, group.subjects, draw] = at.log_mass, path(theta, at)
        masses, paths = found.reshape(2, *t.shape, -1).swapaxes(2, 3)
        return {SURVIVAL: np.minimum(np.exp(masses[1:] - masses[0]), 1), ("marker", model.marker): paths[1:]}

    def _path(self, group: Group, t: Array) -> Callable[[Array, Solved], Array]:
        """(subject,) the marker's mean at `t`, given the measurements and averaged over the time of death."""
        model = self.model
        visits = np.nan_to_num(group.batch.markers[model.marker].schedule().T, posinf=0.0)
        x = model.design(t[None, None], group.times, group.batch.covariates)[:, 0]

        def path(theta: Array, at: Solved) -> Array:
            reach, sd = model.sizes(list(theta[model.mean_rows.stop :]))
            serial = np.exp(-np.abs(t[:, None] - visits) / reach)
            shared = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2 * serial
            mean = np.einsum("c,cns->sn", theta[model.mean_rows], x)
            return ((mean + np.einsum("sv,svn->sn", shared, at.whitened)) * at.weights).sum(axis=1)

        return path


def _reweighted(group: Group, fitted: Steps, drawn: Steps) -> Iterator[Group]:
    """With the chances of death under each drawn hazard, and no longer given survival so far."""
    scale = np.append(0, np.cumsum(np.exp(fitted.log_jumps)))
    reached = scale[np.searchsorted(fitted.times, group.batch.end, side="right")]
    edges = reached - np.logaddexp.accumulate(group.log_weights[::-1])[::-1]  # the hazard before each node
    for log_jumps in drawn.log_jumps.reshape(len(fitted.times), -1).T:
        survival = np.exp(-np.interp(edges, scale, np.append(0, np.cumsum(np.exp(log_jumps)))))
        yield replace(group, log_weights=np.log(np.maximum(-np.diff(survival, axis=0, append=0), 0)))
