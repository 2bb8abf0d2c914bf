"""`mixed`: the marker model alone."""

from dataclasses import replace
from typing import ClassVar

from jmsim.methods.estimates import Estimates
from jmsim.methods.fitted import summarise
from jmsim.methods.linearised import fit_linearised, working_marker
from jmsim.methods.marker_fit import (
    check_marker_fit,
    closed_form,
    fit_exact,
    fit_marker,
    marker_cost,
    screened,
)
from jmsim.methods.method import Dispersion, Method, Nodes, Work, require
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter
from jmsim.spec.fields import Flag


class Mixed(Method):
    summary: ClassVar[str] = "the mixed model alone, ignoring the event"

    reml: Flag = False
    linearise: Flag = False
    dispersion: Dispersion = "estimated"
    nodes: Nodes = None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, events=False)
        (marker,), alone = model.markers, replace(model, events=())
        check_marker_fit(alone, self.reml, exact=not (self.linearise or closed_form(marker)))
        if self.linearise:
            return replace(alone, markers=(working_marker(marker, self.dispersion == "estimated"),)).reported
        return alone.reported

    def cost(self, model: JointModel) -> float:
        return marker_cost(model) * (1 if self.linearise or model.markers[0].trajectory.linear else 20)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        alone = replace(model, events=())
        if closed_form(model.markers[0]):
            fit = work.shared(fit_marker, alone, self.reml)
        elif self.linearise:
            fit = work.shared(fit_linearised, alone, self.dispersion == "estimated", self.reml)[0]
        else:
            fit = fit_exact(alone, work.batch, nodes=self.nodes)
        return summarise([screened(fit, work.batch)], work.level)
