"""The marginal likelihood of any model, by adaptive Gauss-Hermite quadrature, with exact derivatives.

Over each subject's posterior, the score is E[s] and the Hessian E[H] + Var[s] (Louis 1982), where s
and H belong to the likelihood given the standardised effects u.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.joint import JointModel
from jmsim.models.posterior import bind, modes
from jmsim.numerics.arrays import Array, Index, members
from jmsim.numerics.jet import as_jet
from jmsim.numerics.matrices import act, cholesky, diagonal, gram, inner
from jmsim.numerics.quadrature import normal_rule

# Sizes of the work in hand, in numbers an array: large enough to hide NumPy's overhead, and no
# larger, so that arrays stay in the cache and memory does not grow with the data.
_SUBJECTS = 8192
_NODES = 24_000
_POINTS = 250_000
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
        # theta[p] enters input i multiplied by (1, u)[m]: one link (p, i, m) for each such way.
        links = [(p, i, 0) for i, (p, _) in enumerate(model.sources) if p is not None]
        for p, (j, k) in enumerate(model.loadings, len(model.parameters)):
            links += [(p, i, 1 + k) for i, (_, effect) in enumerate(model.sources) if effect == j]
        targets, self._input, self._multiplier = np.array(links, dtype=np.intp).reshape(-1, 3).T
        self._gather = np.eye(model.size)[:, targets]

    def __call__(self, theta: Array, datasets: Index, rule: Rule) -> tuple[Array, Array, Array]:
        """Value (without constants), gradient and Hessian of these data sets at theta (parameter, dataset)."""
        batch, links = self.batch.take(datasets), len(self._input)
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
        if links == self.model.size and not self.model.effects:
            return value, gradient, hessian
        return value, self._gather @ gradient, self._gather @ np.tensordot(self._gather, hessian, axes=1)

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

    def _plain(self, batch: Batch, theta: Array, rule: Rule) -> tuple[Array, Array, Array]:
        """With no random effects there is nothing to integrate."""
        model = self.model
        conditional = bind(model.components, batch, model.values(theta), rule.points)
        jet, size = as_jet(conditional(model.values(theta, vary="all"))), len(model.inputs)
        gradient, hessian = np.zeros((size, batch.datasets)), np.zeros((size, size, batch.datasets))
        for i, slope in jet.grad.items():
            gradient[i] = batch.total(np.ravel(slope))
        for (i, j), entry in jet.hess.items():
            hessian[i, j] = hessian[j, i] = batch.total(np.ravel(entry))
        return batch.total(np.ravel(jet.value)), gradient[self._input], hessian[self._input][:, self._input]

    def _integrate(self, batch: Batch, theta: Array, u: Array, rule: Rule) -> tuple[Array, Array, Array]:
        """Adapt the nodes to each subject, updating the modes `u` in place, and sum over them."""
        found = modes(self.model, batch, theta, u, rule.points, tolerance=1e-4)
        u[:] = found.x
        frame = cholesky(found.covariance)
        z, weights = normal_rule(len(u), rule.nodes)
        base = (np.log(weights) + 0.5 * inner(z, z))[:, None]
        links = len(self._input)
        totals = (
            np.zeros(batch.datasets),
            np.zeros((links, batch.datasets)),
            np.zeros((links, links, batch.datasets)),
        )
        for where, who, piece in batch.pieces(
            max(_NODES // len(weights), min(_RUN, 4 * _NODES // len(weights)))
        ):
            nodes = u[:, None, who] + np.matmul(z.T, frame[..., who])
            log_weights = base + np.log(diagonal(frame)[:, who]).sum(axis=0) - 0.5 * inner(nodes, nodes)
            table = self._at_nodes(piece, theta[:, who], u[:, who], nodes, rule.points)
            for total, part in zip(totals, self._louis(piece, nodes, log_weights, *table), strict=True):
                total[..., where] += part
        return totals

    def _at_nodes(
        self, batch: Batch, theta: Array, u: Array, nodes: Array, points: int
    ) -> tuple[Array, Index]:
        """The log-likelihood given each node with its derivatives by input, as rows (row, node, subject).

        Row 0 is the value, the next are the gradient, and then come the Hessian's entries, whose
        rows among themselves are returned as (input, input); -1 stands for an entry that is zero.
        """
        model, size = self.model, len(self.model.inputs)
        lower = model.factor(theta)
        conditional = bind(model.components, batch, model.values(theta, act(lower, u)), points)
        b = act(lower[:, :, None], nodes)
        step = max(1, _POINTS // (points * theta.shape[-1]))
        step = -(-nodes.shape[1] // -(-nodes.shape[1] // step))
        for first in range(0, nodes.shape[1], step):
            some = slice(first, first + step)
            jet = as_jet(conditional(model.values(theta, b[:, some], "all")))
            if first == 0:
                table = np.empty((1 + size + len(jet.hess), *nodes.shape[1:]))
            entries = (jet.value, *(jet.grad.get(i, 0.0) for i in range(size)), *jet.hess.values())
            for row, entry in zip(table, entries, strict=True):
                row[some] = entry
        rows = np.full((size, size), -1)
        for position, (i, j) in enumerate(jet.hess):
            rows[i, j] = rows[j, i] = position
        return table, rows

    def _louis(
        self, batch: Batch, nodes: Array, log_weights: Array, table: Array, rows: Index
    ) -> tuple[Array, Array, Array]:
        log_weights = log_weights + table[0]
        peak = np.fmax.reduce(log_weights, axis=0)
        log_weights -= peak
        if not log_weights.min() > -600:  # a node with no weight may hold an overflow
            lost = ~(log_weights > -600)
            log_weights[lost], table[:, lost] = -np.inf, 0.0
        weights = np.exp(log_weights)
        mass = weights.sum(axis=0)
        weights /= mass
        scores = table[1 + self._input]
        for score, multiplier in zip(scores, self._multiplier, strict=True):
            if multiplier:
                score *= nodes[multiplier - 1]
        mean = np.einsum("lns,ns->ls", scores, weights)
        scores -= mean[:, None]
        scores *= np.sqrt(weights)
        pairs = list(combinations_with_replacement(range(len(nodes) + 1), 2))
        moments, place = np.empty((len(pairs), *weights.shape)), np.empty((len(nodes) + 1,) * 2, np.intp)
        moments[0] = weights
        for position, (m, n) in enumerate(pairs):
            place[m, n] = place[n, m] = position
            if n:
                np.multiply(moments[m], nodes[n - 1], out=moments[position])
        expected = gram(table[1 + len(rows) :], moments, batch.datasets)
        entry = rows[self._input][:, self._input]
        hessian = expected[entry, place[self._multiplier][:, self._multiplier]] * (entry >= 0)[..., None]
        return (
            batch.total(peak + np.log(mass)),
            batch.total(mean),
            hessian + gram(scores, scores, batch.datasets),
        )
