"""`mixed`: the markers' model alone.

It maximises the product over subjects of the integral of p(y | b) p(b) over their random effects b: in closed form for
linear Gaussian markers (Laird and Ware 1982), and otherwise by adaptive quadrature or after linearising.
"""

from collections.abc import Collection
from functools import partial
from typing import ClassVar, Literal

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.linearised import check_linearisable, fit_linearised, working_likelihood, working_marker
from jmsim.fitting.markers.marker import check_marker_fit, fit_exact, marker_cost, screened
from jmsim.fitting.maximum_likelihood import likelihood_for_profiles
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.sandwich import sandwich
from jmsim.fitting.results.summary import summarise
from jmsim.fitting.results.variance_intervals import with_subject_intervals
from jmsim.likelihood.marginal.reduced.integral import smallest_integral
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind
from jmsim.methods.memory import Need, check_nodes, marker_cross_products
from jmsim.methods.method import Dispersion, Nodes, WithRandomEffects, Work, laplace_note, linearises, require
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.spec.fields import Flag
from jmsim.spec.model.model import Model


class Mixed(WithRandomEffects):
    summary: ClassVar[str] = "the mixed model alone, ignoring any event"
    version: ClassVar[int] = 3
    unmeasured_subjects: ClassVar[str | None] = "add nothing to its fit"

    reml: Flag = False
    se: Literal["model", "sandwich"] = "model"
    linearise: Flag = False
    dispersion: Dispersion = "estimated"
    nodes: Nodes = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, events=False)
        alone = model.only(model.markers)
        if not self.linearise:
            check_marker_fit(alone, self.reml, lindstrom_bates=False)
            return alone.reported
        check_linearisable(alone)
        if len(alone.markers) > 1 or self.se == "sandwich":
            raise InputError("takes one marker and model-based standard errors; remove it", ("linearise",))
        return model.only([working_marker(model.markers[0], self.dispersion == "estimated")]).reported

    def check_data(self, model: JointModel, batch: Batch) -> None:
        if self.nodes and not self.linearise:
            check_nodes(smallest_integral(model.only(model.markers), batch).integrand, self.nodes)
        super().check_data(model, batch)

    def notes(self, model: JointModel) -> tuple[str, ...]:
        return laplace_note(self.nodes)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        alone = model.only(model.markers)
        return [*super().memory(alone, batch), marker_cross_products(alone, batch.datasets * batch.size)]

    def cost(self, model: JointModel) -> float:
        return marker_cost(model) * (1 if self.linearise or model.markers[0].trajectory.linear else 20)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        alone, batch, level = model.only(model.markers), work.batch, self.profile_level(work)
        if all(marker.linear_gaussian for marker in model.markers):
            fit = work.marker_fit(alone, self.reml, level)
        elif self.linearise:
            dispersion = self.dispersion == "estimated"
            fit = screened(work.shared(fit_linearised, alone, dispersion, self.reml)[0], batch)
            fit = with_subject_intervals(
                fit, batch, level, lambda fit, batch: working_likelihood(fit, alone, batch, dispersion, self.reml)
            )
        else:
            fit = fit_exact(alone, batch, nodes=self.nodes)
            fit = with_subject_intervals(fit, batch, level, partial(likelihood_for_profiles, nodes=self.nodes))
        return summarise([sandwich(fit, batch) if self.robust_errors else fit], work.level)

    @property
    def robust_errors(self) -> bool:
        return self.se == "sandwich"

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        if self.linearise and linearises(spec):
            return "working"
        return "restricted" if self.reml else "full"

    @classmethod
    def pilot_methods(cls, spec: Model) -> list[str]:
        return ["mixed"]
