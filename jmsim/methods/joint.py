"""`jm` and `jm_linear`: the joint likelihood, exact or after linearising the marker."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.methods.estimates import Estimates
from jmsim.methods.fitted import Fit, joint_theta, summarise
from jmsim.methods.linearised import fit_linearised, working_batch, working_marker
from jmsim.methods.marker_fit import (
    check_marker_fit,
    closed_form,
    fit_marker,
    inheriting,
    rough_marker_fit,
    screened,
)
from jmsim.methods.maximum_likelihood import maximum_likelihood
from jmsim.methods.method import Dispersion, Method, Nodes, Work, require
from jmsim.methods.regression import following, regress
from jmsim.models.associations import feature
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.families import Gaussian
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter


class Jm(Method):
    summary: ClassVar[str] = "maximum of the joint likelihood"

    nodes: Nodes = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False)
        if any(isinstance(event.baseline, Unspecified) for event in model.events):
            raise InputError(
                "needs a parametric baseline; use `baseline: weibull`, or the method `two_stage`"
            )
        check_marker_fit(model, reml=False, exact=True)
        return model.reported

    def cost(self, model: JointModel) -> float:
        return 3e-6 * 3 ** len(model.effects) * (1 if all(map(closed_form, model.markers)) else 5)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        if not model.markers:
            return summarise([regress(event, work.batch) for event in model.events], work.level)
        alone = replace(model, events=())
        linear = all(marker.trajectory.linear for marker in model.markers)
        first = work.shared(fit_marker, alone, False) if linear else rough_marker_fit(alone, work.batch)
        return summarise([fit_joint(model, work.batch, first, self.nodes)], work.level)


class JmLinear(Jm):
    summary: ClassVar[str] = "the Gaussian joint likelihood of a linearised marker (Lindstrom-Bates or PQL)"
    caution: ClassVar[str | None] = "Linearising can bias estimates and shorten intervals; `jm` is exact."

    dispersion: Dispersion = "estimated"

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        return super().parameters(self._working(model))

    def cost(self, model: JointModel) -> float:
        return 2 * super().cost(self._working(model))

    def fit(self, model: JointModel, work: Work) -> Estimates:
        (marker,) = model.markers
        if closed_form(marker):
            return super().fit(model, work)
        first, anchors = work.shared(
            fit_linearised, replace(model, events=()), self.dispersion == "estimated", False
        )
        fit = fit_joint(self._working(model), working_batch(marker, work.batch, anchors), first, self.nodes)
        if not isinstance(marker.family, Gaussian):
            fit.loglik[:] = np.nan
        return summarise([fit], work.level)

    def _working(self, model: JointModel) -> JointModel:
        markers = {m.name: working_marker(m, self.dispersion == "estimated") for m in model.markers}
        events = tuple(
            replace(
                event,
                features={term: feature(term, markers[term.marker].trajectory) for term in event.features},
            )
            for event in model.events
        )
        return replace(model, markers=tuple(markers.values()), events=events)


def fit_joint(model: JointModel, batch: Batch, first: Fit, nodes: int | None) -> Fit:
    """Start from `first`, a fit of the markers alone, and the two-stage fit of each event."""
    values = first.values(batch)
    seconds = [regress(*following(event, batch, values)) for event in model.events]
    fit = maximum_likelihood(model, batch, joint_theta(first, seconds), first.u, nodes)
    for earlier in (*seconds, first):
        fit = inheriting(fit, earlier)
    return screened(fit, batch)
