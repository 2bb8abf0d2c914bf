"""Prediction from any model whose events depend on normal random effects, or on none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.models.baselines.unspecified import DRAW, Steps
from jmsim.models.joint import JointModel
from jmsim.models.likelihood import POINTS, Likelihood
from jmsim.models.parameters import Values
from jmsim.models.posterior import Posterior
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, inner
from jmsim.prediction.forecast import SURVIVAL, Curves, Draws, Predictor

_ERROR = 1e-5  # in a subject's log-likelihood, from the rule over their effects
_CELLS = 24  # between two times, in each of which the causes are taken to keep their shares of the hazard
_PROPOSALS = 12
_FREEDOM = 6  # of the t distribution that proposes effects: its tails cover any posterior's


@dataclass(frozen=True)
class Mixture:
    """Some subjects' inputs at nodes, with the nodes' posterior weights."""

    subjects: Index
    batch: Batch
    near: Values  # at the mode
    values: Values  # each (node, subject)
    weights: Array


@dataclass(frozen=True)
class SharedEffects(Predictor):
    at_mode: bool = False  # whether to put the posterior mode in place of the average over the effects

    def theta(self, batch: Batch, full: Array) -> Array:
        """The model's (parameter, subject) from the State's (name, subject)."""
        return full[self.state.rows(self.model)]

    def stepped(self, steps: Mapping[str, Steps]) -> JointModel:
        events = tuple(
            replace(event, baseline=steps.get(event.name, event.baseline)) for event in self.model.events
        )
        return replace(self.model, events=events)

    def mixtures(self, batch: Batch) -> Iterator[Mixture]:
        """Each subject's posterior at the estimates, given all that the batch holds."""
        model, every = self.stepped(self.state.steps), np.arange(batch.size)
        theta = self.theta(batch, np.repeat(self.state.theta[:, None], batch.size, axis=1))
        likelihood = Likelihood(model, batch.subset(slice(None), batch.size, 1))  # so each may have a theta
        likelihood.refine_time(theta, every, 1e-7)
        if not self.at_mode:
            likelihood.refine_nodes(theta, every, _ERROR)
        for subjects, nodes, posterior in likelihood.groups(theta, every):
            u, weights = (
                (posterior.u[:, None], np.ones((1, len(subjects))))
                if self.at_mode or not model.effects
                else posterior.weighted(nodes)
            )
            values = model.values(posterior.theta, act(posterior.lower[:, :, None], u))
            yield Mixture(subjects, posterior.batch, posterior.near, values, weights)

    def expected(self, known: Batch, times: Array) -> Curves:
        model, found = self.stepped(self.state.steps), Curves()
        for part in self.mixtures(known):
            for key, curve in curves(model, part, times[:, part.subjects], POINTS[2]).items():
                mean = np.where(part.weights > 0, curve * part.weights, 0.0).sum(axis=1)
                found.setdefault(key, np.empty(times.shape))[:, part.subjects] = mean
        return found

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        count, model = draws.theta.shape[1], self.stepped(draws.steps)
        draw, subject = np.divmod(np.arange(count * known.size), known.size)
        batch = known.subset(subject, 1, len(subject))
        batch = replace(batch, covariates={**batch.covariates, DRAW: draw.astype(float)})
        theta = self.theta(batch, draws.theta[:, draw])
        values = model.values(theta, self.drawn_effects(model, batch, theta, draws))
        found = curves(
            model, Mixture(subject, batch, values, values, np.ones((1, 1))), times[:, subject], POINTS[1]
        )
        return {key: curve.reshape(len(times), count, known.size) for key, curve in found.items()}

    def drawn_effects(self, model: JointModel, batch: Batch, theta: Array, draws: Draws) -> Array:
        """b (effect, subject) from each posterior, by a short independence Metropolis chain."""
        posterior = Posterior(model, batch, theta, np.zeros((len(model.effects), batch.size)), POINTS[1])
        if not model.effects:
            return posterior.u
        posterior, rng, draw = (
            posterior.at_mode(1e-2),
            draws.generator(),
            batch.covariates[DRAW].astype(np.intp),
        )
        shape = _PROPOSALS, draws.theta.shape[1]
        z = rng.standard_normal((len(model.effects), *shape)) / np.sqrt(
            rng.chisquare(_FREEDOM, shape) / _FREEDOM
        )
        proposal = -(_FREEDOM + len(z)) / 2 * np.log1p(inner(z, z) / _FREEDOM)
        assert posterior.frame is not None
        u = posterior.u[:, None] + act(posterior.frame[:, :, None], z[..., draw])
        ratios, every = np.fmax(posterior.log_density(u) - proposal[:, draw], -np.inf), np.arange(batch.size)
        chosen = np.zeros(batch.size, np.intp)
        for number, margin in enumerate(rng.standard_exponential(shape)):
            chosen[ratios[number] + margin[draw] > ratios[chosen, every]] = number
        return act(posterior.lower, u[:, chosen, every])


def curves(model: JointModel, at: Mixture, times: Array, points: int) -> Curves:
    """(time, node, subject) given the effects, from the end of follow-up; `times` is (time, subject)."""
    batch, endings, shape = (
        at.batch,
        [e for e in model.events if not e.recurrent],
        (len(times), len(at.weights), at.batch.size),
    )
    found = {
        ("marker", m.name): np.broadcast_to(
            m.trajectory.bind(times[:, None], batch.covariates)(at.values[m.name]).evaluate(), shape
        )
        for m in model.markers
    }
    if not endings:
        return found

    def hazards(t: Array) -> Array:
        """(event, node, subject) cumulative."""
        alive = replace(batch, events=dict.fromkeys(batch.events, FollowUp(t, np.zeros(len(t), bool))))
        return np.array(
            [np.broadcast_to(-event.bind(alive, at.near, points)(at.values), shape[1:]) for event in endings]
        )

    cells, now = _CELLS if len(endings) > 1 else 1, batch.end
    before, survival, incidence = hazards(now), np.ones(shape[1:]), np.zeros((len(endings), *shape[1:]))
    order, results = np.argsort(times, axis=0), np.empty((1 + len(endings), *shape))
    for rank in order:
        start, end = now, np.maximum(times[rank, np.arange(len(now))], now)
        for share in np.arange(1, cells + 1) / cells:
            after = hazards(now := end - (1 - share) * (end - start))
            gained = np.clip(np.nan_to_num(after - before, nan=1e300), 0, 1e300)
            lost = survival * -np.expm1(-gained.sum(axis=0))
            incidence += lost * gained / (gained.sum(axis=0) + 1e-300)
            before, survival = after, survival - lost
        results[:, rank, :, np.arange(len(now))] = np.concatenate([survival[None], incidence]).transpose(
            2, 0, 1
        )
    causes = {("incidence", event.name): curve for event, curve in zip(endings, results[1:], strict=True)}
    return {SURVIVAL: results[0], **(causes if cells > 1 else {}), **found}
