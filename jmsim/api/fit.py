"""One method on one data set."""

import math
from typing import Any

from threadpoolctl import threadpool_limits

from jmsim.data.table import read_table
from jmsim.data.table_layout import EventLayout, Layout, MarkerLayout, Reading
from jmsim.errors import Key, under
from jmsim.methods.estimates import Estimates
from jmsim.methods.registry import METHODS, fit_data
from jmsim.models.families import family
from jmsim.report.fit import Fit, Parameter
from jmsim.spec.columns import Data, column_or_expression
from jmsim.spec.expression import Expression
from jmsim.spec.model import Marker, Model
from jmsim.spec.model_file import ModelFile, load_model
from jmsim.spec.source import FileOrMapping
from jmsim.spec.study import Settings


def fit(
    model: FileOrMapping,
    data: Any,
    *,
    method: str | None = None,
    settings: Settings = (),
    encoding: str | None = None,
) -> Fit:
    """Fit a model file or scenario, given as a path or a mapping, to a table with a row for each visit.

    `data` is a CSV or Parquet file, or an Arrow, pandas or polars table. Bad input raises InputError;
    a fit that fails is returned, with `ok` false and the reason in `status`.
    """
    file = load_model(model, settings, method)
    with file.blame(), threadpool_limits(1):
        batch, reading = read_table(data, table_layout(file.method.model, file.data), encoding)
        estimates = fit_data(file.method, batch, seed=file.seed, level=file.level, label=file.label)
    return _result(file, reading, estimates)


def table_layout(model: Model, data: Data) -> Layout:
    return Layout(
        id=data.id,
        t=column_or_expression(data.t),
        markers={name: _marker_layout(name, marker) for name, marker in model.markers.items()},
        events={
            n: EventLayout(column_or_expression(e.time), e.status, e.code) for n, e in model.events.items()
        },
        covariates=_covariates(model),
        factors=data.factors,
        keep=data.keep,
        after_event=data.after_event or "error",
        incomplete=data.incomplete,
    )


def _covariates(model: Model) -> dict[str, Key]:
    """Each covariate, with a formula that uses it."""
    uses: dict[str, Key] = {}
    for name, event in model.events.items():
        uses |= dict.fromkeys(event.terms.names, ("model", "events", name, "terms"))
    for name, marker in model.markers.items():
        for part in "random", "fixed", "curve":
            if formula := getattr(marker, part):
                uses |= dict.fromkeys(formula.names & marker.covariates, ("model", "markers", name, part))
    return {name: uses[name] for name in sorted(model.covariates)}


def _marker_layout(name: str, marker: Marker) -> MarkerLayout:
    with under("model", "markers", name):
        kind = family(marker.family)
    response = marker.response or Expression.named(name)
    return MarkerLayout(response, marker.offset, marker.trials, kind.binary, kind.invalid, kind.expects)


def _result(file: ModelFile, reading: Reading, estimates: Estimates) -> Fit:
    columns = estimates.estimate, estimates.se, estimates.lower, estimates.upper
    method = METHODS[file.method.use]
    return Fit(
        method=file.label,
        use=file.method.use,
        options=file.method.options,
        summary=method.summary,
        caution=method.caution,
        model=file.method.model,
        reading=reading,
        status=str(estimates.status[0]),
        loglik=_known(estimates.loglik.item(0)),
        level=file.level,
        parameters={
            name: Parameter(*(_known(values.item(i, 0)) for values in columns))
            for i, name in enumerate(estimates.parameters)
        },
        diagnostics={name: _known(values.item(0)) for name, values in estimates.diagnostics.items()},
    )


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
