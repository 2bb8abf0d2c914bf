"""The residuals and checks that suit each method. A package with its own methods registers theirs."""

from dataclasses import replace
from functools import singledispatch

from jmsim.diagnostics.clusters import examine_clusters
from jmsim.diagnostics.effects import at_posterior_mean
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.fitted import CheckOptions, FittedData
from jmsim.diagnostics.regressions import on_measured_values, stratified_by_cluster
from jmsim.diagnostics.subjects import event_residuals, examine_subjects
from jmsim.diagnostics.survival import compare
from jmsim.fitting.regression import regress
from jmsim.fitting.results.state import State
from jmsim.methods.frailty.cluster_cox import CoxStratified
from jmsim.methods.frailty.frailty import Clustered
from jmsim.methods.joint.jm import Jm, JmLinear
from jmsim.methods.longitudinal.mixed import Mixed
from jmsim.methods.method import Method
from jmsim.methods.two_stage.measured import Measured, Naive
from jmsim.methods.two_stage.two_step import TwoStep
from jmsim.prediction.forecast import has_separate_outcomes
from jmsim.prediction.registry import shared_effects
from jmsim.prediction.shared_effects import SharedEffects


@singledispatch
def examine(method: Method, fitted: FittedData, options: CheckOptions) -> Findings | None:
    """None if the method estimates no model that residuals could be taken from."""
    return None


examine.register(Clustered, examine_clusters)


@examine.register
def _joint(method: Jm, fitted: FittedData, options: CheckOptions) -> Findings:
    return _of_joint_model(fitted, options)


@examine.register
def _approximate(method: JmLinear | TwoStep, fitted: FittedData, options: CheckOptions) -> Findings:
    return replace(_of_joint_model(fitted, options), approximate=True)


@examine.register
def _markers_alone(method: Mixed, fitted: FittedData, options: CheckOptions) -> Findings:
    alone = replace(fitted, model=replace(fitted.model, events=()))
    return replace(_of_joint_model(alone, options), approximate=method.linearise)


@examine.register
def _measured(method: Measured, fitted: FittedData, options: CheckOptions) -> Findings:
    """Those of the regression as it was fitted, with the measured values as known covariates."""
    (events, batch), subjects = on_measured_values(method, fitted)
    regression = SharedEffects(fitted.model.only(events=events), fitted.estimates)
    if not has_separate_outcomes(fitted.model):
        return replace(examine_subjects(regression, batch, fitted.seed, options), subjects=subjects)
    complete = at_posterior_mean(regression, batch)
    paired = replace(complete, model=replace(complete.model, cluster=fitted.model.cluster))
    return Findings(
        options.level,
        events=event_residuals(complete),
        survival=list(compare(paired, options.level)),
        notes=["No check with a band is made, since the fit has no model of how twins depend; for those, use phmm."],
    )


@examine.register
def _last_value(method: Naive, fitted: FittedData, options: CheckOptions) -> Findings:
    """Residuals have mean zero only for covariates that are known in advance."""
    reason = "No check with a band is made, since the last value depends on when follow-up ends; for those, use locf."
    return _measured(method, fitted, replace(options, no_bands=reason))


@examine.register
def _within_clusters(method: CoxStratified, fitted: FittedData, options: CheckOptions) -> Findings:
    """Its fit saves no baselines, so they are estimated again."""
    (events, batch), subjects = on_measured_values(method, stratified_by_cluster(fitted))
    state = State.of([regress(event, batch, efron=method.ties != "breslow") for event in events])
    complete = at_posterior_mean(SharedEffects(fitted.model.only(events=events), state), batch)
    note = "Each cluster has a baseline to itself, so there is no band or survival curve; for those, use phmm."
    return Findings(options.level, events=event_residuals(complete), notes=[note], subjects=subjects)


def _of_joint_model(fitted: FittedData, options: CheckOptions) -> Findings:
    return examine_subjects(shared_effects(fitted.model, fitted.estimates), fitted.batch, fitted.seed, options)
