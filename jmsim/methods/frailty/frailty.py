"""`phmm` and `gamma_frailty`: proportional hazards with random effects for clusters."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.clustered import fit_clustered
from jmsim.fitting.markers.marker import check_effects
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.formula.formula import Formula
from jmsim.likelihood.clustered.frailty import FrailtyIntegral
from jmsim.likelihood.clustered.gamma import GammaIntegral
from jmsim.likelihood.clustered.members import Members, changes_smoothly
from jmsim.likelihood.clustered.normal import NormalIntegral
from jmsim.likelihood.clustered.twins import TwinIntegral
from jmsim.likelihood.marginal.rules import EffectsRule
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind
from jmsim.methods.memory import Need, check_needs, check_nodes
from jmsim.methods.method import WithRandomEffects, Work, events_only
from jmsim.model.effects.gamma import GammaFrailty
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.spec.fields import Whole
from jmsim.spec.model.event import Event
from jmsim.spec.model.model import Model

_MAX_EFFECTS = 10  # A fit keeps each cluster's posterior on a product rule.


class Clustered(WithRandomEffects):
    version: ClassVar[int] = 3
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    ties: Literal["grouped", "breslow", "midpoint"] | None = None  # by default grouped, if the times are coarse

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len({event.baseline.unspecified for event in model.events}) > 1:
            raise InputError("needs both baselines parametric, or both unspecified; change one")
        if not model.has_unspecified_baseline and not all(c.stepwise for e in model.events for c in e.frailty):
            problem = "takes random terms that change smoothly in time only with an unspecified baseline"
            raise InputError(f"{problem}; use that, or steps such as I(t > 2)")
        check_effects(model, _MAX_EFFECTS)
        return model.reported

    def cost(self, model: JointModel) -> float:
        return 4e-6 * 3 ** (len(model.events) - 1) * 2 ** max(1, len(model.effects))

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """Under an unspecified baseline, terms that change smoothly cut each subject's follow-up at every event."""
        smooth = [event.name for event in model.events if event.baseline.unspecified and changes_smoothly(event)]
        pairs = sum(int(batch.events[name].counts().sum()) for name in smooth) * batch.size
        episodes = Need(12 * (model.size + 3) * pairs, "use steps in time, such as I(t > 2), or a parametric baseline")
        return [*super().memory(model, batch), episodes]

    def frailty(self, members: Members) -> FrailtyIntegral:
        raise NotImplementedError

    def fit(self, model: JointModel, work: Work) -> Estimates:
        fit, effects = fit_clustered(model, work.batch, self.frailty, self.ties, self.profile_level(work))
        estimates = summarise([fit], work.level)
        if effects is None:
            return estimates
        state = estimates.state
        if state and (model.dependence is None or model.dependence.predicts_from_cluster):
            state = replace(state, clusters=(effects.nodes, effects.weights))
        return replace(estimates, clusters=effects.summaries, state=state)

    @property
    def tie_rule(self) -> str:
        return self.ties or "breslow"

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        """The clusters' effects keep an unspecified baseline from cancelling, whether or not `random` names them."""
        return "nonparametric" if any(event.baseline == "unspecified" for event in spec.events.values()) else "full"


class Phmm(Clustered):
    summary: ClassVar[str] = "proportional hazards with normal random effects, by exact maximum likelihood"

    nodes: Annotated[Whole, Field(ge=3, le=200)] | None = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        reported = super().parameters(model)
        if not model.dependence:
            check_nodes(model, self.nodes)
        return reported

    def check_data(self, model: JointModel, batch: Batch) -> None:
        check_needs(super().memory(model, batch))  # before the follow-up is cut
        self.frailty(Members.of(model, batch))  # It refuses too many distinct values of the random terms.
        super().check_data(model, batch)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """With `nodes`, the hazard ratio at every node, for each distinct value of the random terms in each cluster."""
        if not self.nodes or model.dependence:
            return super().memory(model, batch)
        groups, clusters = self.frailty(Members.of(model, batch)).shape
        ratios = groups * clusters * batch.datasets * EffectsRule(len(model.effects), self.nodes).size
        return [*super().memory(model, batch), Need(4 * ratios, "remove it, or use fewer", ("nodes",))]

    def notes(self, model: JointModel) -> tuple[str, ...]:
        return model.dependence.notes if model.dependence else ()

    def frailty(self, members: Members) -> FrailtyIntegral:
        if isinstance(components := members.model.dependence, TwinComponents):
            return TwinIntegral(members, components)
        return NormalIntegral(members, self.nodes)

    def frailty_in_words(self, event: Event) -> str | None:
        if not event.twins:
            return None
        by = f", which differ by {event.twins.by}" if event.twins.by else ""
        return f"normal genetic, common and unique components for the twins of each {event.cluster}{by}"


class Gamma(Clustered):
    summary: ClassVar[str] = "proportional hazards with a gamma frailty for each cluster"

    def adapt(self, spec: Model) -> Model:
        plain = events_only(spec)
        if plain.entry_selects_clusters == spec.entry_selects_clusters:
            return plain
        events = {name: event.model_copy(update={"entry_selects": "clusters"}) for name, event in plain.events.items()}
        return plain.model_copy(update={"events": events})  # Twins still enter as pairs.

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len(model.events) > 1:
            raise InputError("has one frailty for one outcome; use `phmm`")
        return super().parameters(self._model(model))

    def frailty(self, members: Members) -> FrailtyIntegral:
        return GammaIntegral(members)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        return super().fit(self._model(model), work)

    def _model(self, model: JointModel) -> JointModel:
        return replace(model, dependence=GammaFrailty(model.events[0].name))

    def model_to_save(self, adapted: Model, written: Model) -> Model:
        """The frailty is written as a random intercept."""
        events = {name: event.model_copy(update={"random": Formula()}) for name, event in adapted.events.items()}
        return adapted.model_copy(update={"events": events})

    def frailty_in_words(self, event: Event) -> str | None:
        return f"a gamma frailty of mean 1 for each {event.cluster}"
