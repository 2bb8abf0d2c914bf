"""`km`: Kaplan-Meier survival at chosen times, with Greenwood's standard errors.

With d events among Y subjects at risk at each event time s (Kaplan and Meier 1958; Greenwood 1926),

    S(t) = product over s <= t of (1 - d / Y),        Var S(t) = S(t)^2 sum over s <= t of d / (Y (Y - d)).

Intervals are on the log(-log) scale. With competing events 1 - S overstates an event's risk, so the method gives each
event's cumulative incidence instead; see aalen_johansen.py.
"""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import with_intervals
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.methods.method import Method, Work, events_only, method_for_events, require
from jmsim.methods.survival.aalen_johansen import cumulative_incidence
from jmsim.model.columns.column import levels_of
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role, Scale
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.spec.fields import Positive, Text, one_or_many
from jmsim.spec.model.model import Model

_ROUND_OFF = 1e-10


class KaplanMeier(Method):
    summary: ClassVar[str] = "Kaplan-Meier survival at chosen times, or Aalen-Johansen incidence if events compete"
    version: ClassVar[int] = 2
    predicts: ClassVar[bool] = False
    kinds: ClassVar[tuple[str, ...]] = ("joint", "clustered")
    uses_event_model: ClassVar[bool] = False
    boundary_meaning: ClassVar[str | None] = (
        "at some time survival is 0 or 1, or nobody is left at risk, so it has no standard error"
    )

    times: Annotated[tuple[Positive, ...], BeforeValidator(one_or_many), Field(max_length=100)] = ()
    by: Text | None = None
    _groups: tuple[str, ...] = PrivateAttr(("",))
    _one_follow_up: bool = PrivateAttr(True)  # Two outcomes of twins have one each, and do not compete.

    @property
    def grouping_covariate(self) -> str | None:
        return self.by

    def adapt(self, spec: Model) -> Model:
        return events_only(spec)

    def settle(self, sample: Batch) -> Self:
        """By default the times are the quartiles of follow-up, to two figures."""
        quartiles = np.quantile(sample.end[sample.present], [0.25, 0.5, 0.75]) if sample.events else np.zeros(0)
        settled = self.model_copy(
            update={"times": tuple(sorted(set(self.times) or {float(f"{t:.2g}") for t in quartiles}))}
        )
        settled._one_follow_up = all(np.array_equal(event.stop, sample.end) for event in sample.events.values())
        if self.by:
            with under("by"):
                settled._groups = tuple(f", {self.by}[{level.name}]" for level in levels_of(self.by, sample.known))
            if not sample.known[self.by] and not np.isin(sample.covariates[self.by], (0, 1)).all():
                raise InputError(f"'{self.by}' is a number; group by a factor or a 0/1 covariate", ("by",))
        return settled

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model, markers=False)
        if recurrent := [event.name for event in model.events if event.recurrent]:
            raise InputError(f"'{recurrent[0]}' recurs, so it has no survival curve; use {method_for_events(model)}")
        curve = "incidence" if self._competing(model) else "survival"
        return tuple(
            Parameter(f"{e.name}.{curve}({t:g}{group})", Role.SURVIVAL, e.name, scale=Scale.LOG_LOG, null_value=None)
            for e in model.events
            for group in self._groups
            for t in self.times
        )

    def cost(self, model: JointModel) -> float:
        return 3e-7

    def fit(self, model: JointModel, work: Work) -> Estimates:
        batch = work.batch
        group = (batch.covariates[self.by] if self.by else np.zeros(len(batch.end))).astype(np.intp)
        if self._competing(model):
            estimate, se = self._incidences(batch, [event.name for event in model.events], group)
        else:
            estimate, se = np.concatenate([self._curve(batch, event.name, group) for event in model.events], axis=1)
        status = np.where(np.isnan(se).any(axis=0), "boundary", "ok").astype(object)
        return with_intervals(
            self.parameters(model), estimate, se, status, np.full(batch.datasets, np.nan), {}, work.level
        )

    def _competing(self, model: JointModel) -> bool:
        return len(model.events) > 1 and self._one_follow_up

    def _followed(self, batch: Batch, name: str, group: Index) -> Mask:
        """(group, time, dataset) whether anyone was followed for so long."""
        longest = np.zeros((len(self._groups), batch.datasets))
        np.maximum.at(longest, (group, np.arange(len(group)) // batch.size), batch.events[name].stop)
        return np.array(self.times)[:, None] <= longest[:, None]

    def _incidences(self, batch: Batch, causes: list[str], group: Index) -> Array:
        """Cumulative incidence and its standard error, each (cause and group and time, dataset)."""
        incidence, se, survival = cumulative_incidence(batch, causes, group, len(self._groups), self.times)
        known = self._followed(batch, causes[0], group) | (survival < _ROUND_OFF)
        inside = (incidence > 0) & (incidence < 1 - _ROUND_OFF) & (se > _ROUND_OFF)
        both = np.where(np.broadcast_arrays(known, known & inside), [incidence.clip(max=1), se], np.nan)
        return both.reshape(2, -1, batch.datasets)

    def _curve(self, batch: Batch, name: str, group: Index) -> Array:
        """Survival and its standard error, each (group and time, dataset); NaN past a group's follow-up."""
        risk, groups = RiskSets.of(batch, batch.events[name], group), len(self._groups)
        deaths, at_risk = risk.tied, risk.sums(np.ones(len(group)))[risk.ties]
        # Each drop counts from the first chosen time that is not before it.
        place = (risk.stratum[risk.ties], np.searchsorted(self.times, risk.time[risk.ties]), risk.dataset[risk.ties])
        sums = np.zeros((2, groups, len(self.times) + 1, batch.datasets))
        np.add.at(sums[0], place, np.log1p(-deaths / at_risk))
        np.add.at(sums[1], place, deaths / (at_risk * (at_risk - deaths)))
        log_survival, variance = sums.cumsum(axis=2)[:, :, :-1]
        known = self._followed(batch, name, group) | np.isinf(log_survival)
        survival = np.where(known, np.exp(log_survival), np.nan)
        return np.array([survival, np.where(variance > 0, survival * np.sqrt(variance), np.nan)]).reshape(
            2, -1, batch.datasets
        )
