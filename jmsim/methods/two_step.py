"""`two_stage`, `nts`, `naive` and `oracle`: an event regression on something that stands for the marker."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.errors import InputError
from jmsim.methods.estimates import Estimates
from jmsim.methods.fitted import Fit, summarise
from jmsim.methods.marker_fit import check_marker_fit, closed_form, fit_marker, inheriting, marker_cost
from jmsim.methods.method import Method, Ties, Work, require
from jmsim.methods.regression import Regression, fixed_at, following, regress
from jmsim.models.associations import feature
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.event import EventModel
from jmsim.models.families import Gaussian
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter, Values
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import Flag
from jmsim.spec.formula import Association

OWN_TIME = (
    "This method takes its covariate at the outcome's own time, so it is biased even when there is no "
    "association. It is here to be studied; for inference use `jm`."
)


class Regressing(Method):
    ties: Ties = "efron"

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False)
        if any(isinstance(event.baseline, Unspecified) and not event.columns for event in model.events):
            raise InputError(
                "with an unspecified baseline and no `terms` there is nothing to estimate; add a term"
            )
        return JointModel(events=model.events).reported

    def cost(self, model: JointModel) -> float:
        return 3e-6


class TwoStep(Regressing):
    reml: Flag = False

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        alone = replace(model, events=())
        check_marker_fit(
            alone, self.reml, any(m.trajectory.linear and not closed_form(m) for m in model.markers)
        )
        return alone.reported + super().parameters(model)

    def cost(self, model: JointModel) -> float:
        return marker_cost(model) + super().cost(model)


class TwoStage(TwoStep):
    summary: ClassVar[str] = "the mixed model, then the event model on each subject's predicted trajectory"
    caution: ClassVar[str | None] = "The event's standard errors ignore the uncertainty of the first step."

    hold: Flag = False

    def fit(self, model: JointModel, work: Work) -> Estimates:
        firsts = [work.shared(fit_marker, replace(model, events=()), self.reml)] if model.markers else []
        values = firsts[0].values(work.batch) if firsts else {}
        seconds = [
            regress(*following(e, work.batch, values, self.hold), self.ties == "efron") for e in model.events
        ]
        return two_step_estimates(firsts, seconds, work.level)


class Nts(TwoStep):
    summary: ClassVar[str] = "the mixed model, then the event model on the prediction at the end of follow-up"
    caution: ClassVar[str | None] = OWN_TIME

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        return super().parameters(model)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        first, seconds = self.steps(model, work)
        return two_step_estimates([first], seconds, work.level)

    def steps(self, model: JointModel, work: Work) -> tuple[Fit, list[Fit]]:
        first = work.shared(fit_marker, replace(model, events=()), self.reml)

        def seconds() -> list[Fit]:
            values = first.values(work.batch)
            return [
                regress(*at_own_end(event, work.batch, values), self.ties == "efron")
                for event in model.events
            ]

        return first, work.once((Nts, model, self.reml, self.ties), seconds)


class Naive(Regressing):
    summary: ClassVar[str] = "the event model on the last measured value"
    caution: ClassVar[str | None] = OWN_TIME

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        for term in (term for event in model.events for term in event.features if term.kind != "value"):
            raise InputError(f"has no trajectory to take {term.text} from; use `two_stage`")
        return super().parameters(model)

    def incomparable(self, model: JointModel) -> set[str]:
        # A measured count is not on the scale of its log mean, and the baseline absorbs the difference.
        raw = {m.name for m in model.markers if not isinstance(m.family, Gaussian) or m.offset}
        events = tuple(event for event in model.events if any(term.marker in raw for term in event.features))
        return {parameter.name for parameter in JointModel(events=events).reported}

    def fit(self, model: JointModel, work: Work) -> Estimates:
        fits = [self._fit(event, work.batch) for event in model.events]
        return summarise(fits, work.level)

    def _fit(self, event: EventModel, batch: Batch) -> Fit:
        follow_up = batch.events[event.name]
        last = {term: batch.markers[term.marker].latest(follow_up.time) for term in event.features}
        dropped = np.isnan(sum(last.values(), np.zeros(len(follow_up.time))))
        # A subject with no value is left out, by being at risk for next to no time.
        kept = FollowUp(follow_up.time * np.where(dropped, 1e-100, 1.0), follow_up.observed & ~dropped)
        batch = replace(batch, events={event.name: kept})
        typical = {
            term: batch.spread(batch.total(np.where(dropped, 0, x)) / batch.total(~dropped))
            for term, x in last.items()
        }
        fit = regress(
            *fixed_at(event, batch, lambda term: np.where(dropped, typical[term], last[term])),
            self.ties == "efron",
        )
        fit.diagnostics["dropped"] = batch.total(dropped).astype(int)
        return fit.failing(fit.diagnostics["dropped"] == batch.size, "no_measurements")


class Oracle(Regressing):
    summary: ClassVar[str] = "the event model on each subject's true trajectory (simulations only)"
    sees_truth: ClassVar[bool] = True

    def fit(self, model: JointModel, work: Work) -> Estimates:
        assert work.truth is not None
        generating, values = work.truth
        paths = {marker.name: marker.trajectory for marker in generating.markers}
        events = [
            replace(e, features={term: feature(term, paths[term.marker]) for term in e.features})
            for e in model.events
        ]
        return summarise(
            [regress(*following(e, work.batch, values), self.ties == "efron") for e in events], work.level
        )


def at_own_end(event: EventModel, batch: Batch, values: Values) -> Regression:
    """Each association fixed at its prediction for the subject's own end of follow-up."""
    end = batch.events[event.name].time

    def predicted(term: Association) -> Array:
        path = event.features[term].bind(end[None, None], batch.covariates)
        return np.broadcast_to(path(values[term.marker]).evaluate(), (1, 1, len(end)))[0, 0]

    return fixed_at(event, batch, predicted)


def two_step_estimates(firsts: list[Fit], seconds: list[Fit], level: float) -> Estimates:
    """A failed first step, not the second that it starved, names the status."""
    for first in firsts:
        seconds = [inheriting(second, first) for second in seconds]
    return summarise([*firsts, *seconds], level)
