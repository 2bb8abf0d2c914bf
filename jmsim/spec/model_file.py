"""A model file, or a scenario in that role: what `fit` needs to read a table and fit it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from jmsim.errors import InputError, suggest
from jmsim.spec.columns import Data
from jmsim.spec.scenario import File, MethodSpec, default_method, method_entries, read_methods, select_methods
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
        _check_factors(file, listed.values())
        document = select_methods(document, [label])
        spec = read_methods(File.read(document), document)[label]
    return ModelFile(tuple(listed), label, spec, _implied(file), file.seed, file.level, origin, changes)


def _usual_method(file: File) -> str:
    """A model file's first. A scenario's list is of methods to be studied, some of them unsound."""
    labels = [] if file.truth else list(method_entries(file.methods))
    return labels[0] if labels else default_method(file.model)


def _check_factors(file: File, methods: Iterable[MethodSpec]) -> None:
    models = [file.model, *(method.model for method in methods)]
    used = {name for model in models for name in model.covariates}
    used |= {m.response.text if m.response else name for model in models for name, m in model.markers.items()}
    for name in file.data.factors.keys() - used:
        raise InputError(f"is not in the model; {suggest(name, sorted(used))}", ("data", "factors", name))


def _implied(file: File) -> Data:
    data, design = file.data, file.design
    after_event = data.after_event or ("keep" if design and not design.truncation else "error")
    factors = (design.levels if design else {}) | data.factors
    return data.model_copy(update={"after_event": after_event, "factors": factors})
