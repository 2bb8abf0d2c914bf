"""Each subject's integral over their random effects: l_i = log of the integral of f(data_i | b) N(b; 0, L L') db.

Everything here is a pure function of theta and of a `Quadrature`. theta is (parameter, dataset) for the `datasets`
that are asked for, and results by subject are for those data sets' subjects in turn.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.information import PosteriorAverage
from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import POINTS, EffectsRule, fewest_nodes, rule_sequence
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, compact, members, select
from jmsim.numerics.autodiff.jet import Derivatives, as_jet
from jmsim.numerics.matrices import transpose
from jmsim.numerics.segments import Segments

_NUMBERS = 160_000  # of points times subjects in hand at once, so that memory does not grow with the data
_NODES = 24_000  # likewise of nodes times subjects
_LARGEST = 4_000_000  # numbers among the conditional derivatives

# It is shown each group of subjects, by their places among those asked for, to take further posterior means.
Observer = Callable[[Index, Posterior, PosteriorAverage], None]


@dataclass(frozen=True)
class Quadrature:
    """How each subject of a batch is integrated.

    A few need fine rules, such as a subject whose binary marker never changes, and the rest do not pay for them.
    """

    rules: tuple[EffectsRule, ...]  # over the effects, from the coarsest
    fewest_nodes: int  # that refining gives anybody
    rule: Index  # (subject,) each one's place among the `rules`
    time_rule: Index  # (subject,) and in POINTS
    modes: Array  # (effect, subject) where the search for each posterior mode starts

    @classmethod
    def coarsest(cls, model: JointModel, batch: Batch, modes: Array | None = None, nodes: int | None = None) -> Self:
        """With `nodes`, there is only the one rule with so many a dimension. One is Laplace's approximation."""
        if nodes and model.dimensions:
            rules: tuple[EffectsRule, ...] = (replace(EffectsRule.of(model, nodes), laplace=nodes == 1),)
        else:
            rules = rule_sequence(model)
        first = np.zeros(batch.subjects, np.intp)
        start = np.zeros((model.dimensions, batch.subjects)) if modes is None else modes
        return cls(rules, fewest_nodes(model, batch.size), first, first, start)

    @property
    def sampled(self) -> bool:
        return self.rules[0].sampled

    @property
    def laplace(self) -> bool:
        return self.rules[0].laplace

    @property
    def mode_tolerance(self) -> float:
        """Quadrature forgives a mode that is a little out, but Laplace's approximation rests on the curvature there."""
        return 1e-14 if self.laplace else 1e-4


