"""The `methods` block: what to fit, under which label and to which model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from jmsim.errors import InputError, under
from jmsim.spec.fields import show
from jmsim.spec.model.model import Model, override
from jmsim.spec.sources.paths import written_depth
from jmsim.spec.study.estimands import Estimands
from jmsim.spec.study.file import File
from jmsim.spec.study.truth import flatten

MAX_METHODS = 100


@dataclass(frozen=True)
class MethodSpec:
    use: str
    model: Model
    truth: dict[str, float] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    estimands: Estimands = field(default_factory=dict)  # the file's, whether or not it can estimate them


def overridden(model: Model, written: dict[str, Any], changes: Any) -> Model:
    """The model with the changes of `generate` or of a method. It was valid, so any fault lies in the changes."""
    if changes is None:
        return model
    merged = override(written, changes)
    try:
        return Model.read(merged)
    except InputError as error:
        depth = written_depth(changes, error.key)
        if written_depth(written, error.key) <= depth:
            raise
        inherited = f"{'.'.join(map(str, error.key))}, which this inherits from `model`"
        remedy = "give it a new value here, or null to remove it"
        raise InputError(f"{inherited}: {error.message} ({remedy})", error.key[:depth]) from None


@contextmanager
def as_model(*place: str) -> Iterator[None]:
    """Inside, an error about a part of `model` is about that part of the model at this place."""
    try:
        yield
    except InputError as error:
        if error.key[:1] == ("model",) and error.key[1:]:
            error.key = (*place, *error.key[1:])
        raise


def method_entries(methods: Any) -> dict[str, Any]:
    """`methods` as a mapping from label to options, in whichever form it was written."""
    if isinstance(methods, dict | None):
        return methods or {}
    entries: dict[str, Any] = {}
    for position, item in enumerate(methods if isinstance(methods, list) else [methods]):
        if not isinstance(item, str | dict) or (isinstance(item, str) and "," in item):
            raise InputError(f"must list names, as in [jm, nts], not {show(item)}", ("methods", position))
        for label, options in item.items() if isinstance(item, dict) else [(item, None)]:
            if label in entries:
                raise InputError(f"'{label}' is listed twice; keep one", ("methods", position))
            entries[label] = options
    return entries


def select_methods(document: dict[str, Any], labels: Sequence[str]) -> dict[str, Any]:
    """Keep these labels. One that the file lacks names a method with its defaults."""
    entries = method_entries(document.get("methods"))
    return document | {"methods": {label: entries.get(label) for label in labels}}


def default_method(model: Model) -> str:
    if model.cluster or model.revival:
        return "phmm" if model.cluster else "revival"
    return "jm" if model.events else "mixed"


def read_methods(file: File, document: dict[str, Any]) -> dict[str, MethodSpec]:
    entries = method_entries(file.methods) or {default_method(file.model): None}
    if len(entries) > MAX_METHODS:
        raise InputError(f"lists {len(entries)} methods; the limit is {MAX_METHODS}", ("methods",))
    methods = {}
    for label, entry in entries.items():
        with under("methods", label):
            if not label.strip() or "," in label or not label.isprintable():
                raise InputError("a label must be one line of text without commas")
            if not isinstance(entry, dict | None):
                raise InputError(f"must be empty or hold options, as in {{use: jm}}, not {show(entry)}")
            options = {key: value for key, value in (entry or {}).items() if value is not None}
            use = str(options.pop("use", label))
            with under("model"):
                model = overridden(file.model, document["model"], options.pop("model", None))
            truth, _ = flatten(options.pop("truth", None), ("truth",))
        methods[label] = MethodSpec(use, model, truth, options, file.estimands)
    return methods
