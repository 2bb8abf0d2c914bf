"""Methods fitted to one data set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jmsim.api.layout import table_layout
from jmsim.api.saved import model_to_fit
from jmsim.data.reading.layout import Layout
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.inference.fit import Fit, Fits
from jmsim.inference.from_estimates import fit_from_estimates
from jmsim.methods.plugins.loading import Sources, load, using
from jmsim.methods.registry import estimator_for, fit_data, read_method
from jmsim.numerics.threads import one_thread
from jmsim.spec.sources.source import FileOrMapping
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
        with file.blame(), one_thread(), using(loaded):
            grouping = read_method(file.label, file.method).grouping_covariate
            if (needs := (file.method.model, grouping)) != read_for:
                batch, reading = read_table(data, _layout(file, files, grouping), encoding, subjects=subjects)
                read_for = needs
            check_widths(file.method.model, batch.levels)
            if file is not files[0]:  # A later method's refusal must come before the first has done its work.
                estimator_for(file.method, batch, file.label)
        readings.append((batch, reading))
    for file, (batch, reading) in zip(files, readings, strict=True):
        with file.blame(), one_thread(), using(loaded):
            label, level = file.label, file.level
            estimates = fit_data(file.method, batch, seed=file.seed, level=level, label=label)
            fits[label] = fit_from_estimates(estimates, label, file.method, file.data, batch, reading, level)
    return fits


def _layout(file: ModelFile, files: Sequence[ModelFile], grouping: str | None) -> Layout:
    """What the model needs from the table, and any covariate that the method groups by."""
    layout = table_layout(file.method.model, file.data, also=[other.method.model for other in files])
    if grouping is None or grouping in layout.covariates:
        return layout
    covariates = {**layout.covariates, grouping: ("methods", file.label, "by")}
    return replace(layout, covariates=covariates, strata=layout.strata | {grouping})
