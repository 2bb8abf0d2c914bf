"""Derivatives of a marginal likelihood from the conditional one's at quadrature nodes.

Over each subject's posterior, the score is E[s] and the Hessian E[H] + Var[s] (Louis 1982). If the
standardised effects u stood still while theta moved, a well measured subject's E[H] and Var[s] would
both be huge and nearly cancel, which magnifies quadrature error. So the nodes drift as the posterior
does: when theta shifts the inputs by d(u), u becomes u - K d(u), with K = (I + L'AL)^-1 L'A and A the
mean curvature in the inputs. That is a change of variables, exact for any K. With this K the
scores hardly vary between nodes, and nothing cancels. Inputs with no effect of their own need it as much:
a covariate of the subject's shifts their marker just as a random intercept does.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from jmsim.model.events.baselines.unspecified import Unspecified
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Jet
from jmsim.numerics.matrices import act, diagonal, invert, product, transpose
from jmsim.numerics.segments import Segments

Derivatives = tuple[Array, Array, Array]  # value, gradient and Hessian; the last axis is the data set


class Links:
    """The ways in which theta enters the inputs: theta[p] is added to input i times (1, u)[m].

    Inputs are renumbered so that those that hold a random effect come first.
    """

    def __init__(self, model: JointModel) -> None:
        order = sorted(range(len(model.sources)), key=lambda i: model.sources[i][1] is None)
        sources = [model.sources[i] for i in order]
        self.place = {number: position for position, number in enumerate(order)}
        self.effects = [effect for _, effect in sources if effect is not None]
        # An unspecified baseline's jumps do not drift, so nor may the coefficients whose level they take up.
        held = {item for event in model.events if isinstance(event.baseline, Unspecified) for item in event.inputs}
        self.still = np.array([model.inputs[number] in held for number in order], bool)
        links = [(p, i, 0) for i, (p, _) in enumerate(sources) if p is not None]
        for p, (j, k) in enumerate(model.loadings, len(model.parameters)):
            links += [(p, i, 1 + k) for i, effect in enumerate(self.effects) if effect == j]
        targets, self.input, self.multiplier = np.array(links, dtype=np.intp).reshape(-1, 3).T
        self._gather = np.eye(model.size)[:, targets]

    def gather(self, by_link: Array) -> Array:
        """Slopes (link, ...) as slopes by parameter."""
        return np.tensordot(self._gather, by_link, axes=1)

    def broadcast(self, by_input: Array, nodes: Array, links: Index | slice = slice(None)) -> Array:
        """Slopes (input, node, subject) as slopes by link."""
        by_link = by_input[self.input[links]]
        for slope, multiplier in zip(by_link, self.multiplier[links], strict=True):
            if multiplier:
                slope *= nodes[multiplier - 1]
        return by_link


@dataclass(frozen=True)
class Averaging:
    """How each subject's posterior mean of anything moves with theta."""

    nodes: Array  # (effect, node, subject)
    weights: Array  # (node, subject)
    scores: Array  # (link, node, subject) less their means
    along: Array  # (input, input with an effect, subject) the latter's share of the former's slope along the drift


@dataclass
class Table:
    """A conditional log-likelihood and its derivatives by input, each (node, subject)."""

    links: Links
    rows: Array  # the value, the gradient, the Hessian's rows for inputs with effects, and `others`
    others: list[tuple[int, int]]  # the Hessian's remaining entries that are not zero

    @classmethod
    def like(cls, links: Links, jet: Jet, nodes: int, subjects: int) -> "Table":
        size, count = len(links.place), len(links.effects)
        pairs = ((links.place[i], links.place[j]) for i, j in jet.hess)
        others = [pair for pair in pairs if min(pair) >= count]
        return cls(links, np.zeros((1 + size + count * size + len(others), nodes, subjects)), others)

    @property
    def gradient(self) -> Array:
        return self.rows[1 : 1 + len(self.links.place)]

    @property
    def hessian(self) -> Array:
        return self.rows[1 + len(self.links.place) :]

    @property
    def leading(self) -> Array:
        """(input with an effect, input, node, subject)."""
        size, count = len(self.links.place), len(self.links.effects)
        return self.hessian[: count * size].reshape(count, size, *self.rows.shape[1:])

    def fill(self, nodes: slice, jet: Jet) -> None:
        place, gradient, leading = self.links.place, self.gradient, self.leading
        others = iter(self.hessian[len(leading) * len(place) :])
        self.rows[0, nodes] = jet.value
        for i, slope in jet.grad.items():
            gradient[place[i], nodes] = slope
        for pair, entry in jet.hess.items():
            i, j = sorted(place[number] for number in pair)
            if i >= len(leading):
                next(others)[nodes] = entry
                continue
            leading[i, j, nodes] = entry
            if i < j < len(leading):
                leading[j, i, nodes] = entry


