"""Fits read back from the JSON that `fit --out` saves."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jmsim.errors import InputError, suggest
from jmsim.methods.estimates import STATUSES
from jmsim.methods.hypotheses import wald_p_value
from jmsim.models.parameters import Scale
from jmsim.report.fit import FORMAT_VERSION, Fit, Fits, Parameter

FitOrPath = Fit | str | os.PathLike[str]

_REMEDY = "save one with `jmsim fit --out`"


def load_fit(source: FitOrPath, method: str | None = None) -> Fit:
    """A saved fit. `method` chooses among several in one file."""
    if isinstance(source, Fit):
        return source
    fits = load_fits(source)
    if method is None and len(fits) > 1:
        raise InputError(f"{source}: holds the fits of {', '.join(fits)}; choose one with --method")
    if method is not None and method not in fits:
        raise InputError(f"{source}: holds no fit of '{method}'; {suggest(method, fits)}")
    return fits[method or next(iter(fits))]


def load_fits(path: str | os.PathLike[str]) -> Fits:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {_REMEDY}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: is not JSON, so not a saved fit; {_REMEDY}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: is not a saved fit; {_REMEDY}")
    if version > FORMAT_VERSION:
        problem = f"has format {version}, and this jmsim reads up to {FORMAT_VERSION}"
        raise InputError(f"{path}: {problem}; upgrade jmsim, or fit again")
    try:
        fits = list(map(_fit, content["fits"].values() if content.get("fits") else [content]))
    except ValidationError as error:
        problem = f"{'.'.join(map(str, error.errors()[0]['loc']))} is missing or damaged"
    except (KeyError, TypeError, AttributeError, ValueError):
        problem = "is incomplete or damaged"
    else:
        return Fits({fit.method: fit for fit in fits})
    raise InputError(f"{path}: {problem}; fit again")


def _fit(content: dict[str, Any]) -> Fit:
    method = content["method"]
    renamed = {"method": method["label"], "reading": content["data"], "batch": None}
    fit = TypeAdapter(Fit).validate_python(content | method | renamed)
    sizes = set() if fit.covariance is None else {len(fit.covariance), *map(len, fit.covariance)}
    if fit.status not in STATUSES or sizes - {len(fit.parameters)}:
        raise ValueError
    return fit if all("against" in row for row in content["parameters"].values()) else _with_tests(fit)


def _with_tests(fit: Fit) -> Fit:
    """Up to release 0.2.0, every p-value was against zero, and estimands had none."""
    parameters = {name: row if row.p is None else replace(row, against=0.0) for name, row in fit.parameters.items()}
    estimands = {name: _tested_estimand(row) for name, row in fit.estimands.items()}
    return replace(fit, parameters=parameters, estimands=estimands)


def _tested_estimand(row: Parameter) -> Parameter:
    """Its expression was not saved, but only that of a ratio gave an interval that is not symmetric."""
    if row.estimate is None or row.lower is None or row.upper is None or not row.se:
        return row
    symmetric = math.isclose(row.upper - row.estimate, row.estimate - row.lower, rel_tol=1e-7)
    scale, against = (Scale.PLAIN, 0.0) if symmetric else (Scale.LOG, 1.0)
    return replace(row, p=wald_p_value(row.estimate, row.se, against, scale), against=against)
