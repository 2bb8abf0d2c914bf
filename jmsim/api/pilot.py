"""A scenario with a fit as its truth and the fitted table's subjects as its design."""

import os
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from jmsim.api.fit import refit
from jmsim.api.pilot_design import MAX_POOL, pilot_design, rounded
from jmsim.api.pilot_truth import coarse_knots, correlations, nested, piecewise
from jmsim.errors import InputError, JmsimError
from jmsim.inference.fit import Fit
from jmsim.model.build import build_model
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import event_columns
from jmsim.report.fit.words import out_of_range
from jmsim.report.writers.layout import one_line
from jmsim.spec.design.pool import Pool
from jmsim.spec.study.study import load_study
from jmsim.spec.yaml.document import MAX_BYTES, MAX_VALUES, count_values, parse_yaml
from jmsim.spec.yaml.dumper import as_yaml
from jmsim.study.cells.cell import prepare
from jmsim.study.store import files

SHARE = 0.6  # of a file's limits that the design may take, leaving room for edits
_PRIVATE = "subjects' own covariates and times of entry, visits and censoring"


class PilotFiles(NamedTuple):
    scenario: str
    pool: str | None  # None if the scenario holds it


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
    fit = _with_coarse_knots(fit)
    if problem := out_of_range(fit.model, fit.parameters):
        raise InputError(f"no scenario can be written: {problem}")
    design, model = (
        _design(fit),
        _section({"model": _model(fit)}, "Markers are simulated on the scale that was fitted."),
    )
    truth = _truth(fit)
    _check_runs(parse_yaml("\n".join([_opening(fit, ""), model, *truth]), "the scenario")[0] | {"design": design})
    comments, pool = _design_comments(fit, design), None
    sharing = f"design.pool holds {_PRIVATE}: share this file only as you would the data."
    if pool_name is not None:
        pool = _section(design["pool"], f"This pool holds {_PRIVATE}. Share it only as you would the data.")
        sharing = f"This file holds no subject's own values. They are in {pool_name}, which it needs in order to run."
        design = design | {"pool": pool_name}
    return PilotFiles("\n".join([_opening(fit, sharing), model, *truth, _section({"design": design}, *comments)]), pool)


def _with_coarse_knots(fit: Fit) -> Fit:
    """Knots placed by the data are subjects' own values, so the truth comes from a fit with rounded ones."""
    knots = coarse_knots(fit.model)
    if all(knots[name] == tuple(rounded(list(placed))) for name, placed in fit.model.knots.items()):
        return fit
    again = refit(fit, fit.model.model_copy(update={"knots": knots}))
    if not again.ok:
        raise InputError(f"the fit with rounded knots failed ({again.message}); give `knots` and `bounds` yourself")
    return again


def _check_runs(scenario: dict[str, Any]) -> None:
    try:
        for cell in load_study(scenario).cells:
            prepare(cell)
    except InputError as error:
        raise JmsimError(f"this fit makes no scenario that runs: {error}") from None


def _opening(fit: Fit, sharing: str) -> str:
    methods = ["jm", "two_stage"] if fit.model.markers and fit.model.events else [_alone(fit)]
    methods = ["revival", "revival_uncensored"] if fit.model.revival else methods
    comment = f"The truth is the fit by {fit.method} to {fit.reading.subjects:,} subjects. {sharing}"
    return _section({"seed": 1, "replicates": 1000, "level": fit.level, "methods": methods}, comment)


def _alone(fit: Fit) -> str:
    if fit.model.markers:
        return "mixed"
    return "jm" if any(event.random for event in fit.model.events.values()) else "two_stage"


def _model(fit: Fit) -> dict[str, Any]:
    """Without the names of the table's columns, since simulated tables have their own."""
    columns = {"markers": {"__all__": {"response"}}, "events": {"__all__": {"time", "status", "code"}}}
    model = fit.model.model_dump(mode="json", exclude=columns, exclude_defaults=True)
    for name, event in fit.model.events.items():
        model["events"][name] = {"form": event.form, "baseline": event.baseline} | model["events"][name]
    for name, marker in fit.model.markers.items():
        model["markers"][name] |= {} if marker.revival else {"random": marker.random.text}
    return model


def _truth(fit: Fit) -> list[str]:
    needed = [p.name for p in build_model(fit.model, fit.batch.known, fit.model.knots).reported]
    for name in (name for name in needed if name not in fit.parameters):
        raise InputError(f"{fit.method} does not estimate {name}, so it gives no whole truth; use `jm`")
    values: dict[str, Any] = {n: fit.parameters[n].estimate for n in needed if not n.startswith("rho(")}
    generated, sections = {}, []
    for name, event in fit.model.events.items():
        if event.baseline == "unspecified":
            knots, rates = piecewise(fit, name)
            generated[name], values = {"baseline": "piecewise", "knots": knots}, values | rates
            stepped = event.model_copy(update={"baseline": "piecewise"})  # It absorbs no term in time alone.
            for column in event_columns(stepped, Scope(fit.batch.known, fit.model.knots, owner=name)):
                values.setdefault(f"{name}.coef.{column.name}", 0.0)
    if generated:
        comment = "Fits leave the baseline unspecified; data come from steps with the fit's cumulative hazard."
        sections.append(_section({"generate": {"events": generated}}, comment))
    rho, drawn_in = correlations(fit)
    comments = ["The estimates. Their uncertainty is not carried over: use `vary` to try other values."]
    if fit.status == "boundary" or drawn_in:
        comments.append("The fit was on the boundary, so many replicates will be; consider fewer random effects.")
    comments += ["Correlations were drawn in slightly, to make their matrix positive definite."] * drawn_in
    comments += [f"Caution: {fit.caution}"] if fit.caution else []
    truth = nested(values, fit.model) | ({"rho": rho} if rho else {})
    return [*sections, _section({"truth": truth}, *comments)]


def _design(fit: Fit) -> dict[str, Any]:
    """With as large a pool as a file may hold."""
    size = min(fit.batch.size, MAX_POOL)
    while True:
        design = pilot_design(fit.batch, size)
        excess = max(len(_section({"design": design}).encode()) / MAX_BYTES, count_values(design) / MAX_VALUES) / SHARE
        if excess <= 1 or size == 1:
            return design
        size = max(1, int(0.95 * size / excess))


def _design_comments(fit: Fit, design: dict[str, Any]) -> list[str]:
    size = Pool.read(design["pool"]).size
    sample = "all the subjects" if size in (0, fit.batch.size) else f"a random {size:,} of the subjects"
    drawing = f"Each replicate draws N with replacement from {sample}. To plan another size, change N."
    return [drawing, _FOLLOW_UP] if fit.model.events else [drawing]


_FOLLOW_UP = (
    "Censoring is the pool's reverse Kaplan-Meier estimate, and ends at the longest follow-up. After a subject's "
    "follow-up, visits are borrowed from subjects who stayed longer."
)


def _section(content: dict[str, Any], *comments: str) -> str:
    lines = [f"# {line}\n" for comment in comments for line in textwrap.wrap(one_line(comment), 98)]
    return "".join(lines) + as_yaml(content)
