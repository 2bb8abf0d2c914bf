"""Some subjects' random effects given their data: the mode, the shape there, and sums over the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Literal, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.information import Averaging, Derivatives, Links, Table, louis
from jmsim.likelihood.marginal.rules import EffectsRule
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Component, Conditional, Values
from jmsim.numerics.arrays import Array, Index, compact, pick, select
from jmsim.numerics.autodiff.jet import Quantity, as_jet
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
)
from jmsim.numerics.optimise.newton import maximise
from jmsim.numerics.quadrature.normal_rules import adapted_rule
from jmsim.numerics.quadrature.ridges import along_ridge, outer_axes
from jmsim.numerics.segments import Segments

_NUMBERS = 100_000  # in the largest array: enough to hide NumPy's overhead, and few enough to stay in the cache


def bind(components: Sequence[Component], batch: Batch, near: Values, points: int) -> Conditional:
    """The log-likelihood of all these components given the random effects."""
    return _joined([component.bind(batch, near, points) for component in components])


def _joined(parts: Sequence[Conditional]) -> Conditional:
    return lambda values: reduce(add, (part(values) for part in parts))


@dataclass(frozen=True)
class Posterior:
    """Of the standardised effects u. The last axis of each array is the subject."""

    model: JointModel
    batch: Batch  # how it divides into data sets does not matter here
    theta: Array
    u: Array  # (effect, subject) the mode, or a guess at it
    points: int  # in the rule for time integrals
    frame: Array | None = None  # (effect, axis, subject) a factor of the covariance at the mode

    @cached_property
    def lower(self) -> Array:
        return self.model.factor(self.theta)

    @cached_property
    def near(self) -> Values:
        return self.model.values(self.theta, act(self.lower, self.u))

    @cached_property
    def conditional(self) -> Conditional:
        return _joined(list(self._parts.values()))

    @cached_property
    def _parts(self) -> dict[str, Conditional]:
        return {part.name: part.bind(self.batch, self.near, self.points) for part in self.model.factors}

    @property
    def narrowest(self) -> Array:
        """(subject,) the length of the shortest axis of the posterior at its mode."""
        assert self.frame is not None
        return np.sqrt(inner(self.frame, self.frame).min(axis=0))

    def take(self, positions: Index) -> Self:
        """The subjects at these rising positions."""
        if len(positions) == self.theta.shape[-1]:
            return self
        which = compact(positions)
        frame = None if self.frame is None else select(self.frame, which)
        batch = self.batch.subset(which, 1, len(positions))
        return replace(self, batch=batch, theta=select(self.theta, which), u=select(self.u, which), frame=frame)

    def at_mode(self, tolerance: float = 1e-4) -> Self:
        current = self

        def objective(u: Array, subjects: Index) -> Derivatives:
            nonlocal current
            if len(subjects) < current.theta.shape[-1]:  # subjects only ever leave
                current = self.take(subjects)
            return current._climb(current.conditional, u)

        found = maximise(objective, self.u, tolerance, limit=50)
        if self.model.hard:
            frame = triangular_for(self.lower[self.model.hard], cholesky(found.covariance))
        else:  # a skewed posterior leans along the directions that the data say least about
            frame = (principal_axes if self.model.skewed and len(self.u) > 1 else cholesky)(found.covariance)
        result = replace(self, u=found.x, frame=frame)
        result.__dict__.update(lower=self.lower, _parts=self._parts)
        return result

    def log_density(self, u: Array) -> Array:
        """(node, subject) at u (effect, node, subject), without its constant."""
        total = -0.5 * inner(u, u)
        for some, value in self._sweep(u, None):
            total[some] += value
        return total

    def rule(self, rung: EffectsRule) -> tuple[Array, Array]:
        """Points and log weights."""
        if not len(self.u):
            return self.u[:, None], np.zeros((1, self.u.shape[-1]))
        assert self.frame is not None
        if rung.graded:  # a slight lean is better left to nodes that are exact for polynomials
            return adapted_rule(rung.rule, self.u, self._turned(self.frame), self.log_density, int(rung.nodes > 7))
        # Four nodes or fewer cannot follow a bend in their own spacing.
        leaning = rung.hard * (rung.nodes > 1) if rung.hard else rung.effects * (self.model.skewed and rung.nodes > 4)
        u, log_weights = adapted_rule(rung.rule, self.u, self.frame, self.log_density, leaning)
        z, weights = rung.rule
        for subjects, points, log_jacobians in self.on_ridges(z[..., None]):
            u[..., subjects], log_weights[:, subjects] = (
                points,
                log_jacobians + (np.log(weights) + inner(z, z) / 2)[:, None],
            )
        return u, log_weights

    def on_ridges(self, z: Array) -> Iterator[tuple[Index, Array, Array]]:
        """Subjects whose posterior is a curved ridge, with what `along_ridge` makes of z (axis, node, subject or 1)."""
        if (
            len(self.u) < 2
            or all(marker.trajectory.linear for marker in self.model.markers)
            or self.model.survival_only
        ):
            return
        assert self.frame is not None
        axes = principal_axes(product(self.frame, transpose(self.frame)))
        outer = outer_axes(self.u, axes, self.log_density)

        def log_density(some: Index, u: Array, owners: Index) -> Derivatives:
            who = some[owners]
            copies = Posterior(
                self.model, self.batch.subset(who, 1, len(who)), self.theta[:, who], self.u[:, who], self.points
            )
            return copies._climb(copies.conditional, u)

        for count in np.unique(outer[outer > 0]).tolist():
            some = np.flatnonzero(outer == count)
            yield some, *along_ridge(pick(z, some), self.u[:, some], axes[..., some], count, partial(log_density, some))

    def log_mass(self, rung: EffectsRule) -> Array:
        """(subject,) the marginal log-likelihood, without its constant."""
        u, log_weights = self.rule(rung)
        terms = np.fmax(log_weights + self.log_density(u), -np.inf)
        peak = terms.max(axis=0)
        return peak + np.log(np.exp(terms - peak).sum(axis=0))

    def weighted(self, rung: EffectsRule) -> tuple[Array, Array]:
        """Points u (effect, node, subject) with weights that sum to one for each subject."""
        u, log_weights = self.rule(rung)
        terms = np.fmax(log_weights + self.log_density(u), -np.inf)
        weights = np.exp(terms - terms.max(axis=0))
        return u, weights / weights.sum(axis=0)

    def derivatives(self, rung: EffectsRule, links: Links, datasets: Segments) -> tuple[Derivatives, Averaging]:
        """The marginal log-likelihood of each data set, with its derivatives by link."""
        u, log_weights = self.rule(rung)
        for some, jet in self._sweep(u, "all"):
            if some.start == 0:
                table = Table.like(links, jet, *log_weights.shape)
            table.fill(some, jet)
        return louis(table, u, log_weights - 0.5 * inner(u, u), self.lower, datasets)

    def _sweep(self, u: Array, vary: Literal["all"] | None) -> Iterator[tuple[slice, Quantity]]:
        """The conditional log-likelihood at u (effect, node, subject), a few nodes at a time."""
        room = _NUMBERS * max(1, len(self.model.inputs) // 8)  # a larger model has more overhead to hide
        b, count = act(self.lower[:, :, None], u), u.shape[1]
        step = -(-count // -(-count // max(1, room // (self.model.width(self.points) * u.shape[-1]))))
        for some in (slice(first, first + step) for first in range(0, count, step)):
            yield some, self.conditional(self.model.values(self.theta, b[:, some], vary))

    def _turned(self, frame: Array) -> Array:
        """The frame with its axes in falling order of the hazards' share of the curvature."""
        hazards = _joined([self._parts[event.name] for event in self.model.factors_in_time])
        curvature = self._climb(hazards, self.u)[2]
        diagonal(curvature)[:] += 1
        return product(frame, eigenvectors(product(transpose(frame), product(curvature, frame)))[1])

    def _climb(self, conditional: Conditional, u: Array) -> Derivatives:
        """The log of it times the prior at u (effect, subject), with its derivatives in u."""
        jet = as_jet(conditional(self.model.values(self.theta, act(self.lower, u)[:, None], "effects")))
        effect = [source[1] for source in self.model.sources]
        gradient, hessian = np.zeros_like(u), np.zeros((len(u), *u.shape))
        for i, slope in jet.grad.items():
            gradient[effect[i], None] += slope
        for (i, j), entry in jet.hess.items():
            hessian[effect[i], effect[j], None] += entry
            if i != j:
                hessian[effect[j], effect[i], None] += entry
        back = transpose(self.lower)
        hessian = product(product(back, hessian), self.lower)
        diagonal(hessian)[:] -= 1
        return np.ravel(jet.value) - 0.5 * inner(u, u), act(back, gradient) - u, hessian
