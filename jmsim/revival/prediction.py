"""Prediction under the revival model, from the posterior of the time of death T.

With f the density of T and g that of the measurements y given it, survival from the landmark L to t is the integral of
f(T) g(y | T) over T > t, divided by the same over T > L.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor
from jmsim.revival.likelihood import DeathPosterior, Group, RevivalLikelihood
from jmsim.revival.model import process_of

_PANELS = 8

# A uniform for the time of death and a normal for the marker; None for the mean.
RandomNumbers = tuple[float, float] | None


@dataclass(frozen=True)
class Prognosis(Predictor):
    """The marker's path is its mean among those alive at each time. Its interval is for an individual path."""

    def expected(self, known: Batch, times: Array) -> Curves:
        curves = self._curves(known, times, Draws(self.state.theta[:, None], self.state.steps, 0), [None])
        return {key: curve[:, 0] for key, curve in curves.items()}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        rng, count = draws.generator(), draws.theta.shape[1]
        return self._curves(known, times, draws, [(rng.random(), rng.normal()) for _ in range(count)])

    def _curves(self, known: Batch, times: Array, draws: Draws, numbers: Sequence[RandomNumbers]) -> Curves:
        """Survival is the posterior chance of the times of death that lie beyond."""
        model, rows, event = self.model, self.state.rows(self.model), self.model.events[0].name
        later, steps = np.maximum(times, known.end), self.state.steps.get(event)
        records = RevivalLikelihood.of_all(model, known, self.state.theta[rows], _PANELS, steps, later)
        survival, paths = np.empty((2, len(times), len(numbers), known.size))
        for group in records.groups:
            beyond = later[:, group.subjects, None] < group.times.T  # (time, subject, node)
            path = self._path(group, times[:, group.subjects])
            groups = _reweighted(group, steps, draws.steps[event]) if steps else repeat(group)
            for draw, (theta, drawn) in enumerate(zip(draws.theta[rows].T, groups, strict=False)):
                at = records.posterior(drawn, theta)
                chances = at.weights * beyond
                survival[:, draw, group.subjects] = total = chances.sum(axis=-1)
                paths[:, draw, group.subjects] = path(theta, at, chances / total[..., None], numbers[draw])
        return {SURVIVAL: np.minimum(survival, 1), ("marker", process_of(model).marker): paths}

    def _path(self, group: Group, t: Array) -> Callable[[Array, DeathPosterior, Array, RandomNumbers], Array]:
        """(time, subject) the marker less its noise, given the measurements and chances (time, subject, node)."""
        process, every = process_of(self.model), np.arange(len(group.subjects))
        visits = np.nan_to_num(group.batch.markers[process.marker].schedule().T, posinf=0.0)
        x = process.design(t[:, None], group.times, group.batch.covariates).transpose(1, 3, 2, 0)
        x = np.where((t[..., None] < group.times.T)[..., None], x, 0.0)

        def path(theta: Array, at: DeathPosterior, chances: Array, numbers: RandomNumbers) -> Array:
            serial_range, sd = process.range_and_deviations(list(theta[process.covariance_rows]))
            serial = np.exp(-np.abs(t[..., None] - visits) / serial_range)
            shared = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2 * serial
            if numbers is None:
                mean = x @ theta[process.mean_rows] + np.einsum("tsv,svn->tsn", shared, at.weighted_residuals)
                return (mean * chances).sum(axis=-1)
            death = (np.cumsum(chances, axis=-1)[..., :-1] <= numbers[0]).sum(axis=-1)
            mean = x[np.arange(len(t))[:, None], every, death] @ theta[process.mean_rows]
            mean += (shared * at.weighted_residuals[every, :, death]).sum(axis=-1)
            variance = sd.get("patient", 0) ** 2 + sd.get("serial", 0) ** 2
            conditional = variance - np.einsum("tsv,svw,tsw->ts", shared, at.inverse, shared)
            return mean + numbers[1] * np.sqrt(np.maximum(conditional, 0))

        return path


def _reweighted(group: Group, fitted: Steps, drawn: Steps) -> Iterator[Group]:
    """With the chances of death under each drawn hazard, and no longer given survival so far."""
    scale = np.append(0, np.cumsum(np.exp(fitted.log_jumps)))
    at_landmark = scale[np.searchsorted(fitted.times, group.batch.end, side="right")]
    edges = at_landmark - np.logaddexp.accumulate(group.log_weights[::-1])[::-1]  # the hazard before each node
    for log_jumps in drawn.log_jumps.reshape(len(fitted.times), -1).T:
        survival = np.exp(-np.interp(edges, scale, np.append(0, np.cumsum(np.exp(log_jumps)))))
        yield replace(group, log_weights=np.log(np.maximum(-np.diff(survival, axis=0, append=0), 0)))
