"""A fit's residuals, and checks of its model against its data."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from jmsim.api.fitted import method_of, predictor_of, read_for
from jmsim.api.saved import FitOrPath, load_fit, table_files
from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Reading
from jmsim.diagnostics.findings import Findings, examine, proportional_hazards
from jmsim.diagnostics.imputed_times import with_imputed_times
from jmsim.diagnostics.regressions import CoxRegression, Fitted, cox_regressions
from jmsim.errors import InputError
from jmsim.fitting.regression import associations
from jmsim.fitting.results.state import State
from jmsim.inference.fingerprint import fingerprint
from jmsim.inference.fit import Fit
from jmsim.methods.frailty.cluster_cox import CoxStratified
from jmsim.methods.registry import METHODS, read_method
from jmsim.model.build import build_model
from jmsim.model.centres import place_centres
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.report.diagnostics.diagnosis import Diagnosis

MAX_IMPUTATIONS = 100
MAX_LEVEL = 0.999  # beyond which the simulated bands would be rough


def diagnose(
    fit: FitOrPath,
    data: Any = None,
    *,
    subjects: Any = None,
    method: str | None = None,
    imputations: int = 5,
    level: float = 0.95,
    seed: int = 1,
    encoding: str | None = None,
) -> Diagnosis:
    """Check a fit, or a saved one, against the table that it was fitted to.

    `data` may be left out if the fit still holds it, or names a file that is still there.
    A correct model passes all the checks together with chance `level`.
    """
    _check_options(imputations, level, seed)
    loaded = load_fit(fit, method)
    _check_fit(loaded)
    if data is None and subjects is None and loaded.batch is not None:
        batch, reading = loaded.batch, loaded.reading
    else:
        batch, reading = _read(loaded, *tables(loaded, data, subjects), encoding)
    with threadpool_limits(1), np.errstate(all="ignore"):
        findings = _findings(loaded, batch, imputations, level, seed)
    return Diagnosis(loaded, replace(findings, notes=[*findings.notes, *reading.reminders]), reading.ids, seed)


def _findings(fit: Fit, batch: Batch, imputations: int, level: float, seed: int) -> Findings:
    efron = fit.diagnostics.get("ties", fit.options.get("ties")) != "breslow"
    whole, imputed = _whole_model(fit), []
    if whole and fit.diagnostics.get("ties") == "grouped":
        batch = with_imputed_times(whole, batch, seed)
        imputed = ["The event times are grouped, so each was drawn within its interval from the fitted model."]
    tests, notes = proportional_hazards(_regressions(fit, batch, seed), fit.model.events, efron)
    if whole:
        return examine(whole, batch, imputations, level, seed, len(tests)).with_tests(tests, [*imputed, *notes])
    if not tests:
        raise InputError(_no_residuals(fit))
    return Findings(level).with_tests(tests, [*notes, f"Nothing else is checked, since {_no_residuals(fit)}."])


def tables(fit: Fit, data: Any, subjects: Any) -> tuple[Any, Any]:
    """Those given, or else those that the fit names."""
    if data is not None:
        return data, subjects
    if not (found := table_files(fit)):
        raise InputError(
            f"a saved fit holds no data, and {fit.reading.source} is not here; give the table after the fit"
        )
    return found[0], subjects if subjects is not None or len(found) < 2 else found[1]


def _check_options(imputations: int, level: float, seed: int) -> None:
    if not isinstance(imputations, int) or imputations == 1 or not 0 <= imputations <= MAX_IMPUTATIONS:
        raise InputError(f"the number of imputations must be 0, or 2 to {MAX_IMPUTATIONS}, not {imputations}")
    if not 0.5 <= level <= MAX_LEVEL:
        raise InputError(f"the level must be from 0.5 to {MAX_LEVEL}, not {level:g}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed}")


def _check_fit(fit: Fit) -> None:
    if fit.model.revival:
        raise InputError(
            "a revival model has no residuals here: its mean runs back from death, which for a censored "
            "subject is unknown; see `jmsim explore` for the alignment, and judge it by its predictions"
        )
    if fit.use not in METHODS:
        raise InputError(_no_residuals(fit))
    if not fit.ok:
        raise InputError(f"the fit failed ({fit.message}), so it has no estimates to use")


def _regressions(fit: Fit, batch: Batch, seed: int) -> list[CoxRegression]:
    if not any(event.form == "ph" and event.terms.terms for event in fit.model.events.values()):
        return []
    method = read_method(fit.method, method_of(fit))
    state, model = _state(fit), build_model(fit.model, batch.known, fit.model.knots)
    if centres := state.centres if state else place_centres(model, batch):
        model = build_model(fit.model, batch.known, fit.model.knots, centres)
    return cox_regressions(method, Fitted(model, batch, state, seed))


def _state(fit: Fit) -> State | None:
    if fit.model.separate:  # Two outcomes of twins have a state, and no predictor.
        return State.from_dict(fit.state) if fit.state else None
    return predictor_of(fit).state if METHODS[fit.use].predicts else None


def _whole_model(fit: Fit) -> SharedEffects | None:
    """What residuals are taken from, if the method estimates it."""
    if fit.model.twins or not METHODS[fit.use].predicts:
        return None
    fitted = predictor_of(fit)
    if isinstance(fitted, SharedEffects):
        return fitted
    return None if associations(fitted.model.events) else SharedEffects(fitted.model, fitted.state)


def _no_residuals(fit: Fit) -> str:
    if fit.model.twins:
        return (
            "a model of twins has no residuals here: one pair's two times say too little about its frailties "
            "for a plot to test them; compare its variants with `jmsim lrt`"
        )
    return (
        f"{fit.method} does not estimate a whole model of these data, so has no residuals; for those, "
        f"diagnose the fit by {'jm' if fit.model.markers else 'phmm' if fit.model.cluster else 'cox'}"
    )


def _as_read(fit: Fit) -> Fit:
    """A fit that made its clusters into strata read their column as clusters, and so has no levels for it."""
    if METHODS[fit.use] is not CoxStratified:
        return fit
    events = {
        n: e.model_copy(update={"cluster": e.cluster or e.strata, "strata": None}) for n, e in fit.model.events.items()
    }
    return replace(fit, model=fit.model.model_copy(update={"events": events}))


def _read(fit: Fit, data: Any, subjects: Any, encoding: str | None) -> tuple[Batch, Reading]:
    batch, reading = read_for(_as_read(fit), data, subjects, encoding)
    if fit.versions.jmsim is None and fingerprint(batch) != fit.fingerprint:
        # Releases that recorded no version read a typed table's four-byte floats as their shortest decimals.
        batch, _ = read_for(_as_read(fit), _with_decimals(data), _with_decimals(subjects), encoding)
    differing = [name for name, digest in fingerprint(batch).items() if fit.fingerprint.get(name) != digest]
    if not differing:
        return batch, reading
    how = (
        f"it has {reading.subjects} subjects, not {fit.reading.subjects}"
        if reading.subjects != fit.reading.subjects
        else f"its {differing[0]} differs"
    )
    raise InputError(f"{reading.source}: is not the table that was fitted ({how}); give that one, or fit again")


def _with_decimals(source: Any) -> Any:
    """Any source that is not a Parquet file or a table in memory is returned as it is."""
    with suppress(pa.ArrowException, OSError, TypeError, ValueError):
        table = pq.read_table(source) if isinstance(source, str | os.PathLike) else pa.table(source)
        for position, column in enumerate(table.columns):
            if column.type == pa.float32():
                table = table.set_column(position, table.column_names[position], column.cast("string").cast("float64"))
        return table
    return source
