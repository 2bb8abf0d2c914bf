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
from jmsim.diagnostics.effects import at_posterior_draws, repeated
from jmsim.fitting.regression import Regression, associations, following
from jmsim.fitting.results.state import State
from jmsim.likelihood.clustered.frailty import unpool
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.clustered.parametric import POINTS_IN_TIME
from jmsim.methods.frailty.cluster_cox import CoxStratified
from jmsim.methods.frailty.frailty import Clustered, Gamma, Phmm
from jmsim.methods.joint.jm import Jm
from jmsim.methods.method import Method, Work
from jmsim.methods.two_stage.calibration import Rrc
from jmsim.methods.two_stage.conditional_score import ConditionalScore
from jmsim.methods.two_stage.measured import Measured
from jmsim.methods.two_stage.two_step import Nts, TwoStage, at_own_end
from jmsim.model.associations import Feature
from jmsim.model.columns.column import Column, levels_of
from jmsim.model.component import Values
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers import stand_ins
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.prediction.shared_effects import SharedEffects

_DRAWS = 6_000  # of subjects' effects, in all the copies
_COPIES = (4, 20)  # fewest and most


@dataclass(frozen=True)
class CoxRegression:
    event: EventModel  # Its last `offsets` columns have a coefficient of one.
    batch: Batch  # a data set for each draw of the random effects
    estimates: Array  # (column,) of the other coefficients
    offsets: int = 0
    note: str | None = None  # what a reader must know of its test

    def within_risk_sets(self) -> "CoxRegression":
        """Without the terms in time and strata alone, which are the same for all who are at risk together."""
        columns, absorbed = self.event.terms.columns, {"t", *self.event.stratified_by}
        kept = [bool(c.association or not c.covariates <= absorbed) for c in columns[: len(self.estimates)]]
        terms = replace(self.event.terms, columns=tuple(compress(columns, kept + [True] * self.offsets)))
        return replace(self, event=replace(self.event, terms=terms), estimates=self.estimates[np.array(kept, bool)])


@dataclass(frozen=True)
class Fitted:
    """A fit and its one data set."""

    model: JointModel
    batch: Batch
    state: State | None  # None if the method saves none
    seed: int

    @property
    def work(self) -> Work:
        return Work(self.batch, Streams(self.seed, [(1,)], [self.batch.size]), 0.95)

    def coefficients(self, event: EventModel) -> Array:
        """Zeros if there is no state, which the test then starts from."""
        estimates = dict(zip(self.state.names, self.state.theta, strict=True)) if self.state else {}
        return np.array([estimates.get(f"{event.name}.coef.{column.name}", 0.0) for column in event.terms.columns])


@singledispatch
def cox_regressions(method: Method, fitted: Fitted) -> list[CoxRegression]:
    """One for each event, or none if the method regresses no hazard on the model's terms."""
    return []


@cox_regressions.register
def _measured(method: Measured, fitted: Fitted) -> list[CoxRegression]:
    batch, markers = fitted.batch, {term.marker for term in associations(fitted.model.events)}
    values = {name: method.value(batch.markers[name], batch.end) for name in markers}
    kept = np.flatnonzero(~np.isnan(sum(values.values(), np.zeros(batch.size))))
    measured = batch.subset(kept, 1, len(kept))
    return _second_step(method.regression(fitted.model, measured, {n: x[kept] for n, x in values.items()}), fitted)


@cox_regressions.register
def _within_clusters(method: CoxStratified, fitted: Fitted) -> list[CoxRegression]:
    """A saved model of twins' two outcomes has its pairs as clusters, and not as the strata that they were."""
    model = fitted.model
    if model.cluster:
        strata = levels_of(model.cluster, fitted.batch.known)
        model = model.only(events=[replace(event, strata=strata) for event in model.events])
    return _measured(method, replace(fitted, model=model))


@cox_regressions.register
def _two_stage(method: TwoStage, fitted: Fitted) -> list[CoxRegression]:
    model, batch = fitted.model, fitted.batch
    values = method.first_step(model, fitted.work).values(batch) if model.markers else {}
    return _second_step(following(model.events, batch, values, method.hold), fitted)


