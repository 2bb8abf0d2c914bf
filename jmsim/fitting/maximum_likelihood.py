"""Maximum likelihood, with the quadrature refined until refining it further would change nothing."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit, distance
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.likelihood.marginal.integral import POINTS, Likelihood
from jmsim.likelihood.marginal.likelihood import Conditioned
from jmsim.likelihood.marginal.nonparametric import ProfiledJumps
from jmsim.likelihood.marginal.rules import allowance
from jmsim.model.effects.rotation import with_rotations_fixed
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.optimise.newton import Maximum, Outcome, maximise

_TIME_ERROR = 1e-6  # in a subject's log-likelihood
_FAR = 1.0  # standard errors of movement after which the rules are checked again
_DOUBT = 0.1  # in a data set's log-likelihood, beyond which the finest rule is not good enough
_ROUNDS = 5
_BRISK = 4  # evaluations from a rough maximum to the true one
_PATIENCE = 4  # trials in vain, after which the rules over the effects are to blame


def maximum_likelihood(
    model: JointModel, batch: Batch, start: Array, u: Array | None = None, nodes: int | None = None
) -> ModelFit:
    """ModelFit from `start` (parameter, dataset) and modes `u`, with `nodes` a dimension if not left to choose."""
    likelihood = _likelihood(model, batch, start, u, nodes)
    if model.effects:
        best, doubt = _integrated(likelihood, _rough(likelihood, start))
    else:
        best, doubt = _plain(likelihood, start), np.zeros(batch.datasets)
    fit = _conclude(
        likelihood.whole, replace(best, value=best.value + likelihood.whole.constant()), np.abs(doubt) > _DOUBT
    )
    return replace(fit, baselines=likelihood.baselines(best.x)) if isinstance(likelihood, ProfiledJumps) else fit


def marginal_likelihood(fit: ModelFit, batch: Batch, nodes: int | None = None) -> LogLikelihood:
    """That of a fit by `maximum_likelihood`, on rules that are fine enough for the limits of an interval."""
    model, datasets = fit.model.with_baselines(fit.baselines), np.arange(batch.datasets)
    likelihood = _likelihood(model, batch, fit.theta, fit.u, nodes)
    if len(model.effects) > 3:  # A limit rests on values of the likelihood, which need fewer nodes than its Hessian.
        likelihood.whole.fewest_nodes = min(3, likelihood.whole.fewest_nodes)
    likelihood.refine_nodes(fit.theta, datasets, 0.15 / np.sqrt(batch.size))
    likelihood.refine_time(fit.theta, datasets, 1e-4)
    return LogLikelihood(with_rotations_fixed(likelihood, model.loadings), fit.theta)


def _likelihood(model: JointModel, batch: Batch, theta: Array, u: Array | None, nodes: int | None) -> Conditioned:
    if any(isinstance(event.baseline, Steps) for event in model.events):
        return ProfiledJumps(model, batch, theta, u, nodes)
    return Conditioned(Likelihood(model, batch, u, nodes))


def _conclude(likelihood: Likelihood, best: Maximum, doubtful: Mask) -> ModelFit:
    model, datasets = likelihood.model, len(doubtful)
    fit = ModelFit.at(model, best, likelihood.u)
    if model.effects:
        nodes = np.array([rung.nodes for rung in likelihood.ladder])
        fit.diagnostics["nodes"] = nodes[likelihood.rung.reshape(datasets, -1).max(axis=1)]
    if likelihood.timed:
        fit.diagnostics["points"] = np.array(POINTS)[likelihood.grid.reshape(datasets, -1).max(axis=1)]
    return fit.failing(fit.ok & doubtful, "inaccurate")


def _integrated(likelihood: Conditioned, best: Maximum) -> tuple[Maximum, Array]:
    """On from a rough maximum, on rules that suit the place; with the doubt (dataset,) that the finest leave."""
    pending, (gain, doubt) = np.arange(len(best.value)), np.zeros((2, len(best.value)))
    tolerance = np.full(len(pending), usual := allowance(likelihood.whole.model, likelihood.whole.batch.size))
    for round_ in range(_ROUNDS):
        theta = best.x[:, pending]
        # The nodes first, since comparing their rules needs no fine one in time.
        gain[pending], doubt[pending] = likelihood.refine_nodes(theta, pending, tolerance[pending])
        likelihood.refine_time(theta, pending, _TIME_ERROR)
        found = _solve(likelihood, theta, pending, tolerance=1e-5 * np.clip(len(theta), 10, 40), noise=1e-3, limit=25)
        # Newton's method is slow only where the rule spoils the derivatives. Graded rules are cheap to refine.
        slow = (found.evaluations > _BRISK) & (tolerance[pending] == usual) & likelihood.whole.ladder[-1].graded
        tolerance[pending[slow]] /= 10
        found.evaluations += best.evaluations[pending]
        best.put(pending, found)
        # A search that has not ended goes on only while the rules are up to it.
        unfinished = (found.outcome == Outcome.UNFINISHED) & np.isfinite(found.value)
        unfinished &= (np.abs(doubt[pending]) < _DOUBT) & (round_ < 2)
        far = (found.outcome == Outcome.CONVERGED) & (slow | (distance(found.x, theta, found.covariance) > _FAR))
        if not len(pending := pending[unfinished | far]):
            break
    return replace(best, value=best.value + gain), doubt


def _plain(likelihood: Conditioned, start: Array) -> Maximum:
    """With no random effects: nearly, on the coarsest rules in time, and then until the rules hold."""
    pending = np.arange(start.shape[-1])
    if not likelihood.whole.timed:
        return _solve(likelihood, start, pending, tolerance=1e-10, noise=1e-9, limit=100)
    best = _solve(likelihood, start, pending, tolerance=1e-2, noise=1e-2, limit=30)
    for round_ in range(_ROUNDS):
        before, theta = likelihood.grids, np.where(best.outcome == Outcome.CONVERGED, best.x, start)
        likelihood.refine_time(best.x[:, pending], pending, _TIME_ERROR)
        if round_ and not len(pending := np.flatnonzero(likelihood.grids > before)):
            break
        best.put(pending, _solve(likelihood, theta[:, pending], pending, tolerance=1e-6, noise=1e-4, limit=60))
    return best


def _rough(likelihood: Conditioned, start: Array) -> Maximum:
    """Most of the way, on the coarsest nodes. Where those mislead, the search starts afresh."""
    datasets = np.arange(start.shape[-1])
    likelihood.refine_time(start, datasets, 1e-3)
    found = _solve(likelihood, start, datasets, tolerance=0.3, noise=0.05, limit=15)
    return replace(found, x=np.where(found.outcome == Outcome.CONVERGED, found.x, start))


def _solve(
    likelihood: Conditioned, start: Array, datasets: Index, tolerance: float, noise: float, limit: int
) -> Maximum:
    model = likelihood.whole.model
    objective = with_rotations_fixed(lambda theta, active: likelihood(theta, datasets[active]), model.loadings)
    return maximise(objective, start, tolerance, noise, limit, _PATIENCE if model.effects else limit)
