"""A fit's events as Cox regressions on known terms, which is what a test of proportional hazards needs.

A subject's random effects are drawn from their posterior, in several copies of the data. A cluster's enter as an
offset, the log of the posterior mean of the factor by which they multiply the hazard.
"""

from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import compress

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.covariates import Attachment
from jmsim.diagnostics.cluster_checks import FittedClusters
from jmsim.diagnostics.effects import at_posterior_draws, repeated
from jmsim.diagnostics.fitted import FittedData
from jmsim.fitting.regression import Regression, associations, following
from jmsim.methods.frailty.cluster_cox import CoxStratified
from jmsim.methods.frailty.frailty import Clustered
from jmsim.methods.joint.jm import Jm
from jmsim.methods.method import Method
from jmsim.methods.two_stage.calibration import Rrc
from jmsim.methods.two_stage.conditional_score import ConditionalScore
from jmsim.methods.two_stage.measured import Measured
from jmsim.methods.two_stage.two_step import Nts, TwoStage, at_end_of_follow_up
from jmsim.model.associations import Feature
from jmsim.model.columns.column import Column, levels_of
from jmsim.model.component import Values
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers import stand_ins
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.forecast import among
from jmsim.prediction.shared_effects import SharedEffects

_DRAWS = 6_000  # of subjects' effects, in all the copies
_COPIES = (4, 20)  # fewest and most


@dataclass(frozen=True)
class CoxRegression:
    event: EventModel  # Its last `offsets` columns have a coefficient of one.
    batch: Batch  # a data set for each draw of the random effects
    estimates: Array  # (column,) of the other coefficients
    offsets: int = 0
    note: str | None = None  # to show with its test

    def within_risk_sets(self) -> "CoxRegression":
        """Without the terms in time and strata alone, which are the same for all who are at risk together."""
        columns, absorbed = self.event.terms.columns, {"t", *self.event.stratified_by}
        kept = [bool(c.association or not c.covariates <= absorbed) for c in columns[: len(self.estimates)]]
        terms = replace(self.event.terms, columns=tuple(compress(columns, kept + [True] * self.offsets)))
        return replace(self, event=replace(self.event, terms=terms), estimates=self.estimates[np.array(kept, bool)])


@singledispatch
def cox_regressions(method: Method, fitted: FittedData) -> list[CoxRegression]:
    """One for each event, or none if the method regresses no hazard on the model's terms."""
    return []


def on_measured_values(method: Measured, fitted: FittedData) -> tuple[Regression, Index]:
    """The regression that the method fits, and its subjects: those who have the measurements that it needs."""
    batch, markers = fitted.batch, {term.marker for term in associations(fitted.model.events)}
    values = {name: method.value(batch.markers[name], batch.end) for name in markers}
    kept = np.flatnonzero(~np.isnan(sum(values.values(), np.zeros(batch.size))))
    return method.regression(fitted.model, among(batch, kept), {name: x[kept] for name, x in values.items()}), kept


def stratified_by_cluster(fitted: FittedData) -> FittedData:
    """A saved model of twins' two outcomes has its pairs as clusters, and not as the strata that they were."""
    if not (cluster := fitted.model.cluster):
        return fitted
    strata = levels_of(cluster, fitted.batch.known)
    return replace(fitted, model=fitted.model.only(events=[replace(e, strata=strata) for e in fitted.model.events]))


@cox_regressions.register
def _measured(method: Measured, fitted: FittedData) -> list[CoxRegression]:
    """With a marker, the test is at the recorded times, since those decide which measurements were used."""
    if fitted.recorded and associations(fitted.model.events):
        fitted = replace(fitted, batch=fitted.recorded)
    return _second_step(on_measured_values(method, fitted)[0], fitted)


@cox_regressions.register
def _within_clusters(method: CoxStratified, fitted: FittedData) -> list[CoxRegression]:
    return _measured(method, stratified_by_cluster(fitted))


@cox_regressions.register
def _two_stage(method: TwoStage, fitted: FittedData) -> list[CoxRegression]:
    model, batch = fitted.model, fitted.batch
    values = method.first_step(model, fitted.work).values(batch) if model.markers else {}
    return _second_step(following(model.events, batch, values, method.hold), fitted)


