"""A fit's residuals, and checks of its model against its data."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jmsim.api.fitted import read_for
from jmsim.api.predict import check_seed
from jmsim.api.saved import FitOrPath, load_fit, table_files
from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Reading
from jmsim.diagnostics.diagnose import findings_of, method_to_diagnose
from jmsim.errors import InputError
from jmsim.inference.fingerprint import fingerprint
from jmsim.inference.fit import Fit
from jmsim.numerics.threads import one_thread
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
    method_to_diagnose(loaded)  # It refuses before any table is read.
    as_read = replace(loaded, model=loaded.model_to_refit or loaded.model)
    if data is None and subjects is None and loaded.batch is not None:
        batch, reading = loaded.batch, loaded.reading
    else:
        batch, reading = _read(as_read, *tables(loaded, data, subjects), encoding)
    with one_thread(), np.errstate(all="ignore"):
        findings = findings_of(loaded, batch, level, imputations, seed).noting(*reading.reminders)
    return Diagnosis(loaded, findings, reading.ids, batch.levels.get(loaded.model.cluster or "", ()), seed)


def tables(fit: Fit, data: Any, subjects: Any) -> tuple[Any, Any]:
    """Those given, or else those that the fit names."""
    if data is not None:
        return data, subjects
    if not (files := table_files(fit)):
        raise InputError(
            f"a saved fit holds no data, and {fit.reading.source} is not here; give the table after the fit"
        )
    return files[0], subjects if subjects is not None or len(files) < 2 else files[1]


def _check_options(imputations: int, level: float, seed: int) -> None:
    if not isinstance(imputations, int) or imputations == 1 or not 0 <= imputations <= MAX_IMPUTATIONS:
        raise InputError(f"the number of imputations must be 0, or 2 to {MAX_IMPUTATIONS}, not {imputations}")
    if not 0.5 <= level <= MAX_LEVEL:
        raise InputError(f"the level must be from 0.5 to {MAX_LEVEL}, not {level:g}")
    check_seed(seed)


def _read(fit: Fit, data: Any, subjects: Any, encoding: str | None) -> tuple[Batch, Reading]:
    batch, reading = read_for(fit, data, subjects, encoding)
    if fit.versions.jmsim is None and fingerprint(batch) != fit.fingerprint:
        # Releases that recorded no version read a typed table's four-byte floats as their shortest decimals.
        batch, _ = read_for(fit, _with_decimals(data), _with_decimals(subjects), encoding)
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
