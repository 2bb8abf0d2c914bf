"""`mts`: the `nts` estimates, with parametric bootstrap standard errors (Efron and Tibshirani 1993).

B samples are generated from the two fitted models, and both steps are repeated on each. With estimates b_1, ..., b_B,

    SE^2 = sum over k of (b_k - mean of b)^2 / (B - 1).

Samples whose fit failed are left out and counted.
"""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.joint.joint import fit_events
from jmsim.fitting.markers.marker import fit_marker, marker_cost
from jmsim.fitting.model_fit import ModelFit, assemble
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import with_intervals
from jmsim.generate.outcomes import Cohort
from jmsim.generate.resampling import Censoring, untruncated
from jmsim.likelihood.partial.likelihood import PartialLikelihood
from jmsim.methods.memory import Need, marker_cross_products
from jmsim.methods.method import Work
from jmsim.methods.two_stage.two_step import Nts, at_end_of_follow_up, two_step_estimates
from jmsim.model.events.baselines.unspecified import Interpolated
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams
from jmsim.spec.fields import Whole

_SUBJECTS_AT_ONCE = 25_000  # in one batch of bootstrap samples
_MAX_FAILED = 0.1  # the share of the bootstrap fits


class Mts(Nts):
    summary: ClassVar[str] = "the `nts` estimates, with parametric bootstrap standard errors"

    bootstraps: Annotated[Whole, Field(ge=2, le=100_000)] = 200

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        frail = any(event.frailty for event in model.events)
        if events := [e.name for e in model.events if e.baseline.unspecified and (e.strata or frail)]:
            problem = f"cannot draw from the unspecified baseline of '{events[0]}' with strata or frailties"
            raise InputError(f"{problem}; use `baseline: piecewise`")
        return super().parameters(model)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        resampled = min(_SUBJECTS_AT_ONCE, self.bootstraps * batch.size)
        draws = Need(6 * model.size * self.bootstraps, "use fewer", ("bootstraps",))
        return [*super().memory(model, batch), marker_cross_products(model, resampled), draws]

    def cost(self, model: JointModel) -> float:
        return self.bootstraps * (
            marker_cost(model) + (5e-6 if model.has_unspecified_baseline else 6e-8 * model.time_points(8))
        )

    def fit(self, model: JointModel, work: Work) -> Estimates:
        first, seconds = self.steps(model, work)
        nts, batch, fits = two_step_estimates(first, seconds, work.level), work.batch, [first, *seconds]
        fitted = np.flatnonzero(np.all([fit.ok for fit in fits], axis=0))
        correlation = np.full((len(nts.se), *nts.se.shape), np.nan)
        se, failed = np.full(nts.se.shape, np.nan), np.zeros(batch.datasets, int)
        step = 1 if model.has_unspecified_baseline else max(1, _SUBJECTS_AT_ONCE // (self.bootstraps * batch.size))
        for group in (fitted[start : start + step] for start in range(0, len(fitted), step)):
            streams = Streams(work.streams.seed, [work.streams.keys[i] for i in group], [batch.size] * len(group))
            draws = self._draws(model, batch.take(group), [fit.take(group) for fit in fits], streams)
            se[:, group], failed[group] = _sample_sd(draws), np.isnan(draws).all(axis=0).sum(axis=-1)
            correlation[..., group] = _sample_correlation(draws, se[:, group])
        status = np.where(failed > _MAX_FAILED * self.bootstraps, "bootstrap_failed", nts.status)
        diagnostics = {**nts.diagnostics, "failed_bootstraps": failed}
        se[np.isnan(nts.se)] = np.nan
        limits = {name: values for fit in fits for name, values in fit.limits.items()}
        estimates = with_intervals(
            self.parameters(model), nts.estimate, se, status, nts.loglik, diagnostics, work.level, limits
        )
        covariance = correlation[..., 0] * estimates.se * estimates.se.T if batch.datasets == 1 else None
        return replace(
            estimates, correlation=correlation, covariance=covariance, baselines=nts.baselines, state=nts.state
        )

    def _draws(self, model: JointModel, batch: Batch, fits: list[ModelFit], streams: Streams) -> Array:
        """The bootstrap estimates (parameter, dataset, bootstrap), which are NaN where a fit failed."""
        source, horizon = _generating_model(model, batch, fits)
        theta, typical = assemble(source, fits).theta, np.median(batch.end.reshape(batch.datasets, -1), axis=1)
        plan, censoring = untruncated(batch, batch.end, streams), Censoring.of(batch)
        step, parts = max(1, _SUBJECTS_AT_ONCE // batch.size), []
        for done in range(0, self.bootstraps, step):
            count = min(step, self.bootstraps - done)
            parents, size = np.repeat(np.arange(batch.datasets), count), count * batch.size
            samples = plan.take(parents)
            sample_streams = Streams(streams.seed, [(*key, done) for key in streams.keys], [size] * batch.datasets)
            limit = censoring.draw(samples, sample_streams, horizon)
            by_subject = theta if batch.datasets == 1 else np.repeat(theta, size, axis=1)
            cohort = Cohort(source, by_subject, samples, sample_streams)
            data = cohort.observe(cohort.event_times(np.repeat(typical, size), limit), limit)
            estimates = self._refit(model, data, [fit.take(parents) for fit in fits])
            parts.append(estimates.reshape(-1, batch.datasets, count))
        return np.concatenate(parts, axis=-1)

    def _refit(self, model: JointModel, data: Batch, parents: list[ModelFit]) -> Array:
        """The `nts` estimates (parameter, sample), each fit starting from the estimates that generated its sample."""
        first = fit_marker(parents[0].model, data, self.reml, parents[0])
        regression = at_end_of_follow_up(model, data, first.values(data))
        fits = [first, *fit_events(model, regression, self.ties, parents[1:])]
        return np.where(np.all([fit.ok for fit in fits], axis=0), np.vstack([fit.natural() for fit in fits]), np.nan)


def _generating_model(model: JointModel, batch: Batch, fits: list[ModelFit]) -> tuple[JointModel, float]:
    """The model to generate from, and the last time at which it is defined.

    Each unspecified baseline is replaced by the linear interpolation of Breslow's cumulative hazard.
    """
    events, horizon = list(model.events), np.inf
    if model.has_unspecified_baseline:
        fixed, known = at_end_of_follow_up(model, batch, fits[0].values(batch))
        for number in (n for n, event in enumerate(events) if event.baseline.unspecified):
            steps = PartialLikelihood(fixed[number], known, efron=False).breslow(fits[1 + number].theta)
            knots = np.append(0.0, steps.times)
            events[number] = replace(
                events[number], baseline=Interpolated(knots, steps.log_jumps - np.log(np.diff(knots)))
            )
            horizon = min(horizon, knots[-1])
    return model.only(model.markers, events), horizon


def _sample_sd(draws: Array) -> Array:
    """The SD over the last axis, leaving out NaN. The draws are scaled first, as a rate can be too small to square."""
    known = ~np.isnan(draws)
    scale = np.max(np.abs(draws), axis=-1, where=known, initial=1e-300, keepdims=True)
    scaled, count = np.where(known, draws / scale, 0.0), known.sum(axis=-1, keepdims=True)
    squares = (known * (scaled - scaled.sum(axis=-1, keepdims=True) / count) ** 2).sum(axis=-1, keepdims=True)
    return (scale * np.sqrt(squares / (count - 1)))[..., 0]


def _sample_correlation(draws: Array, sd: Array) -> Array:
    """The correlations (parameter, parameter, dataset) over the last axis, leaving out NaN."""
    known = ~np.isnan(draws)
    mean = np.sum(draws, axis=-1, where=known, keepdims=True) / known.sum(axis=-1, keepdims=True)
    scores = np.where(known, (draws - mean) / sd[..., None], 0.0)
    scores /= np.linalg.norm(scores, axis=-1, keepdims=True)
    return np.einsum("idb,jdb->ijd", scores, scores)
