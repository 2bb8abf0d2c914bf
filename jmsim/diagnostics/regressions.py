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
from jmsim.diagnostics.effects import Given, at_posterior_draws, repeated
from jmsim.diagnostics.events import expected_counts
from jmsim.fitting.regression import Regression, associations, following
from jmsim.fitting.results.state import State
from jmsim.likelihood.clustered.frailty import Frailty, unpool
from jmsim.methods.frailty.cluster_cox import CoxStratified
from jmsim.methods.frailty.frailty import Gamma, Phmm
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
    return _given_clusters(method.frailty(fitted.model, fitted.batch), fitted)


@cox_regressions.register
def _gamma_frailty(method: Gamma, fitted: Fitted) -> list[CoxRegression]:
    model = JointModel(events=tuple(replace(e, frailty=()) for e in fitted.model.events), cluster=fitted.model.cluster)
    state = method.fit(model, fitted.work).state  # It does not predict, so its fit keeps none.
    return _given_clusters(method.frailty(model, fitted.batch), replace(fitted, state=state))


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
            features[term] = Feature(stand_ins.Given(feature.trajectory, key))
    known = replace(event, terms=replace(event.terms, features=features), frailty=())
    regression = replace(regression, event=known, batch=replace(batch, markers={}, covariates=covariates))
    for column, effect in zip(event.frailty, event.frailties, strict=True):
        regression = _with_offset(regression, column, np.asarray(values[effect.name][0]))
    return regression


def _given_clusters(frailty: Frailty, fitted: Fitted) -> list[CoxRegression]:
    if (state := fitted.state) is None:
        return []
    batch, events = fitted.batch, [replace(event, frailty=()) for event in fitted.model.events]
    hazards = np.hstack([_cumulative_hazard(event, batch, state) for event in events])
    slots, first = frailty.slots(frailty.group, frailty.cluster), np.arange(1)
    variances, pooled = (
        state.theta[JointModel(events=tuple(events)).size :, None],
        frailty.pool(hazards[None], slots)[0],
    )
    frailty.refine(variances, pooled, first)
    means = unpool(frailty.integrate(variances, pooled, first).mean[None], slots).reshape(len(events), -1)
    return [
        _with_offset(CoxRegression(event, batch, fitted.coefficients(event)), Column("frailty"), np.log(mean))
        for event, mean in zip(events, means, strict=True)
    ]


def _cumulative_hazard(event: EventModel, batch: Batch, state: State) -> Array:
    """(1, subject) at a frailty of one."""
    model = JointModel(events=(replace(event, baseline=state.steps.get(event.name, event.baseline)),))
    alone = replace(batch, events={event.name: batch.events[event.name]})
    given = Given(model, alone, state.theta[state.rows(model), None], np.zeros((0, batch.size)))
    return expected_counts(model.events[0], given, np.zeros(0))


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
