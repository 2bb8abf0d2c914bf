"""The joint likelihood of one data set with unspecified baselines, whose jumps are profiled out.

The other parameters' standard errors therefore allow for their estimation.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.entry import Conditioned
from jmsim.models.joint import JointModel
from jmsim.models.likelihood import Likelihood
from jmsim.models.louis import Averaging, Derivatives
from jmsim.models.posterior import Posterior
from jmsim.numerics.arrays import Array, Index, compact
from jmsim.numerics.expansion import PointSums
from jmsim.numerics.jet import ONE, Gradient
from jmsim.numerics.matrices import act
from jmsim.numerics.nuisance import Bordered, Profiled
from jmsim.numerics.segments import Segments

_WHOLE = 1500  # jumps up to which their information is held whole; beyond, each product works it out afresh


class ProfiledJumps(Conditioned):
    """For a model whose unspecified baselines are `Steps`, which hold the jumps to start from."""

    def __init__(self, model: JointModel, batch: Batch, theta: Array, u: Array | None, nodes: int | None) -> None:
        super().__init__(JumpLikelihood(model, batch, u, nodes))
        self.steps = {event.name: event.baseline for event in model.events if isinstance(event.baseline, Steps)}
        self.rows = _rows(model)
        self.counts = np.concatenate([np.asarray(steps.events) for steps in self.steps.values()])
        start = np.concatenate([steps.log_jumps for steps in self.steps.values()])
        # Strictly: with a term far from zero, the jumps take all but a sliver of its information.
        self.jumps = Profiled(self.bordered if len(self.parts) == 1 else self._damped, theta, start[None], 1e-14)

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        return self.jumps(theta, datasets)

    def refine_time(self, theta: Array, datasets: Index, tolerance: float) -> None:
        self._set(self.jumps.foreseen(theta, datasets)[0])
        super().refine_time(theta, datasets, tolerance)

    def refine_nodes(self, theta: Array, datasets: Index, tolerance: float) -> Array:
        self._set(self.jumps.foreseen(theta, datasets)[0])
        return super().refine_nodes(theta, datasets, tolerance)

    def baselines(self, theta: Array) -> dict[str, Steps]:
        log_jumps, slopes = self.jumps.foreseen(theta, np.arange(1))[0], self.jumps.slopes[:, 0]
        return {
            name: replace(self.steps[name], log_jumps=log_jumps[rows], slopes=slopes[:, rows])
            for name, rows in self.rows.items()
        }

    def bordered(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        self._set(log_jumps[0])
        value, gradient, hessian = super().__call__(theta, datasets)
        parts = [(sign, part) for sign, part in self.parts if isinstance(part, JumpLikelihood)]
        sides = -sum((sign * part.expected() for sign, part in parts), np.zeros(1))
        expected = -sides[0]
        sides[0] += self.counts

        def information(v: Array) -> Array:
            return expected * v - sum(sign * part.variance_times(v[:, 0])[:, None] for sign, part in parts)

        # Each event's log hazard already has its baseline's level.
        rest = np.concatenate([log_jumps[0, rows] - log_jumps[0, rows].mean() for rows in self.rows.values()])
        own = value + self.counts @ rest, gradient, hessian
        return Bordered(own, sides[:, None], information, np.maximum(expected, self.counts)[None])

    def _damped(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        """Given survival to entry the likelihood need not be concave in the jumps. This vanishes at their maximum."""
        at = self.bordered(theta, datasets, log_jumps)
        return replace(at, information=lambda v: at.information(v) + np.maximum(at.sides[0], 0) * v)

    def _set(self, log_jumps: Array) -> None:
        steps = {name: replace(self.steps[name], log_jumps=log_jumps[rows]) for name, rows in self.rows.items()}
        for _, part in self.parts:
            part.model = part.model.with_baselines(steps)


class JumpLikelihood(Likelihood):
    """It also notes the posterior moments of the cumulative hazard that each jump accounts for."""

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        size = max(rows.stop for rows in _rows(self.model).values())
        self._means, self._slopes = np.zeros(size), np.zeros((size, len(self._links.input)))
        self._variance = np.zeros((size, size)) if size <= _WHOLE else None
        self._factors: list[Callable[[], tuple[Index, Array, Array]]] = []
        return super().__call__(theta, datasets)

    def expected(self) -> Array:
        """(1 + parameter, jump) the events expected at each jump, and their slopes in theta."""
        return np.vstack([self._means, self._links.gather(self._slopes.T)])

    def variance_times(self, v: Array) -> Array:
        """For vectors (vector, jump)."""
        total = np.zeros_like(v) if self._variance is None else v @ self._variance
        for rows, _, factor in (make() for make in self._factors):
            total[:, rows] += v[:, rows] @ factor @ factor.T
        return total

    def _derivatives(self, posterior: Posterior, nodes: int, datasets: Segments) -> Derivatives:
        totals, averaging = posterior.derivatives(nodes, self._links, datasets)
        found = list(_hazards(posterior, averaging.nodes, averaging.weights, "all"))
        for rows, hazards, sums in found:
            self._slopes[rows] += _summed(hazards, averaging.scores * averaging.weights)
            for basis, slopes in sums.slopes():
                links, by_link = self._by_link(slopes, averaging)
                self._slopes[rows, links] += _summed(hazards if basis is ONE else hazards * basis, by_link)
        places, means, factor = _factor(found, averaging.weights)
        self._means[places] += means
        if self._variance is None:  # A copy of the posterior is free of what it has worked out.
            self._factors.append(partial(_factor_afresh, replace(posterior), averaging.nodes, averaging.weights))
        elif len(places):
            block = compact(places)
            self._variance[(block, block) if isinstance(block, slice) else np.ix_(block, block)] += factor @ factor.T
        return totals

    def _by_link(self, slopes: Gradient, averaging: Averaging) -> tuple[Index, Array]:
        """Slopes by input as weighted slopes (link, node, subject) along the drift, for the links that have any."""
        links, count = self._links, len(self._links.effects)
        dense, touched = (np.zeros((len(links.place), *averaging.weights.shape)), np.zeros(len(links.place), bool))
        for number, slope in slopes.items():
            dense[links.place[number]], touched[links.place[number]] = slope * averaging.weights, True
        if touched[:count].any():
            dense[:count], touched[:count] = act(averaging.along[:, :, None], dense[:count]), True
        kept = np.flatnonzero(touched[links.input])
        return kept, links.spread(dense, averaging.nodes, kept)


Hazards = tuple[slice, Array, PointSums]


def _rows(model: JointModel) -> dict[str, slice]:
    """Where each event's jumps lie among all."""
    sizes = {event.name: len(event.baseline.times) for event in model.events if isinstance(event.baseline, Steps)}
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _hazards(posterior: Posterior, nodes: Array, weights: Array, vary: Literal["all"] | None) -> Iterator[Hazards]:
    """For each event: the jumps that these subjects meet, their hazards (jump, node, subject), and the log hazard."""
    model, batch, rows = posterior.model, posterior.batch, _rows(posterior.model)
    values = model.values(posterior.theta, act(posterior.lower[:, :, None], nodes), vary)
    for event in (event for event in model.factors_in_time if event.name in rows):
        t, jumps = (part[:-1] for part in event.rule(batch, posterior.near, posterior.points))
        sums, hazards = (PointSums(event.log_speed(t, batch.covariates)(values)), np.zeros((len(t), *weights.shape)))
        np.multiply(np.exp(sums.values(jumps)), jumps, out=hazards, where=weights > 0)
        yield slice(rows[event.name].start, rows[event.name].start + len(t)), hazards, sums


def _factor(found: list[Hazards], weights: Array) -> tuple[Index, Array, Array]:
    """The jumps, the sums of their hazards' posterior means, and a factor of the sum of their covariances."""
    rows = np.concatenate([np.arange(0), *(np.arange(part[0].start, part[0].stop) for part in found)])
    hazards = np.concatenate([np.zeros((0, *weights.shape)), *(part[1] for part in found)])
    means = np.einsum("jns,ns->js", hazards, weights)
    hazards -= means[:, None]
    hazards *= np.sqrt(weights)
    return rows, means.sum(axis=-1), hazards.reshape(len(rows), weights.size)


def _factor_afresh(posterior: Posterior, nodes: Array, weights: Array) -> tuple[Index, Array, Array]:
    return _factor(list(_hazards(posterior, nodes, weights, None)), weights)


def _summed(a: Array, b: Array) -> Array:
    """(i, j) sums of a[i] * b[j] over nodes and subjects."""
    return np.tensordot(a, b, axes=((1, 2), (1, 2)))