@dataclass(frozen=True)
class Integral:
    model: JointModel
    batch: Batch
    jacobian: ParameterJacobian
    finer_in_time: int = 0  # places in POINTS by which it goes beyond each subject's rule, for an observer's sake
    numbers_per_node: int = 8  # that are held beside the conditional derivatives, which limits a group's size

    @classmethod
    def of(cls, model: JointModel, batch: Batch) -> Self:
        return cls(model, batch, ParameterJacobian(model))

    # What differs when part of the integral has a closed form (likelihood/marginal/reduced/)

    @property
    def integrand(self) -> JointModel:
        """The model whose effects the quadrature is over."""
        return self.model

    def posterior(self, batch: Batch, theta: Array, modes: Array, points: int) -> Posterior:
        """Of those effects for these subjects, from the model's theta (parameter, subject)."""
        return Posterior(self.model, batch, theta, modes, points)

    def start_of_search(self, theta: Array, u: Array) -> Array:
        """A quadrature's `modes`, from a guess at everybody's standardised effects."""
        return u

    def effects_at(self, theta: Array, modes: Array) -> Array:
        """Everybody's standardised effects, from a quadrature's `modes`."""
        return modes.copy()

    @property
    def columns(self) -> int:
        """The number of derivatives that an observer sums over subjects, before it applies `by_parameter`."""
        return self.jacobian.entries

    def by_parameter(self, by_column: Array) -> Array:
        return self.jacobian.by_parameter(by_column)

    def most_subjects(self, points: int) -> int:
        """In hand at once, under a rule in time of this size."""
        room = _NUMBERS // max((event.terms.bulk for event in self.model.events), default=1)
        return room // self.model.time_points(points + 4 * self.needs_time_rule) + 1

    # Its value and derivatives

    @property
    def needs_time_rule(self) -> bool:
        return any(event.needs_time_rule for event in self.model.contributing_events)

    def constants(self) -> Array:
        """(subject,) what the log-likelihoods below leave out, because no parameter enters it."""
        return sum((part.constant(self.batch) for part in self.model.contributing), np.zeros(self.batch.subjects))

    def log_likelihoods(self, theta: Array, quadrature: Quadrature, datasets: Index) -> Array:
        """(subject,) l_i."""
        values = np.empty(len(datasets) * self.batch.size)
        for places, rule, posterior in self.groups(theta, quadrature, datasets):
            values[places] = posterior.log_likelihood(rule)
        return values

    def scores(self, theta: Array, quadrature: Quadrature, datasets: Index) -> tuple[Array, Array]:
        """l_i, and its gradient in theta (parameter, subject)."""
        subjects = len(datasets) * self.batch.size
        values, scores = np.empty(subjects), np.empty((self.jacobian.entries, subjects))
        for places, rule, posterior in self.groups(theta, quadrature, datasets):
            if self.model.effects:
                values[places], scores[:, places] = posterior.scores(rule, self.jacobian)
            else:
                jet = as_jet(posterior.conditional(self.model.values(posterior.theta, vary="all", hessian=False)))
                values[places], scores[:, places] = (
                    np.ravel(jet.value),
                    jet.map(np.ravel).gradient(len(scores), len(places)),
                )
        return values, self.jacobian.by_parameter(scores)

    def derivatives(
        self, theta: Array, quadrature: Quadrature, datasets: Index, observer: Observer | None = None
    ) -> tuple[Derivatives, Array]:
        """Each data set's sum of l_i, with its gradient and Hessian in theta; and the modes (effect, subject)."""
        size, count = self.jacobian.entries, len(datasets)
        totals = np.zeros(count), np.zeros((size, count)), np.zeros((size, size, count))
        modes = np.empty((len(self.model.effects), count * self.batch.size))
        for places, rule, posterior in self.groups(theta, quadrature, datasets):
            modes[:, compact(places)], owners = posterior.u, Segments.of(places, self.batch.size)
            if self.model.effects or observer:
                terms, average = posterior.derivatives(rule, self.jacobian, owners)
            else:
                terms = _without_effects(posterior, owners)
            if observer:
                observer(places, posterior, average)
            for total, term in zip(totals, terms, strict=True):
                total[..., owners.groups] += term
        if not self.model.effects:  # Each entry of the Jacobian is then a parameter.
            return totals, modes
        by_parameter = self.jacobian.by_parameter
        return (totals[0], by_parameter(totals[1]), by_parameter(transpose(by_parameter(totals[2])))), modes

    def groups(
        self, theta: Array, quadrature: Quadrature, datasets: Index
    ) -> Iterator[tuple[Index, EffectsRule, Posterior]]:
        """Subjects who share their rules: their places, their rule over the effects, and their posteriors."""
        subjects = members(datasets, self.batch.size)
        for places, posterior in self.posteriors(theta, quadrature, subjects):
            for rule, group in self.by_rule(quadrature, quadrature.rule[compact(subjects[places])]):
                yield places[group], rule, posterior.take(group)

    def posteriors(
        self, theta: Array, quadrature: Quadrature, subjects: Index, find_modes: bool = True
    ) -> Iterator[tuple[Index, Posterior]]:
        """Groups that share a rule in time: their places among `subjects`, and their posteriors."""
        for places, batch, by_subject, points in self.alike_in_time(theta, quadrature, subjects):
            modes = select(quadrature.modes, compact(subjects[places]))
            posterior = self.posterior(batch, by_subject, modes, points)
            yield places, posterior.at_mode(quadrature.mode_tolerance) if find_modes and len(modes) else posterior

    def alike_in_time(
        self, theta: Array, quadrature: Quadrature, subjects: Index
    ) -> Iterator[tuple[Index, Batch, Array, int]]:
        """The same groups: their places, their data, theta (parameter, subject), and the size of their rule."""
        for time_rule, group in _alike(quadrature.time_rule[compact(subjects)]):
            points = POINTS[min(time_rule + self.finer_in_time, len(POINTS) - 1)] if self.needs_time_rule else 1
            for places in _parts(group, self.most_subjects(points)):
                owners = Segments.of(places, self.batch.size)
                by_subject = np.repeat(theta[:, owners.groups], np.diff(owners.edges), axis=1)
                yield places, self.batch.subset(compact(subjects[places]), 1, len(places)), by_subject, points

    def by_rule(self, quadrature: Quadrature, numbers: Index) -> Iterator[tuple[EffectsRule, Index]]:
        """Groups of the positions at which these rules' `numbers` are equal, each small enough for memory."""
        for number, group in _alike(numbers):
            nodes = quadrature.rules[number].size
            limit = max(1, _NODES // nodes, min(200, 4 * _NODES // nodes)) if self.integrand.dimensions else len(group)
            limit = min(limit, max(1, _LARGEST // (nodes * (self.numbers_per_node + self.jacobian.inputs**2 // 2 + 1))))
            # NumPy loops over subjects innermost, which is slow for a few, unless there is only one.
            for part in _parts(group, 1 if nodes > 1000 and min(limit, len(group)) < 24 else limit):
                yield quadrature.rules[number], part


def _alike(keys: Index) -> Iterator[tuple[int, Index]]:
    for key in range(keys.min(), keys.max() + 1):
        if len(group := np.flatnonzero(keys == key)):
            yield key, group


def _parts(group: Index, limit: int) -> list[Index]:
    return np.array_split(group, -(-len(group) // limit))


def _without_effects(posterior: Posterior, datasets: Segments) -> Derivatives:
    """With no random effects there is nothing to integrate."""
    jet = as_jet(posterior.conditional(posterior.model.values(posterior.theta, vary="all")))
    totals = jet.map(lambda entry: datasets.total(np.ravel(entry)))
    return totals.value, *totals.dense(len(posterior.theta), len(datasets.groups))
