"""A study's aims, data-generating mechanisms, estimands, methods and performance measures (ADEMP).

That is the order of Morris, White and Crowther (2019). What it takes to repeat the study follows.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from jmsim.methods.registry import METHODS
from jmsim.report.study.cells import factors, value_in
from jmsim.report.study.correlations import count_in_words
from jmsim.report.study.gallery import plan_of
from jmsim.report.study.records import as_typed
from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.view import View
from jmsim.report.writers.html import Facts, Folded, Part, Preformatted
from jmsim.report.writers.layout import Heading, Paragraph, Row, RowGroup, Table
from jmsim.spec.sources.subject_data import withheld
from jmsim.spec.yaml.dumper import as_yaml
from jmsim.study.measures.measures import Record
from jmsim.study.plan.compute import versions
from jmsim.study.plan.placement import given_name
from jmsim.study.results.results import Results
from jmsim.study.shell import command_line
from jmsim.study.store.plans import current
from jmsim.study.store.store import Store

LONGEST = 400  # characters of a setting
LISTED = 8
WITHHELD = (
    "The pool of subjects and the times of empirical censoring may be a pilot study's own, so this report leaves "
    "them out. To repeat the study, ask its author for them."
)


def design(view: View, level: int, correlations: Sequence[Record] = ()) -> Iterator[Part]:
    """The five ADEMP sections, under headings of this `level`. The `correlations` share one line."""
    document = withheld((), plan_of(view, next(iter(view.cells))).document) if view.stored else {}
    varied = factors(view.cells)
    aim = f"To {'compare' if len(view.methods) > 1 else 'assess'} {_listed(view.methods)}"
    aim += f" over {len(view.cells):,} cells that vary {_listed(list(varied))}." if varied else " in one cell."
    yield from (Heading("Aims", level), Paragraph(aim), Heading("Data-generating mechanisms", level))
    if document:
        yield Facts(list(_mechanism(document)))
    else:
        yield Paragraph("Another program made these estimates, and its table does not say how.")
    # A filter may leave only cells that share a setting, which still overrides the scenario.
    fixed = {path: [value_in(info, path)] for info in view.cells.values() for path in info.given}
    if settings := fixed | varied:
        yield Paragraph("The cells' own settings" + (", in place of those above:" if document else ":"))
        yield Facts([(path, _cut(", ".join(values))) for path, values in settings.items()])
    if document:
        yield from _cells(view, list(varied))
    yield Heading("Estimands", level)
    yield Paragraph("The parameters and their true values:")
    together = {record["parameter"] for record in correlations}
    truths = [(name, _truths(records)) for name, records in view.parameters.items() if name not in together]
    yield Facts(truths + ([(count_in_words(correlations), _truths(correlations))] if together else []))
    if estimands := document.get("estimands"):
        yield Paragraph(f"Defined from other parameters are {_flow(estimands)}.")
    yield Heading("Methods", level)
    if view.stored:
        asked = [wanted for series, wanted in view.stored.contents.wanted.items() if series.cell in view.cells]
        uses = {
            label: dict.fromkeys(_method(label, w.entry) for w in asked if w.method == label) for label in view.methods
        }
        yield Facts([(label, "; in other cells, ".join(texts)) for label, texts in uses.items()])
    else:
        yield Paragraph(f"{', '.join(view.methods)}.")
    yield from (Heading("Performance measures", level), Paragraph(_measures(view)))


def reproduction(study: Results, selection: ResultSelection) -> Iterator[Part]:
    store = Store(study.path, writes=False)
    plans, name = current(study.contents.plans), given_name(study.name)
    file = f"./{name}.yaml" if name.startswith("-") else f"{name}.yaml"
    report = ["jmsim", "report", f"results/{name}", *selection.arguments(), "--out=report.html"]
    commands = [*(["jmsim", "run", file, *plan.request.shown.arguments()] for plan in plans), report]
    yield Paragraph(f"Save the scenario below as {file}, and run:")
    yield Preformatted("\n".join(map(command_line, commands)))
    if any(withheld((), plan.document) != plan.document for plan in plans):
        yield Paragraph(WITHHELD)
    if scenario := _stored_scenario(store.source_path(plans[-1])):
        yield Folded(file, [Preformatted(as_yaml(withheld((), scenario)))])
    try:
        computed = _packages(json.loads(store.manifest.read_bytes())["packages"])
    except (OSError, ValueError, KeyError):  # A read-only folder's manifest cannot be mended.
        computed = "not recorded"
    yield Facts([("Computed with", computed), reported_with()])


def _stored_scenario(path: Path) -> Any:
    """The scenario, or None if it is lost or damaged. An older copy with a pool may be too large for `read_yaml`."""
    try:
        scenario = yaml.safe_load(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError):
        return None
    return scenario if isinstance(scenario, dict) else None


def reported_with() -> tuple[str, str]:
    return "Reported with", _packages(versions())


def _packages(packages: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(f"{name} {' and '.join(used)}" for name, used in sorted(packages.items()))


def _mechanism(document: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The scenario in its own words, so that nothing it may show is lost."""
    for key, value in document["model"].items():
        if key in ("markers", "events"):
            yield from ((f"{key[:-1].title()} {name}", _flow(block)) for name, block in (value or {}).items())
        else:
            yield f"model.{key}", _flow(value)
    for section in "generate", "departures", "truth", "design":
        yield from ((f"{section}.{key}", _flow(value)) for key, value in (document.get(section) or {}).items())
    yield "seed", _flow(document.get("seed", 1))


