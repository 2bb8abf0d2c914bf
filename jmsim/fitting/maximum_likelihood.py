"""Maximum likelihood, with the quadrature refined until refining it further would change nothing."""

from dataclasses import replace
from itertools import count

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit, distance
from jmsim.fitting.progress import announce
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.likelihood.marginal.adaptive import AdaptiveLikelihood
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.nonparametric import ProfiledJumps
from jmsim.likelihood.marginal.rules import POINTS, tolerable_error
from jmsim.model.effects.rotation import with_rotations_fixed, without_rotation_in_score
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.optimise.differences import differenced, with_covariance_of
from jmsim.numerics.optimise.newton import Maximum, Objective, Outcome, Runaways, maximise

_TIME_ERROR = 1e-6  # in a subject's log-likelihood
_FAR = 1.0  # standard errors of movement after which the rules are checked again
_UNRESOLVED = 0.1  # quadrature error in a data set's log-likelihood, beyond which the finest rule is not good enough
_ROUNDS = 5
_USUAL_EVALUATIONS = 4  # from a rough maximum to the true one
_PATIENCE = 4  # trials in vain, after which the rules over the effects are to blame


def maximum_likelihood(
    model: JointModel,
    batch: Batch,
    start: Array,
    u: Array | None = None,
    nodes: int | None = None,
    runaways: Runaways | None = None,
) -> ModelFit:
    """Fit from `start` (parameter, dataset) and modes `u`, with `nodes` a dimension if not left to choose."""
    objective = _objective(model, batch, start, u, nodes)
    if objective.dimensions:
        best, unresolved = _maximise_with_effects(objective, _rough_maximum(objective, start, runaways), runaways)
    else:
        best, unresolved = _maximise_without_effects(objective, start), np.zeros(batch.datasets)
    if objective.quadratures[0].laplace:  # Its Hessian lacks the fourth derivatives of the integrand.
        best = with_covariance_of(with_rotations_fixed(differenced(objective), model.loadings), best)
    best = replace(best, value=best.value + batch.total(objective.likelihood.constants()))
    return _as_fit(objective, best, np.abs(unresolved) > _UNRESOLVED)


def likelihood_for_profiles(fit: ModelFit, batch: Batch, nodes: int | None = None) -> LogLikelihood:
    """That of a fit by `maximum_likelihood`, on rules that are fine enough for the limits of an interval."""
    model, datasets = fit.model.with_baselines(fit.baselines), np.arange(batch.datasets)
    objective = _objective(model, batch, fit.theta, fit.u, nodes)
    if objective.dimensions > 3:  # A limit rests on values of the likelihood, which need fewer nodes than its Hessian.
        first, *others = objective.quadratures
        objective.quadratures = replace(first, fewest_nodes=min(3, first.fewest_nodes)), *others
    objective.refine_over_effects(fit.theta, datasets, 0.15 / np.sqrt(batch.size))
    objective.refine_in_time(fit.theta, datasets, 1e-4)
    return LogLikelihood(_identified(objective, objective), fit.theta)


def _objective(model: JointModel, batch: Batch, theta: Array, u: Array | None, nodes: int | None) -> AdaptiveLikelihood:
    likelihood = MarginalLikelihood.of(model, batch)
    quadratures = likelihood.coarsest(None if u is None else (theta, u), nodes)
    if any(event.jumps for event in model.events):
        return ProfiledJumps(likelihood, quadratures, theta)
    return AdaptiveLikelihood(likelihood, quadratures)


def _identified(function: Objective, likelihood: AdaptiveLikelihood) -> Objective:
    """`function`, which evaluates that likelihood, with the constraint that identifies L."""
    loadings, sampled = likelihood.likelihood.model.loadings, likelihood.quadratures[0].sampled
    return with_rotations_fixed(without_rotation_in_score(function, loadings) if sampled else function, loadings)


def _as_fit(objective: AdaptiveLikelihood, best: Maximum, inaccurate: Mask) -> ModelFit:
    integral, quadrature, datasets = objective.likelihood.integrals[0], objective.quadratures[0], len(inaccurate)
    u = integral.effects_at(best.x, quadrature.modes)
    fit = replace(ModelFit.at(integral.model, best, u), baselines=objective.baselines(best.x))
    if objective.dimensions:
        nodes = np.array([rule.nodes for rule in quadrature.rules])
        fit.diagnostics["nodes"] = nodes[quadrature.rule.reshape(datasets, -1).max(axis=1)]
    if integral.needs_time_rule:
        fit.diagnostics["points"] = np.array(POINTS)[quadrature.time_rule.reshape(datasets, -1).max(axis=1)]
    return fit.failing(fit.ok & inaccurate, "inaccurate")


