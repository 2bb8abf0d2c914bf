"""Fits read back from the JSON that `fit --out` saves."""

import json
import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jmsim.errors import InputError, suggest
from jmsim.fitting.results.estimates import STATUSES
from jmsim.formula.formula import Formula
from jmsim.inference.fit import FORMAT_VERSION, Estimate, Fit, Fits, Versions
from jmsim.methods.hypotheses import wald_p_value
from jmsim.methods.registry import METHODS
from jmsim.model.columns.coding import coded_by_contrasts
from jmsim.model.parameters import Scale
from jmsim.spec.sources.source import FileOrMapping
from jmsim.study.shell import command_line

FitOrPath = Fit | str | os.PathLike[str]

_REMEDY = "save one with `jmsim fit --out`"

log = logging.getLogger("jmsim")


def load_fit(source: FitOrPath, method: str | None = None) -> Fit:
    """A saved fit. `method` chooses among several in one file. It warns if the method has since been corrected."""
    if isinstance(source, Fit):
        return source
    fits = _read(source)
    if method is None and len(fits) > 1:
        raise InputError(f"{source}: holds the fits of {', '.join(fits)}; choose one with --method")
    if method is not None and method not in fits:
        raise InputError(f"{source}: holds no fit of '{method}'; {suggest(method, fits)}")
    fit = fits[method or next(iter(fits))]
    _advise(Path(source), fits, [fit])
    return fit


def load_fits(path: str | os.PathLike[str]) -> Fits:
    fits = _read(path)
    _advise(Path(path), fits, fits.values())
    return fits


def model_to_fit(source: FileOrMapping, method: str | None) -> FileOrMapping:
    """A model file as it is, and a saved fit as the model file that fits it again, by default with its first method."""
    if isinstance(source, Mapping) or not _is_saved_fit(Path(source)):
        return source
    fits = _read(source)
    fit = fits.get(method or "") or next(iter(fits.values()))
    if (model := _written_model(fit)) is None:
        raise InputError(f"{source}: does not say which column names the clusters of {fit.method}; give the model file")
    methods = {fit.method: {"use": fit.use, **fit.options}}
    return {"level": fit.level, "data": fit.to_dict()["columns"], "model": model, "methods": methods}


def _written_model(fit: Fit) -> dict[str, Any] | None:
    """Cox's models for clusters are saved without `cluster`: it is their strata, or the one column read besides."""
    model = fit.to_dict()["model"]
    if fit.use not in ("cox_robust", "cox_stratified"):
        return model
    read = {part.removeprefix("covariate ") for part in fit.fingerprint if part.startswith("covariate ")}
    for event in model["events"].values():
        strata = event.pop("strata", None) if fit.use == "cox_stratified" else None
        candidates = {event.get("cluster", strata)} - {None} or read.difference(fit.model.covariates)
        if len(candidates) != 1:
            return None
        (event["cluster"],) = candidates
    return model


def table_files(fit: Fit, folder: Path = Path()) -> list[Path]:
    """The table that was fitted and any table of subjects, if they are files that can be found from this folder."""
    source = fit.reading.source
    for names in [source], source.split(" with ", 1):
        # A sheet or an object in a file is named after #.
        if all(os.path.isfile(folder / name) or os.path.isfile(folder / name.rpartition("#")[0]) for name in names):
            return [folder / name for name in names]
    return []


def _advise(path: Path, fits: Fits, used: Iterable[Fit]) -> None:
    if not (outdated := [fit for fit in used if fit.outdated]):
        return
    notice = f"{path}: {' '.join(str(fit.outdated) for fit in outdated)}"
    notice += " To fit it again, repeat the command that saved it with --force"
    able = [label for label, fit in fits.items() if fit.use in METHODS and _written_model(fit)]
    if not any(fit.method in able for fit in outdated):
        log.warning(f"{notice}.")
        return
    found = table_files(outdated[0]) or table_files(outdated[0], path.parent)
    data, *subjects = found or [Path("DATA")]
    words = ["jmsim", "fit", path.absolute() if str(path).startswith("-") else path, data]
    words += [*(f"--subjects={file}" for file in subjects), f"--method={','.join(able)}"]
    again = command_line([*words, f"--out={path.with_stem(f'{path.stem}-refitted')}"])
    notice += ", or use the model that it holds"
    notice += ", which lacks the estimands" * any(fit.estimands for fit in fits.values())
    notice += f" (DATA is {outdated[0].reading.source})" * (not found)
    log.warning(f"{notice}:\n  {again}")


def _is_saved_fit(path: Path) -> bool:
    """No model file has a `format_version`. A pipe is left unread, since it can be read only once."""
    try:
        return path.is_file() and "format_version" in dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def _read(path: str | os.PathLike[str]) -> Fits:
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
    renamed["saved_with"] = Versions(content.get("jmsim_version"), int(method.get("version", 1)))
    fit = TypeAdapter(Fit).validate_python(content | method | renamed)
    sizes = set() if fit.covariance is None else {len(fit.covariance), *map(len, fit.covariance)}
    if fit.status not in STATUSES or sizes - {len(fit.parameters)}:
        raise ValueError
    fit = fit if "jmsim_version" in content else _with_its_columns(fit)
    return fit if all("against" in row for row in content["parameters"].values()) else _with_tests(fit)


def _with_its_columns(fit: Fit) -> Fit:
    """Up to release 0.2.0, `t:age + t:drug` had a column for every drug. R's rules give those to `t:drug + t:age`."""
    factors, reordered = fit.reading.levels, {}
    for key, formula in fit.model.formulas.items():
        if isinstance(formula, Formula):
            terms = tuple(sorted(formula.terms, key=lambda term: -sum(f.text in factors for f in term.factors)))
            if coded_by_contrasts(terms, factors, True) != coded_by_contrasts(formula.terms, factors, True):
                reordered[key] = replace(formula, terms=terms)
    return replace(fit, model=fit.model.with_formulas(reordered))


def _with_tests(fit: Fit) -> Fit:
    """Up to release 0.2.0, every p-value was against zero, and estimands had none."""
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
