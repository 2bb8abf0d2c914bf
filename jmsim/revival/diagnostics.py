"""Residuals and checks of a revival model.

Given the time of death T, a subject's measurements y are normal with mean X(T) beta and covariance V = C C'. A censored
subject's T is drawn from its posterior. If the model holds, the data and that draw are distributed as if T had been
seen, so the whitened residuals C^-1 (y - X(T) beta) are independent standard normals, whatever T and the visits are.

The time of death has a survival model with no random effects, which is checked as any other is.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.diagnostics.bands import judge
from jmsim.diagnostics.checks import FEWEST_UNITS, Deviates, event_sums, number_of_copies
from jmsim.diagnostics.effects import at_posterior_mean
from jmsim.diagnostics.examine import examine
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.fitted import CheckOptions, FittedData
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.regressions import CoxRegression, cox_regressions
from jmsim.diagnostics.subjects import event_notes, event_residuals, too_few
from jmsim.diagnostics.survival import compare
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.revival.likelihood import Group, RevivalLikelihood
from jmsim.revival.methods import RevivalMethod

_PANELS = 8
_DEFINITION = (
    "Residuals are given the time of death, which for a censored subject is drawn from its posterior. Marginal "
    "residuals are from the mean, and subject residuals also leave out the patient's part. The checks whiten the "
    "marginal ones by the fitted covariance, which makes them standard normal."
)


@dataclass(frozen=True)
class GivenDeath:
    """A row for each measurement, by subject and time. Those that depend on the time of death are (draw, row)."""

    subject: Index
    t: Array
    y: Array
    death: Array
    mean: Array  # X(T) beta
    patient: Array  # the posterior mean of the part that all of a subject's measurements share
    whitened: Array

    @classmethod
    def of(cls, likelihood: RevivalLikelihood, theta: Array, uniforms: Array) -> Self:
        """`uniforms` (draw, subject) pick the times of death, as quantiles of their posteriors."""
        groups = [_columns(likelihood, group, theta, uniforms[:, group.subjects]) for group in likelihood.groups]
        columns = [np.concatenate(parts, axis=-1) for parts in zip(*groups, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[..., order] for column in columns))

    def residuals(self, sd: float) -> MarkerResiduals:
        """At the first draw. `sd` is that of the serial part and the noise together."""
        mean, fitted, rows = self.mean[0], self.mean[0] + self.patient[0], len(self.t)
        measured = np.zeros(rows, np.intp)
        return MarkerResiduals(
            self.subject, measured, self.t, self.y, mean, fitted, np.full(rows, sd), self.whitened[0]
        )


@examine.register
def examine_revival(method: RevivalMethod, fitted: FittedData, options: CheckOptions) -> Findings:
    model, batch, state = fitted.model, fitted.batch, fitted.estimates
    theta, steps = state.theta[state.rows(model)], state.steps.get(model.events[0].name)
    likelihood = RevivalLikelihood.of_all(model, batch, theta, _PANELS, steps)
    process, copies, rng = likelihood.process, number_of_copies(batch), np.random.default_rng([fitted.seed, 2])
    # Each draw is uniform, and together they are evenly spaced, which leaves little to the seed.
    rows = GivenDeath.of(likelihood, theta, (rng.random(batch.size) + np.arange(copies)[:, None] / copies) % 1)
    deviations = process.range_and_deviations(list(theta[process.covariance_rows]))[1]
    sd = float(np.hypot(deviations.get("serial", 0.0), deviations.get("noise", 0.0)))
    survival = at_posterior_mean(
        SharedEffects(JointModel(events=model.events).with_baselines(state.steps), state), batch
    )
    findings = Findings(
        options.level,
        markers={process.marker: rows.residuals(sd)},
        events=event_residuals(survival),
        survival=list(compare(survival, options.level)),
        marker_definition=_DEFINITION,
        event_definition="From the survival model alone, without the marker.",
    )
    if batch.size < FEWEST_UNITS:
        return findings.noting(too_few("subjects"))
    deviates = Deviates(process.marker, batch.size, copies, np.tile(rows.subject, copies), rows.whitened.ravel())
    t, time_left = np.tile(rows.t, copies), (rows.death - rows.t).ravel()
    sums = list(deviates.sums({"trend": t, "time_left": time_left}, rows.mean.ravel()))
    sums += [] if steps else event_sums(survival.model.events[0], survival)
    notes = ["The harmonic process adapts to the deaths, so it has no shape to check."]
    checks = judge(sums, np.nan_to_num(likelihood.scores(theta)), options.level, rng, options.others)
    return replace(findings, checks=checks, notes=notes if steps else event_notes(survival.model, batch))


@cox_regressions.register
def survival_regression(method: RevivalMethod, fitted: FittedData) -> list[CoxRegression]:
    """For the test of proportional hazards. No term of the hazard involves the marker."""
    return [CoxRegression(event, fitted.batch, fitted.coefficients(event)) for event in fitted.model.events]


def _columns(likelihood: RevivalLikelihood, group: Group, theta: Array, uniforms: Array) -> list[np.ndarray]:
    """The fields of `GivenDeath` for one group."""
    process, posterior = likelihood.process, likelihood.posterior(group, theta)
    real, every = np.einsum("svv->sv", group.seen) > 0, np.arange(len(group.subjects))
    node = (posterior.weights.cumsum(axis=1)[:, :-1] < uniforms[..., None]).sum(axis=-1)  # (draw, subject)
    mean = (group.x @ theta[process.mean_rows])[every, :, node]  # (draw, subject, visit)
    factor = np.linalg.cholesky(posterior.covariance.value + np.eye(real.shape[1]) * (1 - group.seen))
    whitened = np.linalg.solve(factor, (group.y[..., 0] - mean).transpose(1, 2, 0)).transpose(2, 0, 1)
    deviations = process.range_and_deviations(list(theta[process.covariance_rows]))[1]
    patient = deviations.get("patient", 0.0) ** 2 * posterior.weighted_residuals.sum(axis=1)[every, node]
    subject, t, y, _ = group.batch.markers[process.marker].rows()
    by_draw = group.times[node, every][:, subject], mean[:, real], patient[:, subject], whitened[:, real]
    return [group.subjects[subject], t, y, *by_draw]
