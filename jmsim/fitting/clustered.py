"""Maximum likelihood for clustered events, for any distribution of the random effects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.markers.marker import inheriting, screened
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.regression import regress
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.fitting.results.variance_intervals import with_variance_intervals
from jmsim.likelihood.clustered.frailty import ClusterEffects, FrailtyIntegral
from jmsim.likelihood.clustered.likelihood import ClusterLikelihood
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.clustered.nonparametric import NonparametricClusters
from jmsim.likelihood.clustered.parametric import ParametricClusters
from jmsim.model.effects.rotation import with_rotations_fixed
from jmsim.model.events.grouping import Grouping, tie_rules
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.optimise.differences import differenced, with_covariance_of
from jmsim.numerics.optimise.newton import Maximum, Objective, Outcome, maximise


def fit_clustered(
    model: JointModel,
    batch: Batch,
    frailty_of: Callable[[Members], FrailtyIntegral],
    ties: str | None,
    level: float | None,
) -> tuple[ModelFit, ClusterEffects | None]:
    """From the fit that ignores the clusters; with, for one data set, the clusters' effects.

    With no rule for `ties`, coarse times are grouped and others follow Breslow's. `level` is that of profile intervals.
    """
    rules = tie_rules(model.events, batch, ties)
    if batch.datasets > 1 and "grouped" in rules:  # Each has its own intervals.
        return ModelFit.join([fit_clustered(model, one, frailty_of, ties, level)[0] for one in batch.each()]), None
    grouping = Grouping.of(model.events, batch) if "grouped" in rules else None
    data = grouping.data(competing=False) if grouping else batch
    members = Members.of(model, data)
    independent = assemble(
        members.fixed_model, [regress(event, data, efron=False) for event in members.fixed_model.events]
    )
    likelihood: ClusterLikelihood
    if model.has_unspecified_baseline:
        likelihood = NonparametricClusters(
            members, frailty_of, independent.usable_theta, "grouped" if grouping else ties or "breslow"
        )
    else:
        likelihood = ParametricClusters(members, frailty_of)
    unrotated = likelihood.with_grouped_times if grouping else likelihood
    objective = with_rotations_fixed(unrotated, model.loadings)
    best = _maximum(likelihood, objective, np.vstack([independent.usable_theta, likelihood.frailty.starting_values()]))
    if grouping and best.outcome[0] == Outcome.CONVERGED:
        # The Hessian under working counts takes them as known.
        best = with_covariance_of(with_rotations_fixed(differenced(unrotated), model.loadings), best)
    fit, effects = inheriting(ModelFit.at(model, best, np.zeros((0, batch.subjects))), independent), None
    if batch.datasets == 1:
        baselines = likelihood.baselines(fit.theta)
        fit = replace(fit, baselines=grouping.with_intervals(baselines) if grouping else baselines)
    if batch.datasets == 1 and fit.ok.all():
        objective(fit.theta, np.arange(1))  # which leaves the hazards at the estimates
        effects = likelihood.frailty.cluster_effects(fit.theta[len(model.parameters) :], likelihood.hazards[0])
    fit = screened(replace(fit, diagnostics=fit.diagnostics | {"ties": rules}), batch)
    return _with_intervals(fit, likelihood, objective, level), effects


def _maximum(likelihood: ClusterLikelihood, objective: Objective, start: Array) -> Maximum:
    """Roughly first, and then with the quadrature settled."""
    rough = maximise(objective, start, tolerance=0.1, noise=0.01, limit=20)
    theta = np.where(rough.outcome == Outcome.CONVERGED, rough.x, start)
    correction = likelihood.refine(theta, np.arange(start.shape[1]))
    best = maximise(objective, theta, tolerance=1e-6, noise=1e-3, limit=40)
    return replace(best, value=best.value + correction, evaluations=best.evaluations + rough.evaluations)


def _with_intervals(
    fit: ModelFit, likelihood: ClusterLikelihood, objective: Objective, level: float | None
) -> ModelFit:
    def likelihood_of(datasets: Index) -> LogLikelihood:
        for integral in likelihood.integrals:
            integral.prepare_limits()
        fixed = np.arange(fit.model.size) < len(fit.model.parameters)
        longest = np.where(fixed, np.inf, likelihood.frailty.longest_step)[:, None]
        return LogLikelihood(
            lambda x, active: objective(x, datasets[active]), fit.theta[:, datasets], longest_step=longest
        )

    return with_variance_intervals(fit, level, likelihood.frailty.shape[1], likelihood_of)
