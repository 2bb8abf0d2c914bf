"""Some subjects' random effects given their data: the mode, the curvature there, and nodes adapted to both.

The log posterior of the standardised effects is h(u) = log f(data | b = L u) - u'u / 2, less a constant. Adaptive
Gauss-Hermite quadrature (Liu and Pierce 1994) puts the nodes at u = mode + C z, where C C' is the inverse of -h'' at
the mode and z are the nodes for a standard normal vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.louis import posterior_weights
from jmsim.likelihood.marginal.conditional import ConditionalDerivatives
from jmsim.likelihood.marginal.information import NodeShift, PosteriorAverage, score_and_hessian, subject_scores
from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.likelihood.marginal.rules import EffectsRule, has_skewed_posterior, is_sampled, skewed_effects
from jmsim.model.component import Component, Conditional, Values
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, compact, pick, select
from jmsim.numerics.autodiff.jet import Derivatives, as_jet
from jmsim.numerics.matrices import (
    act,
    cholesky,
    diagonal,
    eigenvectors,
    inner,
    principal_axes,
    product,
    transpose,
    triangular_for,
    with_positive_diagonal,
)
from jmsim.numerics.optimise.newton import maximise
from jmsim.numerics.quadrature.laplace import laplace_points, laplace_weights
from jmsim.numerics.quadrature.normal_rules import adapted_rule
from jmsim.numerics.quadrature.ridges import along_ridge, outer_axes
from jmsim.numerics.segments import Segments

_NUMBERS = 100_000  # in the largest array: enough to hide NumPy's overhead, and few enough to stay in the cache


def bind(components: Sequence[Component], batch: Batch, near: Values, points: int) -> Conditional:
    """log f(data | b) of these components: the sum of theirs, since they are independent given b."""
    return _sum_of([component.bind(batch, near, points) for component in components])


def _sum_of(parts: Sequence[Conditional]) -> Conditional:
    return lambda values: reduce(add, (part(values) for part in parts))


@dataclass(frozen=True)
class Posterior:
    """The last axis of each array is the subject."""

    model: JointModel
    batch: Batch  # how it divides into data sets does not matter here
    theta: Array  # (parameter, subject)
    u: Array  # (effect, subject) the mode, or a guess at it
    points: int  # in the rule for time integrals
    axes: Array | None = None  # (effect, axis, subject) C, once the mode has been found

    @cached_property
    def covariance_factor(self) -> Array:
        """L (effect, effect, subject)."""
        return self.model.covariance_factor(self.theta)

    @cached_property
    def near(self) -> Values:
        """The inputs at `u`."""
        return self.model.values(self.theta, act(self.covariance_factor, self.u))

    @cached_property
    def conditional(self) -> Conditional:
        return _sum_of(list(self._components.values()))

    @cached_property
    def _components(self) -> dict[str, Conditional]:
        return {part.name: part.bind(self.batch, self.near, self.points) for part in self.model.contributing}

    @property
    def shortest_axis(self) -> Array:
        """(subject,) its length."""
        assert self.axes is not None
        return np.sqrt(inner(self.axes, self.axes).min(axis=0))

    def effects(self, u: Array) -> Array:
        """b = L u, for u (effect, node, subject)."""
        return act(self.covariance_factor[:, :, None], u)

    def whole_values(self, u: Array) -> Values:
        """The whole model's inputs at u (effect, node, subject)."""
        return self.model.values(self.theta, self.effects(u))

    @property
    def whole_near(self) -> Values:
        """The same at the mode, as (subject,)."""
        return self.near

    def take(self, positions: Index) -> Self:
        """The subjects at these rising positions."""
        if len(positions) == self.theta.shape[-1]:
            return self
        which = compact(positions)
        axes = None if self.axes is None else select(self.axes, which)
        batch = self.batch.subset(which, 1, len(positions))
        return replace(self, batch=batch, theta=select(self.theta, which), u=select(self.u, which), axes=axes)

    def at_mode(self, tolerance: float = 1e-4) -> Self:
        """With the mode found by Newton's method from `u`, and the axes there."""
        searching = self

        def objective(u: Array, subjects: Index) -> Derivatives:
            nonlocal searching
            if len(subjects) < searching.theta.shape[-1]:  # subjects only ever leave
                searching = self.take(subjects)
            return searching._derivatives_in_u(searching.conditional, u)

        mode = maximise(objective, self.u, tolerance, limit=50)
        if is_sampled(self.model):  # Its points have no symmetry, so the axes must change smoothly with theta.
            order = list(dict.fromkeys([*skewed_effects(self.model), *range(len(self.model.effects))]))
            rows = self.covariance_factor[order[: len(self.u)]]
            axes = with_positive_diagonal(rows, triangular_for(rows, cholesky(mode.covariance)))
        elif skewed := skewed_effects(self.model):
            axes = triangular_for(self.covariance_factor[skewed], cholesky(mode.covariance))
        elif has_skewed_posterior(self.model) and len(self.u) > 1:
            axes = principal_axes(mode.covariance)  # It is skewed along the directions that the data say least about.
        else:
            axes = cholesky(mode.covariance)
        result = replace(self, u=mode.x, axes=axes)
        result.__dict__.update(
            covariance_factor=self.covariance_factor, _components=self._components
        )  # Both still hold.
        return result

    def log_density(self, u: Array) -> Array:
        """h (node, subject) at u (effect, node, subject)."""
        total, b = -0.5 * inner(u, u), self.effects(u)
        for nodes in self._runs_of_nodes(u):
            total[nodes] += self.conditional(self.model.values(self.theta, b[:, nodes]))
        return total

    def nodes(self, rule: EffectsRule) -> tuple[Array, Array]:
        """u (effect, node, subject), and log weights w such that the likelihood is the sum of exp(w + h(u))."""
        if not len(self.u):
            return self.u[:, None], np.zeros((1, self.u.shape[-1]))
        assert self.axes is not None
        if rule.laplace:
            return adapted_rule((np.zeros((len(self.u), 1)), np.ones(1)), self.u, self.axes, self.log_density, 0)
        if rule.graded:  # Slight skewness is better left to nodes that are exact for polynomials.
            return adapted_rule(
                rule.standard, self.u, self._by_hazards(self.axes), self.log_density, int(rule.nodes > 7)
            )
        if rule.skewed:
            skewed_axes = rule.skewed * (rule.nodes > 1)
        else:  # Four nodes or fewer are too far apart to follow the skewness.
            skewed_axes = rule.effects * (has_skewed_posterior(self.model) and rule.nodes > 4)
        z, weights = rule.for_subjects(self.batch.covariates)
        u, log_weights = adapted_rule((z, weights), self.u, self.axes, self.log_density, skewed_axes)
        z = z.reshape(*z.shape[:2], -1)
        for subjects, points, log_jacobians in self.on_ridges(z):
            u[..., subjects] = points
            log_weights[:, subjects] = log_jacobians + np.log(weights)[:, None] + pick(inner(z, z), subjects) / 2
        return u, log_weights

    def on_ridges(self, z: Array) -> Iterator[tuple[Index, Array, Array]]:
        """Subjects whose posterior is a curved ridge, with what `along_ridge` makes of z (axis, node, subject or 1)."""
        if len(self.u) < 2 or self.model.survival_only or all(m.trajectory.linear for m in self.model.markers):
            return
        assert self.axes is not None
        axes = principal_axes(product(self.axes, transpose(self.axes)))
        outer = outer_axes(self.u, axes, self.log_density)

        def log_density(group: Index, u: Array, owners: Index) -> Derivatives:
            subjects = group[owners]
            batch = self.batch.subset(subjects, 1, len(subjects))
            copies = Posterior(self.model, batch, self.theta[:, subjects], self.u[:, subjects], self.points)
            return copies._derivatives_in_u(copies.conditional, u)

        for count in np.unique(outer[outer > 0]).tolist():
            group = np.flatnonzero(outer == count)
            density = partial(log_density, group)
            yield group, *along_ridge(pick(z, group), self.u[:, group], axes[..., group], count, density)

    def log_likelihood(self, rule: EffectsRule) -> Array:
        """(subject,) the marginal one, without its constant."""
        u, log_weights = self.nodes(rule)
        return posterior_weights(log_weights + self.log_density(u))[0]

    def weighted_nodes(self, rule: EffectsRule) -> tuple[Array, Array]:
        """u (effect, node, subject), with posterior weights that sum to one for each subject."""
        u, log_weights = self.nodes(rule)
        return u, posterior_weights(log_weights + self.log_density(u))[1]

    def scores(self, rule: EffectsRule, jacobian: ParameterJacobian) -> tuple[Array, Array]:
        """Each subject's marginal log-likelihood and its score (entry, subject). Only the mode needs a Hessian."""
        at_mode = self._conditional_derivatives(self.u[:, None], jacobian, hessian=True)
        shift = NodeShift.of(jacobian, -at_mode.hessian_with_effects[:, :, 0], self.covariance_factor)
        u, conditional, log_likelihood, weights = self._at_nodes(rule, jacobian, hessian=False)
        return log_likelihood, subject_scores(conditional, u, weights, shift)

    def derivatives(
        self, rule: EffectsRule, jacobian: ParameterJacobian, datasets: Segments
    ) -> tuple[Derivatives, PosteriorAverage]:
        """Each data set's marginal log-likelihood, with its score and Hessian by entry of the Jacobian."""
        u, conditional, log_likelihood, weights = self._at_nodes(rule, jacobian, hessian=True)
        score, hessian, average = score_and_hessian(conditional, u, weights, self.covariance_factor, datasets)
        return (datasets.total(log_likelihood), score, hessian), average

    def _at_nodes(
        self, rule: EffectsRule, jacobian: ParameterJacobian, hessian: bool
    ) -> tuple[Array, ConditionalDerivatives, Array, Array]:
        """The nodes u, the derivatives of log f there, each subject's log-likelihood, and the posterior weights."""
        u, log_weights = self.nodes(rule)
        if rule.laplace:
            return self._at_laplace_points(log_weights[0], jacobian, hessian)
        conditional = self._conditional_derivatives(u, jacobian, hessian)
        log_likelihood, weights = posterior_weights(log_weights + conditional.value - 0.5 * inner(u, u))
        if not weights.min() > 0:  # A node with no weight may hold an overflow.
            conditional.rows[:, ~(weights > 0)] = 0.0
        return u, conditional, log_likelihood, weights

    def _at_laplace_points(
        self, log_volume: Array, jacobian: ParameterJacobian, hessian: bool
    ) -> tuple[Array, ConditionalDerivatives, Array, Array]:
        """The same for Laplace's approximation, whose log-likelihood is h at the mode plus log det C."""
        assert self.axes is not None
        u = self.u[:, None] + laplace_points(len(self.u)).T @ self.axes
        conditional = self._conditional_derivatives(u, jacobian, hessian)
        loadings = transpose(self.covariance_factor[jacobian.effects])
        gradient_in_u = act(loadings[:, :, None], conditional.gradient[: len(jacobian.effects)]) - u
        weights = laplace_weights(act(transpose(self.axes)[:, :, None], gradient_in_u))
        return u, conditional, log_volume + conditional.value[0] - 0.5 * inner(self.u, self.u), weights

    def _conditional_derivatives(self, u: Array, jacobian: ParameterJacobian, hessian: bool) -> ConditionalDerivatives:
        b = self.effects(u)
        for nodes in self._runs_of_nodes(u):
            jet = as_jet(self.conditional(self.model.values(self.theta, b[:, nodes], "all", hessian)))
            if nodes.start == 0:
                derivatives = ConditionalDerivatives.allocate(jacobian, jet, *u.shape[1:])
            derivatives.fill(nodes, jet)
        return derivatives

    def _runs_of_nodes(self, u: Array) -> list[slice]:
        """Of about equal length, and each short enough for the cache."""
        room = _NUMBERS * max(1, len(self.model.inputs) // 8)  # a larger model has more overhead to hide
        _, count, subjects = u.shape
        runs = -(-count // max(1, room // (self.model.time_points(self.points) * subjects)))
        step = -(-count // runs)
        return [slice(first, first + step) for first in range(0, count, step)]

    def _by_hazards(self, axes: Array) -> Array:
        """The axes rotated into falling order of the hazards' share of the curvature."""
        hazards = _sum_of([self._components[event.name] for event in self.model.contributing_events])
        hessian = self._derivatives_in_u(hazards, self.u)[2]
        diagonal(hessian)[:] += 1  # which takes the prior's share out again
        return product(axes, eigenvectors(product(transpose(axes), product(hessian, axes)))[1])

    def _derivatives_in_u(self, conditional: Conditional, u: Array) -> Derivatives:
        """h at u (effect, subject), with its gradient L'g - u and Hessian L'GL - I; g and G are those in b."""
        factor = self.covariance_factor
        jet = as_jet(conditional(self.model.values(self.theta, act(factor, u)[:, None], "effects")))
        effect = [positions[1] for positions in self.model.input_positions]
        gradient, hessian = np.zeros((len(factor), u.shape[1])), np.zeros((len(factor), len(factor), u.shape[1]))
        for i, derivative in jet.grad.items():
            gradient[effect[i], None] += derivative
        for (i, j), entry in jet.hess.items():
            hessian[effect[i], effect[j], None] += entry
            if i != j:
                hessian[effect[j], effect[i], None] += entry
        hessian = product(product(transpose(factor), hessian), factor)
        diagonal(hessian)[:] -= 1
        return np.ravel(jet.value) - 0.5 * inner(u, u), act(transpose(factor), gradient) - u, hessian
