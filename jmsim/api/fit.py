"""Methods fitted to one data set."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any

from threadpoolctl import threadpool_limits

from jmsim.api.layout import table_layout
from jmsim.api.saved import model_to_fit
from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Layout, Reading
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.fitting.results.estimates import Estimates
from jmsim.formula.formula import Formula
from jmsim.inference.fingerprint import fingerprint
from jmsim.inference.fit import ClusterEffect, Estimate, Fit, Fits, Jumps, Kind, LikelihoodScope
from jmsim.methods.estimands import reasons_not_estimated
from jmsim.methods.hypotheses import reported, wald_p_value
from jmsim.methods.plugins.loading import Sources, load, using
from jmsim.methods.registry import estimator_for, fit_data, read_method
from jmsim.model import parameters
from jmsim.model.build import build_model
from jmsim.report.fit.words import estimated_parts, out_of_range, unmeasured
from jmsim.spec.model.columns import Data
from jmsim.spec.model.model import Model
from jmsim.spec.sources.source import FileOrMapping, ScenarioSource
from jmsim.spec.study.methods import MethodSpec
from jmsim.spec.study.model_file import ModelFile, load_model
from jmsim.spec.study.size import check_widths
from jmsim.spec.study.study import Settings


def fit(
    model: FileOrMapping,
    data: Any,
    *,
    subjects: Any = None,
    method: str | None = None,
    settings: Settings = (),
    encoding: str | None = None,
    plugins: Sources = (),
) -> Fit:
    """Fit a model file or scenario, given as a path or a mapping, to a table with a row for each visit.

    `data` and `subjects` are files, or Arrow, pandas or polars tables. Bad input raises InputError;
    a fit that fails is returned, with `ok` false and the reason in `status`.
    """
    if method is not None and (not isinstance(method, str) or "," in method):
        raise InputError("`fit` takes one method; give several to `jmsim.fit_methods`")
    fits = fit_methods(model, data, [method], subjects=subjects, settings=settings, encoding=encoding, plugins=plugins)
    return next(iter(fits.values()))


def fit_methods(
    model: FileOrMapping,
    data: Any,
    methods: Sequence[str | None],
    *,
    subjects: Any = None,
    settings: Settings = (),
    encoding: str | None = None,
    plugins: Sources = (),
) -> Fits:
    """Like `fit`, for each of several methods."""
    if isinstance(methods, str) or not methods:
        raise InputError("`methods` must be a list of names, such as ['jm', 'two_stage']")
    files = [load_model(model_to_fit(model, method), settings, method) for method in dict.fromkeys(methods)]
    fits, read_for, loaded, readings = Fits(), None, load(plugins), []
    for file in files:
        with file.blame(), threadpool_limits(1), using(loaded):
            if (needs := (file.method.model, file.method.options.get("by"))) != read_for:
                batch, reading = read_table(data, _layout(file, files), encoding, subjects=subjects)
                read_for = needs
            check_widths(file.method.model, batch.levels)
            if file is not files[0]:  # A later method's refusal must come before the first has done its work.
                estimator_for(file.method, batch, file.label)
        readings.append((batch, reading))
    for file, (batch, reading) in zip(files, readings, strict=True):
        with file.blame(), threadpool_limits(1), using(loaded):
            estimates = fit_data(file.method, batch, seed=file.seed, level=file.level, label=file.label)
            fits[file.label] = _result(file, batch, reading, estimates)
    return fits


def refit(earlier: Fit, model: Model) -> Fit:
    """The same method and data with another model, which reads the same columns."""
    method = MethodSpec(earlier.use, model, options=earlier.options)
    file = ModelFile((), earlier.method, method, earlier.columns, 1, earlier.level, ScenarioSource.open({}), ())
    with threadpool_limits(1):
        estimates = fit_data(method, earlier.batch, seed=file.seed, level=file.level, label=file.label)
    return _result(file, earlier.batch, earlier.reading, estimates)


def _layout(file: ModelFile, files: Sequence[ModelFile]) -> Layout:
    """With the column that Kaplan-Meier groups by, which no formula need use."""
    layout = table_layout(file.method.model, file.data, also=[other.method.model for other in files])
    if not isinstance(by := file.method.options.get("by"), str) or by in layout.covariates:
        return layout
    covariates = {**layout.covariates, by: ("methods", file.label, "by")}
    return replace(layout, covariates=covariates, strata=layout.strata | {by})


def _result(file: ModelFile, batch: Batch, reading: Reading, estimates: Estimates) -> Fit:
    method = read_method(file.label, file.method)
    adapted = method.adapt(file.method.model.with_references(estimates.references))
    model, covariance = _as_fitted(adapted, file), estimates.covariance
    knots = {name: tuple(map(float, places)) for name, places in estimates.knots.items()}
    described = reported(method.settle(batch), build_model(adapted, batch.known, knots), file.method.estimands)
    rows = {name: _parameter(described[name], estimates, i, file.level) for i, name in enumerate(estimates.parameters)}
    own = [name for name in rows if name not in file.method.estimands]
    result = Fit(
        method=file.label,
        use=file.method.use,
        options=file.method.options,
        summary=method.summary,
        caution=method.caution,
        model=model.model_copy(update={"knots": knots}),
        columns=_as_read(file.data, batch, reading),
        reading=reading,
        fingerprint=fingerprint(batch),
        status=str(estimates.status[0]),
        loglik=_known(estimates.loglik.item(0)),
        likelihood=None,
        level=file.level,
        parameters={name: rows[name] for name in own},
        estimands={name: rows[name] for name in rows if name not in own},
        unreached=tuple(reasons_not_estimated(file.method.estimands, rows)),
        covariance=None if covariance is None else [list(map(_known, row)) for row in covariance.tolist()],
        baselines={
            name: Jumps(tuple(times.tolist()), tuple(jumps.tolist()))
            for name, (times, jumps) in estimates.baselines.items()
            if all(map(math.isfinite, jumps))
        },
        diagnostics={name: _known(values.item(0)) for name, values in estimates.diagnostics.items()},
        notes=(*estimates.notes, *filter(None, [out_of_range(model, rows), unmeasured(file.method.use, batch)])),
        clusters=_clusters(estimates, batch.levels.get(model.cluster or "", ()), file.level),
        state=estimates.state.to_dict() if estimates.state and method.predicts else None,
        batch=batch,
    )
    return result if result.loglik is None else replace(result, likelihood=_likelihood(result))


def _as_read(data: Data, batch: Batch, reading: Reading) -> Data:
    """With what the table settled: the factors' levels, and which covariates change between start-stop rows."""
    varying = dict.fromkeys([*data.varying, *batch.covariates.change_times])
    return data.model_copy(update={"factors": data.factors | reading.levels, "varying": tuple(varying)})


