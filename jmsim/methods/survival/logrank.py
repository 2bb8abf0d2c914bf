"""`logrank`: the log-rank test of two groups, as Peto's estimate of their log hazard ratio.

At each event time, in each stratum, d of the Y subjects at risk have the event, and a share p of those at risk are in
the second group. With O the events in that group (Mantel 1966; Peto and Peto 1972),

    E = sum of d p,        V = sum of d p (1 - p) (Y - d) / (Y - 1).

The estimate is (O - E) / V and its SE is 1 / sqrt(V), so their ratio is the log-rank statistic, (O - E) / sqrt(V).
"""

from typing import ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from jmsim.data.batch import Batch
from jmsim.errors import InputError, suggest
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import with_intervals
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.methods.method import Method, Work, method_for_events, require
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, coefficient
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import Text


class LogRank(Method):
    summary: ClassVar[str] = "the log-rank test, with Peto's estimate of the log hazard ratio"
    predicts: ClassVar[bool] = False
    caution: ClassVar[str | None] = (
        "The log-rank test compares the groups as they are, so it includes any effect through a marker."
    )

    by: Text | None = None
    _column: str = PrivateAttr("")

    @property
    def grouping_covariate(self) -> str | None:
        return self.by

    def settle(self, sample: Batch) -> Self:
        """By default the groups are those of the only covariate that has two."""
        binary = [name for name in sample.covariates if _has_two_groups(sample, name)]
        if self.by is None and len(binary) != 1:
            remedy = f"use one of {', '.join(binary)}" if binary else "the data have none"
            raise InputError(f"is missing; name the covariate whose two groups to compare: {remedy}", ("by",))
        by = self.by or binary[0]
        if by not in binary:
            problem = f"'{by}' is not a 0/1 covariate or a factor of two levels that never changes"
            raise InputError(f"{problem}; {suggest(by, binary)}", ("by",))
        settled = self.model_copy(update={"by": by})
        settled._column = f"{by}[{sample.levels[by][1]}]" if by in sample.levels else by
        return settled

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False)
        if recurrent := [event.name for event in model.events if event.recurrent]:
            problem = f"'{recurrent[0]}' recurs, and the test is for first events"
            raise InputError(f"{problem}; use {method_for_events(model)}")
        return tuple(coefficient(event.name, self._column) for event in model.events)

    @property
    def compared_groups(self) -> str | None:
        return self.by

    def incomparable(self, model: JointModel) -> set[str]:
        return {parameter.name for parameter in self.parameters(model)}

    def cost(self, model: JointModel) -> float:
        return 3e-7

    def fit(self, model: JointModel, work: Work) -> Estimates:
        parts = [self._score(work.batch, event) for event in model.events]
        excess, variance, events = np.stack(parts, axis=1)
        status = np.select(
            [(events == 0).any(axis=0), (variance == 0).any(axis=0)], ["no_events", "unidentified"], "ok"
        ).astype(object)
        estimate, se, loglik = excess / variance, variance**-0.5, np.full(len(status), np.nan)
        return with_intervals(self.parameters(model), estimate, se, status, loglik, {}, work.level)

    def _score(self, batch: Batch, event: EventModel) -> Array:
        """O - E, V and the number of events, as (3, dataset)."""
        group = batch.covariates[str(self.by)]
        risk = RiskSets.of(batch, batch.events[event.name], event.stratum(batch))
        at_risk, second = risk.sums(np.stack([np.ones(len(group)), group]))
        share, tied = second / at_risk, np.repeat(risk.tied, risk.tied)
        variance = share * (1 - share) * (at_risk - tied) / np.maximum(at_risk - 1, 1)
        terms = group[risk.subject] - share, variance, np.ones(len(share))
        return np.array([np.bincount(risk.dataset, term, batch.datasets) for term in terms])


def _has_two_groups(sample: Batch, name: str) -> bool:
    values = sample.covariates[name]
    return values.ndim == 1 and len(sample.levels.get(name, "01")) == 2 and bool(np.isin(values, (0, 1)).all())
