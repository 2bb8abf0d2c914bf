"""Maximum likelihood for clustered events, given any frailty."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.markers.marker import inheriting
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.regression import regress
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.fitting.results.variance_intervals import with_variance_intervals
from jmsim.likelihood.clustered.frailty import Frailty
from jmsim.likelihood.clustered.likelihood import ClusterLikelihood, Parametric
from jmsim.likelihood.clustered.nonparametric import Nonparametric
from jmsim.model.effects.rotation import with_rotations_fixed
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import diagonal, transpose
from jmsim.numerics.optimise.newton import Objective, Outcome, maximise


def fit_clustered(model: JointModel, batch: Batch, frailty: Frailty, ties: str) -> tuple[ModelFit, Objective]:
    """From the fit that ignores clusters: roughly first, and then with the integration settled."""
    events = tuple(replace(event, frailty=()) for event in model.events)
    plain = assemble(JointModel(events=events), [regress(event, batch, efron=False) for event in events])
    start, every = np.vstack([plain.usable_theta, frailty.start()]), np.arange(batch.datasets)
    likelihood: ClusterLikelihood = (
        Nonparametric(events, batch, frailty, start, ties)
        if model.has_unspecified_baseline
        else Parametric(events, batch, frailty)
    )
    log_likelihood = likelihood.grouped if ties == "grouped" else likelihood
    objective = with_rotations_fixed(log_likelihood, model.loadings)
    rough = maximise(objective, start, tolerance=0.1, noise=0.01, limit=20)
    theta = np.where(rough.outcome == Outcome.CONVERGED, rough.x, start)
    gain = frailty.refine(theta[len(plain.theta) :], likelihood.hazard, every)
    found = maximise(objective, theta, tolerance=1e-6, noise=1e-3, limit=40)
    found = replace(found, value=found.value + gain, evaluations=found.evaluations + rough.evaluations)
    if ties == "grouped" and found.outcome[0] == Outcome.CONVERGED:
        differenced = maximise(
            with_rotations_fixed(_differenced(log_likelihood), model.loadings), found.x, np.inf, limit=1
        )
        found = (
            replace(found, covariance=differenced.covariance) if differenced.outcome[0] == Outcome.CONVERGED else found
        )
    fit = ModelFit.at(model, found, np.zeros((0, batch.datasets * batch.size)))
    fit = replace(fit, baselines=likelihood.baselines(fit.theta) if batch.datasets == 1 else {})
    return inheriting(fit, plain), objective


def _differenced(objective: Objective) -> Objective:
    """For one data set, with the Hessian from central differences of the score, a quarter of a standard error apart."""

    def evaluate(theta: Array, datasets: Index) -> tuple[Array, Array, Array]:
        steps = np.minimum(0.25 / np.sqrt(np.abs(diagonal(objective(theta, datasets)[2])[:, 0])), 0.25)
        ahead, behind = (
            np.array([objective(theta + move[:, None], datasets)[1] for move in side * np.diag(steps)])
            for side in (1, -1)
        )
        hessian = (ahead - behind) / (2 * steps[:, None, None])
        return *objective(theta, datasets)[:2], (hessian + transpose(hessian)) / 2

    return evaluate


def with_cluster_intervals(fit: ModelFit, objective: Objective, frailty: Frailty, level: float | None) -> ModelFit:
    def likelihood_of(datasets: Index) -> LogLikelihood:
        frailty.prepare_limits()
        longest = np.where(np.arange(fit.model.size) < len(fit.model.parameters), np.inf, frailty.longest_step)
        estimate = fit.theta[:, datasets]
        return LogLikelihood(lambda x, active: objective(x, datasets[active]), estimate, longest_step=longest[:, None])

    return with_variance_intervals(fit, level, frailty.shape[1], likelihood_of)
