"""`revival`, `revival_uncensored` and `revival_imputed`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from jmsim.data.batch import Batch, FollowUp
from jmsim.errors import InputError
from jmsim.fitting.model_fit import ModelFit, pooled_outcome
from jmsim.fitting.regression import regress
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.profile import LogLikelihood
from jmsim.fitting.results.summary import summarise
from jmsim.fitting.results.variance_intervals import with_variance_intervals
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind, LikelihoodScope
from jmsim.methods.memory import Need
from jmsim.methods.method import WithRandomEffects, Work
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import cholesky, invert
from jmsim.numerics.optimise.newton import maximise
from jmsim.numerics.streams import Streams
from jmsim.revival.harmonic import Harmonic, HarmonicLikelihood
from jmsim.revival.likelihood import RevivalLikelihood
from jmsim.revival.model import process_of
from jmsim.spec.fields import Flag, Whole
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.model.model import Model

_PANELS = (8, 16, 32)
_ERROR = 1e-3  # in the log-likelihood, by which twice the panels may differ


class RevivalMethod(WithRandomEffects):
    version: ClassVar[int] = 2
    kinds: ClassVar[tuple[str, ...]] = ("revival",)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if model.has_unspecified_baseline:
            raise InputError("needs a distribution for deaths after follow-up; use a parametric baseline or `harmonic`")
        return model.reported

    def cost(self, model: JointModel) -> float:
        return 6e-5

    def fit(self, model: JointModel, work: Work) -> Estimates:
        fits = []
        for dataset, key in enumerate(work.streams.keys):  # each has its own groups of subjects and its own nodes
            batch = work.batch.take(np.array([dataset]))
            streams = Streams(work.streams.seed, [key], [batch.size])
            fits.append(self.fit_one(model, batch, streams, self.profile_level(work)))
        return summarise([ModelFit.join(fits) if len(fits) > 1 else fits[0]], work.level)

    def fit_one(self, model: JointModel, batch: Batch, streams: Streams, level: float | None) -> ModelFit:
        raise NotImplementedError

    @classmethod
    def marker_in_words(cls, marker: Marker) -> str | None:
        assert marker.revival is not None
        terms = ["Intercept"] * marker.revival.intercept + [term.text for term in marker.revival.terms]
        clauses = [f"Gaussian given the time of death T, with a mean in {', '.join(terms)}"]
        clauses.append("s = T - t is the time left to live")
        if "after" in marker.revival.names:
            clauses.append("after is 1 once t > 0")
        clauses.append(f"its covariance has the parts {', '.join(marker.parts)}")
        if "serial" in marker.parts:
            serial_range = f"fixed at {marker.range:g}" if marker.range else "estimated"
            clauses.append(f"the serial correlation is exponential, with its range {serial_range}")
        return "; ".join(clauses)

    @classmethod
    def hazard_in_words(cls, event: Event) -> str | None:
        return "exchangeable times from the harmonic process" if event.baseline == "harmonic" else None

    @classmethod
    def pilot_methods(cls, spec: Model) -> list[str]:
        return ["revival", "revival_uncensored"]


class RevivalUncensored(RevivalMethod):
    summary: ClassVar[str] = "the revival model on those who died; survival from everybody"

    reml: Flag = False

    def cost(self, model: JointModel) -> float:
        return 2e-5

    def fit_one(self, model: JointModel, batch: Batch, streams: Streams, level: float | None) -> ModelFit:
        fit = _uncensored(model, batch, _survival(model, batch), self.reml)
        deaths = max(1, int(batch.events[model.events[0].name].observed.sum()))
        return with_variance_intervals(
            fit, level, deaths, lambda _: _likelihood(RevivalLikelihood.of_deaths(model, batch), fit.theta, self.reml)
        )

    def likelihood_scope(self, spec: Model, parameters: Sequence[Parameter], used: DataUsed) -> LikelihoodScope:
        """Its likelihood is that of the marker given the times of death, among those who died."""
        count = sum(parameter.owner in spec.markers for parameter in parameters)
        kind: LikelihoodKind = "restricted" if self.reml else "full"
        return LikelihoodScope(kind, tuple(spec.markers), count, sum(used.events.values()))


class Revival(RevivalMethod):
    summary: ClassVar[str] = "the revival model on all records, integrating over unseen death times"

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        return [*super().memory(model, batch), _survivors_columns(model, batch)]

    def fit_one(self, model: JointModel, batch: Batch, streams: Streams, level: float | None) -> ModelFit:
        return _all_records(model, batch, _survival(model, batch), level)[0]


class RevivalImputed(RevivalMethod):
    summary: ClassVar[str] = "the revival model with unseen death times imputed, pooled by Rubin's rules"

    imputations: Annotated[Whole, Field(ge=10, le=1000)] = 20

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        each = 2 * batch.size + 4 * model.size**2  # a death time for each subject, and the fit's covariance
        imputed = Need(self.imputations * each, "use fewer", ("imputations",))
        return [*super().memory(model, batch), _survivors_columns(model, batch), imputed]

    def cost(self, model: JointModel) -> float:
        return 3e-5 * self.imputations

    def fit_one(self, model: JointModel, batch: Batch, streams: Streams, level: float | None) -> ModelFit:
        survival = _survival(model, batch)
        whole, records = _all_records(model, batch, survival, level)
        if records is None or not whole.ok.all():
            return whole
        # Each imputation has its own parameters, drawn given all the records, as Rubin's rules require.
        normal = replace(streams, sizes=[self.imputations]).normal("imputed parameters", model.size)
        draws = whole.theta + cholesky(whole.covariance)[..., 0] @ normal
        chances = streams.uniform("imputed deaths", self.imputations)
        fits = [
            _uncensored(model, _completed(records, batch, *drawn), survival, False, whole.theta)
            for drawn in zip(draws.T, chances, strict=True)
        ]
        thetas, first = np.hstack([fit.theta for fit in fits]), len(model.parameters)
        thetas[first:] = np.abs(thetas[first:])
        signs = np.array(
            [np.where(fit.theta[:, 0] == positive, 1, -1) for fit, positive in zip(fits, thetas.T, strict=True)]
        )
        within = np.mean(
            [fit.covariance[..., 0] * np.outer(sign, sign) for fit, sign in zip(fits, signs, strict=True)], axis=0
        )
        covariance = (within + (1 + 1 / len(fits)) * np.cov(thetas))[..., None]
        status, diagnostics = pooled_outcome(fits)
        return ModelFit(
            model,
            thetas.mean(axis=1, keepdims=True),
            covariance,
            np.full(1, np.nan),
            status,
            whole.u,
            diagnostics,
            whole.baselines,
            whole.limits,
        )


def _survivors_columns(model: JointModel, batch: Batch) -> Need:
    """(survivor, visit, possible death time, column) for one data set. Two rules hold some 270 death times in all."""
    alive = ~batch.events[model.events[0].name].observed
    visits = int(batch.total(batch.markers[process_of(model).marker].counts() * alive).max())
    return Need(270 * visits * len(process_of(model).columns), "use fewer terms or knots, or `revival_uncensored`")


def _survival(model: JointModel, batch: Batch) -> ModelFit:
    (event,) = model.events
    if not isinstance(event.baseline, Harmonic):
        return regress(event, batch)
    likelihood = HarmonicLikelihood(batch)
    fit = ModelFit.at(
        JointModel(events=(event,)), maximise(likelihood, likelihood.start, 1e-10), np.zeros((0, batch.size))
    )
    fit.baselines.update({event.name: likelihood.predictive(fit.theta[:, 0])} if fit.ok.all() else {})
    return fit.failing(np.array([not likelihood.dead.any()]), "no_events")


def _uncensored(model: JointModel, batch: Batch, survival: ModelFit, reml: bool, near: Array | None = None) -> ModelFit:
    """Its standard errors are from the expected information, as is usual for a linear model."""
    records, first = RevivalLikelihood.of_deaths(model, batch), process_of(model).mean_rows.start
    enough = sum(np.einsum("svv->", group.seen) for group in records.groups) > model.size - first
    start = (
        np.full((model.size, 1), np.nan)
        if not (enough and survival.ok.all())
        else _start(records)
        if near is None
        else near
    )
    fit = _maximise(records, start, survival, reml)
    if fit.ok.all():
        information = -records.derivatives(fit.theta[:, 0], reml, expected=True)[2]
        fit.covariance[first:, first:] = invert(information[first:, first:, None])[0]
    return fit.failing(np.array([not enough]) & survival.ok, "no_measurements")


def _all_records(
    model: JointModel, batch: Batch, survival: ModelFit, level: float | None
) -> tuple[ModelFit, RevivalLikelihood | None]:
    fit, records = _integrated(model, batch, survival)

    def likelihood_of(_: Index) -> LogLikelihood:
        assert records is not None  # as the fit succeeded
        return _likelihood(records, fit.theta, False)

    return with_variance_intervals(fit, level, batch.size, likelihood_of), records


def _integrated(model: JointModel, batch: Batch, survival: ModelFit) -> tuple[ModelFit, RevivalLikelihood | None]:
    fit, steps = _uncensored(model, batch, survival, False), survival.baselines.get(model.events[0].name)
    if not fit.ok.all():
        return fit, None
    records = RevivalLikelihood.of_all(model, batch, fit.theta[:, 0], _PANELS[0], steps)
    for panels in _PANELS:
        fit = _maximise(records, fit.theta, survival, False)
        if steps:  # its cells need no check, and what survival adds is that of the process
            return replace(fit, loglik=fit.loglik + survival.loglik), records
        finer = RevivalLikelihood.of_all(model, batch, fit.theta[:, 0], 2 * panels, steps) if fit.ok.all() else None
        if finer is None or abs(finer.log_likelihoods(fit.theta[:, 0]).sum() - fit.loglik[0]) < _ERROR:
            return fit, records
        records = finer
    return fit.failing(fit.ok, "inaccurate"), None


def _likelihood(records: RevivalLikelihood, theta: Array, reml: bool) -> LogLikelihood:
    """In all of theta if the records include survival; else with the event's part held as it is in this one."""
    first = 0 if records.survival else records.process.mean_rows.start

    def objective(x: Array, _: Index) -> tuple[Array, Array, Array]:
        if not np.isfinite(x).all():
            return np.full(1, np.nan), x, x * x[:, None]
        value, gradient, hessian = records.derivatives(np.append(theta[:first], x), reml)
        return np.array([value]), gradient[first:, None], hessian[first:, first:, None]

    return LogLikelihood(objective, theta[first:], lambda x: [*theta[:first], *x])


