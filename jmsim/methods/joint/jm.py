"""`jm` and `jm_linear`: the joint likelihood, exact or after linearising the markers.

With y a subject's measurements, (T, d) their follow-up and b their random effects, both maximise the product over
subjects of the integral of p(y | b) p(T, d | b) p(b) over b (Wulfsohn and Tsiatis 1997). `jm_linear` first replaces a
curve or a non-Gaussian marker by a working linear mixed model (Lindstrom and Bates 1990; Breslow and Clayton 1993).
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.joint.joint import Settings, fit_events, fit_joint
from jmsim.fitting.joint.starting_values import check_start
from jmsim.fitting.markers.linearised import check_linearisable, fit_linearised, working_batch, working_marker
from jmsim.fitting.markers.marker import check_effects, fit_marker, likelihood_cost, rough_marker_fit
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.likelihood.marginal.reduced.integral import smallest_integral
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind
from jmsim.methods.memory import Need, check_nodes, marker_cross_products, risk_set_moments
from jmsim.methods.method import Dispersion, Nodes, WithRandomEffects, Work, laplace_note, linearises, require
from jmsim.model.events.grouping import tie_rules
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.spec.fields import Invalid
from jmsim.spec.model.model import Model
from jmsim.spec.study.truth import flatten, read_rho


class Jm(WithRandomEffects):
    summary: ClassVar[str] = "maximum of the joint likelihood"
    version: ClassVar[int] = 3

    nodes: Nodes = None
    ties: Literal["grouped", "breslow"] | None = None  # by default grouped, if the times are coarse
    start: Annotated[dict[str, float] | None, BeforeValidator(lambda values: _flattened(values))] = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False, events=not model.selections)
        check_effects(model)
        check_start(model, self.start or {})
        return model.reported

    def check_data(self, model: JointModel, batch: Batch) -> None:
        if self.nodes:
            check_nodes(self._integrand(model, batch), self.nodes)
        super().check_data(model, batch)

    def notes(self, model: JointModel) -> tuple[str, ...]:
        return laplace_note(self.nodes)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        markers = marker_cross_products(model, batch.datasets * batch.size)
        return [*super().memory(model, batch), markers, risk_set_moments(model, batch, varying=True)]

    def cost(self, model: JointModel) -> float:
        return likelihood_cost(model) * model.time_points(8) / 8 + 1e-3 * model.has_unspecified_baseline

    def fit(self, model: JointModel, work: Work) -> Estimates:
        if not (model.markers or "grouped" in tie_rules(model.events, work.batch, self.ties) or model.effects):
            return summarise(fit_events(model, (model.events, work.batch), "breslow"), work.level)
        starts = [self._start(model.only([marker]), work) for marker in model.markers]
        markers = assemble(model.only(model.markers), starts) if starts else None
        return summarise([fit_joint(model, work.batch, markers, self._settings(work))], work.level)

    @property
    def tie_rule(self) -> str:
        return self.ties or "breslow"

    def likelihood_outcomes(self, spec: Model, parameters: Sequence[Parameter]) -> tuple[str, ...]:
        """An event counts even if it has no parameter but the jumps of its baseline."""
        return (*spec.markers, *spec.events)

    @classmethod
    def pilot_methods(cls, spec: Model) -> list[str]:
        if spec.markers:
            return ["jm", "two_stage"]
        return ["jm"] if any(event.random for event in spec.events.values()) else ["two_stage"]

    def _integrand(self, model: JointModel, batch: Batch) -> JointModel:
        return smallest_integral(model, batch).integrand

    def _settings(self, work: Work) -> Settings:
        return Settings(self.nodes, self.ties, self.profile_level(work), self.start)

    def _start(self, alone: JointModel, work: Work) -> ModelFit:
        linear = alone.markers[0].trajectory.linear
        return work.shared(fit_marker, alone, False) if linear else rough_marker_fit(alone, work.batch)


class JmLinear(Jm):
    summary: ClassVar[str] = "the Gaussian joint likelihood of linearised markers (Lindstrom-Bates or PQL)"
    caution: ClassVar[str | None] = "Linearising can bias estimates and shorten intervals; `jm` is exact."

    dispersion: Dispersion = "estimated"

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        check_linearisable(model)
        if model.selections:
            raise InputError("has no selection model for missed visits; use `jm`, or remove `missing`")
        return super().parameters(self._working(model))

    def cost(self, model: JointModel) -> float:
        return 2 * super().cost(self._working(model))

    def fit(self, model: JointModel, work: Work) -> Estimates:
        working, batch, starts = self._working(model), work.batch, []
        for marker in model.markers:
            if marker.linear_gaussian:
                starts.append(self._start(model.only([marker]), work))
                continue
            start, anchors = work.shared(fit_linearised, model.only([marker]), self.dispersion == "estimated", False)
            batch = working_batch(marker, batch, anchors)
            starts.append(start)
        fit = fit_joint(working, batch, assemble(working.only(working.markers), starts), self._settings(work))
        if not all(marker.family.normal for marker in model.markers):
            fit.loglik[:] = np.nan
        return summarise([fit], work.level)

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        return "working" if linearises(spec) else super().likelihood_kind(spec, outcomes, used)

    def _integrand(self, model: JointModel, batch: Batch) -> JointModel:
        """At most. The working markers cannot be evaluated until they have been fitted."""
        return self._working(model)

    def _working(self, model: JointModel) -> JointModel:
        markers = tuple(working_marker(marker, self.dispersion == "estimated") for marker in model.markers)
        return replace(model, markers=markers, events=model.events_following(markers))


def _flattened(values: Any) -> dict[str, float] | None:
    """Starting values are written as those under `truth` are, with correlations by pair under `rho`."""
    try:
        pairs = values.get("rho") if isinstance(values, dict) else None
        if not isinstance(pairs, dict):
            return flatten(values, ())[0] or None
        correlations = read_rho(pairs, ("rho",))
        assert isinstance(correlations, dict)
        return flatten(values | {"rho": None}, ())[0] | {f"rho({a}, {b})": x for (a, b), x in correlations.items()}
    except InputError as error:
        raise Invalid(error.message, *error.key) from None
