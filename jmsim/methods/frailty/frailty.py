"""`phmm` and `gamma_frailty`: proportional hazards with random effects for clusters."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.clustered import fit_clustered, with_cluster_intervals
from jmsim.fitting.markers.marker import check_effects, screened
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.likelihood.clustered.frailty import Frailty
from jmsim.likelihood.clustered.gamma import GammaIntegral
from jmsim.likelihood.clustered.normal import NormalFrailty
from jmsim.likelihood.clustered.twins import TwinFrailty
from jmsim.likelihood.marginal.rules import EffectsRule
from jmsim.methods.memory import Need, check_nodes
from jmsim.methods.method import Nodes, WithRandomEffects, Work, events_only
from jmsim.model.effects.gamma import GammaFrailty
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.events.grouping import Grouping, tie_rules
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.spec.model.model import Model


class Clustered(WithRandomEffects):
    version: ClassVar[int] = 3
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    ties: Literal["grouped", "breslow", "midpoint"] | None = None  # by default grouped, if the times are coarse

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len({event.baseline.unspecified for event in model.events}) > 1:
            raise InputError("needs both baselines parametric, or both unspecified; change one")
        for event in model.events:
            if any(column.varying for column in event.frailty) or (
                model.has_unspecified_baseline and not event.terms.time_constant
            ):
                raise InputError(
                    "takes terms that change in time only as fixed terms with a parametric baseline; change either"
                )
        check_effects(model)
        return model.reported

    def cost(self, model: JointModel) -> float:
        return 4e-6 * 3 ** (len(model.events) - 1) * 2 ** max(1, len(model.effects))

    def frailty(self, model: JointModel, batch: Batch) -> Frailty:
        raise NotImplementedError

    def fit(self, model: JointModel, work: Work) -> Estimates:
        batch, level = work.batch, self.profile_level(work)
        if batch.datasets > 1 and "grouped" in tie_rules(model.events, batch, self.ties):
            return summarise([ModelFit.join([self._fit(model, one, level)[0] for one in batch.each()])], work.level)
        fit, effects, posteriors = self._fit(model, batch, level)
        estimates = summarise([fit], work.level)
        return replace(
            estimates, clusters=effects, state=estimates.state and replace(estimates.state, clusters=posteriors)
        )

    def _fit(
        self, model: JointModel, batch: Batch, level: float | None
    ) -> tuple[ModelFit, dict[str, tuple[Array, Array]], tuple[Array, Array] | None]:
        """With, for one data set, the clusters' effects and posteriors."""
        rules = tie_rules(model.events, batch, self.ties)
        ties = "grouped" if "grouped" in rules else self.ties or "breslow"
        grouping = Grouping.of(model.events, batch) if ties == "grouped" else None
        data = grouping.data(competing=False) if grouping else batch
        frailty, effects, posteriors = self.frailty(model, data), {}, None
        fit, objective = fit_clustered(model, data, frailty, ties)
        if batch.datasets == 1 and fit.ok.all():
            objective(fit.theta, np.arange(1))
            effects, posteriors = frailty.effects(), frailty.posteriors(fit.theta[len(model.parameters) :])
        baselines = grouping.with_intervals(fit.baselines) if grouping else fit.baselines
        fit = screened(replace(fit, baselines=baselines, diagnostics=fit.diagnostics | {"ties": rules}), batch)
        return with_cluster_intervals(fit, objective, frailty, level), effects, posteriors


class Phmm(Clustered):
    summary: ClassVar[str] = "proportional hazards with normal random effects, by exact maximum likelihood"

    nodes: Nodes = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        reported = super().parameters(model)
        if not model.dependence:
            check_nodes(model, self.nodes)
        return reported

    def check_data(self, model: JointModel, batch: Batch) -> None:
        self.frailty(model, batch)  # It refuses too many distinct values of the random terms.
        super().check_data(model, batch)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """With `nodes`, the hazard ratio at every node, for each distinct value of the random terms in each cluster."""
        if not self.nodes or model.dependence:
            return super().memory(model, batch)
        groups, clusters = self.frailty(model, batch).shape
        ratios = groups * clusters * batch.datasets * EffectsRule(len(model.effects), self.nodes).size
        return [*super().memory(model, batch), Need(4 * ratios, "remove it, or use fewer", ("nodes",))]

    def notes(self, model: JointModel) -> tuple[str, ...]:
        return model.dependence.notes if model.dependence else ()

    def frailty(self, model: JointModel, batch: Batch) -> Frailty:
        if isinstance(model.dependence, TwinComponents):
            return TwinFrailty(model, model.dependence, batch)
        return NormalFrailty(model, batch, self.nodes)


class Gamma(Clustered):
    summary: ClassVar[str] = "proportional hazards with a gamma frailty for each cluster"
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return events_only(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len(model.events) > 1:
            raise InputError("has one frailty for one outcome; use `phmm`")
        return super().parameters(self._model(model))

    def frailty(self, model: JointModel, batch: Batch) -> Frailty:
        return GammaIntegral(model, batch)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        return super().fit(self._model(model), work)

    def _model(self, model: JointModel) -> JointModel:
        return JointModel(events=model.events, cluster=model.cluster, dependence=GammaFrailty(model.events[0].name))