@cox_regressions.register
def _at_own_end(method: Nts, fitted: Fitted) -> list[CoxRegression]:
    values = method.first_step(fitted.model, fitted.work).values(fitted.batch)
    return _second_step(at_own_end(fitted.model, fitted.batch, values), fitted)


@cox_regressions.register
def _joint(method: Jm, fitted: Fitted) -> list[CoxRegression]:
    return _over_draws(fitted.model, fitted.batch, fitted)


@cox_regressions.register
def _by_joint_model(method: Rrc | ConditionalScore, fitted: Fitted) -> list[CoxRegression]:
    """They estimate the joint model's coefficients, by equations that have no likelihood's score."""
    joint = Jm().fit(fitted.model, fitted.work)
    if joint.state is None:
        return []
    regressions = _over_draws(fitted.model, fitted.batch, replace(fitted, state=joint.state))
    note = "Proportional hazards are tested in the joint model with the same terms, fitted by jm."
    return [replace(regression, note=note) for regression in regressions]


@cox_regressions.register
def _normal_frailty(method: Phmm, fitted: Fitted) -> list[CoxRegression]:
    return _given_clusters(method, fitted)


@cox_regressions.register
def _gamma_frailty(method: Gamma, fitted: Fitted) -> list[CoxRegression]:
    model = replace(fitted.model, events=tuple(replace(event, frailty=()) for event in fitted.model.events))
    state = fitted.state or method.fit(model, fitted.work).state  # A fit of release 0.2.0 kept none.
    return _given_clusters(method, replace(fitted, model=model, state=state))


def _second_step(regression: Regression, fitted: Fitted) -> list[CoxRegression]:
    events, batch = regression
    return _over_draws(fitted.model.only(events=events), batch, fitted)


def _over_draws(model: JointModel, batch: Batch, fitted: Fitted) -> list[CoxRegression]:
    random = [bool(e.frailty or any(f.marker or f.effects for f in e.terms.features.values())) for e in model.events]
    regressions = [CoxRegression(event, batch, fitted.coefficients(event)) for event in model.events]
    if not any(random):
        return regressions
    assert fitted.state is not None  # A method that fits subjects' random effects also predicts.
    predictor = SharedEffects(model, fitted.state.extended(model))
    given = at_posterior_draws(
        predictor, batch, repeated(predictor, int(np.clip(_DRAWS / batch.size, *_COPIES)), fitted.seed)
    )
    return [
        _at_effects(replace(regression, batch=given.batch), given.values) if drawn else regression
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


def _given_clusters(method: Clustered, fitted: Fitted) -> list[CoxRegression]:
    if (state := fitted.state) is None:
        return []
    members, only = Members.of(fitted.model, fitted.batch), np.arange(1)
    model, frailty = members.fixed_model.with_baselines(state.steps), method.frailty(members)
    regressions = [CoxRegression(e, fitted.batch, fitted.coefficients(e)) for e in members.fixed_model.events]
    if state.clusters and any(column.varying for column in fitted.model.events[0].frailty):
        # No one number is then a subject's frailty, so each random term takes its posterior mean.
        (regression,), (nodes, weights), cluster = regressions, state.clusters, fitted.model.clusters(fitted.batch)[0]
        for column, mean in zip(fitted.model.events[0].frailty, (nodes * weights).sum(axis=1), strict=True):
            regression = _with_offset(regression, column, mean[cluster])
        return [regression]
    values, hazards = model.values(state.theta[state.rows(model), None]), []
    for outcome, event in enumerate(model.events):
        episodes = members.outcome_batch(outcome)
        log_survival = event.bind(event.survival_until(episodes, episodes.end), values, POINTS_IN_TIME)(values)
        hazards.append(-np.broadcast_to(np.ravel(log_survival), episodes.size))
    slots, variances = frailty.slots(frailty.group, frailty.cluster), state.theta[model.size :, None]
    pooled = frailty.pool(members.rows(hazards)[None], slots)[0]
    frailty.refine(variances, pooled, only)
    means, offsets = unpool(frailty.integrate(variances, pooled, only).mean[None], slots)[0, 0], []
    for outcome, cut in enumerate(members.episodes):
        offsets.append(np.zeros(fitted.batch.size))
        offsets[-1][cut.subject] = np.log(means[members.outcome == outcome])
    return [_with_offset(r, Column("frailty"), offset) for r, offset in zip(regressions, offsets, strict=True)]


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
