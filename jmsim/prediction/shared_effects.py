"""Prediction from any model whose events depend on normal random effects b, or on none.

With history y and landmark L, survival is E[S(t | b) / S(L | b)] over the posterior of b given y and survival to L. A
cause's cumulative incidence is the same mean of the integral from L to t of h_k(u | b) S(u | b) / S(L | b).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.likelihood.marginal.integral import Quadrature
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.reduced.integral import smallest_integral
from jmsim.likelihood.marginal.refinement import refined_in_time, refined_over_effects
from jmsim.likelihood.marginal.rules import POINTS, EffectsRule, has_skewed_posterior, rule_sequence
from jmsim.model.component import Values
from jmsim.model.events.baselines.unspecified import DRAW
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.quadrature.time_rules import pieces
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor
from jmsim.prediction.sampling import draw_effects

_ERROR = 1e-5  # in a subject's log-likelihood, from the rule over their effects
_TOLERANCE = 1e-4  # the change in survival between two such rules at which the finer is accepted
_NODES = 10_000  # in the finest of them
_NUMBERS = 400_000  # nodes times points in time times subjects in hand at once
_CELLS = 24  # between two times, in each of which the causes are taken to keep their shares of the hazard


@dataclass(frozen=True)
class PosteriorNodes:
    """Some subjects' inputs at nodes, with the nodes' posterior weights."""

    subjects: Index
    batch: Batch
    near: Values  # at the mode
    values: Values  # each (node, subject)
    weights: Array
    posterior: Posterior | None = None
    rules: tuple[EffectsRule, ...] = ()  # finer rules, in order

    @classmethod
    def of(cls, subjects: Index, posterior: Posterior, rules: tuple[EffectsRule, ...]) -> Self:
        """By the first of the rules, or with none at the mode."""
        u, weights = (
            posterior.weighted_nodes(rules[0]) if rules else (posterior.u[:, None], np.ones((1, len(subjects))))
        )
        values = posterior.whole_values(u)
        return cls(subjects, posterior.batch, posterior.whole_near, values, weights, posterior, rules[1:])

    def finer(self, places: Index) -> Iterator[Self]:
        """The subjects at these places by the next rule, if one can be afforded."""
        if not (self.posterior and self.rules and len(places)):
            return
        model, count = self.posterior.model, self.rules[0].size
        step = max(1, _NUMBERS // (count * model.time_points(POINTS[1])))
        for first in range(0, len(places), step) if count <= _NODES else ():
            chosen = places[first : first + step]
            yield self.of(self.subjects[chosen], self.posterior.take(chosen), self.rules)


@dataclass(frozen=True)
class SharedEffects(Predictor):
    at_mode: bool = False  # whether to put the posterior mode in place of the average over the effects

    def theta(self, batch: Batch, full: Array) -> Array:
        """The model's (parameter, subject) from the State's (name, subject)."""
        return full[self.state.rows(self.model)]

    def posteriors(self, batch: Batch, rough: bool = False) -> Iterator[PosteriorNodes]:
        """Each subject's posterior at the estimates, given all that the batch holds.

        A caller who will refine the rules may ask for `rough` ones, which spares a search.
        """
        model, every = self.model.with_baselines(self.state.steps), np.arange(batch.size)
        theta = self.theta(batch, np.repeat(self.state.theta[:, None], batch.size, axis=1))
        integral = smallest_integral(model, batch.subset(slice(None), batch.size, 1))  # so that each may have a theta
        # The hazards to come are not those so far, so the rules favour no direction.
        integrand = integral.integrand
        quadrature = replace(
            Quadrature.coarsest(integrand, integral.batch), rules=rule_sequence(integrand, graded=False)
        )
        quadrature = refined_in_time(integral, theta, quadrature, every, 1e-7)
        if rough and not has_skewed_posterior(integrand) and 0 < integrand.dimensions < 3:
            quadrature = replace(quadrature, rule=np.ones(batch.size, np.intp))
        elif not self.at_mode:
            quadrature, _ = refined_over_effects(integral, theta, quadrature, every, _ERROR)
        for subjects, rule, posterior in integral.groups(theta, quadrature, every):
            rules = quadrature.rules[quadrature.rules.index(rule) :]
            yield PosteriorNodes.of(subjects, posterior, rules if integrand.dimensions and not self.at_mode else ())

    def expected(self, known: Batch, times: Array) -> Curves:
        """A rule that suits a posterior may be too coarse for survival far ahead, so it is refined on survival."""
        model, means = self.model.with_baselines(self.state.steps), Curves()
        rough = any(not event.recurrent for event in model.events)

        def refine(part: PosteriorNodes, before: Array | float) -> None:
            for key, curve in self.curves(model, part, times[:, part.subjects], POINTS[1]).items():
                mean = np.where(part.weights > 0, curve * part.weights, 0.0).sum(axis=1)
                means.setdefault(key, np.empty(times.shape))[:, part.subjects] = mean
            if SURVIVAL in means:
                change = np.abs(means[SURVIVAL][:, part.subjects] - before).max(axis=0)
                for finer in part.finer(np.flatnonzero(change > _TOLERANCE)):
                    refine(finer, means[SURVIVAL][:, finer.subjects])

        for part in self.posteriors(known, rough):
            refine(part, np.inf)
        return means

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        count, model = draws.theta.shape[1], self.model.with_baselines(draws.steps)
        draw, subject = np.divmod(np.arange(count * known.size), known.size)
        batch = known.subset(subject, 1, len(subject))
        batch = replace(batch, covariates=batch.covariates.attaching({DRAW: draw.astype(float)}))
        theta = self.theta(batch, draws.theta[:, draw])
        values = model.values(theta, self.drawn_effects(model, batch, theta, draws))
        at_draws = PosteriorNodes(subject, batch, values, values, np.ones((1, 1)))
        drawn = self.curves(model, at_draws, times[:, subject], POINTS[0])
        return {key: curve.reshape(len(times), count, known.size) for key, curve in drawn.items()}

    def drawn_effects(self, model: JointModel, batch: Batch, theta: Array, draws: Draws) -> Array:
        """b (effect, subject) from each posterior, by a short independence Metropolis chain."""
        points = POINTS[1] if has_skewed_posterior(model) else POINTS[0]
        posterior = Posterior(model, batch, theta, np.zeros((len(model.effects), batch.size)), points)
        if not model.effects:
            return posterior.u
        return draw_effects(posterior.at_mode(0.5), draws.generator(), batch.covariates.attached[DRAW].astype(np.intp))

    def curves(self, model: JointModel, at: PosteriorNodes, times: Array, points: int) -> Curves:
        """(time, node, subject) given the effects, from the end of follow-up; `times` is (time, subject)."""
        shape, covariates = (len(times), len(at.weights), at.batch.size), at.batch.covariates
        paths = {m.name: m.trajectory.bind(times[:, None], covariates)(at.values[m.name]) for m in model.markers}
        markers = {("marker", name): np.broadcast_to(path.evaluate(), shape) for name, path in paths.items()}
        if not (terminal := [event for event in model.events if not event.recurrent]):
            return markers
        survival, *incidences = survival_and_incidences(terminal, at, times, points)
        causes = {("incidence", event.name): curve for event, curve in zip(terminal, incidences, strict=True)}
        return {SURVIVAL: survival, **(causes if len(terminal) > 1 else {}), **markers}


def survival_and_incidences(events: Sequence[EventModel], at: PosteriorNodes, times: Array, points: int) -> Array:
    """(1 + event, time, node, subject) survival, and then each competing event's cumulative incidence.

    Within a cell the survival that is lost is shared among the events in proportion to their cumulative hazards.
    """
    cells, now, every = _CELLS if len(events) > 1 else 1, at.batch.end, np.arange(at.batch.size)
    state = np.zeros((1 + len(events), len(at.weights), at.batch.size))
    state[0], results = 1.0, np.empty((len(state), len(times), *state.shape[1:]))
    each = (event.breaks(at.batch.covariates, at.batch.size) for event in events if cells > 1)
    steps = [edges for edges in each if edges is not None]
    breaks = np.unique(np.vstack(steps), axis=0) if steps else None
    for rank in np.argsort(times, axis=0):
        end = np.maximum(times[rank, every], now)
        # Closer together at first, since the shares of hazards that start from zero change fastest there.
        edges = end - (1 - np.linspace(0, 1, cells + 1)[:, None] ** 1.5) * (end - now)
        edges[0] = now
        if breaks is not None:  # The shares step where a hazard does.
            edges = np.sort(np.vstack([edges, *pieces(now, end, breaks)[1:-1]]), axis=0)
        now = end
        for low, high in pairwise(edges):
            hazards = [hazard_between(event, at, low, high, points if cells == 1 else None) for event in events]
            gained = np.clip(np.nan_to_num(np.array(hazards), nan=1e300), 0, 1e300)
            lost = state[0] * -np.expm1(-gained.sum(axis=0))
            state[1:] += lost * gained / (gained.sum(axis=0) + 1e-300)
            state[0] -= lost
        results[:, rank, :, every] = state.transpose(2, 0, 1)
    return results


def hazard_between(event: EventModel, at: PosteriorNodes, start: Array, end: Array, points: int | None) -> Array:
    """(node, subject) the cumulative hazard over (start, end]. With no `points`, these are the edges of a cell."""

    def between(since: Array | None, until: Array, points: int) -> Array:
        alive = replace(at.batch, events={event.name: FollowUp.censored(until, since)}, entry=None)
        return np.broadcast_to(-event.bind(alive, at.near, points)(at.values), (len(at.weights), len(until)))

    # Only a rule from zero allows for a hazard that is steep there.
    smooth = not event.jumps
    steep = smooth and (start < end / 8).any()
    if event.closed_form or event.origin or event.baseline.form != "ph" or steep:
        finer = POINTS[POINTS.index(points or POINTS[0]) + 1]
        return between(None, end, finer) - between(None, start, finer)
    return between(start, end, points or (3 if smooth and (start > 0.9 * end).all() else POINTS[0]))
