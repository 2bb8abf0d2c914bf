"""Saved fits, with a warning for one whose method has since been corrected."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from jmsim.errors import InputError, suggest
from jmsim.inference.fit import Fit, Fits
from jmsim.inference.saved import as_model_file, is_saved_fit, read_fits
from jmsim.methods.registry import METHODS
from jmsim.spec.sources.source import FileOrMapping
from jmsim.study.shell import command_line

FitOrPath = Fit | str | os.PathLike[str]

log = logging.getLogger("jmsim")


def load_fit(source: FitOrPath, method: str | None = None) -> Fit:
    """A saved fit. `method` chooses among several in one file. It warns if the method has since been corrected."""
    if isinstance(source, Fit):
        return source
    fits = read_fits(source)
    if method is None and len(fits) > 1:
        raise InputError(f"{source}: holds the fits of {', '.join(fits)}; choose one with --method")
    if method is not None and method not in fits:
        raise InputError(f"{source}: holds no fit of '{method}'; {suggest(method, fits)}")
    fit = fits[method or next(iter(fits))]
    _warn_if_outdated(Path(source), fits, [fit])
    return fit


def load_fits(path: str | os.PathLike[str]) -> Fits:
    fits = read_fits(path)
    _warn_if_outdated(Path(path), fits, fits.values())
    return fits


def model_to_fit(source: FileOrMapping, method: str | None) -> FileOrMapping:
    """A model file as it is, and a saved fit as the model file that fits it again, by default with its first method."""
    if isinstance(source, Mapping) or not is_saved_fit(Path(source)):
        return source
    fits = read_fits(source)
    fit = fits.get(method or "") or next(iter(fits.values()))
    if (content := as_model_file(fit)) is None:
        raise InputError(f"{source}: does not say which column names the clusters of {fit.method}; give the model file")
    return content


def table_files(fit: Fit, folder: Path = Path()) -> list[Path]:
    """The table that was fitted and any table of subjects, if they are files that can be found from this folder."""
    source = fit.reading.source
    for names in [source], source.split(" with ", 1):
        # A sheet or an object in a file is named after #.
        if all(os.path.isfile(folder / name) or os.path.isfile(folder / name.rpartition("#")[0]) for name in names):
            return [folder / name for name in names]
    return []


def _warn_if_outdated(path: Path, fits: Fits, used: Iterable[Fit]) -> None:
    if not (outdated := [fit for fit in used if fit.outdated]):
        return
    notice = f"{path}: {' '.join(str(fit.outdated) for fit in outdated)}"
    notice += " To fit it again, repeat the command that saved it with --force"
    refittable = [label for label, fit in fits.items() if fit.use in METHODS and as_model_file(fit)]
    if not any(fit.method in refittable for fit in outdated):
        log.warning(f"{notice}.")
        return
    tables = table_files(outdated[0]) or table_files(outdated[0], path.parent)
    data, *subjects = tables or [Path("DATA")]
    words = ["jmsim", "fit", path.absolute() if str(path).startswith("-") else path, data]
    words += [*(f"--subjects={file}" for file in subjects), f"--method={','.join(refittable)}"]
    command = command_line([*words, f"--out={path.with_stem(f'{path.stem}-refitted')}"])
    notice += ", or use the model that it holds"
    notice += ", which lacks the estimands" * any(fit.estimands for fit in fits.values())
    notice += f" (DATA is {outdated[0].reading.source})" * (not tables)
    log.warning(f"{notice}:\n  {command}")
