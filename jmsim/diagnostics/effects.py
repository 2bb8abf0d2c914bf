"""The random effects that residuals are taken at: posterior means, posterior draws, or the whole prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.component import Values
from jmsim.model.events.baselines.unspecified import DRAW
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, pick
from jmsim.numerics.matrices import act
from jmsim.numerics.quadrature.normal_rules import Rule, normal_rule
from jmsim.numerics.quadrature.sampled import sampled_rule
from jmsim.prediction.forecast import Draws, among
from jmsim.prediction.sampling import draw_effects
from jmsim.prediction.shared_effects import SharedEffects

_NUMBERS = 1_000_000  # in the largest array
_NODES = {1: 21, 2: 11, 3: 7, 4: 5, 5: 4}  # a dimension, for the prior
_MOST_FOR_SPARSE = 10  # effects, beyond which the prior is integrated by sampling
_POINTS = 1024  # that are then sampled
_MARKER_NODES = _NODES | {1: 101, 2: 21}  # a binary marker's chance can be all but a step


@dataclass(frozen=True)
class CompleteData:
    """Copies of one data set, each completed with values of its subjects' random effects."""

    model: JointModel
    batch: Batch
    theta: Array  # (parameter, subject), or (parameter, 1) for all
    b: Array  # (effect, subject), or (effect, node, subject)

    @property
    def values(self) -> Values:
        return self.model.values(self.theta, self.b)

    def take(self, subjects: Index) -> "CompleteData":
        return CompleteData(self.model, among(self.batch, subjects), pick(self.theta, subjects), pick(self.b, subjects))

    def mean_over_copies(self, values: Array) -> Array:
        """(..., subject) averaged over the copies."""
        return values.reshape(*values.shape[:-1], self.batch.datasets, self.batch.size).mean(axis=-2)


def estimates(fitted: SharedEffects, batch: Batch) -> tuple[JointModel, Array]:
    """The model with its estimated steps, and theta (parameter, 1)."""
    return fitted.model.with_baselines(fitted.state.steps), fitted.theta(batch, fitted.state.theta[:, None])


def at_posterior_mean(fitted: SharedEffects, batch: Batch) -> CompleteData:
    """With each subject's E[b | data] at the estimates."""
    model, theta = estimates(fitted, batch)
    b = np.zeros((len(model.effects), batch.size))
    for part in fitted.posteriors(batch) if model.effects else ():
        for row, effect in zip(b, model.effects, strict=True):
            row[part.subjects] = (part.values[effect.name][0] * part.weights).sum(axis=0)
    return CompleteData(model, batch, theta, b)


def at_posterior_draws(fitted: SharedEffects, batch: Batch, draws: Draws) -> CompleteData:
    """A copy of the data for each draw of the parameters, with effects drawn given both."""
    count, model, rng = draws.theta.shape[1], fitted.model.with_baselines(draws.steps), draws.generator()
    copies, draw = batch.take(np.zeros(count, np.intp)), np.repeat(np.arange(count), batch.size)
    theta, b = fitted.theta(copies, draws.theta[:, draw]), np.zeros((len(model.effects), len(draw)))
    numbered = replace(copies, covariates=copies.covariates.attaching({DRAW: draw.astype(float)}))
    ends, width = np.tile(_ends(batch), count), 8 * model.time_points(POINTS[1])
    for subjects in parts(ends, width) if model.effects else ():
        posterior = Posterior(model, among(numbered, subjects), theta[:, subjects], b[:, subjects], POINTS[1])
        b[:, subjects] = draw_effects(posterior.at_mode(1e-2), rng, np.arange(len(subjects)))
    return CompleteData(fitted.model.with_baselines(fitted.state.steps), copies, theta, b)


def repeated(fitted: SharedEffects, count: int, seed: int) -> Draws:
    """The estimates themselves, in the form of draws."""
    steps = {name: replace(s, log_jumps=np.tile(s.log_jumps[:, None], count)) for name, s in fitted.state.steps.items()}
    return Draws(np.tile(fitted.state.theta[:, None], count), steps, seed)


def prior(complete: CompleteData, owner: str | None = None) -> Rule:
    """Nodes b (effect, node, 1) and weights (node, 1) for the effects of `owner`, or for all."""
    model = complete.model
    rows = [j for j, effect in enumerate(model.effects) if owner in (None, effect.owner)]
    factor = model.covariance_factor(complete.theta[:, 0])[rows]
    axes, sizes, _ = np.linalg.svd(factor, full_matrices=False)
    if len(rows) > _MOST_FOR_SPARSE:
        z, weights = sampled_rule(len(rows), _POINTS, np.zeros(1))
        z = z[..., 0]
    else:
        z, weights = normal_rule(len(rows), (_MARKER_NODES if owner else _NODES).get(len(rows), 1))
    b = np.zeros((len(model.effects), len(weights)))
    b[rows] = act((axes * sizes)[..., None], z) if rows else 0.0
    return b[..., None], weights[:, None]


def parts(keys: Array, width: int) -> Iterator[Index]:
    """Positions in order of their keys, few enough at a time for arrays of `width` numbers each."""
    order, step = np.argsort(keys, kind="stable"), max(1, _NUMBERS // width)
    return (order[first : first + step] for first in range(0, len(order), step))


def _ends(batch: Batch) -> Array:
    return batch.end if batch.events else np.zeros(batch.size)