def _cells(view: View, paths: Sequence[str]) -> Iterator[Part]:
    shares = [info.censored for info in view.cells.values() if info.censored is not None and info.censored < 1]
    if shares:
        yield Paragraph(f"Censoring came to {_range([f'{share:.1%}' for share in sorted(shares)])} of subjects.")
    if len(view.cells) > 1:
        rows = []
        for cell, info in view.cells.items():
            censored = "-" if info.censored is None or not shares else f"{100 * info.censored:.1f}"
            texts = [*(_cut(value_in(info, path)) for path in paths), f"{info.replicates:,}", censored]
            rows.append(Row(cell, [(text,) for text in texts]))
        table = Table("", [*paths, "Replicates", "Censored %"], [RowGroup("", rows)])
        yield Folded(f"The {len(rows):,} cells, by id", [table])


def _truths(records: Sequence[Record]) -> str:
    truths = sorted({record["truth"] for record in records if record["truth"] is not None})
    if not truths:
        return "no true value"
    texts = [f"{truth:.6g}" for truth in truths]
    without = list(dict.fromkeys(record["method"] for record in records if record["truth"] is None))
    text = ", ".join(texts) if len(texts) <= LISTED else _range(texts)
    return text + (f" (no true value for {_listed(without)})" if without else "")


def _method(label: str, entry: Mapping[str, Any] | None) -> str:
    options = dict(entry or {})
    method = METHODS.get(use := options.pop("use", label))
    words = method.summary.replace("`", "") if method else f"the user's method {use}"
    return f"{words} ({_flow(options)})" if options else words


def _measures(view: View) -> str:
    counts = sorted({record["replicates"] for record in view.records} or {0})
    levels = sorted({info.level for info in view.cells.values()})
    return (
        "Bias, the mean standard error (SE) beside the standard deviation of the estimates (sample SE), the "
        f"coverage and power of {_range([f'{100 * level:g}%' for level in levels])} intervals, and measures "
        f"derived from these, each with its Monte Carlo SE, over {_range([f'{n:,}' for n in counts])} "
        "replicates a cell."
    )


def _flow(value: Any) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key}: {text(entry)}" for key, entry in value.items()) + "}"
        return f"[{', '.join(map(text, value))}]" if isinstance(value, list) else as_typed(value)

    return _cut(text(value)[1:-1] or "the defaults" if isinstance(value, Mapping) else text(value))


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def _range(texts: Sequence[str]) -> str:
    return texts[0] if texts[0] == texts[-1] else f"{texts[0]} to {texts[-1]}"


def _listed(names: Sequence[str]) -> str:
    names = [*names[:LISTED], f"{len(names) - LISTED} more"] if len(names) > LISTED + 1 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "the methods"
