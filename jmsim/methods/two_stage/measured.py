"""`naive`, `locf`, `cox` and `parametric`: the event models on measured values, with no model for the markers.

Each maximises the likelihood of the events with the hazard h0(t) exp(gamma x(t) + eta'z), which for an unspecified h0
is the partial likelihood of Cox (1972). The covariate x(t) is

    naive             the subject's last measurement during follow-up, at every t
    locf              their last measurement before t
    cox, parametric   their first measurement
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.data.covariates import Attachment, step_function
from jmsim.errors import InputError
from jmsim.fitting.regression import Regression, StandIn, associations, fixed_at, standing_in
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.formula.factors import Association
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind
from jmsim.methods.method import Work, events_only, method_for_events, with_unspecified_baselines
from jmsim.methods.two_stage.two_step import OUTCOME_TIME_CAUTION, Regressing
from jmsim.model.associations import Feature
from jmsim.model.joint import JointModel
from jmsim.model.markers.stand_ins import Carried
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.spec.model.model import Model


class Measured(Regressing):
    """A regression on measured values. Subjects without the measurement that it needs are left out and counted."""

    efron_by_default: ClassVar[bool] = True
    associations_vary: ClassVar[bool] = False

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if terms := [term.text for term in associations(model.events) if term.kind != "value" or term.lag]:
            raise InputError(f"has no trajectory to take {terms[0]} from; use `two_stage` or `jm`")
        return super().parameters(model)

    def incomparable(self, model: JointModel) -> set[str]:
        # A measured count is not on the scale of its log mean, and the baseline absorbs the difference.
        raw = {m.name for m in model.markers if not m.family.normal or m.offset}
        events = {e.name for e in model.events if any(term.marker in raw for term in e.terms.features)}
        return {parameter.name for parameter in model.reported if parameter.owner in events}

    def fit(self, model: JointModel, work: Work) -> Estimates:
        batch = work.batch
        values = {term.marker: self.value(batch.markers[term.marker], batch.end) for term in associations(model.events)}
        dropped = np.isnan(sum(values.values(), np.zeros(len(batch.end))))
        for name, x in values.items():  # any ordinary number will do for a subject who is never at risk
            values[name] = np.where(
                dropped, batch.broadcast(batch.total(np.where(dropped, 0, x)) / batch.total(~dropped)), x
            )
        counts = batch.total(dropped).astype(int)
        fits = self.regress(model, self.regression(model, batch.without(dropped), values), work)
        fits[-1].diagnostics["dropped"] = counts
        return summarise([fit.failing(counts == batch.size, "no_measurements") for fit in fits], work.level)

    def value(self, data: Measurements, end: Array) -> Array:
        """(subject,) the first measurement, or NaN if there is none during follow-up."""
        return data.latest(np.minimum(data.earliest(), end))

    def lasting(self, data: Measurements, landmark: Array) -> Array:
        """(subject,) the value that a prediction from the landmark rests on."""
        return self.value(data, landmark)

    def regression(self, model: JointModel, batch: Batch, values: Mapping[str, Array]) -> Regression:
        return fixed_at(model.events, batch, lambda term, _: values[term.marker])


class Naive(Measured):
    summary: ClassVar[str] = "the event model on the last measured value"
    caution: ClassVar[str | None] = OUTCOME_TIME_CAUTION
    biased_under_null: ClassVar[bool] = True

    def value(self, data: Measurements, end: Array) -> Array:
        return data.latest(end)

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        """Its covariate depends on the time of the outcome, so it is not a likelihood of that outcome."""
        return "working"


class Locf(Measured):
    summary: ClassVar[str] = "the event model on the last value so far, carried forward (the extended Cox model)"
    caution: ClassVar[str | None] = "Measurement error and stale values shrink the association towards zero."

    def value(self, data: Measurements, end: Array) -> Array:
        return super().value(data, np.nextafter(end, 0))

    def lasting(self, data: Measurements, landmark: Array) -> Array:
        return data.latest(landmark)

    def regression(self, model: JointModel, batch: Batch, values: Mapping[str, Array]) -> Regression:
        def carried(term: Association, _: Feature) -> StandIn:
            subject, t, y, _columns = batch.markers[term.marker].rows()
            lacking = np.flatnonzero(np.bincount(subject, minlength=len(batch.end)) == 0)
            at, filled = np.searchsorted(subject, lacking), values[term.marker][lacking]
            rows = np.insert(subject, at, lacking), np.insert(t, at, 0.0), np.insert(y, at, filled)
            keys = Attachment("measurements", term.marker), Attachment("times of measurement", term.marker)
            return Carried(*keys), dict(zip(keys, step_function(*rows), strict=True))

        # A subject joins the risk set when all of their markers have a value.
        entries = [np.zeros(len(batch.end)) if batch.entry is None else batch.entry]
        entry = np.max(entries + [batch.markers[name].earliest() for name in values], axis=0)
        entry = np.where(entry < batch.end, entry, 0.0)
        return standing_in(model.events, replace(batch, entry=entry if entry.any() else None), carried)


class EventAlone(Measured):
    """A regression of the events that ignores any clusters and takes a marker at its first measurement."""

    follows_markers: ClassVar[bool] = False
    kinds: ClassVar[tuple[str, ...]] = ("joint", "clustered")

    def adapt(self, spec: Model) -> Model:
        return events_only(spec)


class ParametricRegression(EventAlone):
    summary: ClassVar[str] = "the parametric event model alone; value(z) is the first measured value"

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if model.has_unspecified_baseline:
            raise InputError(f"needs a parametric baseline; name one, or use {method_for_events(model)}")
        return super().parameters(model)


class Cox(EventAlone):
    summary: ClassVar[str] = "Cox regression alone; value(z) is the first measured value"

    def adapt(self, spec: Model) -> Model:
        return with_unspecified_baselines(super().adapt(spec))
