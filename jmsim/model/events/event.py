"""An event's part of the likelihood: a baseline, terms, and perhaps a frailty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, Covariates, FollowUp, Measurements
from jmsim.errors import InputError, suggest, under
from jmsim.model.columns.centring import Margin, centred, interaction_with_time, margins
from jmsim.model.columns.column import INTERCEPT, Column, Scope, levels_of
from jmsim.model.columns.design_matrix import columns, event_columns
from jmsim.model.events.baselines import baseline
from jmsim.model.events.baselines.base import Baseline, Own
from jmsim.model.events.baselines.unspecified import DRAW, Steps, Unspecified
from jmsim.model.events.interval_censoring import log_chance
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Conditional, Effect, Input, Parameter, Values, over_visits
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import Expansion, PointSums, combine
from jmsim.numerics.autodiff.jet import Quantity, apply
from jmsim.numerics.quadrature.time_rules import pieces, time_rule
from jmsim.spec.model.event import Event

INSTANT = 1e-100  # of a subject's follow-up: a time at risk that adds nothing, yet has a logarithm


@dataclass(frozen=True)
class EventModel:
    """Its inputs are its terms' coefficients, then the baseline's parameters for each stratum in turn."""

    name: str
    baseline: Baseline
    terms: Terms
    strata: tuple[Column, ...] = ()
    frailty: tuple[Column, ...] = ()  # columns with a random coefficient of mean zero
    recurrent: bool = False
    from_entry: bool = False  # whether its clock is read from entry, in place of conditioning on survival to it
    origin: float = 0.0  # the time from which its clock runs; `t` in its terms still counts from zero

    @classmethod
    def build(
        cls, name: str, spec: Event, markers: Mapping[str, MarkerModel], frailties: Sequence[Effect], scope: Scope
    ) -> Self:
        base = baseline(spec, scope.knots.get(name, ()))
        if spec.recurrent and base.form != "ph":
            raise InputError("an accelerated clock ends at its event, so cannot recur; use `form: ph`", ("form",))
        if spec.origin and spec.recurrent:
            raise InputError("a recurrent event starts at zero; remove it", ("origin",))
        origin = 0.0 if isinstance(base, Unspecified) else spec.origin
        with under("terms"):
            written = (Column(INTERCEPT),) * base.intercept + event_columns(spec, scope)
        with under("reference"):
            reference = _reference(spec, written, [*scope.known, *(f"value({marker})" for marker in markers)])
        with under("terms"):
            terms = Terms.of(centred(written, scope.centres, True, reference, spec.absorbed), markers, frailties)
        with under("strata"):
            strata = levels_of(spec.strata, scope.known) if spec.strata else ()
        return cls(name, base, terms, strata, frailty_columns(spec, scope), spec.recurrent, spec.recurrent, origin)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        coefficients = [Parameter(f"{self.name}.coef.{column.name}") for column in self.terms.columns]
        own = [replace(p, name=f"{key}.{p.name}") for key in self.baselines for p in self.baseline.parameters]
        return tuple(Input(parameter) for parameter in (*coefficients, *own))

    @property
    def baselines(self) -> list[str]:
        """A name for the baseline of each stratum."""
        return [f"{self.name}.{stratum.name}" for stratum in self.strata] or [self.name]

    @property
    def stratified_by(self) -> frozenset[str]:
        """The covariate of its strata, if it has any."""
        return frozenset(name for stratum in self.strata[:1] for name in stratum.time_constant[0].expression.names)

    @property
    def levels(self) -> list[str]:
        """The parameters that take up a constant added to its terms. An unspecified baseline has none."""
        own = [f"{key}.{parameter.name}" for key in self.baselines for parameter in self.baseline.levels]
        return [f"{self.name}.coef.{INTERCEPT}"] if self.baseline.intercept else own

    @property
    def margins(self) -> list[Margin]:
        return list(margins(f"{self.name}.coef.", self.terms.columns, self.levels))

    def baseline_shift(self, estimates: Mapping[str, float]) -> float:
        """The log of the baseline hazard that is reported, less that at the centres of the terms."""
        constants = margins(f"{self.name}.coef.", self.terms.columns, [INTERCEPT])
        return sum(multiple * estimates[name] for target, name, multiple in constants if target == INTERCEPT)

    @property
    def frailties(self) -> tuple[Effect, ...]:
        return tuple(Effect(self.name, column.name) for column in self.frailty)

    @property
    def bare(self) -> tuple[Effect, ...]:
        return (*self.frailties, *self.terms.effects)

    @property
    def time_constant(self) -> bool:
        return self.terms.time_constant and not any(column.varying for column in self.frailty)

    @property
    def closed(self) -> bool:
        """Whether the clock needs no quadrature."""
        return self.time_constant and self.baseline.closed and not self.recurrent

    @property
    def timed(self) -> bool:
        """Whether the size of its rule in time matters."""
        return not (self.time_constant or self.baseline.few) if isinstance(self.baseline, Steps) else not self.closed

    def stratum(self, batch: Batch) -> Index:
        """(subject,) each one's place among the strata."""
        codes = self.strata[0].time_constant[0].expression.evaluate(batch.covariates) if self.strata else 0
        return np.zeros(batch.datasets * batch.size, np.intp) + np.asarray(codes, np.intp)

    def follow_up(self, batch: Batch) -> FollowUp:
        """In time since the origin."""
        own = batch.events[self.name]
        return replace(own, time=np.maximum(own.time - self.origin, INSTANT * own.time)) if self.origin else own

    def own(self, values: Values, covariates: Covariates) -> Own:
        """The baseline's parameters for each subject."""
        own, count = values[self.name][len(self.terms.columns) :], len(self.baseline.parameters)
        if not self.strata:
            return own
        members = [stratum.weight(covariates) for stratum in self.strata]
        return [sum(x * member for x, member in zip(own[j::count], members, strict=True)) for j in range(count)]

    def predictor(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        """eta at times since the origin, with the sign that makes it the log of the clock's relative speed."""
        now = t + self.origin if self.origin else t
        fixed, random = self.terms.each(now, covariates), Terms(self.frailty, {}).each(now, covariates)({})

        def evaluate(values: Values) -> Expansion:
            coefficients = [*values[self.name][: len(self.terms.columns)], *(values[e.name][0] for e in self.frailties)]
            return combine([*fixed(values), *random], [c if self.baseline.sign > 0 else -c for c in coefficients])

        return evaluate

    def log_hazard(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        """Of the clock, at times (point, 1, subject)."""
        predictor, rate = self.predictor(t, covariates), self.baseline.log_rate(t)
        return lambda values: predictor(values) + rate(self.own(values, covariates))

    def steady_clock(self, t: Array, covariates: Covariates) -> Callable[[Values], tuple[Quantity, Quantity]]:
        """The logs of the clock and of its speed, had the terms always been as they are at these times."""
        predictor, rate = self.predictor(t, covariates), self.baseline.log_rate(t)

        def logs(values: Values) -> tuple[Quantity, Quantity]:
            own, eta = self.own(values, covariates), predictor(values).evaluate()
            return self.baseline.log_cumulative_hazard(own, t) + eta, rate(own).evaluate() + eta

        return logs

    def edges(self, covariates: Covariates, subjects: int) -> Array | None:
        """(break, subject) times at which the clock's speed jumps or bends, if there are any."""
        breaks = [np.array([t]) for t in self.baseline.breaks]
        of_terms = self.terms.breaks(covariates) + Terms(self.frailty, {}).breaks(covariates)
        breaks += [t - self.origin for t in of_terms]
        distinct = {(edge.shape, edge.tobytes()): edge for edge in breaks if edge.max() > 0}
        return np.array([np.broadcast_to(edge, subjects) for edge in distinct.values()]) if distinct else None

    def rule(self, batch: Batch, near: Values, points: int) -> tuple[Array, Array]:
        """Times and weights (point, 1, subject) that sum the clock's speed over follow-up; the last is its end."""
        if isinstance(self.baseline, Steps):
            return self.baseline.rule(self.cuts(batch), self.stratum(batch), points, batch.covariates.get(DRAW))
        end, order = self.follow_up(batch).time, self.baseline.order(self.own(near, batch.covariates))
        return time_rule(self._start(batch), end, points, order, self.edges(batch.covariates, len(end)))

    def cuts(self, batch: Batch) -> Array:
        """(cut, subject) the ends of the pieces of follow-up in which the terms are smooth."""
        end = self.follow_up(batch).time
        return np.array(np.broadcast_arrays(*pieces(self._start(batch), end, self.edges(batch.covariates, len(end)))))

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        follow_up, covariates, base = self.follow_up(batch), batch.covariates, self.baseline
        end, observed = follow_up.time, follow_up.observed.astype(float)
        if follow_up.left is not None:
            return self._bind_grouped(batch, near, points)
        if self.closed:
            logs = self.steady_clock(end, covariates)

            def closed(values: Values) -> Quantity:
                log_cumulative_hazard, log_hazard = logs(values)
                return log_hazard * observed + base.ending(
                    self.own(values, covariates), np.exp(log_cumulative_hazard), observed
                )

            return closed
        t, weights = self._short_rule(batch, near, points)
        log_hazard = self.log_hazard(t, covariates)

        def integrated(values: Values) -> Quantity:
            sums = PointSums(log_hazard(values))
            ending = base.ending(self.own(values, covariates), sums.exponential(weights), observed)
            return sums.finish(sums.linear(observed[None, None], slice(-1, None)) + ending)

        if follow_up.recurrences is None:
            return integrated
        recurrences = self._recurrences(follow_up.recurrences, end, covariates)
        return lambda values: integrated(values) + recurrences(values)

    def survival_until(self, batch: Batch, time: Array) -> Batch:
        """The data as if everybody had been censored at these times."""
        time = np.maximum(time, INSTANT * batch.events[self.name].time)
        return replace(batch, events={self.name: FollowUp(time, np.zeros(len(time), bool))})

    def interval_hazards(
        self, batch: Batch, near: Values, points: int
    ) -> Callable[[Values], tuple[Quantity, Quantity]]:
        """For grouped times, the cumulative hazards up to each subject's last interval and over it."""
        own = batch.events[self.name]
        assert own.left is not None
        before = self.bind(self.survival_until(batch, own.left), near, points)
        if self.closed or self.origin or self.baseline.form != "ph":  # These are integrated from the start only.
            whole = self.bind(self.survival_until(batch, own.time), near, points)
            return lambda values: (-(earlier := before(values)), earlier - whole(values))
        last = replace(self.survival_until(batch, own.time), entry=own.left)
        within = replace(self, from_entry=True).bind(last, near, points)
        return lambda values: (-before(values), -within(values))

    def _bind_grouped(self, batch: Batch, near: Values, points: int) -> Conditional:
        """-H + log(1 - exp(-x)) for the event. A competing event leaves a subject exposed to half of x."""
        hazards, observed = self.interval_hazards(batch, near, points), batch.events[self.name].observed.astype(float)

        def loglik(values: Values) -> Quantity:
            before, within = hazards(values)
            log_x = np.log(within * observed + (1 - observed))
            return apply(log_chance, log_x) * observed + within * ((observed - 1) / 2) - before

        return loglik

    def constant(self, batch: Batch) -> Array:
        return np.zeros(1)

    def _short_rule(self, batch: Batch, near: Values, points: int) -> tuple[Array, Array]:
        """Steady terms are the same at every jump, so one point does for all."""
        if not (isinstance(self.baseline, Steps) and self.time_constant):
            return self.rule(batch, near, points)
        end = self.follow_up(batch).time
        total = self.baseline.total(self._start(batch), end, self.stratum(batch), batch.covariates.get(DRAW))
        return np.array([end, end])[:, None], np.array([total, 0 * total])[:, None]

    def _start(self, batch: Batch) -> Array | float:
        return batch.entry if self.from_entry and batch.entry is not None else 0.0

    def _recurrences(self, data: Measurements, end: Array, covariates: Covariates) -> Conditional:
        """The sum of the log hazards at a subject's recurrences."""
        spread = {name: data.broadcast(values) for name, values in covariates.items()}
        log_hazard = self.log_hazard(np.where(data.seen, data.t, data.broadcast(end))[:, None], spread)

        def total(values: Values) -> Quantity:
            sums = PointSums(log_hazard(values))
            return sums.finish(sums.linear(data.seen[:, None].astype(float)))

        return over_visits(data, total)


def _reference(spec: Event, written: Sequence[Column], others: Sequence[str]) -> dict[str, float]:
    """It may name `others` too, since a method's own model may drop a term and keep the rest of the event."""
    names = [column.name for column in written if column.label]
    others = [*others, *(timed[1] for timed in map(interaction_with_time, written) if timed)]
    for name in spec.reference or ():
        if name not in names and name not in others:
            raise InputError(f"'{name}' is not a numeric term by itself; {suggest(name, names)}")
    return dict(spec.reference or {})


def frailty_columns(spec: Event, scope: Scope) -> tuple[Column, ...]:
    with under("random"):
        return () if spec.random is None else columns(spec.random, scope)
