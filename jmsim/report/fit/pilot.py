"""The text of a scenario with a fit as its truth and the fitted table's subjects as its design."""

import textwrap
from typing import Any, NamedTuple

from jmsim.inference.fit import Fit
from jmsim.inference.pilot.design import MAX_POOL, pilot_design
from jmsim.inference.pilot.truth import PilotTruth
from jmsim.methods.registry import default_method_class
from jmsim.report.writers.layout import one_line
from jmsim.spec.design.pool import Pool
from jmsim.spec.yaml.document import MAX_BYTES, MAX_VALUES, count_values, parse_yaml
from jmsim.spec.yaml.dumper import as_yaml

SHARE = 0.6  # of a file's limits that the design may take, leaving room for edits
_PRIVATE = "subjects' own covariates and times of entry, visits and censoring"


class PilotFiles(NamedTuple):
    scenario: str
    pool: str | None  # None if the scenario holds it


def write_pilot(fit: Fit, truth: PilotTruth, pool_name: str | None) -> tuple[PilotFiles, dict[str, Any]]:
    """The files' texts, and the scenario as a mapping that holds its pool. Without a name the pool is inline."""
    design = _design(fit)
    model = _section({"model": _model(fit)}, "Markers are simulated on the scale that was fitted.")
    sections = [model, *_truth(fit, truth)]
    content = parse_yaml("\n".join([_opening(fit, ""), *sections]), "the scenario")[0] | {"design": design}
    comments, pool = _design_comments(fit, design), None
    sharing = f"design.pool holds {_PRIVATE}: share this file only as you would the data."
    if pool_name is not None:
        pool = _section(design["pool"], f"This pool holds {_PRIVATE}. Share it only as you would the data.")
        sharing = f"This file holds no subject's own values. They are in {pool_name}, which it needs in order to run."
        design = design | {"pool": pool_name}
    scenario = "\n".join([_opening(fit, sharing), *sections, _section({"design": design}, *comments)])
    return PilotFiles(scenario, pool), content


def _opening(fit: Fit, sharing: str) -> str:
    methods = default_method_class(fit.model).pilot_methods(fit.model)
    comment = f"The truth is the fit by {fit.method} to {fit.reading.subjects:,} subjects. {sharing}"
    return _section({"seed": 1, "replicates": 1000, "level": fit.level, "methods": methods}, comment)


def _model(fit: Fit) -> dict[str, Any]:
    """The `model` block without the names of the table's columns, since simulated tables have their own."""
    columns = {"markers": {"__all__": {"response"}}, "events": {"__all__": {"time", "status", "code"}}}
    model = fit.model.model_dump(mode="json", exclude=columns, exclude_defaults=True)
    for name, event in fit.model.events.items():
        model["events"][name] = {"form": event.form, "baseline": event.baseline} | model["events"][name]
    for name, marker in fit.model.markers.items():
        model["markers"][name] |= {} if marker.revival else {"random": marker.random.text}
    return model


def _truth(fit: Fit, truth: PilotTruth) -> list[str]:
    sections = []
    if truth.generated_events:
        comment = "Fits leave the baseline unspecified; data come from steps with the fit's cumulative hazard."
        sections.append(_section({"generate": {"events": truth.generated_events}}, comment))
    comments = ["The estimates. Their uncertainty is not carried over: use `vary` to try other values."]
    if fit.status == "boundary" or truth.correlations_shrunk:
        comments.append("The fit was on the boundary, so many replicates will be; consider fewer random effects.")
    if truth.correlations_shrunk:
        comments.append("Correlations were drawn in slightly, to make their matrix positive definite.")
    if fit.caution:
        comments.append(f"Caution: {fit.caution}")
    return [*sections, _section({"truth": truth.values}, *comments)]


def _design(fit: Fit) -> dict[str, Any]:
    """The design, with as large a pool as a file may hold."""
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
