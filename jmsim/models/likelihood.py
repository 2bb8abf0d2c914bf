"""The marginal likelihood of any model, by adaptive Gauss-Hermite quadrature, with exact derivatives."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.joint import JointModel
from jmsim.models.louis import Derivatives, Links, Table, louis
from jmsim.models.posterior import bind, modes
from jmsim.numerics.arrays import Array, Index, members
from jmsim.numerics.jet import as_jet
from jmsim.numerics.matrices import act, cholesky, inner
from jmsim.numerics.quadrature import adapted_rule, normal_rule

# Sizes of the work in hand, in numbers an array: large enough to hide NumPy's overhead, and no
# larger, so that arrays stay in the cache and memory does not grow with the data.
_SUBJECTS = 8192
_NODES = 24_000
_POINTS = 100_000
_RUN = 200  # the fewest subjects worth looping over


@dataclass(frozen=True)
class Rule:
    """How finely to integrate."""

    nodes: int  # for each random effect
    points: int  # for each piece of follow-up


class Likelihood:
    """It remembers each subject's posterior mode, from which the next search starts."""

    def __init__(self, model: JointModel, batch: Batch, u: Array | None = None) -> None:
        self.model, self.batch = model, batch
        self.u = np.zeros((len(model.effects), batch.datasets * batch.size)) if u is None else u.copy()
        self._best = np.full(batch.datasets, -np.inf)
        self._links = Links(model)

    def __call__(self, theta: Array, datasets: Index, rule: Rule) -> Derivatives:
        """Value (without constants), gradient and Hessian of these data sets at theta (parameter, dataset)."""
        batch, links = self.batch.take(datasets), len(self._links.input)
        value = np.zeros(len(datasets))
        gradient, hessian = np.zeros((links, len(datasets))), np.zeros((links, links, len(datasets)))
        subjects = members(datasets, batch.size) if self.model.effects else np.arange(0)
        u = self.u[:, subjects]
        limit = _SUBJECTS * (3 if all(e.steady for e in self.model.events) and not self.model.markers else 1)
        for where, who, piece in batch.pieces(min(limit, max(_RUN, 2 * _POINTS // rule.points))):
            own = piece.spread(theta[:, where])
            parts = self._integrate(piece, own, u[:, who], rule) if len(u) else self._plain(piece, own, rule)
            for total, part in zip((value, gradient, hessian), parts, strict=True):
                total[..., where] += part
        # The modes at a rejected step would be a poor start for the next.
        good = value > self._best[datasets] - 2
        self._best[datasets[good]] = value[good]
        kept = np.repeat(good, batch.size)[: len(subjects)]
        self.u[:, subjects[kept]] = u[:, kept]
        return (value, *self._links.gather(gradient, hessian)) if len(u) else (value, gradient, hessian)

    def constant(self) -> Array:
        """(dataset,) what the value leaves out."""
        return sum(self.batch.total(part.constant(self.batch)) for part in self.model.components)  # type: ignore[return-value]

    def time_error(self, theta: Array, datasets: Index, points: int, finer: int) -> Array:
        """(dataset,) how much a finer rule in time changes a subject's log-likelihood at the mode, on average."""
        batch, error = self.batch.take(datasets), np.zeros(len(datasets))
        u = self.u[:, members(datasets, batch.size)]
        for where, who, piece in batch.pieces(max(_RUN, _POINTS // finer)):
            own = piece.spread(theta[:, where])
            values = self.model.values(own, act(self.model.factor(own), u[:, who]))
            coarse, fine = (bind(self.model.events, piece, values, n)(values) for n in (points, finer))
            error[where] += piece.total(np.abs(coarse - fine).ravel())
        return error / batch.size

    def _plain(self, batch: Batch, theta: Array, rule: Rule) -> Derivatives:
        """With no random effects there is nothing to integrate."""
        model = self.model
        conditional = bind(model.components, batch, model.values(theta), rule.points)
        jet, size = as_jet(conditional(model.values(theta, vary="all"))), len(model.inputs)
        gradient, hessian = np.zeros((size, batch.datasets)), np.zeros((size, size, batch.datasets))
        for i, slope in jet.grad.items():
            gradient[i] = batch.total(np.ravel(slope))
        for (i, j), entry in jet.hess.items():
            hessian[i, j] = hessian[j, i] = batch.total(np.ravel(entry))
        return batch.total(np.ravel(jet.value)), gradient, hessian

    def _integrate(self, batch: Batch, theta: Array, u: Array, rule: Rule) -> Derivatives:
        """Adapt the nodes to each subject, updating the modes `u` in place, and sum over them."""
        found = modes(self.model, batch, theta, u, rule.points, tolerance=1e-4)
        u[:] = found.x
        frame = cholesky(found.covariance)
        count, links = len(normal_rule(len(u), rule.nodes)[1]), len(self._links.input)
        totals = (
            np.zeros(batch.datasets),
            np.zeros((links, batch.datasets)),
            np.zeros((links, links, batch.datasets)),
        )
        for where, who, piece in batch.pieces(max(_NODES // count, min(_RUN, 4 * _NODES // count))):
            for total, part in zip(
                totals, self._sum(piece, theta[:, who], u[:, who], frame[..., who], rule), strict=True
            ):
                total[..., where] += part
        return totals

    def _sum(self, batch: Batch, theta: Array, mode: Array, frame: Array, rule: Rule) -> Derivatives:
        model, lower = self.model, self.model.factor(theta)
        conditional = bind(model.components, batch, model.values(theta, act(lower, mode)), rule.points)

        def log_posterior(u: Array) -> Array:
            return conditional(model.values(theta, act(lower[:, :, None], u))) - 0.5 * inner(u, u)

        nodes, log_weights = adapted_rule(rule.nodes, mode, frame, log_posterior if model.skewed else None)
        b, count = act(lower[:, :, None], nodes), len(log_weights)
        rounds = -(-count // max(1, _POINTS // (rule.points * theta.shape[-1])))
        step = -(-count // rounds)
        for first in range(0, count, step):
            some = slice(first, first + step)
            jet = as_jet(conditional(model.values(theta, b[:, some], "all")))
            if first == 0:
                table = Table.like(self._links, jet, *b.shape[1:])
            table.fill(some, jet)
        return louis(table, nodes, log_weights - 0.5 * inner(nodes, nodes), lower, batch)