def louis(
    table: Table, nodes: Array, log_weights: Array, lower: Array, datasets: Segments
) -> tuple[Derivatives, Averaging]:
    """By link. `nodes` are u (effect, node, subject) and `lower` is L (effect, effect, subject)."""
    links = table.links
    log_mass, weights = _normalise(table, log_weights + table.rows[0])
    moments, pair = _moments(nodes, weights)
    pull = np.einsum("ins,mns->ims", table.gradient[: len(links.effects)], moments[: len(nodes) + 1])
    drift, along, among_rest = _drift(table, nodes, weights, lower[links.effects])
    scores = links.broadcast(table.gradient, nodes)
    mean = np.einsum("lns,ns->ls", scores, weights)
    scores -= mean[:, None]
    hessian = datasets.gram(scores, scores * weights) + _expected(table, moments, pair, datasets)
    gradient = datasets.total(mean)
    count, i, m = len(links.effects), links.input, links.multiplier
    moved, rest = np.flatnonzero(i < count), np.flatnonzero(i >= count)
    hessian[np.ix_(rest, rest)] += datasets.total(among_rest)[np.ix_(i[rest] - count, i[rest] - count)]
    # What the drift adds through its Jacobian, and through L and u changing together.
    padded = np.concatenate([np.zeros((1, *drift.shape[1:])), drift])  # by multiplier: 1 does not drift
    gradient -= datasets.total(padded)[m, i]
    turned = pull + 0.5 * transpose(padded[:, :count])
    cross = datasets.gram(*(x.reshape(-1, 1, x.shape[-1]) for x in (turned, padded)))
    bend = np.zeros_like(hessian)
    bend[moved] = cross.reshape(*turned.shape[:2], *padded.shape[:2], cross.shape[-1])[
        i[moved, None], m, m[moved, None], i
    ]
    hessian -= bend + transpose(bend)
    return (datasets.total(log_mass), gradient, hessian), Averaging(nodes, weights, scores, along)


def follow_drift(along: Array, slopes: Array) -> None:
    """Turn slopes (input, node, subject) into those along the drift, in place. `along` is as in `Averaging`."""
    count = along.shape[1]
    shares = act(along[:, :, None], slopes[:count])
    slopes[:count] = shares[:count]
    slopes[count:] += shares[count:]


def _normalise(table: Table, log_weights: Array) -> tuple[Array, Array]:
    """Each subject's log integral, and their posterior weights (node, subject)."""
    peak = np.fmax.reduce(log_weights, axis=0)
    log_weights -= peak
    if not log_weights.min() > -600:  # a node with no weight may hold an overflow
        lost = ~(log_weights > -600)
        log_weights[lost], table.rows[:, lost] = -np.inf, 0.0
    weights = np.exp(log_weights)
    mass = weights.sum(axis=0)
    return peak + np.log(mass), weights / mass


def _moments(nodes: Array, weights: Array) -> tuple[Array, Index]:
    """The weights times each product of two of (1, u), and the row that holds each pair."""
    pairs = list(combinations_with_replacement(range(len(nodes) + 1), 2))
    moments, place = np.empty((len(pairs), *weights.shape)), np.empty((len(nodes) + 1,) * 2, np.intp)
    moments[0] = weights
    for position, (m, n) in enumerate(pairs):
        place[m, n] = place[n, m] = position
        if n:
            np.multiply(moments[m], nodes[n - 1], out=moments[position])
    return moments, place


def _drift(table: Table, nodes: Array, weights: Array, lower: Array) -> tuple[Array, Array, Array]:
    """Turn the table's derivatives into those along the drift, but for the Hessian among inputs with no effect.

    Returns K, (I - LK)', and what that part of the Hessian gains on average.
    """
    count, leading, gradient, still = len(lower), table.leading, table.gradient, table.links.still
    curvature = -np.einsum("ijns,ns->ijs", leading, weights)
    loaded = product(transpose(lower), curvature)
    precision = product(loaded[:, :count], lower)
    diagonal(precision)[:] += 1
    inverse, pivots = invert(precision)
    drift = np.where((pivots > 0.1).all(axis=0) & ~still[:, None], product(inverse, loaded), 0.0)
    along = -transpose(product(lower, drift))
    diagonal(along[:count])[:] += 1
    left, back = along[:, :, None], transpose(drift)[:, :, None]
    follow_drift(along, gradient)
    gradient += act(back, nodes)
    turned = product(leading[:, :count], transpose(left))
    turned[:, count:] += leading[:, count:]
    np.subtract(product(left[:count], turned), product(back[:count], transpose(back)), out=leading)
    # Three of these four terms would cancel if K were exact. With a tiny sigma, its rounding error matters.
    share, rest = along[count:], drift[:, count:]
    cross = product(share, curvature[:, count:] + product(curvature[:, :count], transpose(share)) / 2)
    return drift, along, -cross - transpose(cross) - product(transpose(rest), rest)


def _expected(table: Table, moments: Array, pair: Index, datasets: Segments) -> Array:
    """E[H] by link."""
    links, (count, size) = table.links, table.leading.shape[:2]
    rows = np.full((size, size), -1)
    rows[:count] = np.arange(count * size).reshape(count, size)
    rows[count:, :count] = rows[:count, count:].T
    for position, (i, j) in enumerate(table.others, count * size):
        rows[i, j] = rows[j, i] = position
    entry = rows[links.input][:, links.input]
    sums = datasets.gram(table.hessian, moments)
    return sums[entry, pair[links.multiplier][:, links.multiplier]] * (entry >= 0)[..., None]