@cox_regressions.register
def _at_end_of_follow_up(method: Nts, fitted: FittedData) -> list[CoxRegression]:
    values = method.first_step(fitted.model, fitted.work).values(fitted.batch)
    return _second_step(at_end_of_follow_up(fitted.model, fitted.batch, values), fitted)


@cox_regressions.register
def _joint(method: Jm, fitted: FittedData) -> list[CoxRegression]:
    return _over_draws(fitted.model, fitted.batch, fitted)


@cox_regressions.register
def _by_joint_model(method: Rrc | ConditionalScore, fitted: FittedData) -> list[CoxRegression]:
    """They estimate the joint model's coefficients, by equations that have no likelihood's score."""
    joint = Jm().fit(fitted.model, fitted.work)
    if joint.state is None:
        return []
    regressions = _over_draws(fitted.model, fitted.batch, replace(fitted, state=joint.state))
    note = "Proportional hazards are tested in the joint model with the same terms, fitted by jm."
    return [replace(regression, note=note) for regression in regressions]


@cox_regressions.register
def _given_clusters(method: Clustered, fitted: FittedData) -> list[CoxRegression]:
    clusters, batch = FittedClusters.of(method, fitted), fitted.batch
    regressions = [CoxRegression(e, batch, fitted.coefficients(e)) for e in clusters.members.fixed_model.events]
    if any(column.varying for column in fitted.model.events[0].frailty):
        # No one number is then a subject's frailty, so each random term takes its posterior mean.
        (regression,), effects = regressions, clusters.posterior.effects
        for column, (mean, _) in zip(fitted.model.events[0].frailty, effects.summaries.values(), strict=True):
            regression = _with_offset(regression, column, mean[fitted.model.clusters(batch)[0]])
        return [regression]
    offsets = clusters.by_subject(np.log(clusters.posterior.mean))
    return [_with_offset(r, Column("frailty"), offset) for r, offset in zip(regressions, offsets, strict=True)]


def _second_step(regression: Regression, fitted: FittedData) -> list[CoxRegression]:
    events, batch = regression
    return _over_draws(fitted.model.only(events=events), batch, fitted)


def _over_draws(model: JointModel, batch: Batch, fitted: FittedData) -> list[CoxRegression]:
    random = [bool(e.frailty or any(f.marker or f.effects for f in e.terms.features.values())) for e in model.events]
    regressions = [CoxRegression(event, batch, fitted.coefficients(event)) for event in model.events]
    if not any(random):
        return regressions
    predictor = SharedEffects(model, fitted.estimates.extended(model))
    copies = int(np.clip(_DRAWS / batch.size, *_COPIES))
    complete = at_posterior_draws(predictor, batch, repeated(predictor, copies, fitted.seed))
    return [
        _at_effects(replace(regression, batch=complete.batch), complete.values) if drawn else regression
        for regression, drawn in zip(regressions, random, strict=True)
    ]


def _at_effects(regression: CoxRegression, values: Values) -> CoxRegression:
    """With each association following its path at these effects, and each frailty as an offset."""
    event, batch = regression.event, regression.batch
    features, covariates = dict(event.terms.features), batch.covariates
    for term, feature in event.terms.features.items():
        if coefficients := feature.coefficients(values):
            key = Attachment("drawn coefficients", term.text)
            covariates = covariates.attaching(
                {key: np.array([np.broadcast_to(c, batch.subjects) for c in coefficients])}
            )
            features[term] = Feature(stand_ins.KnownTrajectory(feature.trajectory, key))
    known = replace(event, terms=replace(event.terms, features=features), frailty=())
    regression = replace(regression, event=known, batch=replace(batch, markers={}, covariates=covariates))
    for column, effect in zip(event.frailty, event.frailties, strict=True):
        regression = _with_offset(regression, column, np.asarray(values[effect.name][0]))
    return regression


def _with_offset(regression: CoxRegression, column: Column, multiple: Array) -> CoxRegression:
    """The offset is the column times each subject's `multiple`."""
    event, batch, key = regression.event, regression.batch, Attachment("random coefficient", column.name)
    offset = replace(column, name=f"offset of {column.name}", multiplier=key)
    return replace(
        regression,
        event=replace(event, terms=replace(event.terms, columns=(*event.terms.columns, offset))),
        batch=replace(batch, covariates=batch.covariates.attaching({key: multiple})),
        offsets=regression.offsets + 1,
    )
