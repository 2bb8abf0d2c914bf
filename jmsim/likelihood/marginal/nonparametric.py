"""The joint likelihood of one data set with unspecified baselines, whose jumps are profiled out.

The other parameters' standard errors therefore allow for their estimation.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.information import Averaging, Derivatives, follow_drift
from jmsim.likelihood.marginal.integral import POINTS, Likelihood
from jmsim.likelihood.marginal.likelihood import Conditioned
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import EffectsRule
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.model.events.interval_censoring import exposed_shares
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Values
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import PointSums
from jmsim.numerics.autodiff.jet import ONE, Gradient
from jmsim.numerics.matrices import act
from jmsim.numerics.optimise.nuisance import Bordered, Profiled
from jmsim.numerics.quadrature.blocks import Blocks
from jmsim.numerics.segments import Segments

_WHOLE = 5  # jumps for each parameter up to which their information is formed whole, which is then the quicker


@dataclass(frozen=True, eq=False)
class _Tally:
    """One event's jumps under a rule of one size."""

    blocks: Blocks
    rows: Index  # of its points among all jumps
    moments: Array  # (station, 2 + link) sums of the mean relative hazard, its slopes, and its information


_Met = tuple[_Tally, Index]  # and the stations (subject, slot) that some subjects meet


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

    def refine_nodes(self, theta: Array, datasets: Index, tolerance: Array | float) -> Array:
        self._set(self.jumps.foreseen(theta, datasets)[0])
        return super().refine_nodes(theta, datasets, tolerance)

    def baselines(self, theta: Array) -> dict[str, Steps]:
        log_jumps, slopes = self.jumps.foreseen(theta, np.arange(1))[0], self.jumps.slopes[:, 0]
        return {
            name: replace(self.steps[name], log_jumps=log_jumps[rows], slopes=slopes[:, rows])
            for name, rows in self.rows.items()
        }

    def bordered(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        steps = self._set(log_jumps[0])
        value, gradient, hessian = super().__call__(theta, datasets)
        parts = [(sign, part) for sign, part in self.parts if isinstance(part, JumpLikelihood)]
        sides = -sum((sign * part.expected() for sign, part in parts), np.zeros(1))
        sides, expected = sides[:-1], -sides[-1]
        sides[0] += self.counts

        def variance_times(v: Array) -> Array:
            return sum((sign * part.variance_times(v) for sign, part in parts), np.zeros(1))

        whole = variance_times(np.eye(len(expected))) if len(expected) <= _WHOLE * len(theta) else None

        def information(v: Array) -> Array:
            return expected * v - (variance_times(v[:, 0])[:, None] if whole is None else v @ whole)

        # Each event's log hazard already has its baseline's level.
        # With grouped times it has the whole jump.
        rest = np.concatenate(
            [
                (log_jumps[0, rows] - steps[name].level) * (self.whole.batch.events[name].left is None)
                for name, rows in self.rows.items()
            ]
        )
        own = value + self.counts @ rest, gradient, hessian
        return Bordered(own, sides[:, None], information, np.maximum(expected, self.counts)[None])

    def _damped(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        """Given survival to entry the likelihood need not be concave in the jumps. This vanishes at their maximum."""
        at = self.bordered(theta, datasets, log_jumps)
        return replace(at, information=lambda v: at.information(v) + np.maximum(at.sides[0], 0) * v)

    def _set(self, log_jumps: Array) -> dict[str, Steps]:
        steps = {name: replace(self.steps[name], log_jumps=log_jumps[rows]) for name, rows in self.rows.items()}
        for _, part in self.parts:
            part.model = part.model.with_baselines(steps)
        return steps


class JumpLikelihood(Likelihood):
    """It also notes the posterior moments of the cumulative hazard that each jump accounts for.

    They are worked out at the few stations that stand for a subject's jumps, and interpolated from there.
    """

    spare = 1  # since interpolating takes more points than summing

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        self._tallies: dict[tuple[str, int], _Tally] = {}  # by event and size of rule
        self._covariances: list[tuple[list[_Met], list[Array]]] = []  # each a product of matrices for each subject
        return super().__call__(theta, datasets)

    def expected(self) -> Array:
        """(2 + parameter, jump) the events expected at each jump, their slopes in theta, and those in its own log."""
        total = self._at_jumps({tally: tally.moments for tally in self._tallies.values()}, 2 + len(self._links.input))
        return np.vstack([total[0], self._links.gather(total[1:-1]), total[-1]])

    def variance_times(self, v: Array) -> Array:
        """For vectors (vector, jump)."""
        given = {tally: tally.blocks.condense(v.T[tally.rows]) for tally in self._tallies.values()}
        found = {tally: np.zeros(values.shape) for tally, values in given.items()}
        for met, matrices in self._covariances:
            x = np.concatenate([given[tally].take(stations, axis=0) for tally, stations in met], axis=1)
            for matrix in matrices:
                x = matrix @ x
            for tally, stations in met:
                _scatter(found[tally], stations, x[:, : stations.shape[1]])
                x = x[:, stations.shape[1] :]
        return self._at_jumps(found, len(v))

    @property
    def _held(self) -> int:
        return 3 * self.model.width(POINTS[1])

    def _at_jumps(self, by_station: Mapping[_Tally, Array], columns: int) -> Array:
        """(column, jump)."""
        total = np.zeros((max(rows.stop for rows in _rows(self.model).values()), columns))
        for tally, values in by_station.items():
            total[tally.rows] += tally.blocks.expand(values)
        return total.T

    def _derivatives(self, posterior: Posterior, rule: EffectsRule, datasets: Segments) -> Derivatives:
        totals, averaging = posterior.derivatives(rule, self._links, datasets)
        values = self.model.values(posterior.theta, act(posterior.lower[:, :, None], averaging.nodes), "all")
        stepped = [event for event in self.model.factors_in_time if isinstance(event.baseline, Steps)]
        if found := [self._note(event, posterior, values, averaging) for event in stepped]:
            factor = np.concatenate([spread for _, spread in found], axis=1)
            back, narrow = factor.swapaxes(1, 2), 2 * factor.shape[2] < factor.shape[1]
            self._covariances.append(([met for met, _ in found], [back, factor] if narrow else [factor @ back]))
        return totals

    def _note(self, event: EventModel, at: Posterior, values: Values, averaging: Averaging) -> tuple[_Met, Array]:
        """Tally the mean relative hazards and their slopes; return a factor (subject, slot, node) of the covariance."""
        steps, weights, points = event.baseline, averaging.weights, at.points if event.timed else 1
        assert isinstance(steps, Steps)
        if (key := (event.name, points)) not in self._tallies:
            blocks, rows = steps.blocks(points), _rows(self.model)[event.name].start + steps.ranking
            self._tallies[key] = _Tally(blocks, rows, np.zeros((len(blocks.times), 2 + len(self._links.input))))
        left = at.batch.events[event.name].left
        cuts, stratum = (
            event.cuts(at.batch if left is None else event.survival_until(at.batch, left)),
            event.stratum(at.batch),
        )
        t, stations = steps.stations(cuts, stratum, points)
        if left is not None:  # The stations of each subject's last interval come after the others.
            interval, earlier = np.array([left, at.batch.events[event.name].time]), len(t)
            t, stations = (
                np.vstack(pair) for pair in zip((t, stations), steps.stations(interval, stratum, points), strict=True)
            )
        sums = PointSums(event.log_hazard(t[:, None], at.batch.covariates)(values))
        hazards = np.zeros((len(t), *weights.shape))
        np.exp(sums.values(t[:, None]), out=hazards, where=(weights > 0) & (stations[:, None] >= 0))
        curved = hazards = np.ascontiguousarray(hazards.transpose(2, 0, 1))  # in the information, and in the score
        if left is not None:
            jumps = _by_subject(steps.rule(interval, stratum, points, None)[1][:-1])
            observed, curved = at.batch.events[event.name].observed[:, None, None], hazards.copy()
            shares = exposed_shares((hazards[:, earlier:] * jumps).sum(axis=1, keepdims=True))
            for each, share in zip((hazards, curved), shares, strict=True):
                each[:, earlier:] *= np.where(observed, share, 0.5)
        moments = hazards @ np.concatenate([weights[None], averaging.scores * weights, weights[None]]).T
        if left is not None:
            moments[..., -1:] = curved @ weights[None].T
        for basis, slopes in sums.slopes():
            links, by_link = self._by_link(slopes, averaging)
            moments[..., 1 + links] += (curved if basis is ONE else curved * _by_subject(basis)) @ by_link.T
        stations = np.maximum(stations.T, 0)  # an unused slot adds nothing, wherever it points
        _scatter(self._tallies[key].moments, stations, moments)
        return (self._tallies[key], stations), (hazards - moments[..., :1]) * np.sqrt(weights.T)[:, None]

    def _by_link(self, slopes: Gradient, averaging: Averaging) -> tuple[Index, Array]:
        """Slopes by input as weighted slopes (link, node, subject) along the drift, for the links that have any."""
        links, count = self._links, len(self._links.effects)
        dense, touched = np.zeros((len(links.place), *averaging.weights.shape)), np.zeros(len(links.place), bool)
        for number, slope in slopes.items():
            dense[links.place[number]], touched[links.place[number]] = slope * averaging.weights, True
        if touched[:count].any():
            follow_drift(averaging.along, dense)
            touched[:] = True
        kept = np.flatnonzero(touched[links.input])
        return kept, links.broadcast(dense, averaging.nodes, kept)


def _rows(model: JointModel) -> dict[str, slice]:
    """Where each event's jumps lie among all."""
    sizes = {event.name: len(event.baseline.times) for event in model.events if isinstance(event.baseline, Steps)}
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _by_subject(values: Array) -> Array:
    """(point, node, subject), or what broadcasts to it, with the subject first."""
    return np.array(values, ndmin=3, copy=None).transpose(2, 0, 1)


def _scatter(into: Array, rows: Index, values: Array) -> None:
    """Add values (..., column) to these rows (...) of a C-ordered (row, column)."""
    columns = into.shape[1]
    np.add.at(into.reshape(-1), (rows[..., None] * columns + np.arange(columns)).ravel(), values.ravel())
