"""An event's part of the likelihood: a baseline, terms, and perhaps a frailty.

For a subject at risk over (start, stop], with hazard h and events at the times T_k,

    log f(events | b) = sum of log h(T_k) - integral of h(t) dt over (start, stop].

baselines/base.py has the form that this takes under accelerated failure time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.data.covariates import Covariates
from jmsim.errors import InputError, suggest, under
from jmsim.model.columns.centring import Margin, centred, interaction_with_time, margins
from jmsim.model.columns.column import INTERCEPT, Column, Scope, level_positions, levels_of
from jmsim.model.columns.design_matrix import columns, event_columns
from jmsim.model.component import Conditional, Effect, Input, Values, over_visits
from jmsim.model.events.baselines import baseline
from jmsim.model.events.baselines.base import Baseline, BaselineValues
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.interval_censoring import log_chance
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Role, coefficient
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import Expansion, PointSums, combine
from jmsim.numerics.autodiff.jet import Quantity, apply
from jmsim.numerics.quadrature.time_rules import pieces, time_rule
from jmsim.spec.model.event import Event


@dataclass(frozen=True)
class EventModel:
    """Its inputs are its terms' coefficients, then the baseline's parameters for each stratum in turn."""

    name: str
    baseline: Baseline
    terms: Terms
    strata: tuple[Column, ...] = ()
    frailty: tuple[Column, ...] = ()  # columns with a random coefficient of mean zero
    recurrent: bool = False
    origin: float = 0.0  # the time from which its baseline counts; `t` in its terms still counts from zero

    @classmethod
    def build(
        cls, name: str, spec: Event, markers: Mapping[str, MarkerModel], frailties: Sequence[Effect], scope: Scope
    ) -> Self:
        base = baseline(spec, scope.knots.get(name, ()))
        if spec.recurrent and base.form != "ph":
            raise InputError("an accelerated failure time model has no recurrences; use `form: ph`", ("form",))
        if spec.origin and spec.recurrent:
            raise InputError("a recurrent event starts at zero; remove it", ("origin",))
        origin = 0.0 if base.unspecified else spec.origin
        with under("terms"):
            written = (Column(INTERCEPT),) * base.intercept + event_columns(spec, scope)
        with under("reference"):
            reference = _reference(spec, written, [*scope.known, *(f"value({marker})" for marker in markers)])
        with under("terms"):
            terms = Terms.of(centred(written, scope.centres, True, reference, spec.absorbed), markers, frailties)
        with under("strata"):
            strata = levels_of(spec.strata, scope.known) if spec.strata else ()
        return cls(name, base, terms, strata, frailty_columns(spec, scope), spec.recurrent, origin)

    # Its parameters and effects

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        coefficients = [coefficient(self.name, column.name) for column in self.terms.columns]
        of_baselines = [
            parameter.belonging_to(self.name, Role.BASELINE, prefix)
            for prefix in self.baselines
            for parameter in self.baseline.parameters
        ]
        return tuple(Input(parameter) for parameter in (*coefficients, *of_baselines))

    @property
    def baselines(self) -> list[str]:
        """A name for the baseline of each stratum."""
        return [f"{self.name}.{stratum.name}" for stratum in self.strata] or [self.name]

    @property
    def stratified_by(self) -> frozenset[str]:
        """The covariate of its strata, if it has any."""
        return self.strata[0].covariates if self.strata else frozenset()

    @property
    def levels(self) -> list[str]:
        """The parameters that take up a constant added to its terms. An unspecified baseline has none."""
        if self.baseline.intercept:
            return [coefficient(self.name, INTERCEPT).name]
        return [f"{prefix}.{parameter.name}" for prefix in self.baselines for parameter in self.baseline.levels]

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
    def direct_effects(self) -> tuple[Effect, ...]:
        return (*self.frailties, *self.terms.effects)

    def baseline_values(self, values: Values, covariates: Covariates) -> BaselineValues:
        """The baseline's parameters for each subject: those of their stratum."""
        count = len(self.baseline.parameters)
        inputs = values[self.name][len(self.inputs) - count * len(self.baselines) :]
        if not self.strata:
            return inputs
        members = [stratum.weight(covariates) for stratum in self.strata]
        return [sum(x * member for x, member in zip(inputs[j::count], members, strict=True)) for j in range(count)]

    def stratum(self, batch: Batch) -> Index:
        """(subject,) each one's place among the strata."""
        positions = level_positions(self.strata, batch.covariates) if self.strata else 0
        return np.zeros(batch.subjects, np.intp) + np.asarray(positions, np.intp)

    # Its hazard

    @property
    def time_constant(self) -> bool:
        """Whether the linear predictor is."""
        return self.terms.time_constant and not any(column.varying for column in self.frailty)

    @property
    def closed_form(self) -> bool:
        """Whether the cumulative hazard needs no quadrature."""
        return self.time_constant and self.baseline.closed_form and not self.recurrent

    @property
    def jumps(self) -> Steps | None:
        """The estimate that stands for an unspecified baseline, once there is one."""
        return self.baseline if isinstance(self.baseline, Steps) else None

    def linear_predictor(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        """eta at times (point, 1, subject) since the origin; -eta under accelerated failure time."""
        now = t + self.origin if self.origin else t
        fixed, random = self.terms.each(now, covariates), Terms(self.frailty, {}).each(now, covariates)({})

        def evaluate(values: Values) -> Expansion:
            coefficients = [*values[self.name][: len(self.terms.columns)], *(values[e.name][0] for e in self.frailties)]
            return combine([*fixed(values), *random], [c if self.baseline.sign > 0 else -c for c in coefficients])

        return evaluate

    def log_hazard(self, t: Array, covariates: Covariates) -> Callable[[Values], Expansion]:
        """log h0(t) + eta(t), at times (point, 1, subject) since the origin."""
        eta, log_baseline = self.linear_predictor(t, covariates), self.baseline.bind_log_hazard(t)
        return lambda values: eta(values) + log_baseline(self.baseline_values(values, covariates))

    def closed_form_hazards(self, t: Array, covariates: Covariates) -> Callable[[Values], tuple[Quantity, Quantity]]:
        """log H(t) and log h(t), had the terms always been as they are at these times."""
        linear_predictor, log_baseline = self.linear_predictor(t, covariates), self.baseline.bind_log_hazard(t)

        def logs(values: Values) -> tuple[Quantity, Quantity]:
            baseline, eta = self.baseline_values(values, covariates), linear_predictor(values).evaluate()
            return self.baseline.log_cumulative_hazard(baseline, t) + eta, log_baseline(baseline).evaluate() + eta

        return logs

    def breaks(self, covariates: Covariates, subjects: int) -> Array | None:
        """(break, subject) times since the origin at which the hazard or a derivative jumps, if there are any."""
        times = [np.array([t]) for t in self.baseline.breaks]
        of_terms = self.terms.breaks(covariates) + Terms(self.frailty, {}).breaks(covariates)
        times += [t - self.origin for t in of_terms]
        distinct = {(t.shape, t.tobytes()): t for t in times if t.max() > 0}
        return np.array([np.broadcast_to(t, subjects) for t in distinct.values()]) if distinct else None

    # Its follow-up

    def follow_up(self, batch: Batch) -> FollowUp:
        """In time since the origin. Recurrences select nobody, so their follow-up simply starts at entry."""
        follow_up = batch.observed_follow_up(self.name) if self.recurrent else batch.events[self.name]
        if not self.origin:
            return follow_up
        start = None if follow_up.start is None else np.maximum(follow_up.start - self.origin, 0.0)
        return replace(follow_up, start=start, stop=np.maximum(follow_up.stop - self.origin, 0.0))

    def survival_until(self, batch: Batch, time: Array, since: Array | None = None) -> Batch:
        """The data as if everybody had been censored at these times, and at risk no earlier than `since`."""
        start = batch.events[self.name].start if self.name in batch.events else None
        return replace(batch, events={self.name: FollowUp.censored(time).starting(start).starting(since)})

    @property
    def needs_time_rule(self) -> bool:
        """Whether the size of its quadrature rule in time matters."""
        return not (self.time_constant or self.jumps.few) if self.jumps else not self.closed_form

    def cuts(self, batch: Batch) -> Array:
        """(cut, subject) the ends of the pieces of follow-up within which the terms are smooth."""
        start, stop = _limits(self.follow_up(batch))
        return np.array(np.broadcast_arrays(*pieces(start, stop, self.breaks(batch.covariates, len(stop)))))

    def time_rule(self, batch: Batch, near: Values, points: int) -> tuple[Array, Array]:
        """Times and weights (point, 1, subject) that integrate over follow-up. The last time is its end."""
        start, stop = _limits(self.follow_up(batch))
        if not self.jumps:
            power = self.baseline.power_at_zero(self.baseline_values(near, batch.covariates))
            return time_rule(start, stop, points, power, self.breaks(batch.covariates, len(stop)))
        if not self.time_constant:
            return self.jumps.rule(self.cuts(batch), self.stratum(batch), points, batch.covariates)
        total = self.jumps.total(start, stop, self.stratum(batch), batch.covariates)  # One point does for all jumps.
        return np.array([stop, stop])[:, None], np.array([total, 0 * total])[:, None]

    # Its likelihood

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        follow_up = self.follow_up(batch)
        if follow_up.left is not None:
            return self._bind_grouped(batch, near, points)
        if not self._integrated_from_zero:
            return self._bind_quadrature(batch, near, points)
        stated = batch.events[self.name]
        if stated.start is not None:
            whole = self.bind(replace(batch, events={self.name: replace(stated, start=None)}), near, points)
            before = self.bind(replace(batch, events={self.name: FollowUp.censored(stated.start)}), near, points)
            return lambda values: whole(values) - before(values)
        if not (at_risk := follow_up.at_risk).all():
            moved = replace(stated, stop=self.origin + follow_up.evaluation_times)
            unmasked = self.bind(replace(batch, events={self.name: moved}), near, points)
            return lambda values: unmasked(values) * at_risk
        return self._bind_closed_form(batch) if self.closed_form else self._bind_quadrature(batch, near, points)

    def constant(self, batch: Batch) -> Array:
        return np.zeros(1)

    def interval_hazards(
        self, batch: Batch, near: Values, points: int
    ) -> Callable[[Values], tuple[Quantity, Quantity]]:
        """For grouped times, the cumulative hazards up to each subject's last interval and over it."""
        follow_up = batch.events[self.name]
        assert follow_up.left is not None
        before = self.bind(self.survival_until(batch, follow_up.left), near, points)
        if self._integrated_from_zero:
            whole = self.bind(self.survival_until(batch, follow_up.stop), near, points)
            return lambda values: (-(earlier := before(values)), earlier - whole(values))
        within = self.bind(self.survival_until(batch, follow_up.stop, since=follow_up.left), near, points)
        return lambda values: (-before(values), -within(values))

    @property
    def _integrated_from_zero(self) -> bool:
        """Whether the likelihood over (start, stop] is that over (0, stop] divided by survival to the start."""
        return self.closed_form or self.baseline.form != "ph"

    def _bind_closed_form(self, batch: Batch) -> Conditional:
        follow_up, covariates = self.follow_up(batch), batch.covariates
        logs, observed = self.closed_form_hazards(follow_up.stop, covariates), follow_up.observed.astype(float)

        def log_likelihood(values: Values) -> Quantity:
            (log_cumulative, log_hazard), baseline = logs(values), self.baseline_values(values, covariates)
            return log_hazard * observed + self.baseline.log_contribution(baseline, np.exp(log_cumulative), observed)

        return log_likelihood

    def _bind_quadrature(self, batch: Batch, near: Values, points: int) -> Conditional:
        follow_up, covariates = self.follow_up(batch), batch.covariates
        (t, weights), observed = self.time_rule(batch, near, points), follow_up.observed.astype(float)
        log_hazard = self.log_hazard(t, covariates)

        def log_likelihood(values: Values) -> Quantity:
            sums, baseline = PointSums(log_hazard(values)), self.baseline_values(values, covariates)
            contribution = self.baseline.log_contribution(baseline, sums.exponential(weights), observed)
            return sums.finish(sums.linear(observed[None, None], slice(-1, None)) + contribution)

        if follow_up.recurrences is None:
            return log_likelihood
        recurrences = self._bind_recurrences(follow_up.recurrences, follow_up.evaluation_times, covariates)
        return lambda values: log_likelihood(values) + recurrences(values)

    def _bind_recurrences(self, data: Measurements, stop: Array, covariates: Covariates) -> Conditional:
        """The sum of the log hazards at a subject's recurrences."""
        t = np.where(data.seen, data.t, data.broadcast(stop))[:, None]
        log_hazard = self.log_hazard(t, covariates.map(data.broadcast))

        def total(values: Values) -> Quantity:
            sums = PointSums(log_hazard(values))
            return sums.finish(sums.linear(data.seen[:, None].astype(float)))

        return over_visits(data, total)

    def _bind_grouped(self, batch: Batch, near: Values, points: int) -> Conditional:
        """-H + log(1 - exp(-x)), with H the cumulative hazard before the last interval and x that over it.

        A competing event in that interval leaves a subject exposed to half of x.
        """
        hazards, observed = self.interval_hazards(batch, near, points), batch.events[self.name].observed.astype(float)

        def log_likelihood(values: Values) -> Quantity:
            before, within = hazards(values)
            log_x = np.log(within * observed + (1 - observed))
            return apply(log_chance, log_x) * observed + within * ((observed - 1) / 2) - before

        return log_likelihood


def _limits(follow_up: FollowUp) -> tuple[Array | float, Array]:
    """Of the integral over follow-up. An empty interval at zero moves to a time where the terms are finite."""
    start, stop = 0.0 if follow_up.start is None else follow_up.start, follow_up.evaluation_times
    return start if stop is follow_up.stop else np.where(follow_up.stop > 0, start, stop), stop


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
