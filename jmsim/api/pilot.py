"""A scenario with a fit as its truth and the fitted table's subjects as its design."""

import os
from pathlib import Path
from typing import Any

from jmsim.errors import InputError, JmsimError
from jmsim.inference.fit import Fit
from jmsim.inference.from_estimates import baseline_underflow
from jmsim.inference.pilot.truth import pilot_truth, with_coarse_knots
from jmsim.report.fit.pilot import PilotFiles, write_pilot
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from jmsim.study.store import files


def pilot_scenario(fit: Fit, pool: str | os.PathLike[str] | None = None) -> str:
    """The text of a scenario file that runs as it stands.

    With `pool`, the subjects' own values are written to that new file, and the text only names it: save the
    text in the same folder. Without, the text holds them, and is as confidential as the data.
    """
    if pool is None:
        return pilot_files(fit, None).scenario
    path = Path(pool)
    written = pilot_files(fit, path.name)
    content = (written.pool or "").encode()
    if path.exists() and not (path.is_file() and path.read_bytes() == content):
        raise InputError(f"{path}: is already in use; choose another name for the pool, or delete it")
    files.write(path, content)
    return written.scenario


def pilot_files(fit: Fit, pool_name: str | None) -> PilotFiles:
    """The texts of a scenario and of the pool file that it names. Without a name the pool is written inline."""
    if fit.batch is None:
        raise InputError("a saved fit holds no data to take a design from; fit the table again")
    if not fit.ok:
        raise InputError(f"the fit failed ({fit.message}), so it gives no truth")
    if fit.model.cluster:
        remedy = "put the estimates in a copy of configs/phmm_centres.yaml or phmm_twins.yaml"
        raise InputError(f"no scenario can be written from a fit with `cluster`; {remedy}")
    fit = with_coarse_knots(fit)
    if problem := baseline_underflow(fit.definitions, fit.parameters):
        raise InputError(f"no scenario can be written: {problem}")
    written, content = write_pilot(fit, pilot_truth(fit), pool_name)
    _check_runs(content)
    return written


def _check_runs(scenario: dict[str, Any]) -> None:
    try:
        for cell in load_study(scenario).cells:
            prepare(cell)
    except InputError as error:
        raise JmsimError(f"this fit makes no scenario that runs: {error}") from None
