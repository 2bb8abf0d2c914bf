"""A fit's residuals, and checks of its model against its data."""

from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from jmsim.api.fingerprint import fingerprint
from jmsim.api.fitted import predictor_of, read_for
from jmsim.api.saved import FitOrPath, load_fit
from jmsim.data.batch import Batch
from jmsim.data.table_layout import Reading
from jmsim.diagnostics.findings import examine
from jmsim.errors import InputError
from jmsim.methods.registry import METHODS
from jmsim.methods.regression import associations
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.report.diagnosis import Diagnosis
from jmsim.report.fit import Fit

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
    fitted = _fitted(loaded)
    if data is None and subjects is None and loaded.batch is not None:
        batch, reading = loaded.batch, loaded.reading
    else:
        batch, reading = _read(loaded, *tables(loaded, data, subjects), encoding)
    with threadpool_limits(1):
        findings = examine(fitted, batch, imputations, level, seed)
    return Diagnosis(loaded, findings, reading.ids, seed)


def tables(fit: Fit, data: Any, subjects: Any) -> tuple[Any, Any]:
    """Those given, or else those that the fit names."""
    if data is not None:
        return data, subjects
    source = fit.reading.source
    for names in [source], source.split(" with ", 1):
        if all(_is_file(name) or _is_file(name.rpartition("#")[0]) for name in names):
            return Path(names[0]), subjects if subjects is not None or len(names) < 2 else Path(names[1])
    raise InputError(f"a saved fit holds no data, and {source} is not here; give the table after the fit")


def _is_file(name: str) -> bool:
    try:
        return Path(name).is_file()
    except OSError:
        return False


def _check_options(imputations: int, level: float, seed: int) -> None:
    if not isinstance(imputations, int) or imputations == 1 or not 0 <= imputations <= MAX_IMPUTATIONS:
        raise InputError(f"the number of imputations must be 0, or 2 to {MAX_IMPUTATIONS}, not {imputations}")
    if not 0.5 <= level <= MAX_LEVEL:
        raise InputError(f"the level must be from 0.5 to {MAX_LEVEL}, not {level:g}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed}")


def _fitted(fit: Fit) -> SharedEffects:
    if fit.model.revival:
        raise InputError(
            "a revival model has no residuals here: its mean runs back from death, which for a censored "
            "subject is unknown; see `jmsim explore` for the alignment, and judge it by its predictions"
        )
    if fit.model.twins:
        raise InputError(
            "a model of twins has no residuals here: one pair's two times say too little about its frailties "
            "for a plot to test them; compare its variants with `jmsim lrt`"
        )
    if fit.use in METHODS and METHODS[fit.use].predicts:
        fitted = predictor_of(fit)
        if isinstance(fitted, SharedEffects):
            return fitted
        if not associations(fitted.model.events):
            return SharedEffects(fitted.model, fitted.state)
    raise InputError(
        f"{fit.method} does not estimate a whole model of these data, so has no residuals; "
        f"diagnose the fit by {'jm' if fit.model.markers else 'phmm' if fit.model.cluster else 'cox'}"
    )


def _read(fit: Fit, data: Any, subjects: Any, encoding: str | None) -> tuple[Batch, Reading]:
    batch, reading = read_for(fit, data, subjects, encoding)
    differing = [name for name, digest in fingerprint(batch).items() if fit.fingerprint.get(name) != digest]
    if not differing:
        return batch, reading
    how = (
        f"it has {reading.subjects} subjects, not {fit.reading.subjects}"
        if reading.subjects != fit.reading.subjects
        else f"its {differing[0]} differs"
    )
    raise InputError(f"{reading.source}: is not the table that was fitted ({how}); give that one, or fit again")
