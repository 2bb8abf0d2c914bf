"""A model file, or a scenario in that role: what `fit` needs to read a table and fit it."""

from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from jmsim.errors import InputError, suggest, under
from jmsim.spec.model.columns import Data, column_or_expression
from jmsim.spec.model.model import Model
from jmsim.spec.sources.source import Change, FileOrMapping, ScenarioSource
from jmsim.spec.study.file import File
from jmsim.spec.study.methods import (
    MethodSpec,
    default_method,
    method_entries,
    overridden,
    read_methods,
    select_methods,
)
from jmsim.spec.study.study import Settings, apply, read_changes


@dataclass(frozen=True)
class ModelFile:
    labels: tuple[str, ...]  # all that the file has
    label: str  # the chosen one
    method: MethodSpec
    data: Data  # with what a scenario's design implies
    seed: int
    level: float
    source: ScenarioSource = field(repr=False)
    changes: tuple[Change, ...] = field(repr=False)

    def blame(self) -> AbstractContextManager[None]:
        """Rewrite an InputError that has a key as "file:line: key: message"."""
        return self.source.blame(self.changes, method=self.label)


def load_model(source: FileOrMapping, settings: Settings = (), method: str | None = None) -> ModelFile:
    origin = ScenarioSource.open(source)
    changes = read_changes(settings, origin.file)
    with origin.blame(changes):
        document = apply(origin.data, changes)
        file = File.read(document)
        label = method or _usual_method(file)
        listed = read_methods(file, document)
        document = select_methods(document, [label])
        spec = read_methods(File.read(document), document)[label]
        methods = [*listed.values(), spec, MethodSpec("", file.model)]
        with suppress(InputError):  # `data` may still name a covariate that --set has dropped, as for a test.
            methods += _as_written(origin.data) if changes else []
        if (time := column_or_expression(file.data.t).column) and time != "t":
            spec, *methods = (replace(m, model=m.model.with_time_called(time)) for m in (spec, *methods))
        _check_time(file.data, spec.model)
        _check_data(file.data, methods)
        if file.design:  # Its simulated data number the events; those of a user are never guessed at.
            with under("generate"):
                codes = overridden(file.model, document["model"], file.generate).implied_codes
            spec = replace(spec, model=spec.model.with_codes(codes))
    return ModelFile(tuple(listed), label, spec, _implied(file), file.seed, file.level, origin, changes)


def _usual_method(file: File) -> str:
    """A model file's first method, or else the model's default. A scenario may list unsound ones, to study them."""
    labels = [] if file.truth else list(method_entries(file.methods))
    return labels[0] if labels else default_method(file.model)


def _as_written(document: dict[str, Any]) -> list[MethodSpec]:
    file = File.read(document)
    return [*read_methods(file, document).values(), MethodSpec("", file.model)]


def _check_time(data: Data, model: Model) -> None:
    """Refuse as a covariate any column from which the time is worked out."""
    time = column_or_expression(data.t)
    if listed := time.names.intersection(data.varying):
        problem = f"{min(listed)} gives the time of each row, so is not a covariate that changes"
        raise InputError(f"{problem}; remove it, and write t in formulas", ("data", "varying"))
    if len(time.names) == 1 and (name := min(time.names)) in model.covariates:
        raise InputError(f"time is t = {time.text} in every formula; write t, not {name}", ("model", *model.uses[name]))


def _check_data(data: Data, methods: Collection[MethodSpec]) -> None:
    models = [method.model for method in methods]
    used = {name for model in models for name in model.covariates}
    if unused := sorted(set(data.varying) - used):
        problem = f"'{unused[0]}' is not a covariate of the model; {suggest(unused[0], sorted(used))}"
        raise InputError(problem, ("data", "varying"))
    if data.entry and not any(model.events for model in models):
        raise InputError("the model has no event to be at risk of; remove it", ("data", "entry"))
    used |= {by for method in methods if isinstance(by := method.options.get("by"), str)}
    _check_tables(data, models, used)
    used |= {m.response.text if m.response else name for model in models for name, m in model.markers.items()}
    if unused := [name for name in data.factors if name not in used]:
        raise InputError(f"is not in the model; {suggest(unused[0], sorted(used))}", ("data", "factors", unused[0]))


def _check_tables(data: Data, models: Collection[Model], covariates: set[str]) -> None:
    markers = [pair for model in models for pair in model.markers.items()]
    events = [event for model in models for event in model.events.values()]
    times = map(column_or_expression, filter(None, [data.entry, *(event.time for event in events)]))
    parts = filter(None, (part for _, marker in markers for part in (marker.offset, marker.trials, marker.limit)))
    either = covariates.union(*(part.names for part in (*times, *parts, *data.conditions)), (e.status for e in events))
    responses = (marker.response.names if marker.response else {name} for name, marker in markers)
    per_visit = (set(column_or_expression(data.t).names) - either).union(data.varying, *responses)
    for name, table in data.table.items():
        if name not in (known := either | per_visit | {data.id}):
            problem = f"is not a column that the model reads; {suggest(name, sorted(known))}"
            raise InputError(problem, ("data", "table", name))
        if name in per_visit and table == "subjects":
            raise InputError("changes over time, so is read from the measurements; remove it", ("data", "table", name))


def _implied(file: File) -> Data:
    data, design = file.data, file.design
    after_event = data.after_event or ("keep" if design and not design.truncation else "error")
    factors = (design.levels if design else {}) | data.factors
    entry = data.entry or ("entry" if design and design.delayed else None)
    varying = (*data.varying, *(design.varying if design else ()))
    return data.model_copy(update={"after_event": after_event, "factors": factors, "entry": entry, "varying": varying})
