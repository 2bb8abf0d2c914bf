"""The marginal likelihood of any model, by adaptive quadrature, with exact derivatives.

Each subject has their own rules, over the random effects and over time. A few need fine ones, such as
a subject whose binary marker never changes, and the rest do not pay for them.
"""

from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.information import Derivatives, Links
from jmsim.likelihood.marginal.posterior import Posterior, bind
from jmsim.likelihood.marginal.rules import EffectsRule, fewest_nodes, ladder
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, compact, members, select
from jmsim.numerics.autodiff.jet import as_jet
from jmsim.numerics.matrices import transpose
from jmsim.numerics.segments import Segments

POINTS = (6, 10, 18, 32, 56, 100, 180)  # in each piece of follow-up

_NUMBERS = 160_000  # of points times subjects in hand at once, so that memory does not grow with the data
_NODES = 24_000  # likewise of nodes times subjects
_LARGEST = 4_000_000  # numbers in a table of derivatives
_NARROWEST = 1e-7  # posterior SD, over the prior's, below which the information is lost to rounding


class Likelihood:
    """It remembers each subject's rules, and the posterior mode from which the next search starts."""

    spare = 0  # rules in time by which it goes beyond what the value needs

    def __init__(self, model: JointModel, batch: Batch, u: Array | None = None, nodes: int | None = None) -> None:
        subjects = batch.datasets * batch.size
        self.model, self.batch = model, batch
        self.ladder = (EffectsRule.even(model, nodes),) if nodes and model.effects else ladder(model)
        self.fewest_nodes = fewest_nodes(model)  # that `refine_nodes` gives anybody
        self.timed = any(event.timed for event in model.factors_in_time)
        self.u = np.zeros((len(model.effects), subjects)) if u is None else u.copy()
        self.rung, self.grid = np.zeros((2, subjects), np.intp)  # places in the ladder and in POINTS
        self.best = np.full(batch.datasets, -np.inf)
        self._links = Links(model)

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        """Value (less constants), gradient and Hessian of data sets at theta (parameter, dataset)."""
        size, count = len(self._links.input), len(datasets)
        totals = np.zeros(count), np.zeros((size, count)), np.zeros((size, size, count))
        subjects = members(datasets, self.batch.size)
        u = np.empty((len(self.u), len(subjects)))
        for places, rule, posterior in self.groups(theta, datasets):
            u[:, compact(places)], owners = posterior.u, Segments.of(places, self.batch.size)
            for total, term in zip(totals, self._derivatives(posterior, rule, owners), strict=True):
                total[..., owners.groups] += term
        if not len(u):
            return totals
        # The modes at a rejected step would be a poor start for the next.
        good = totals[0] > self.best[datasets] - 2
        self.best[datasets[good]] = totals[0][good]
        kept = np.flatnonzero(np.repeat(good, self.batch.size))
        self.u[:, subjects[kept]] = select(u, kept)
        gather = self._links.gather
        return totals[0], gather(totals[1]), gather(transpose(gather(totals[2])))

    def constant(self) -> Array:
        """(dataset,) what the value leaves out."""
        parts = (self.batch.total(part.constant(self.batch)) for part in self.model.factors)
        return sum(parts, np.zeros(self.batch.datasets))

    def refine_time(self, theta: Array, datasets: Index, tolerance: float) -> None:
        """Give each subject a rule in time within `tolerance` of the next, at their present mode."""
        subjects = members(datasets, self.batch.size)
        for places, posterior in self._posteriors(theta, subjects, adapt=False) if self.timed else ():
            who, first = subjects[places], self.grid[subjects[places[0]]]
            value = _events(posterior, POINTS[first])
            for points in POINTS[first + 1 :]:
                finer = _events(posterior, points)
                unsure = np.flatnonzero(np.abs(finer - value) > tolerance)
                if not len(unsure):
                    break
                who, posterior, value = who[unsure], posterior.take(unsure), finer[unsure]
                self.grid[who] += 1

    def refine_nodes(self, theta: Array, datasets: Index, tolerance: Array | float) -> tuple[Array, Array]:
        """Give each subject nodes whose log-likelihood is within `tolerance` of the next rule's.

        Returns, for each data set, what those next rules would add, and the doubt left by subjects for
        whom even the finest rule differed from the one before. It is infinite if rounding spoils the derivatives.
        """
        subjects = members(datasets, self.batch.size)
        lowest = sum(rung.nodes < self.fewest_nodes for rung in self.ladder)
        gain, doubt = np.zeros((2, len(subjects)))
        allowed = self.batch.broadcast(np.broadcast_to(tolerance, len(datasets)))
        for places, posterior in self._posteriors(theta, subjects) if len(self.ladder) > 1 else ():
            who = subjects[places]
            self.u[:, who] = posterior.u
            rung = np.minimum(self.rung[who].clip(lowest), len(self.ladder) - 2)
            value, unsure = self._log_mass(posterior, rung), np.arange(len(who))
            while len(unsure):
                change = self._log_mass(posterior.take(unsure), rung[unsure] + 1) - value[unsure]
                rising = np.abs(change) > allowed[places[unsure]]
                rung[unsure] += rising
                value[unsure] += change
                gain[places[unsure]] = np.where(rising, 0.0, change)
                topped = rising & (rung[unsure] == len(self.ladder) - 1)
                doubt[places[unsure[topped]]] = change[topped]
                unsure = unsure[rising & ~topped]
            self.rung[who] = rung
            doubt[places[posterior.narrowest < _NARROWEST]] = np.inf
        return gain.reshape(len(datasets), -1).sum(axis=1), doubt.reshape(len(datasets), -1).sum(axis=1)

    def groups(self, theta: Array, datasets: Index) -> Iterator[tuple[Index, EffectsRule, Posterior]]:
        """Subjects who share their rules: their places, their rule over the effects, and their posteriors."""
        subjects = members(datasets, self.batch.size)
        for places, posterior in self._posteriors(theta, subjects):
            for rule, some in self._by_rule(self.rung[compact(subjects[places])]):
                yield places[some], rule, posterior.take(some)

    @property
    def _held(self) -> int:
        """Numbers for each node that the derivatives hold beside their table."""
        return 8

    def _derivatives(self, posterior: Posterior, rule: EffectsRule, datasets: Segments) -> Derivatives:
        return posterior.derivatives(rule, self._links, datasets)[0] if len(self.u) else _plain(posterior, datasets)

    def _log_mass(self, posterior: Posterior, rung: Index) -> Array:
        value = np.empty(len(rung))
        for rule, some in self._by_rule(rung):
            value[some] = posterior.take(some).log_mass(rule)
        return value

    def _posteriors(self, theta: Array, subjects: Index, adapt: bool = True) -> Iterator[tuple[Index, Posterior]]:
        """Groups that share a rule in time: their places among `subjects`, and their posteriors."""
        room = _NUMBERS // max((event.terms.bulk for event in self.model.events), default=1)
        for grid, group in _alike(self.grid[compact(subjects)]):
            points = POINTS[min(grid + self.spare, len(POINTS) - 1)] if self.timed else 1
            for places in _parts(group, room // self.model.width(points + 4 * self.timed) + 1):
                who, owners = compact(subjects[places]), Segments.of(places, self.batch.size)
                own = np.repeat(theta[:, owners.groups], np.diff(owners.edges), axis=1)
                batch = self.batch.subset(who, 1, len(places))
                posterior = Posterior(self.model, batch, own, select(self.u, who), points)
                yield places, posterior.at_mode() if adapt and len(self.u) else posterior

    def _by_rule(self, rungs: Index) -> Iterator[tuple[EffectsRule, Index]]:
        """Groups that share their nodes: their rule, and the group's places."""
        for rung, group in _alike(rungs):
            count = self.ladder[rung].size
            limit = max(1, _NODES // count, min(200, 4 * _NODES // count)) if len(self.u) else len(group)
            limit = min(limit, max(1, _LARGEST // (count * (self._held + len(self._links.place) ** 2 // 2 + 1))))
            # NumPy loops over subjects innermost, which is slow for a few, unless there is only one.
            for some in _parts(group, 1 if count > 1000 and min(limit, len(group)) < 24 else limit):
                yield self.ladder[rung], some


def _alike(keys: Index) -> Iterator[tuple[int, Index]]:
    for key in range(keys.min(), keys.max() + 1):
        if len(group := np.flatnonzero(keys == key)):
            yield key, group


def _parts(group: Index, limit: int) -> list[Index]:
    return np.array_split(group, -(-len(group) // limit))


def _events(posterior: Posterior, points: int) -> Array:
    """(subject,) the events' log-likelihood at the mode."""
    return np.ravel(bind(posterior.model.factors_in_time, posterior.batch, posterior.near, points)(posterior.near))


def _plain(posterior: Posterior, datasets: Segments) -> Derivatives:
    """With no random effects there is nothing to integrate."""
    jet = as_jet(posterior.conditional(posterior.model.values(posterior.theta, vary="all")))
    totals = jet.map(lambda entry: datasets.total(np.ravel(entry)))
    return totals.value, *totals.dense(len(posterior.theta), len(datasets.groups))
