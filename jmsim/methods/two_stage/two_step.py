"""`two_stage`, `nts` and `oracle`: the event models on predicted or true trajectories.

Each maximises the likelihood of the events with the hazard h0(t) exp(gamma x(t) + eta'z), taking x as known. With m the
marker's trajectory, b a subject's random effects, and ^ marking the estimates of the mixed model alone:

    two_stage   x(t) = m^(t; b^)
    nts         x(t) = m^(T; b^), where T is the end of the subject's follow-up
    oracle      x(t) = m(t; b), the true trajectory
"""

from typing import ClassVar, Literal

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.joint.joint import fit_events
from jmsim.fitting.markers.marker import check_effects, check_marker_fit, inheriting, marker_cost
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.regression import Regression, fixed_at, following
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.methods.memory import Need, marker_cross_products, risk_set_moments
from jmsim.methods.method import Method, Ties, WithRandomEffects, Work, method_for_events, require
from jmsim.model.associations import Feature
from jmsim.model.component import Values
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import Flag

OUTCOME_TIME_CAUTION = (
    "This method takes its covariate at the outcome's own time, so it is biased even when there is no "
    "association. It is here to be studied; for inference use `jm`."
)
KEPT_UNMEASURED = "are kept, with the path that the mixed model predicts without one"


class Regressing(Method):
    """A method that fits the events with a known covariate in the place of each association."""

    version: ClassVar[int] = 3
    efron_by_default: ClassVar[bool] = False  # whether an unspecified baseline keeps Efron's rule on coarse times
    associations_vary: ClassVar[bool] = True  # whether those covariates change smoothly in time

    ties: Ties | None = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False)
        submodel = model.events_alone()
        if not submodel.size:
            problem = "with an unspecified baseline and no `terms` there is nothing to estimate"
            raise InputError(f"{problem}; use {method_for_events(model)}")
        check_effects(submodel)
        return submodel.reported

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        return [*super().memory(model, batch), risk_set_moments(model, batch, self.associations_vary)]

    def cost(self, model: JointModel) -> float:
        frail = any(event.frailty for event in model.events)
        return 4e-7 * model.time_points(8) * (1 + 4 * frail) + 1e-3 * (frail and model.has_unspecified_baseline)

    @property
    def tie_rule(self) -> str:
        return self.ties or "efron"

    def regress(self, model: JointModel, regression: Regression, work: Work) -> list[ModelFit]:
        ties = self.ties or ("efron" if self.efron_by_default and model.has_unspecified_baseline else None)
        return fit_events(model, regression, ties, level=self.profile_level(work))


class TwoStep(Regressing, WithRandomEffects):
    """A method that fits the mixed model first, and then the events given its predictions."""

    unmeasured_subjects: ClassVar[str | None] = KEPT_UNMEASURED

    reml: Flag = False

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        submodel = model.only(model.markers)
        check_marker_fit(submodel, self.reml, lindstrom_bates=True)
        return submodel.reported + super().parameters(model)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        return [*super().memory(model, batch), marker_cross_products(model, batch.datasets * batch.size)]

    def cost(self, model: JointModel) -> float:
        return marker_cost(model) + super().cost(model)

    def first_step(self, model: JointModel, work: Work) -> ModelFit:
        return work.marker_fit(model.only(model.markers), self.reml, self.profile_level(work))


class TwoStage(TwoStep):
    summary: ClassVar[str] = "the mixed model, then the event model on each subject's predicted trajectory"
    caution: ClassVar[str | None] = "The event's standard errors ignore the uncertainty of the first step."

    hold: Flag = False

    def fit(self, model: JointModel, work: Work) -> Estimates:
        if not model.markers:
            return summarise(self.regress(model, (model.events, work.batch), work), work.level)
        first = self.first_step(model, work)
        regression = following(model.events, work.batch, first.values(work.batch), self.hold)
        return two_step_estimates(first, self.regress(model, regression, work), work.level)


class Nts(TwoStep):
    summary: ClassVar[str] = "the mixed model, then the event model on the prediction at the end of follow-up"
    caution: ClassVar[str | None] = OUTCOME_TIME_CAUTION
    biased_under_null: ClassVar[bool] = True
    associations_vary: ClassVar[bool] = False

    ties: Literal["efron", "breslow"] = "efron"  # Its covariate is taken at the recorded time, so that is not grouped.

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        return super().parameters(model)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        return two_step_estimates(*self.steps(model, work), work.level)

    def steps(self, model: JointModel, work: Work) -> tuple[ModelFit, list[ModelFit]]:
        first = self.first_step(model, work)

        def second_step() -> list[ModelFit]:
            return self.regress(model, at_end_of_follow_up(model, work.batch, first.values(work.batch)), work)

        return first, work.once((Nts, model, self.reml, self.ties, self.intervals), second_step)


class Oracle(Regressing):
    summary: ClassVar[str] = "the event model on each subject's true trajectory (simulations only)"
    sees_truth: ClassVar[bool] = True
    predicts: ClassVar[bool] = False

    def fit(self, model: JointModel, work: Work) -> Estimates:
        assert work.truth is not None
        generating, values = work.truth
        events = model.events_following(generating.markers)
        return summarise(self.regress(model, following(events, work.batch, values), work), work.level)


def at_end_of_follow_up(model: JointModel, batch: Batch, values: Values) -> Regression:
    """The regression in which each association is fixed at its prediction for the end of the subject's follow-up."""
    return fixed_at(model.events, batch, lambda _, feature: predicted_at_end(feature, batch, values))


def predicted_at_end(feature: Feature, batch: Batch, values: Values) -> Array:
    path = feature.trajectory.bind(batch.end[None, None], batch.covariates)
    return np.broadcast_to(path(feature.coefficients(values)).evaluate(), (1, 1, len(batch.end)))[0, 0]


def two_step_estimates(first: ModelFit, second_step: list[ModelFit], level: float) -> Estimates:
    """The estimates of both steps. Where the first failed, its status is the one reported."""
    return summarise([first, *(inheriting(second, first) for second in second_step)], level)