def _maximise(records: RevivalLikelihood, start: Array, survival: ModelFit, reml: bool) -> ModelFit:
    """Over all of theta if the records include survival; else the event's part is `survival`'s."""
    model, first = records.model, 0 if records.survival else records.process.mean_rows.start
    likelihood = _likelihood(records, np.vstack([survival.theta[:first], start[first:]]), reml)
    maximum = maximise(likelihood.objective, likelihood.estimate, tolerance=1e-6)
    covariance = np.zeros((model.size, model.size, 1))
    covariance[:first, :first], covariance[first:, first:] = survival.covariance[:first, :first], maximum.covariance
    maximum = replace(maximum, x=np.vstack([survival.theta[:first], maximum.x]), covariance=covariance)
    fit = replace(ModelFit.at(model, maximum, survival.u, model.entries[first:]), baselines=survival.baselines)
    status, diagnostics = pooled_outcome([fit, survival])
    return replace(fit, status=status, diagnostics=fit.diagnostics | {"unidentified": diagnostics["unidentified"]})


def _start(records: RevivalLikelihood) -> Array:
    """Least squares, with the residual variance shared equally, and a range of the usual gap between visits."""
    model = records.model
    real = [np.einsum("svv->sv", group.seen) > 0 for group in records.groups]
    x = np.vstack([group.x[:, :, 0][kept] for group, kept in zip(records.groups, real, strict=True)])
    y = np.concatenate([group.y[..., 0][kept] for group, kept in zip(records.groups, real, strict=True)])
    coefficients = np.linalg.lstsq(x, y, rcond=None)[0]
    gaps = np.concatenate([group.gaps[group.gaps * group.seen > 0] for group in records.groups])
    serial_range = [np.log(np.median(gaps) if len(gaps) else 1.0)] * (
        len(model.parameters) - process_of(model).mean_rows.stop
    )
    roots = [np.std(y - x @ coefficients) / np.sqrt(len(process_of(model).parts))] * len(process_of(model).parts)
    return np.concatenate([np.zeros(process_of(model).mean_rows.start), coefficients, serial_range, roots])[:, None]


def _completed(records: RevivalLikelihood, batch: Batch, theta: Array, chances: Array) -> Batch:
    """With each living subject's death drawn from its predictive distribution."""
    times = np.empty(batch.size)
    for group in records.groups:
        below = records.posterior(group, theta).weights.cumsum(axis=1)[:, :-1]
        times[group.subjects] = group.times[(below < chances[group.subjects, None]).sum(axis=1), np.arange(len(below))]
    return replace(batch, events={name: FollowUp(times, np.ones(batch.size, bool)) for name in batch.events})