def _maximise_with_effects(
    objective: AdaptiveLikelihood, best: Maximum, runaways: Runaways | None
) -> tuple[Maximum, Array]:
    """On from a rough maximum, on rules that suit the place; with the error (dataset,) that the finest leave."""
    pending, (correction, unresolved) = np.arange(len(best.value)), np.zeros((2, len(best.value)))
    usual = tolerable_error(objective.likelihood.integrals[0].integrand, objective.likelihood.batch.size)
    tolerance, graded = np.full(len(pending), usual), objective.quadratures[0].rules[-1].graded
    # Under Laplace's approximation the Hessian is rough, so the last step does not square the error.
    decrement = 1e-8 if objective.quadratures[0].laplace else 1e-5 * np.clip(len(best.x), 10, 40)
    sampled = objective.quadratures[0].sampled
    for round_ in range(_ROUNDS):
        theta = best.x[:, pending]
        # The nodes first, since comparing their rules needs no fine one in time.
        correction[pending], unresolved[pending] = objective.refine_over_effects(theta, pending, tolerance[pending])
        objective.refine_in_time(theta, pending, _TIME_ERROR)
        noise = 5e-3 if sampled and round_ > 1 else 1e-3  # In a flat direction a sampled Hessian may never settle.
        new = _newton(objective, theta, pending, tolerance=decrement, noise=noise, limit=25, runaways=runaways)
        # Newton's method is slow only where the rule spoils the derivatives. Graded rules are cheap to refine.
        slow = (new.evaluations > _USUAL_EVALUATIONS) & (tolerance[pending] == usual) & graded
        tolerance[pending[slow]] /= 10
        if sampled:
            objective.double_points(pending[new.outcome == Outcome.UNFINISHED])
        new.evaluations += best.evaluations[pending]
        best.put(pending, new)
        # A search that has not ended goes on only while the rules are up to it.
        unfinished = (new.outcome == Outcome.UNFINISHED) & np.isfinite(new.value)
        unfinished &= (np.abs(unresolved[pending]) < _UNRESOLVED) & (round_ < 2)
        far = (new.outcome == Outcome.CONVERGED) & (slow | (distance(new.x, theta, new.covariance) > _FAR))
        if not len(pending := pending[unfinished | far]):
            break
    return replace(best, value=best.value + correction), unresolved


def _maximise_without_effects(objective: AdaptiveLikelihood, start: Array) -> Maximum:
    """Nearly, on the coarsest rules in time, and then until the rules hold."""
    pending = np.arange(start.shape[-1])
    if not objective.likelihood.integrals[0].needs_time_rule:
        return _newton(objective, start, pending, tolerance=1e-10, noise=1e-9, limit=100)
    best = _newton(objective, start, pending, tolerance=1e-2, noise=1e-2, limit=30)
    for round_ in range(_ROUNDS):
        before, theta = objective.time_refinements, np.where(best.outcome == Outcome.CONVERGED, best.x, start)
        objective.refine_in_time(best.x[:, pending], pending, _TIME_ERROR)
        if round_ and not len(pending := np.flatnonzero(objective.time_refinements > before)):
            break
        best.put(pending, _newton(objective, theta[:, pending], pending, tolerance=1e-6, noise=1e-4, limit=60))
    return best


def _rough_maximum(objective: AdaptiveLikelihood, start: Array, runaways: Runaways | None) -> Maximum:
    """Most of the way, on the coarsest nodes. Where those mislead, the search starts afresh."""
    datasets = np.arange(start.shape[-1])
    objective.refine_in_time(start, datasets, 1e-3)
    rough = _newton(
        objective, start, datasets, tolerance=0.3, noise=0.05, limit=15, runaways=runaways, stage="approaching"
    )
    return replace(rough, x=np.where(rough.outcome == Outcome.CONVERGED, rough.x, start))


def _newton(
    objective: AdaptiveLikelihood,
    start: Array,
    datasets: Index,
    tolerance: float,
    noise: float,
    limit: int,
    runaways: Runaways | None = None,
    stage: str = "refining",
) -> Maximum:
    steps = count(1)

    def announced(theta: Array, active: Index) -> Derivatives:
        announce(f"{stage} the maximum, step {next(steps)}")
        return objective(theta, datasets[active])

    of_these = _identified(announced, objective)
    among_these = runaways and (lambda theta, covariance, active: runaways(theta, covariance, datasets[active]))
    patience = _PATIENCE if objective.dimensions else limit
    return maximise(of_these, start, tolerance, noise, limit, patience, runaways=among_these)
