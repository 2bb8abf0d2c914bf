"""Prognosis under the revival model: the time of death given the measurements, and survival so far."""

from collections.abc import Callable, Iterator, Sequence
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

Luck = tuple[float, float] | None  # a uniform for the time of death and a normal for the marker; None for the mean


@dataclass(frozen=True)
class Prognosis(Predictor):
    """The marker's path is its mean among those alive at each time. Its interval is of their own paths."""

    model: RevivalModel

    def expected(self, known: Batch, times: Array) -> Curves:
        found = self._curves(known, times, Draws(self.state.theta[:, None], self.state.steps, 0), [None])
        return {key: curve[:, 0] for key, curve in found.items()}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        rng, count = draws.generator(), draws.theta.shape[1]
        return self._curves(known, times, draws, [(rng.random(), rng.normal()) for _ in range(count)])

    def _curves(self, known: Batch, times: Array, draws: Draws, luck: Sequence[Luck]) -> Curves:
        """Surviving to t is being censored at t, so survival is a ratio of two likelihoods."""
        model, rows, event = self.model, self.state.rows(self.model), self.model.events[0].name
        t = np.vstack([known.end, times])
        alive = FollowUp(np.maximum(t, known.end).ravel(), np.zeros(t.size, bool))
        batch = replace(known.subset(np.tile(np.arange(known.size), len(t)), 1, t.size), events={event: alive})
        steps, found = self.state.steps.get(event), np.empty((2, t.size, len(luck)))
        records = Records.of_all(model, batch, self.state.theta[rows], _PANELS, steps)
        for group in records.groups:
            path = self._path(group, t.ravel()[group.subjects])
            groups = _reweighted(group, steps, draws.steps[event]) if steps else repeat(group)
            for draw, (theta, own) in enumerate(zip(draws.theta[rows].T, groups, strict=False)):
                at = records.solve(own, theta)
                found[:, group.subjects, draw] = at.log_mass, path(theta, at, luck[draw])
        masses, paths = found.reshape(2, *t.shape, -1).swapaxes(2, 3)
        return {SURVIVAL: np.minimum(np.exp(masses[1:] - masses[0]), 1), ("marker", model.marker): paths[1:]}

    def _path(self, group: Group, t: Array) -> Callable[[Array, Solved, Luck], Array]:
        """(subject,) the marker at `t` less its noise, given the measurements."""
        model = self.model
        visits = np.nan_to_num(group.batch.markers[model.marker].schedule().T, posinf=0.0)
        x = model.design(t[None, None], group.times, group.batch.covariates)[:, 0]

        def path(theta: Array, at: Solved, luck: Luck) -> Array:
            reach, sd = model.sizes(list(theta[model.mean_rows.stop :]))
            serial = np.exp(-np.abs(t[:, None] - visits) / reach)
            shared = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2 * serial
            mean = np.einsum("c,cns->sn", theta[model.mean_rows], x)
            mean += np.einsum("sv,svn->sn", shared, at.whitened)
            if luck is None:
                return (mean * at.weights).sum(axis=1)
            death = (np.cumsum(at.weights, axis=1)[:, :-1] < luck[0]).sum(axis=1)
            whole = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2
            left = whole - np.einsum("sv,svw,sw->s", shared, at.inverse, shared)
            return mean[np.arange(len(t)), death] + luck[1] * np.sqrt(np.maximum(left, 0))

        return path


def _reweighted(group: Group, fitted: Steps, drawn: Steps) -> Iterator[Group]:
    """With the chances of death under each drawn hazard, and no longer given survival so far."""
    scale = np.append(0, np.cumsum(np.exp(fitted.log_jumps)))
    reached = scale[np.searchsorted(fitted.times, group.batch.end, side="right")]
    edges = reached - np.logaddexp.accumulate(group.log_weights[::-1])[::-1]  # the hazard before each node
    for log_jumps in drawn.log_jumps.reshape(len(fitted.times), -1).T:
        survival = np.exp(-np.interp(edges, scale, np.append(0, np.cumsum(np.exp(log_jumps)))))
        yield replace(group, log_weights=np.log(np.maximum(-np.diff(survival, axis=0, append=0), 0)))
