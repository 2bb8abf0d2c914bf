"""Residuals and survival curves of clustered fits: normal random effects, a gamma frailty, or twins."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
from scipy.special import digamma, gammainccinv, ndtr, polygamma

from jmsim.diagnostics.checks import FEWEST_UNITS
from jmsim.diagnostics.cluster_checks import FittedClusters
from jmsim.diagnostics.effects import CompleteData, estimates, prior
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.findings import EffectEstimates, Findings
from jmsim.diagnostics.fitted import CheckOptions, FittedData
from jmsim.diagnostics.subjects import event_notes, event_residuals, normal_effects, too_few
from jmsim.diagnostics.survival import compare
from jmsim.methods.frailty.frailty import Clustered
from jmsim.model.columns.column import INTERCEPT, Column
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.quadrature.normal_rules import Rule, normal_rule
from jmsim.prediction.clustered import LEAST_VARIANCE, GammaClusters, NormalClusters
from jmsim.prediction.forecast import Predictor
from jmsim.prediction.registry import predictor
from jmsim.prediction.twins import TwinPairs

_NODES = 41  # over one log frailty


def examine_clusters(method: Clustered, fitted: FittedData, options: CheckOptions) -> Findings:
    clusters = FittedClusters.of(method, fitted)
    findings = _residuals(predictor(method, fitted.model, fitted.estimates), clusters, options.level)
    if clusters.count < FEWEST_UNITS:
        return findings.noting(too_few("clusters"))
    checks = clusters.check(fitted.seed, options)
    notes = event_notes(clusters.fixed.model, fitted.batch)
    notes += ["The bands take the clusters, and not their members, to be independent."] * bool(checks)
    return replace(findings, checks=checks).noting(*notes)


@singledispatch
def _residuals(fitted: Predictor, clusters: FittedClusters, level: float) -> Findings:
    """The events' residuals, the clusters' effects and the survival curves."""
    raise NotImplementedError


@_residuals.register
def _normal(fitted: NormalClusters, clusters: FittedClusters, level: float) -> Findings:
    assert fitted.state.clusters is not None
    batch, (nodes, weights) = clusters.fixed.batch, fitted.state.clusters
    (model, theta), means = estimates(fitted, batch), (nodes * weights).sum(axis=1)
    complete = CompleteData(model, batch, theta, means[:, model.clusters(batch)[0]])
    survival = compare(complete, level, _at_entry(clusters) or prior(complete))
    findings = Findings(level, events=event_residuals(complete), survival=list(survival), clustered=True)
    return findings.with_effects(normal_effects(complete, means))


@_residuals.register
def _gamma(fitted: GammaClusters, clusters: FittedClusters, level: float) -> Findings:
    """A gamma frailty r of variance v has the shape 1 / v. Its effect is log r."""
    shape = 1 / max(clusters.posterior.parameters.item() ** 2, LEAST_VARIANCE)

    def quantiles(normal: Array) -> Array:
        return np.log(np.maximum(gammainccinv(shape, ndtr(-normal)), 1e-300) / shape)

    complete = _with_frailties(clusters, clusters.by_subject(np.log(clusters.posterior.mean)))
    z, weights = normal_rule(1, _NODES)
    survival = compare(complete, level, _at_entry(clusters) or (quantiles(z)[..., None], weights[:, None]))
    ((name, (means, _)),) = clusters.posterior.effects.summaries.items()
    sd, centre = float(np.sqrt(polygamma(1, shape))), float(digamma(shape) - np.log(shape))
    return Findings(
        level,
        events=event_residuals(complete),
        survival=list(survival),
        clustered=True,
        event_definition="At the posterior mean of each cluster's frailty. Shrinkage tilts the line upwards.",
    ).with_effects({name: EffectEstimates(means, sd, centre, quantiles)})


@_residuals.register
def _twins(fitted: TwinPairs, clusters: FittedClusters, level: float) -> Findings:
    """A pair says little about its effects, so the residuals are marginal.

    With H a twin's cumulative hazard while at risk, at a frailty of one, their Cox-Snell residual is -log E[exp(-r H)].
    That is a censored unit exponential. For a recurrent event it is the expected number, E[r] H.
    """
    fixed, (z, weights) = clusters.fixed, normal_rule(1, _NODES)
    means, sds = _twins_at_entry(fitted, clusters)
    nodes, events = means[:, None] + sds[:, None] * z[..., None], {}
    for event, frailty in zip(fixed.model.events, np.exp(nodes), strict=True):
        at_one = EventResiduals.of(event, fixed)
        hazards = frailty * at_one.cox_snell
        marginal = weights @ hazards if event.recurrent else -np.log1p(weights @ np.expm1(-hazards))
        events[event.name] = replace(at_one, cox_snell=marginal)
    return Findings(
        level,
        events=events,
        survival=list(compare(_with_frailties(clusters, means), level, (nodes, weights[:, None]))),
        notes=["One pair says too little about its effects to plot them; compare variants with `jmsim lrt`."],
        event_definition="Marginal over the pair's effects: each twin's is from the survival of all who are like them.",
    )


def _twins_at_entry(fitted: TwinPairs, clusters: FittedClusters) -> tuple[Array, Array]:
    """Means and SDs (outcome, subject) of the twins' effects. Given a pair's survival to entry they are near normal."""
    if clusters.at_entry is None:
        model, theta = estimates(fitted, clusters.fixed.batch)
        sds = np.linalg.norm(model.covariance_factor(theta), axis=1)
        return 0 * sds, sds
    integral = clusters.at_entry.integral
    by_row = np.array(list(clusters.at_entry.effects.summaries.values()))[integral.group[0], :, integral.cluster[0]]
    return clusters.by_subject(by_row[:, 0]), clusters.by_subject(by_row[:, 1])


def _at_entry(clusters: FittedClusters) -> Rule | None:
    """Each subject's nodes and weights given their cluster's survival to entry, if entry selects whole clusters."""
    if clusters.at_entry is None:
        return None
    effects, cluster = clusters.at_entry.effects, clusters.members.model.clusters(clusters.fixed.batch)[0]
    return effects.nodes[..., cluster], effects.weights[:, cluster]


def _with_frailties(clusters: FittedClusters, log_frailties: Array) -> CompleteData:
    """With a random intercept for each outcome, at these values (outcome, subject)."""
    events = tuple(replace(event, frailty=(Column(INTERCEPT),)) for event in clusters.fixed.model.events)
    model = JointModel(events=events, cluster=clusters.members.model.cluster)
    return replace(clusters.fixed, model=model, b=log_frailties)
