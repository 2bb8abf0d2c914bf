"""Each subject's integral over their effects, by quadrature in only the directions that have no closed form.

    l_i = log f(Gaussian markers) + log E[f(the rest | a) | Gaussian markers]

The second term is itself an `Integral`, of the `ReducedModel`, in which each subject has parameters of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.integral import Integral, Observer, Quadrature
from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.reduced.given import GivenMarkers
from jmsim.likelihood.marginal.reduced.information import hessian_by_dataset
from jmsim.likelihood.marginal.reduced.model import Reduction
from jmsim.model.component import Values
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, members, select
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.matrices import act
from jmsim.numerics.segments import Segments

_NUMBERS = 4_000_000  # in the Jacobians that are in hand at once


def smallest_integral(model: JointModel, batch: Batch) -> Integral:
    """With the Gaussian markers in closed form, unless that would leave the quadrature as many dimensions."""
    if model.effects:
        reduction = Reduction.of(model, batch.covariates.take(slice(1)))
        if reduction.rest.dimensions < len(model.effects):
            return ReducedIntegral(model, batch, ParameterJacobian(reduction.rest), reduction=reduction)
    return Integral.of(model, batch)


@dataclass(frozen=True, kw_only=True)
class ReducedPosterior(Posterior):
    """The posterior of z. The whole model's effects are given at their mean for each z, which is b = mean + slopes z.

    That is exact for the hazards, which see no other direction, and for whatever is linear in b, such as a trajectory.
    """

    whole: JointModel
    whole_theta: Array  # (parameter, subject)
    mean: Array  # (effect, subject)
    slopes: Array  # (effect, dimension, subject)

    def whole_values(self, u: Array) -> Values:
        return self.whole.values(self.whole_theta, self.mean[:, None] + act(self.slopes[:, :, None], u))

    @property
    def whole_near(self) -> Values:
        return self.whole.values(self.whole_theta, self.mean + act(self.slopes, self.u))

    def take(self, positions: Index) -> Self:
        if (taken := super().take(positions)) is self:
            return self
        theta, mean, slopes = (select(x, positions) for x in (self.whole_theta, self.mean, self.slopes))
        return replace(taken, whole_theta=theta, mean=mean, slopes=slopes)


@dataclass(frozen=True, kw_only=True)
class ReducedIntegral(Integral):
    """Its quadrature's `modes` are those of z."""

    reduction: Reduction

    @cached_property
    def integrand(self) -> JointModel:
        return self.reduction.rest.with_baselines({event.name: event.baseline for event in self.model.events})

    @property
    def columns(self) -> int:
        return self.model.size

    def by_parameter(self, by_column: Array) -> Array:
        return by_column

    def start_of_search(self, theta: Array, u: Array) -> Array:
        if not self.integrand.markers:  # Hazards alone leave the mode near zero.
            return np.zeros((self.integrand.dimensions, self.batch.subjects))
        return np.hstack([given.nearest_to(select(u, places)) for places, given in self._everybody(theta)])

    def effects_at(self, theta: Array, modes: Array) -> Array:
        return np.hstack([given.effects_at(select(modes, places)) for places, given in self._everybody(theta)])

    def log_likelihoods(self, theta: Array, quadrature: Quadrature, datasets: Index) -> Array:
        values = np.empty(len(datasets) * self.batch.size)
        for places, rules, given, posterior in self._posteriors_given_markers(theta, quadrature, datasets):
            values[places] = given.markers.log_likelihood
            for rule, group in self.by_rule(quadrature, rules) if self.integrand.components else ():
                values[places[group]] += posterior.take(group).log_likelihood(rule)
        return values

    def scores(self, theta: Array, quadrature: Quadrature, datasets: Index) -> tuple[Array, Array]:
        subjects = len(datasets) * self.batch.size
        values, scores = np.empty(subjects), np.empty((self.model.size, subjects))
        for places, rules, given, posterior in self._posteriors_given_markers(theta, quadrature, datasets):
            value, score = np.zeros(len(places)), np.zeros((self.jacobian.entries, len(places)))
            for rule, group in self.by_rule(quadrature, rules) if self.integrand.components else ():
                value[group], score[:, group] = posterior.take(group).scores(rule, self.jacobian)
            values[places], scores[:, places] = (
                value + given.markers.log_likelihood,
                self._subject_scores(given, score.T).T,
            )
        return values, scores

    def derivatives(
        self, theta: Array, quadrature: Quadrature, datasets: Index, observer: Observer | None = None
    ) -> tuple[Derivatives, Array]:
        size, count, entries = self.model.size, len(datasets), self.jacobian.entries
        values, scores, hessians = np.zeros(count), np.zeros((size, count)), np.zeros((count, size, size))
        modes = np.empty((self.integrand.dimensions, count * self.batch.size))
        for places, rules, given, posterior in self._posteriors_given_markers(theta, quadrature, datasets):
            modes[:, places], owners = posterior.u, Segments.of(places, self.batch.size)
            value, score, hessian = (np.zeros((len(places), *(entries,) * axes)) for axes in range(3))
            for rule, group in self.by_rule(quadrature, rules) if self.integrand.components else ():
                part = posterior.take(group)
                terms, average = part.derivatives(rule, self.jacobian, Segments.singly(len(group)))
                value[group], score[group], hessian[group] = (term.T for term in terms)
                if observer:
                    observer(places[group], part, replace(average, chain=given.jacobian[group]))
            values[owners.groups] += owners.total(value + given.markers.log_likelihood)
            scores[:, owners.groups] += owners.total(self._subject_scores(given, score).T)
            hessians[owners.groups] += hessian_by_dataset(given, score, hessian, owners)
        return (values, scores, hessians.transpose(1, 2, 0)), modes

    def posterior(self, batch: Batch, theta: Array, modes: Array, points: int) -> Posterior:
        given = GivenMarkers.of(self.model, self.reduction, batch, theta)
        of_z, slopes = (self.integrand, batch, given.theta, modes, points), given.lf.transpose(1, 2, 0)
        return ReducedPosterior(*of_z, whole=self.model, whole_theta=theta, mean=given.markers.mean_of_b, slopes=slopes)

    def most_subjects(self, points: int) -> int:
        """Each group costs a few arrays of the Hessian's size, so a large model takes larger groups."""
        room = (self.jacobian.entries + 2) * self.model.size + 30 * len(self.model.effects) ** 2
        return min(super().most_subjects(points), max(_NUMBERS, 12 * self.model.size**2) // room + 1)

    def _subject_scores(self, given: GivenMarkers, score: Array) -> Array:
        """(subject, parameter) each one's score, from that of the rest in its own parameters."""
        return given.markers.scores(self.model) + (score[:, None] @ given.jacobian)[:, 0]

    def _posteriors_given_markers(
        self, theta: Array, quadrature: Quadrature, datasets: Index
    ) -> Iterator[tuple[Index, Index, GivenMarkers, Posterior]]:
        """Groups of subjects: their places, the numbers of their rules, and the two stages of their posteriors."""
        subjects = members(datasets, self.batch.size)
        for places, batch, by_subject, points in self.alike_in_time(theta, quadrature, subjects):
            given, chosen = GivenMarkers.of(self.model, self.reduction, batch, by_subject), subjects[places]
            posterior = Posterior(self.integrand, batch, given.theta, select(quadrature.modes, chosen), points)
            at_mode = posterior.at_mode(quadrature.mode_tolerance) if len(posterior.u) else posterior
            yield places, quadrature.rule[chosen], given, at_mode

    def _everybody(self, theta: Array) -> Iterator[tuple[Index, GivenMarkers]]:
        subjects = np.arange(self.batch.subjects)
        for places in np.array_split(subjects, -(-len(subjects) // self.most_subjects(1))):
            batch, by_subject = self.batch.subset(places, 1, len(places)), theta[:, places // self.batch.size]
            yield places, GivenMarkers.of(self.model, self.reduction, batch, by_subject)
