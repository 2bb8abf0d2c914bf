"""Maximum likelihood for clustered events, given any frailty."""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit, assemble, distance
from jmsim.methods.joint_fit import unspecified
from jmsim.methods.marker_fit import inheriting
from jmsim.methods.profile import LogLikelihood
from jmsim.methods.regression import regress
from jmsim.methods.variance_intervals import with_variance_intervals
from jmsim.models.clustered.frailty import Frailty
from jmsim.models.clustered.likelihood import ClusterLikelihood, Parametric
from jmsim.models.clustered.nonparametric import Nonparametric
from jmsim.models.joint import JointModel
from jmsim.models.rotation import steadied
from jmsim.numerics.arrays import Index
from jmsim.numerics.newton import Maximum, Objective, Outcome, maximise

_ROUNDS = 40  # of working counts
_SETTLED = 2e-3  # standard errors by which one more may move an estimate


def fit_clustered(model: JointModel, batch: Batch, frailty: Frailty, ties: str) -> tuple[Fit, Objective]:
    """From the fit that ignores clusters: roughly first, and then with the integration settled."""
    events = tuple(replace(event, frailty=()) for event in model.events)
    plain = assemble(JointModel(events=events), [regress(event, batch, efron=False) for event in events])
    start, every = np.vstack([plain.usable_theta, frailty.start()]), np.arange(batch.datasets)
    likelihood: ClusterLikelihood = (
        Nonparametric(events, batch, frailty, start, ties) if unspecified(model) else Parametric(events, batch, frailty)
    )
    objective = steadied(likelihood, model.loadings)

    def refined(rough: Maximum) -> Maximum:
        theta = np.where(rough.outcome == Outcome.CONVERGED, rough.x, start)
        gain = frailty.refine(theta[len(plain.theta) :], likelihood.hazard, every)
        found = maximise(objective, theta, tolerance=1e-6, noise=1e-3, limit=40)
        return replace(found, value=found.value + gain, evaluations=found.evaluations + rough.evaluations)

    found = refined(maximise(objective, start, tolerance=0.1, noise=0.01, limit=20))
    for round_ in range(_ROUNDS if ties == "grouped" else 0):  # There is then one data set.
        if found.outcome[0] != Outcome.CONVERGED:
            break
        before, lacking, found = found.x, likelihood.rework(found.x), refined(found)
        found.value += lacking
        if round_ and distance(found.x, before, found.covariance)[0] < _SETTLED:
            break
        if round_ == _ROUNDS - 1:
            found.outcome[0] = Outcome.UNFINISHED
    fit = Fit.at(model, found, np.zeros((0, batch.datasets * batch.size)))
    fit = replace(fit, baselines=likelihood.baselines(fit.theta) if batch.datasets == 1 else {})
    return inheriting(fit, plain), objective


def with_cluster_intervals(fit: Fit, objective: Objective, frailty: Frailty, level: float | None) -> Fit:
    def likelihood_of(datasets: Index) -> LogLikelihood:
        frailty.widen()
        longest = np.where(np.arange(fit.model.size) < len(fit.model.parameters), np.inf, frailty.longest_step)
        estimate = fit.theta[:, datasets]
        return LogLikelihood(lambda x, active: objective(x, datasets[active]), estimate, longest_step=longest[:, None])

    return with_variance_intervals(fit, level, frailty.shape[1], likelihood_of)