def _as_fitted(adapted: Model, file: ModelFile) -> Model:
    """Written as a file could say it, where a method has set the clusters' normal effects aside."""
    written, events = file.method.model, dict(adapted.events)
    for name, event in adapted.events.items():
        if not event.cluster or event.random or event.twins:
            continue
        update: dict[str, Any] = {"cluster": None}
        if file.method.use == "gamma_frailty":
            update = {"random": Formula()}
        elif written.separate:  # Only `twins` lets two events have a follow-up each.
            update = {"twins": written.twins, "strata": written.events[name].strata}
        events[name] = event.model_copy(update=update)
    return adapted.model_copy(update={"events": events})


def _clusters(estimates: Estimates, labels: Sequence[str], level: float) -> dict[str, dict[str, ClusterEffect]]:
    z = NormalDist().inv_cdf(0.5 + level / 2)
    return {
        name: {
            label: ClusterEffect(mean, sd, mean - z * sd, mean + z * sd)
            for label, mean, sd in zip(labels, means.tolist(), deviations.tolist(), strict=True)
        }
        for name, (means, deviations) in estimates.clusters.items()
    }


def _parameter(parameter: parameters.Parameter, estimates: Estimates, row: int, level: float) -> Estimate:
    columns = estimates.estimate, estimates.se, estimates.lower, estimates.upper
    estimate, se, lower, upper = (_known(values.item(row, 0)) for values in columns)
    against = parameter.null_value
    p = wald_p_value(estimate, se, against, parameter.scale) if se and against is not None else None
    if p is not None and None not in (lower, upper) and (p < 1 - level) == (lower <= against <= upper):
        p = None  # Wald's test fails near a boundary, where it can contradict the interval that took its place.
    return Estimate(estimate, se, lower, upper, p, against)


def _likelihood(fit: Fit) -> LikelihoodScope:
    parts = estimated_parts(fit)
    if fit.use == "revival_uncensored":  # Its likelihood is of the marker, given the deaths.
        parts -= fit.model.events.keys()
    markers = {name: marker for name, marker in fit.model.markers.items() if name in parts}
    events = {name: event for name, event in fit.model.events.items() if name in parts or fit.use == "jm"}
    linearised = fit.use == "jm_linear" or fit.options.get("linearise")
    kind: Kind = "restricted" if markers and fit.options.get("reml") else "full"
    frailty = any(event.random or (event.twins and fit.use == "phmm") for event in events.values())
    if any(event.baseline == "unspecified" for event in events.values()):
        kind = "nonparametric" if markers or frailty or fit.diagnostics.get("ties") == "grouped" else "partial"
    # Neither that of a linearised model nor one with a covariate from the outcome's time is the data's.
    # Nor is one that takes a cluster's members for independent, when its own errors do not.
    if fit.use in ("naive", "cox_robust") or (
        linearised and any(m.curve or m.family != "gaussian" for m in markers.values())
    ):
        kind = "working"
    subjects = fit.reading.subjects - fit.diagnostics.get("dropped", 0)
    size = sum(fit.reading.events[name] for name in events) if kind == "partial" else subjects
    uncounted = tuple(f"{name}.share." for name in events)  # They follow from the twins' variances.
    if fit.use == "revival_uncensored":
        size, uncounted = sum(fit.reading.events.values()), tuple(f"{name}." for name in fit.model.events)
    return LikelihoodScope(kind, (*markers, *events), sum(not n.startswith(uncounted) for n in fit.parameters), size)


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
