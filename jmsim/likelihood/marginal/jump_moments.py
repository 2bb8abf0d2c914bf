"""Posterior moments of R_ik, the hazard that subject i meets at jump k of an unspecified baseline.

There are as many jumps as events, so a subject's moments are not taken at each. They are taken at the few support
points that stand for the subject's jumps (numerics/quadrature/blocks.py), and interpolated to the jumps only once
they have been summed over the subjects.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jmsim.likelihood.marginal.information import PosteriorAverage
from jmsim.likelihood.marginal.integral import Integral
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.model.component import Values
from jmsim.model.events.event import EventModel
from jmsim.model.events.interval_censoring import exposed_shares
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import PointSums
from jmsim.numerics.autodiff.jet import ONE, Gradient
from jmsim.numerics.quadrature.blocks import Blocks


@dataclass(frozen=True, eq=False)
class _Sums:
    """Over the subjects who meet one event's jumps under a rule in time of one size."""

    blocks: Blocks
    rows: Index  # of its jumps among all events' jumps
    moments: Array  # (support point, 2 + entry) of E[exp(eta)], its derivatives, and its share of the information


_Support = tuple[_Sums, Index]  # and the support points (subject, slot) that some subjects meet


class JumpMoments:
    """An observer of one evaluation of an integral."""

    def __init__(self, integral: Integral) -> None:
        self.integral, self.model, self.jacobian = integral, integral.integrand, integral.jacobian
        self.rows = jump_rows(integral.model)
        self._sums: dict[tuple[str, int], _Sums] = {}  # by event and size of rule
        self._covariances: list[tuple[list[_Support], list[Array]]] = []  # each a product of matrices for each subject

    def __call__(self, places: Index, posterior: Posterior, average: PosteriorAverage) -> None:
        values = self.model.values(posterior.theta, posterior.effects(average.nodes), "all", hessian=False)
        added = [self._add(e, posterior, values, average) for e in self.model.contributing_events if e.jumps]
        if added:
            factor = np.concatenate([deviations for _, deviations in added], axis=1)
            transposed, few_nodes = factor.mT * average.weights.T[..., None], 2 * factor.shape[2] < factor.shape[1]
            matrices = [transposed, factor] if few_nodes else [factor @ transposed]
            self._covariances.append(([support for support, _ in added], matrices))

    def expected_events(self) -> Array:
        """(2 + parameter, jump) the sum of E[R], its derivatives in theta, and the complete-data information."""
        total = self._at_jumps({sums: sums.moments for sums in self._sums.values()}, 2 + self.integral.columns)
        return np.vstack([total[0], self.integral.by_parameter(total[1:-1]), total[-1]])

    def covariance_times(self, v: Array) -> Array:
        """The sum over subjects of Cov[R] v, for vectors (vector, jump)."""
        condensed = {sums: sums.blocks.condense(v.T[sums.rows]) for sums in self._sums.values()}
        products = {sums: np.zeros(values.shape) for sums, values in condensed.items()}
        for supports, matrices in self._covariances:
            x = np.concatenate([condensed[sums].take(points, axis=0) for sums, points in supports], axis=1)
            for matrix in matrices:
                x = matrix @ x
            for sums, points in supports:
                _add_to_rows(products[sums], points, x[:, : points.shape[1]])
                x = x[:, points.shape[1] :]
        return self._at_jumps(products, len(v))

    def _at_jumps(self, at_support: Mapping[_Sums, Array], columns: int) -> Array:
        """(column, jump)."""
        total = np.zeros((max(rows.stop for rows in self.rows.values()), columns))
        for sums, values in at_support.items():
            total[sums.rows] += sums.blocks.expand(values)
        return total.T

    def _add(
        self, event: EventModel, posterior: Posterior, values: Values, average: PosteriorAverage
    ) -> tuple[_Support, Array]:
        """Add these subjects' moments to the sums. Also returns R - E[R] (subject, slot, node)."""
        steps, batch, weights = event.jumps, posterior.batch, average.weights
        assert steps is not None
        points, stratum = posterior.points if event.needs_time_rule else 1, event.stratum(batch)
        if (key := (event.name, points)) not in self._sums:
            blocks, rows = steps.blocks(points), self.rows[event.name].start + steps.ranking
            self._sums[key] = _Sums(blocks, rows, np.zeros((len(blocks.times), 2 + self.integral.columns)))
        follow_up = batch.events[event.name]
        before_last = batch if follow_up.left is None else event.survival_until(batch, follow_up.left)
        t, support = steps.support(event.cuts(before_last), stratum, points)
        if follow_up.left is not None:  # With grouped times, the points of each subject's last interval come last.
            interval, earlier = event.cuts(event.survival_until(batch, follow_up.stop, since=follow_up.left)), len(t)
            last_t, last_support = steps.support(interval, stratum, points)
            t, support = np.vstack([t, last_t]), np.vstack([support, last_support])
        log_hazard = PointSums(event.log_hazard(t[:, None], batch.covariates)(values))
        hazards = np.zeros((len(t), *weights.shape))
        np.exp(log_hazard.values(t[:, None]), out=hazards, where=(weights != 0) & (support[:, None] >= 0))
        in_score = in_information = np.ascontiguousarray(hazards.transpose(2, 0, 1))
        if follow_up.left is not None:
            jumps = _by_subject(steps.rule(interval, stratum, points, batch.covariates)[1][:-1])
            shares = exposed_shares((in_score[:, earlier:] * jumps).sum(axis=1, keepdims=True))
            in_information = in_score.copy()
            for exposed, share in zip((in_score, in_information), shares, strict=True):
                exposed[:, earlier:] *= np.where(follow_up.observed[:, None, None], share, 0.5)
        moments = in_score @ np.concatenate([weights[None], average.centred_scores * weights, weights[None]]).T
        if follow_up.left is not None:
            moments[..., -1:] = in_information @ weights[None].T
        for basis, gradient in log_hazard.gradients():
            entries, weighted = self._by_entry(gradient, average)
            moments[..., 1 + entries] += (
                in_information if basis is ONE else in_information * _by_subject(basis)
            ) @ weighted.T
        if average.chain is not None:
            moments = np.concatenate([moments[..., :1], moments[..., 1:-1] @ average.chain, moments[..., -1:]], axis=-1)
        support = np.maximum(support.T, 0)  # An unused slot adds nothing, wherever it points.
        _add_to_rows(self._sums[key].moments, support, moments)
        return (self._sums[key], support), in_score - moments[..., :1]

    def _by_entry(self, gradient: Gradient, average: PosteriorAverage) -> tuple[Index, Array]:
        """A gradient by input as one (entry, node, subject) along the nodes' shift, times the weights.

        Only the entries that have any are kept, and their numbers come first.
        """
        jacobian = self.jacobian
        dense, present = np.zeros((jacobian.inputs, *average.weights.shape)), np.zeros(jacobian.inputs, bool)
        for number, derivative in gradient.items():
            dense[jacobian.place[number]], present[jacobian.place[number]] = derivative * average.weights, True
        if present[: len(jacobian.effects)].any():
            average.shift.follow(dense)
            present[:] = True
        entries = np.flatnonzero(present[jacobian.input])
        return entries, jacobian.by_entry(dense, average.nodes, entries)


def jump_rows(model: JointModel) -> dict[str, slice]:
    """Where each event's jumps lie among all."""
    sizes = {event.name: len(event.jumps.times) for event in model.events if event.jumps}
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _by_subject(values: Array) -> Array:
    """(point, node, subject), or what broadcasts to it, with the subject first."""
    return np.array(values, ndmin=3, copy=None).transpose(2, 0, 1)


def _add_to_rows(into: Array, rows: Index, values: Array) -> None:
    """Add values (..., column) to these rows (...) of a C-ordered (row, column)."""
    columns = into.shape[1]
    np.add.at(into.reshape(-1), (rows[..., None] * columns + np.arange(columns)).ravel(), values.ravel())
