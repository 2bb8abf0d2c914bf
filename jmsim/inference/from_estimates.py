"""A `Fit`, assembled from what a method returned for one data set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Reading
from jmsim.fitting.results.estimates import Estimates
from jmsim.inference.fingerprint import fingerprint
from jmsim.inference.fit import ClusterEffect, Estimate, Fit, Jumps
from jmsim.methods.estimands import reasons_not_estimated
from jmsim.methods.hypotheses import reported, wald_p_value
from jmsim.methods.likelihood_scope import DataUsed
from jmsim.methods.method import Method
from jmsim.methods.registry import fit_data, read_method
from jmsim.model.build import build_model
from jmsim.model.parameters import Parameter, Role, Scale
from jmsim.numerics.threads import one_thread
from jmsim.spec.model.columns import Data
from jmsim.spec.model.model import Model
from jmsim.spec.study.methods import MethodSpec


def fit_from_estimates(
    estimates: Estimates, label: str, spec: MethodSpec, columns: Data, batch: Batch, reading: Reading, level: float
) -> Fit:
    """The fit that the method `spec` made of `batch`, which was read from a table as `columns` says."""
    method = read_method(label, spec)
    adapted = method.adapt(spec.model.with_references(estimates.references))
    knots = {name: tuple(map(float, places)) for name, places in estimates.knots.items()}
    model = method.model_to_save(adapted, spec.model).model_copy(update={"knots": knots})
    definitions = reported(method.settle(batch), build_model(adapted, batch.known, knots), spec.estimands)
    rows = {name: _estimate(definitions[name], estimates, row, level) for row, name in enumerate(estimates.parameters)}
    parameters = {name: row for name, row in rows.items() if name not in spec.estimands}
    diagnostics = {name: _or_none(values.item(0)) for name, values in estimates.diagnostics.items()}
    used = DataUsed(
        reading.subjects - diagnostics.get("dropped", 0), reading.events, diagnostics.get("ties") == "grouped"
    )
    loglik, covariance = _or_none(estimates.loglik.item(0)), estimates.covariance
    likelihood = None if loglik is None else method.likelihood_scope(model, [definitions[n] for n in parameters], used)
    return Fit(
        method=label,
        use=spec.use,
        options=spec.options,
        summary=method.summary,
        caution=method.caution,
        model=model,
        columns=_columns_as_read(columns, batch, reading),
        reading=reading,
        fingerprint=fingerprint(batch),
        status=str(estimates.status[0]),
        loglik=loglik,
        likelihood=likelihood,
        level=level,
        parameters=parameters,
        estimands={name: row for name, row in rows.items() if name not in parameters},
        unreached=tuple(reasons_not_estimated(spec.estimands, rows)),
        covariance=None if covariance is None else [list(map(_or_none, row)) for row in covariance.tolist()],
        baselines={
            name: Jumps(tuple(times.tolist()), tuple(jumps.tolist()))
            for name, (times, jumps) in estimates.baselines.items()
            if all(map(math.isfinite, jumps))
        },
        diagnostics=diagnostics,
        notes=(*estimates.notes, *_notes(method, definitions, rows, batch)),
        clusters=_cluster_effects(estimates, batch.levels.get(model.cluster or "", ()), level),
        state=estimates.state.to_dict() if estimates.state and method.predicts else None,
        batch=batch,
    )


def fit_another_model(earlier: Fit, model: Model) -> Fit:
    """Fit another model, which reads the same columns, by the same method to the same data."""
    spec = MethodSpec(earlier.use, model, options=earlier.options)
    with one_thread():
        estimates = fit_data(spec, earlier.batch, seed=1, level=earlier.level, label=earlier.method)
    return fit_from_estimates(
        estimates, earlier.method, spec, earlier.columns, earlier.batch, earlier.reading, earlier.level
    )


def baseline_underflow(definitions: Mapping[str, Parameter], rows: Mapping[str, Estimate]) -> str | None:
    """A sentence, if a baseline rate has underflowed: it holds at terms of zero, which may be far from the data."""
    for name, row in rows.items():
        if row.estimate == 0 and definitions[name].role is Role.BASELINE and definitions[name].stored is Scale.LOG:
            return (
                f"{name} is too small to hold as a number, as a product of terms lies far from zero. "
                "The coefficients are unaffected. To see the baseline, subtract a typical value, "
                "as in I(year - 2000)."
            )
    return None


def _notes(
    method: Method, definitions: Mapping[str, Parameter], rows: Mapping[str, Estimate], batch: Batch
) -> Iterator[str]:
    if underflow := baseline_underflow(definitions, rows):
        yield underflow
    if method.unmeasured_subjects and any((data.earliest() == math.inf).any() for data in batch.markers.values()):
        yield f"Subjects with no measurement of a marker {method.unmeasured_subjects}."


def _estimate(parameter: Parameter, estimates: Estimates, row: int, level: float) -> Estimate:
    """One row of the results, with Wald's test of the parameter's null value."""
    columns = estimates.estimate, estimates.se, estimates.lower, estimates.upper
    estimate, se, lower, upper = (_or_none(values.item(row, 0)) for values in columns)
    against = parameter.null_value
    p = wald_p_value(estimate, se, against, parameter.scale) if se and against is not None else None
    if p is not None and None not in (lower, upper) and (p < 1 - level) == (lower <= against <= upper):
        p = None  # Wald's test fails near a boundary, where it can contradict the profile interval.
    return Estimate(estimate, se, lower, upper, p, against)


def _columns_as_read(columns: Data, batch: Batch, reading: Reading) -> Data:
    """Add what the table settled: the factors' levels, and which covariates change between start-stop rows."""
    varying = dict.fromkeys([*columns.varying, *batch.covariates.change_times])
    return columns.model_copy(update={"factors": columns.factors | reading.levels, "varying": tuple(varying)})


def _cluster_effects(estimates: Estimates, labels: Sequence[str], level: float) -> dict[str, dict[str, ClusterEffect]]:
    z = NormalDist().inv_cdf(0.5 + level / 2)
    return {
        name: {
            label: ClusterEffect(mean, sd, mean - z * sd, mean + z * sd)
            for label, mean, sd in zip(labels, means.tolist(), deviations.tolist(), strict=True)
        }
        for name, (means, deviations) in estimates.clusters.items()
    }


def _or_none(value: Any) -> Any:
    """The value, or None in the place of a number that is not finite, which JSON cannot hold."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
