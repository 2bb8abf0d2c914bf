"""`cox_robust` and `cox_stratified`: Cox regression that allows for clusters without modelling them."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from jmsim.errors import InputError
from jmsim.fitting.model_fit import assemble
from jmsim.fitting.regression import regress
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.methods.method import Work
from jmsim.methods.two_stage.measured import Cox
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.matrices import product
from jmsim.spec.model.model import Model


class CoxRobust(Cox):
    summary: ClassVar[str] = "Cox regression with cluster-robust standard errors"
    caution: ClassVar[str | None] = "Its coefficients are population averages, nearer zero than those within a cluster."
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    ties: Literal["efron", "breslow"] = "efron"  # Its residuals are those of a partial likelihood.

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if not all(event.terms.time_constant for event in model.events):
            raise InputError("takes no terms that change in time; remove them")
        return super().parameters(model)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        batch, efron, cluster = work.batch, self.ties == "efron", model.clusters(work.batch)
        fits = [regress(event, batch, efron) for event in model.events]
        residuals = np.vstack(
            [PartialLikelihood(f.model.events[0], batch, efron).residuals(f.usable_theta) for f in fits]
        )
        owner = (cluster + np.arange(batch.datasets)[:, None] * (cluster.max() + 1)).ravel()
        sums = np.array([np.bincount(owner, row) for row in residuals]).reshape(len(residuals), batch.datasets, -1)
        fit = assemble(model, fits)
        covariance = product(product(fit.covariance, np.einsum("idc,jdc->ijd", sums, sums)), fit.covariance)
        return summarise([replace(fit, covariance=covariance)], work.level)


class CoxStratified(Cox):
    summary: ClassVar[str] = "Cox regression with a baseline for each cluster"
    predicts: ClassVar[bool] = False
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    def adapt(self, spec: Model) -> Model:
        if any(event.strata for event in spec.events.values()):
            raise InputError("makes the clusters its strata; remove `strata`")
        plain = super().adapt(spec)
        return plain.model_copy(
            update={"events": {n: e.model_copy(update={"strata": e.cluster}) for n, e in plain.events.items()}}
        )

    def fit(self, model: JointModel, work: Work) -> Estimates:
        return replace(super().fit(model, work), baselines={}, state=None)
