"""Fits read back from the JSON that `fit --out` saves."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jmsim.errors import InputError
from jmsim.fitting.results.estimates import STATUSES
from jmsim.formula.formula import Formula
from jmsim.inference.fit import FORMAT_VERSION, Estimate, Fit, Fits, Versions
from jmsim.methods.hypotheses import wald_p_value
from jmsim.model.columns.coding import coded_by_contrasts
from jmsim.model.parameters import Scale

_REMEDY = "save one with `jmsim fit --out`"


def as_model_file(fit: Fit) -> dict[str, Any] | None:
    """The content of a model file that gives this fit again, or None if its method cannot tell the model."""
    if (model := fit.model_to_refit) is None:
        return None
    unstated = {"id"} if fit.columns.id == "id" else None  # A table may lack the column `id` unless a file names it.
    return {
        "level": fit.level,
        "data": fit.columns.model_dump(mode="json", exclude=unstated, exclude_none=True),
        "model": model.model_dump(mode="json", exclude_none=True),
        "methods": {fit.method: {"use": fit.use, **fit.options}},
    }


def is_saved_fit(path: Path) -> bool:
    """No model file has a `format_version`. A pipe is left unread, since it can be read only once."""
    try:
        return path.is_file() and "format_version" in dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def read_fits(path: str | os.PathLike[str]) -> Fits:
    """The fits in a file, from this release or an earlier one."""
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
        fits = list(map(_from_dict, content["fits"].values() if content.get("fits") else [content]))
    except ValidationError as error:
        problem = f"{'.'.join(map(str, error.errors()[0]['loc']))} is missing or damaged"
    except (KeyError, TypeError, AttributeError, ValueError):
        problem = "is incomplete or damaged"
    else:
        return Fits({fit.method: fit for fit in fits})
    raise InputError(f"{path}: {problem}; fit again")


def _from_dict(content: dict[str, Any]) -> Fit:
    method = content["method"]
    renamed = {"method": method["label"], "reading": content["data"], "batch": None}
    renamed["saved_with"] = Versions(content.get("jmsim_version"), int(method.get("version", 1)))
    fit = TypeAdapter(Fit).validate_python(content | method | renamed)
    sizes = set() if fit.covariance is None else {len(fit.covariance), *map(len, fit.covariance)}
    if fit.status not in STATUSES or sizes - {len(fit.parameters)}:
        raise ValueError
    fit = fit if "jmsim_version" in content else _with_original_coding(fit)
    return fit if all("against" in row for row in content["parameters"].values()) else _with_tests(fit)


def _with_original_coding(fit: Fit) -> Fit:
    """Reorder the terms of an old fit so that they give the columns that it was fitted with.

    Up to release 0.2.0, `t:age + t:drug` had a column for every drug. R's rules give those to `t:drug + t:age`.
    """
    factors, reordered = fit.reading.levels, {}
    for key, formula in fit.model.formulas.items():
        if isinstance(formula, Formula):
            terms = tuple(sorted(formula.terms, key=lambda term: -sum(f.text in factors for f in term.factors)))
            if coded_by_contrasts(terms, factors, True) != coded_by_contrasts(formula.terms, factors, True):
                reordered[key] = replace(formula, terms=terms)
    return replace(fit, model=fit.model.with_formulas(reordered))


def _with_tests(fit: Fit) -> Fit:
    """Add the values tested. Up to release 0.2.0, every p-value was against zero, and estimands had none."""
    parameters = {name: row if row.p is None else replace(row, against=0.0) for name, row in fit.parameters.items()}
    estimands = {name: _tested_estimand(row) for name, row in fit.estimands.items()}
    return replace(fit, parameters=parameters, estimands=estimands)


def _tested_estimand(row: Estimate) -> Estimate:
    """Its expression was not saved, but only that of a ratio gave an interval that is not symmetric."""
    if row.estimate is None or row.lower is None or row.upper is None or not row.se:
        return row
    symmetric = math.isclose(row.upper - row.estimate, row.estimate - row.lower, rel_tol=1e-7)
    scale, against = (Scale.PLAIN, 0.0) if symmetric else (Scale.LOG, 1.0)
    return replace(row, p=wald_p_value(row.estimate, row.se, against, scale), against=against)
