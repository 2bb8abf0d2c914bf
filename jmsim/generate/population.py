"""The population that a scenario describes, from which its replicates are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.generate import trial
from jmsim.generate.censoring import Random, censoring_times, solve_fraction, stop_at_share
from jmsim.generate.clustered import ClusteredCohort
from jmsim.generate.departures import Distortions
from jmsim.generate.design import plan
from jmsim.generate.outcomes import Cohort
from jmsim.generate.truth import true_theta
from jmsim.model.build import build_model
from jmsim.model.checks import check_model
from jmsim.model.columns.column import Knots
from jmsim.model.component import Values
from jmsim.model.joint import JointModel
from jmsim.model.knots import place_knots
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.registry import Registry
from jmsim.spec.design.censoring import Censoring, QuantileCensoring
from jmsim.spec.design.design import Design
from jmsim.spec.study.scenario import Scenario

VERSION = 1  # rises whenever the same scenario and seed would give other data

_SAMPLE = 500  # subjects drawn to check the scenario and find its time scale
_CENSUS = 50_000  # subjects drawn to settle the censoring: the share is then right to about 0.002
COHORTS: Registry[type[Cohort]] = Registry({"joint": Cohort, "clustered": ClusteredCohort})  # by kind of model


@dataclass(frozen=True)
class Population:
    model: JointModel
    knots: Knots
    theta: Array  # (parameter, 1)
    truth: dict[str, float]
    design: Design
    censoring: tuple[Censoring, ...]  # with any `fraction` solved
    distortions: Distortions
    typical: float = 1.0  # event time

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        design, root = scenario.design, "model" if scenario.generating == scenario.model else "generate"
        streams = _survey(design, _SAMPLE)
        with under(root), np.errstate(all="ignore"):
            planned = plan(design, scenario.generating.markers, streams)
            knots = place_knots(scenario.generating, planned, {})
            declared = build_model(scenario.generating, planned.known, knots)
            _check_drawable(declared)
            check_model(declared, planned)
        _check_sampler(declared, design)
        model = replace(declared, blocks=None)  # the truth may correlate what is fitted as independent
        if model.dependence:
            dependence, fixed = model.dependence.for_generating()
            model, scenario = replace(model, dependence=dependence), replace(scenario, truth=fixed | scenario.truth)
        wanted = trial.wanted_share(scenario)
        scenario = trial.with_rate(scenario, wanted[0], 1.0) if wanted else scenario
        theta, truth = true_theta(model, scenario, len(declared.loadings) > len(declared.effects))
        population = cls(model, knots, theta, truth, design, design.censoring, Distortions(scenario.departures))
        with np.errstate(all="ignore"):
            if wanted:
                with under(*scenario.truth_keys[f"{wanted[0]}.rate"]):
                    population = population._with_share(*wanted)
            population = population._calibrated()._with_spreads()
        population._check_finite()
        return population

    def draw(self, streams: Streams) -> tuple[Batch, Values]:
        """One data set for each run of the streams, and the true values behind each subject."""
        with np.errstate(all="ignore"):
            cohort = self._cohort(streams)
            times, end = self._follow(cohort, self.censoring)
            if self.design.analysis:
                limit = trial.until_analysis(self.design, times.min(axis=0), streams)
                end = np.minimum(end, np.maximum(limit, 0.0))  # Those yet to enrol are never at risk.
            share = next((m.fraction for m in self.censoring if isinstance(m, QuantileCensoring)), None)
            if len(times) and (share is not None or np.isinf(end).any()):
                # With no censoring at all, the very rare subject who never has an event stays until the last.
                end = np.minimum(end, stop_at_share(times.min(axis=0), share or 0.0, cohort.plan))
                end = np.where(
                    np.isinf(end), self.typical + (0 if cohort.plan.entry is None else cohort.plan.entry), end
                )
            batch = cohort.observe(times, end)
            return trial.as_analysed(batch, limit) if self.design.analysis else batch, cohort.values

    def sample(self) -> Batch:
        """A data set that belongs to no replicate, for checking models against."""
        return self.draw(_survey(self.design, _SAMPLE))[0]

    def _cohort(self, streams: Streams, measured: bool = True) -> Cohort:
        planned = plan(self.design, self.model.marker_names if measured else (), streams)
        return COHORTS[self.model.kind](self.model, self.theta, planned, streams, self.distortions)

    def _follow(self, cohort: Cohort, censoring: Sequence[Censoring]) -> tuple[Array, Array]:
        with under("design", "censoring"):
            end = censoring_times(censoring, cohort.plan, cohort.streams)
        end = np.minimum(end, trial.until_date(self.design, cohort.streams))
        return cohort.event_times(np.full(len(end), self.typical), end, self.design.sampler), end

    def _with_share(self, event: str, share: float) -> Self:
        """With the baseline rate at which this share of subjects is seen to have the event."""
        name, census = f"{event}.rate", self._cohort(_survey(self.design, _CENSUS), measured=False)
        chosen = (np.array(self.model.labels) == name)[:, None]
        row = [other.name for other in self.model.events if not other.recurrent].index(event)

        def share_at(log_rate: float) -> float:
            cohort = replace(census, theta=np.where(chosen, log_rate, self.theta))
            times = self._follow(cohort, self.censoring)[0]
            return float(np.mean(np.isfinite(times[row]) & (times[row] == times.min(axis=0))))

        rate = trial.solve_rate(share_at, share)
        return replace(self, theta=np.where(chosen, np.log(rate), self.theta), truth=self.truth | {name: rate})

    def _with_spreads(self) -> Self:
        if not (markers := [m for m in self.model.markers if self.distortions.of(m.name).spread]):
            return self
        visits = max(self.design.visit_count(name) for name in self.model.marker_names)
        census = self._cohort(_survey(self.design, min(_CENSUS, 20 * _CENSUS // visits)))
        return replace(self, distortions=self.distortions.scaled({m.name: census.visits(m) for m in markers}))

    def _calibrated(self) -> Self:
        """With its time scale found and its censoring solved."""
        times, end = self._follow(self._cohort(_survey(self.design, _SAMPLE)), self.censoring)
        for event, event_times in zip((e for e in self.model.events if not e.recurrent), times, strict=True):
            if not (event_times > 1e-200).all():
                raise InputError(
                    "gives event times of zero, as the hazard overflows; use smaller values", ("truth", event.name)
                )
        finite = times[np.isfinite(times) & (times > 0)]
        scaled = replace(self, typical=float(f"{np.median(finite):.2g}") if len(finite) else 1.0)
        unsolved = {n: m for n, m in enumerate(self.censoring) if isinstance(m, Random) and m.fraction is not None}
        stops, key = np.isfinite(end).all() or bool(self.design.analysis), ("design", "censoring")
        if not len(times) and any(getattr(m, "fraction", None) is not None for m in self.censoring):
            raise InputError("no event ends follow-up, so there is no censored share; give a rate or a time", key)
        if not len(times) and self.model.events and not stops:
            raise InputError("follow-up never ends; add censoring, such as {type: administrative, at: 5}", key)
        if not len(times) or (
            not unsolved and (stops or any(isinstance(m, QuantileCensoring) for m in self.censoring))
        ):
            return scaled
        cohort = self._cohort(_survey(self.design, _CENSUS), measured=False)
        first = scaled._follow(cohort, self.censoring)[0].min(axis=0)
        if not unsolved and np.isinf(first).any():
            share = 100 * np.isinf(first).mean()
            problem = f"follow-up never ends for {share:.2g}% of subjects, whose total hazard is finite"
            raise InputError(
                f"{problem}; add censoring, such as {{type: administrative, at: {5 * scaled.typical:g}}}", key
            )
        with under(*key):
            solved = {n: solve_fraction(mechanism, n, first, cohort.plan) for n, mechanism in unsolved.items()}
        return replace(scaled, censoring=tuple(solved.get(n, m) for n, m in enumerate(self.censoring)))

    def _check_finite(self) -> None:
        batch = self.sample()
        for name in self.design.covariates:
            if not np.isfinite(batch.covariates[name]).all():
                raise InputError("is not finite for some subjects; change it", ("design", "covariates", name, "mean"))
        for name, data in batch.markers.items():
            if not np.isfinite(data.y).all():
                raise InputError(
                    "gives some subjects values that are not finite; reduce their variances", ("truth", name)
                )


def _survey(design: Design, subjects: int) -> Streams:
    """For about so many subjects who belong to no replicate. Clusters come only in whole data sets."""
    runs = -(-subjects // design.N) if design.clustered else 1
    return Streams(
        0, [(0, *[run] * (run > 0)) for run in range(runs)], [design.N if design.clustered else subjects] * runs
    )


def _check_drawable(model: JointModel) -> None:
    for event in model.events:
        if event.baseline.unspecified:
            remedy = f"add `generate: {{events: {{{event.name}: {{baseline: weibull}}}}}}`"
            raise InputError(f"there is none to draw from; {remedy}", ("events", event.name, "baseline"))


def _check_sampler(model: JointModel, design: Design) -> None:
    if design.sampler == "plugin" and any(
        e.recurrent or design.entry or not e.baseline.closed_form for e in model.events
    ):
        problem = "the plugin sampler has no flexible baselines, recurrences or delayed entry"
        raise InputError(f"{problem}; use `sampler: exact`", ("design", "sampler"))
