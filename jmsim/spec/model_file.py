"""A model file, or a scenario in that role: what `fit` needs to read a table and fit it."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from jmsim.errors import InputError, suggest, under
from jmsim.spec.columns import Data
from jmsim.spec.file import File
from jmsim.spec.methods import MethodSpec, default_method, method_entries, overridden, read_methods, select_methods
from jmsim.spec.source import Change, FileOrMapping, Source
from jmsim.spec.study import Settings, apply, read_changes


@dataclass(frozen=True)
class ModelFile:
    labels: tuple[str, ...]  # all that the file has
    label: str  # the chosen one
    method: MethodSpec
    data: Data  # with what a scenario's design implies
    seed: int
    level: float
    source: Source = field(repr=False)
    changes: tuple[Change, ...] = field(repr=False)

    def blame(self) -> AbstractContextManager[None]:
        """Rewrite an InputError that has a key as "file:line: key: message"."""
        return self.source.blame(self.changes)


def load_model(source: FileOrMapping, settings: Settings = (), method: str | None = None) -> ModelFile:
    origin, changes = Source.open(source), read_changes(settings)
    with origin.blame(changes):
        document = apply(origin.data, changes)
        file = File.read(document)
        label = method or _usual_method(file)
        listed = read_methods(file, document)
        document = select_methods(document, [label])
        spec = read_methods(File.read(document), document)[label]
        _check_data(file, [*listed.values(), spec])
        if file.design:  # Its simulated data number the events; those of a user are never guessed at.
            with under("generate"):
                codes = overridden(file.model, document["model"], file.generate).implied_codes
            spec = replace(spec, model=spec.model.with_codes(codes))
    return ModelFile(tuple(listed), label, spec, _implied(file), file.seed, file.level, origin, changes)


def _usual_method(file: File) -> str:
    """A model file's first. A scenario's list is of methods to be studied, some of them unsound."""
    labels = [] if file.truth else list(method_entries(file.methods))
    return labels[0] if labels else default_method(file.model)


def _check_data(file: File, methods: Collection[MethodSpec]) -> None:
    models = [file.model, *(method.model for method in methods)]
    used = {name for model in models for name in model.covariates}
    for name in sorted(set(file.data.varying) - used):
        raise InputError(
            f"'{name}' is not a covariate of the model; {suggest(name, sorted(used))}", ("data", "varying")
        )
    if file.data.entry and not any(model.events for model in models):
        raise InputError("the model has no event to be at risk of; remove it", ("data", "entry"))
    used |= {m.response.text if m.response else name for model in models for name, m in model.markers.items()}
    used |= {by for method in methods if isinstance(by := method.options.get("by"), str)}
    for name in file.data.factors.keys() - used:
        raise InputError(f"is not in the model; {suggest(name, sorted(used))}", ("data", "factors", name))


def _implied(file: File) -> Data:
    data, design = file.data, file.design
    after_event = data.after_event or ("keep" if design and not design.truncation else "error")
    factors = (design.levels if design else {}) | data.factors
    entry = data.entry or ("entry" if design and design.delayed else None)
    varying = (*data.varying, *(design.varying if design else ()))
    return data.model_copy(update={"after_event": after_event, "factors": factors, "entry": entry, "varying": varying})
