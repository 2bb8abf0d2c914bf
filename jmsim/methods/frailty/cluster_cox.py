"""`cox_robust` and `cox_stratified`: Cox regression that allows for clusters without modelling them.

`cox_robust` maximises the partial likelihood as if a cluster's members were independent, with sandwich errors.
`cox_stratified` gives each cluster a baseline, so that subjects are compared only within their cluster.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.model_fit import assemble
from jmsim.fitting.regression import regress
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind
from jmsim.methods.memory import Need
from jmsim.methods.method import Work
from jmsim.methods.two_stage.measured import Cox
from jmsim.model.joint import JointModel
from jmsim.numerics.matrices import product
from jmsim.spec.model.model import Model


class CoxRobust(Cox):
    summary: ClassVar[str] = "Cox regression with cluster-robust standard errors"
    caution: ClassVar[str | None] = "Its coefficients are population averages, nearer zero than those within a cluster."
    kinds: ClassVar[tuple[str, ...]] = ("clustered",)

    ties: Literal["efron", "breslow"] = "efron"  # Its residuals are those of a partial likelihood.

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """Terms that change smoothly cut each subject's follow-up at every event."""
        pairs = sum(int(batch.events[e.name].counts().sum()) for e in model.events if not e.terms.stepwise) * batch.size
        episodes = Need(6 * (model.size + 3) * pairs, "use steps in time, such as I(t > 2)")
        return [*super().memory(model, batch), episodes]

    @property
    def robust_errors(self) -> bool:
        return True

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        """It takes a cluster's members to be independent, which its standard errors do not."""
        return "working"

    def model_to_refit(self, saved: Model, covariates: Collection[str]) -> Model | None:
        """The saved model may lack `cluster`. That is then the one column which was read and is in no formula."""
        candidates = {saved.cluster} if saved.cluster else set(covariates) - saved.covariates
        if len(candidates) != 1:
            return None
        update = {"cluster": candidates.pop()}
        return saved.model_copy(update={"events": {n: e.model_copy(update=update) for n, e in saved.events.items()}})

    def fit(self, model: JointModel, work: Work) -> Estimates:
        """The covariance is V (sum of U U') V, with U the sum of a cluster's score residuals (Lin and Wei 1989)."""
        batch, efron, cluster = work.batch, self.ties == "efron", model.clusters(work.batch)
        owner = (cluster + np.arange(batch.datasets)[:, None] * (cluster.max() + 1)).ravel()
        fits, by_cluster = [regress(event, batch, efron) for event in model.events], []
        for event, part in zip(model.events, fits, strict=True):
            partial = PartialLikelihood(event, batch, efron, cut_at_events=True)
            owners, clusters = owner[partial.episodes.subject], batch.datasets * (cluster.max() + 1)
            by_cluster += [np.bincount(owners, row, clusters) for row in partial.residuals(part.usable_theta)]
        sums = np.reshape(by_cluster, (len(by_cluster), batch.datasets, -1))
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

    def model_to_refit(self, saved: Model, covariates: Collection[str]) -> Model | None:
        """The saved model has the clusters as its strata."""
        events = {
            name: event.model_copy(update={"cluster": event.cluster or event.strata, "strata": None})
            for name, event in saved.events.items()
        }
        return saved.model_copy(update={"events": events})

    def fit(self, model: JointModel, work: Work) -> Estimates:
        return replace(super().fit(model, work), baselines={}, state=None)
