"""A scenario with a fit as its truth and the fitted table's subjects as its design."""

import textwrap
from typing import Any

import yaml

from jmsim.api.pilot_design import MAX_POOL, pilot_design
from jmsim.api.pilot_truth import correlations, nested, piecewise
from jmsim.errors import InputError, JmsimError
from jmsim.models.build import build_model
from jmsim.report.fit import Fit
from jmsim.report.fit_words import out_of_range
from jmsim.report.layout import one_line
from jmsim.spec.document import MAX_BYTES, MAX_VALUES, parse_yaml
from jmsim.spec.dumper import Dumper
from jmsim.spec.study import load_study
from jmsim.study.cell import prepare

SHARE = 0.6  # of a file's limits that the design may take, leaving room for edits


def pilot_scenario(fit: Fit) -> str:
    """The text of a scenario file that runs as it stands. It holds subjects' covariates and visit times."""
    if fit.batch is None:
        raise InputError("a saved fit holds no data to take a design from; fit the table again")
    if not fit.ok:
        raise InputError(f"the fit failed ({fit.message}), so it gives no truth")
    if fit.model.cluster:
        remedy = "put the estimates in a copy of configs/phmm_centres.yaml or phmm_twins.yaml"
        raise InputError(f"no scenario can be written from a fit with `cluster`; {remedy}")
    if problem := out_of_range(fit.model, fit.parameters):
        raise InputError(f"no scenario can be written: {problem}")
    opening = (
        f"The truth is the fit by {fit.method} to {fit.reading.subjects:,} subjects. "
        "design.pool holds their own covariates and visit times: share this file only as you would the data."
    )
    methods = ["jm", "two_stage"] if fit.model.markers and fit.model.events else [_alone(fit)]
    methods = ["revival", "revival_uncensored"] if fit.model.revival else methods
    text = "\n".join(
        [
            _section({"seed": 1, "replicates": 1000, "level": fit.level, "methods": methods}, opening),
            _section({"model": _model(fit)}, "Markers are simulated on the scale that was fitted."),
            *_truth(fit),
            _design(fit),
        ]
    )
    try:
        for cell in load_study(parse_yaml(text, "the scenario")[0]).cells:
            prepare(cell)
    except InputError as error:
        raise JmsimError(f"this fit makes no scenario that runs: {error}") from None
    return text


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


def _design(fit: Fit) -> str:
    """With as large a pool as a file may hold."""
    size = min(fit.batch.size, MAX_POOL)
    while True:
        design = pilot_design(fit.batch, size)
        sample = "all the subjects" if size == fit.batch.size else f"a random {size:,} of the subjects"
        text = _section(
            {"design": design},
            f"Each replicate draws N with replacement from {sample}. To plan another size, change N.",
            *[_FOLLOW_UP] * bool(fit.model.events),
        )
        excess = max(len(text.encode()) / MAX_BYTES, _count(design) / MAX_VALUES) / SHARE
        if excess <= 1 or size == 1:
            return text
        size = max(1, int(0.95 * size / excess))


_FOLLOW_UP = (
    "Censoring is the reverse Kaplan-Meier estimate, and ends at the longest follow-up. After a subject's "
    "follow-up, visits are borrowed from subjects who stayed longer."
)


def _count(value: Any) -> int:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, inside))


class _Dumper(Dumper):
    """Lists run on."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)


def _section(content: dict[str, Any], *comments: str) -> str:
    lines = [f"# {line}\n" for comment in comments for line in textwrap.wrap(one_line(comment), 98)]
    return "".join(lines) + yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
