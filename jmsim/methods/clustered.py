"""`phmm` and `gamma_frailty`: proportional hazards with random effects for clusters."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.methods.estimates import Estimates
from jmsim.methods.fitted import Fit, assemble
from jmsim.methods.joint_fit import unspecified
from jmsim.methods.marker_fit import check_effects, inheriting, screened
from jmsim.methods.method import Nodes, WithRandomEffects, Work, events_only
from jmsim.methods.profile import LogLikelihood
from jmsim.methods.regression import regress
from jmsim.methods.summary import summarise
from jmsim.methods.variance_intervals import with_variance_intervals
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.clustered.frailty import Frailty
from jmsim.models.clustered.gamma import GammaFrailty, GammaModel
from jmsim.models.clustered.likelihood import ClusterLikelihood, Parametric
from jmsim.models.clustered.nonparametric import Nonparametric
from jmsim.models.clustered.normal import NormalFrailty
from jmsim.models.clustered.twin_model import TwinModel
from jmsim.models.clustered.twins import TwinFrailty
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter
from jmsim.models.rotation import steadied
from jmsim.numerics.arrays import Index
from jmsim.numerics.newton import Objective, Outcome, maximise
from jmsim.spec.model import Model


class Clustered(WithRandomEffects):
    version: ClassVar[int] = 3
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    ties: Literal["breslow", "midpoint"] | None = None  # by default midpoint, if most events tie

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len({isinstance(event.baseline, Unspecified) for event in model.events}) > 1:
            raise InputError("needs both baselines parametric, or both unspecified; change one")
        for event in model.events:
            if any(column.varying for column in event.frailty) or (unspecified(model) and not event.terms.steady):
                raise InputError(
                    "takes terms that change in time only as fixed terms with a parametric baseline; change either"
                )
        check_effects(model)
        return model.reported

    def cost(self, model: JointModel) -> float:
        return 4e-6 * 3 ** (len(model.events) - 1) * 2 ** max(1, len(model.effects))


class Phmm(Clustered):
    summary: ClassVar[str] = "proportional hazards with normal random effects, by exact maximum likelihood"

    nodes: Nodes = None

    def notes(self, model: JointModel) -> tuple[str, ...]:
        if not isinstance(model, TwinModel):
            return ()
        fixed = f"The unique component is barely identified, so it is fixed at {model.unique or 0:g}."
        return *[fixed] * (
            model.unique is not None
        ), "Shares are of the three variances plus pi^2/6, which counts as unique."

    def fit(self, model: JointModel, work: Work) -> Estimates:
        batch = work.batch
        frailty = TwinFrailty(model, batch) if isinstance(model, TwinModel) else NormalFrailty(model, batch, self.nodes)
        fit, objective = fit_clustered(model, batch, frailty, self.ties)
        effects, posteriors = {}, None
        if batch.datasets == 1 and fit.ok.all():
            objective(fit.theta, np.arange(1))
            effects = frailty.effects()
            if isinstance(frailty, NormalFrailty):
                posteriors = frailty.posteriors(fit.theta[len(model.parameters) :])
        estimates = summarise([_with_intervals(fit, objective, frailty, self.profile_level(work))], work.level)
        state = estimates.state and replace(estimates.state, clusters=posteriors)
        return replace(estimates, clusters=effects, state=state)


class Gamma(Clustered):
    summary: ClassVar[str] = "proportional hazards with a gamma frailty for each cluster"
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return events_only(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len(model.events) > 1:
            raise InputError("has one frailty for one outcome; use `phmm`")
        return super().parameters(self._model(model))

    def fit(self, model: JointModel, work: Work) -> Estimates:
        frailty = GammaFrailty(model, work.batch)
        fit, objective = fit_clustered(self._model(model), work.batch, frailty, self.ties)
        return summarise([_with_intervals(fit, objective, frailty, self.profile_level(work))], work.level)

    def _model(self, model: JointModel) -> GammaModel:
        return GammaModel(events=model.events, cluster=model.cluster)


def fit_clustered(model: JointModel, batch: Batch, frailty: Frailty, ties: str | None) -> tuple[Fit, Objective]:
    """From the fit that ignores clusters: roughly first, and then with the integration settled."""
    events = tuple(replace(event, frailty=()) for event in model.events)
    plain = assemble(JointModel(events=events), [regress(event, batch, efron=False) for event in events])
    start, every = np.vstack([plain.usable_theta, frailty.start()]), np.arange(batch.datasets)
    likelihood: ClusterLikelihood = (
        Nonparametric(events, batch, frailty, start, ties) if unspecified(model) else Parametric(events, batch, frailty)
    )
    objective = steadied(likelihood, model.loadings)
    rough = maximise(objective, start, tolerance=0.1, noise=0.01, limit=20)
    theta = np.where(rough.outcome == Outcome.CONVERGED, rough.x, start)
    gain = frailty.refine(theta[len(plain.theta) :], likelihood.hazard, every)
    found = maximise(objective, theta, tolerance=1e-6, noise=1e-3, limit=40)
    found.evaluations += rough.evaluations
    fit = Fit.at(model, replace(found, value=found.value + gain), np.zeros((0, batch.datasets * batch.size)))
    fit = replace(fit, baselines=likelihood.baselines(fit.theta) if batch.datasets == 1 else {})
    if isinstance(likelihood, Nonparametric):
        fit.diagnostics["ties"] = np.where(likelihood.midpoint, "midpoint", "breslow")
    return screened(inheriting(fit, plain), batch), objective


def _with_intervals(fit: Fit, objective: Objective, frailty: Frailty, level: float | None) -> Fit:
    def likelihood_of(datasets: Index) -> LogLikelihood:
        frailty.widen()
        longest = np.where(np.arange(fit.model.size) < len(fit.model.parameters), np.inf, frailty.longest_step)
        return LogLikelihood(
            lambda theta, active: objective(theta, datasets[active]),
            fit.theta[:, datasets],
            longest_step=longest[:, None],
        )

    return with_variance_intervals(fit, level, frailty.shape[1], likelihood_of)
