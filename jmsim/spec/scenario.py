"""One cell of a study, validated and with every override resolved."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from jmsim.errors import InputError, Key, suggest, under
from jmsim.spec.clusters import Twins
from jmsim.spec.columns import Data, check_varying
from jmsim.spec.departures import Departures
from jmsim.spec.design import Design
from jmsim.spec.estimands import Estimands
from jmsim.spec.fields import Block, Flag, Invalid, Number, Text, Whole, show
from jmsim.spec.model import REVIVAL_NAMES, Model, override
from jmsim.spec.prediction import Prediction
from jmsim.spec.size import check_size, check_widths
from jmsim.spec.truth import Rho, flatten, read_covariance, read_rho

MAX_REPLICATES = 10_000_000
MAX_METHODS = 100

_TAKEN = "another column of the simulated data has this name; choose another"


class File(Block):
    """The top level of a scenario or model file."""

    name: Text | None = None
    seed: Annotated[Whole, Field(ge=0)] = 1
    replicates: Annotated[Whole, Field(ge=1, le=MAX_REPLICATES)] = 1000
    level: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    independent_cells: Flag = False
    data: Data = Field(default_factory=Data)
    model: Model
    generate: dict[str, Any] | None = None
    departures: Departures = Field(default_factory=Departures)
    truth: dict[str, Any] | None = None
    design: Design | None = None
    methods: Any = None
    estimands: Estimands = Field(default_factory=dict)
    prediction: Prediction | None = None
    vary: Any = None

    @model_validator(mode="before")
    @classmethod
    def _misplaced_keys(cls, value: Any) -> Any:
        for name, block in ("design", Design), ("model", Model):
            for key in (key for key in block.model_fields if isinstance(value, dict) and key in value):
                raise Invalid(f"belongs under `{name}`; did you mean '{name}.{key}'?", key)
        return value

    @model_validator(mode="after")
    def _knots_are_used(self) -> Self:
        """Not a rule of every model, as a method's may inherit knots for a spline that it drops."""
        known = [*self.model.splines, *self.model.events]
        for name in (name for name in self.model.knots if name not in known):
            raise Invalid(f"names no spline or event; {suggest(name, known)}", "model", "knots", name)
        return self


@dataclass(frozen=True)
class MethodSpec:
    use: str
    model: Model
    truth: dict[str, float] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    estimands: Estimands = field(default_factory=dict)  # the file's, whether or not it can estimate them


@dataclass(frozen=True)
class Scenario:
    seed: int
    replicates: int
    level: float
    independent_cells: bool
    model: Model
    generating: Model
    design: Design
    truth: dict[str, float]  # by dotted name, without rho and covariance
    truth_keys: dict[str, Key]
    rho: Rho | None
    covariance: tuple[tuple[float, ...], ...] | None
    methods: dict[str, MethodSpec]
    data: Data
    departures: Departures
    prediction: Prediction | None = None

    @classmethod
    def read(cls, document: dict[str, Any]) -> Self:
        file = File.read(document)
        if file.truth is None or file.design is None:
            key = "truth" if file.truth is None else "design"
            raise InputError("is missing; add it to simulate, or give this file to `jmsim fit`", (key,))
        with under("generate"):
            generating = overridden(file.model, document["model"], file.generate)
        design, methods = _clustered(file.design, generating, file.model), read_methods(file, document)
        _check_columns(design, generating)
        for model in generating, *(method.model for method in methods.values()):
            check_varying(model, design.varying)
            _check_suited(design, model)
            check_widths(model, design.levels)
        with under("design"):
            _check_design(design, generating)
            check_size(design, generating)
        with under("departures"):
            file.departures.check(generating, design)
        truth = dict(file.truth)
        rho, covariance = truth.pop("rho", None), truth.pop("covariance", None)
        values, keys = flatten(truth, ("truth",))
        return cls(
            seed=file.seed,
            replicates=file.replicates,
            level=file.level,
            independent_cells=file.independent_cells,
            model=file.model,
            generating=generating,
            design=design,
            truth=values,
            truth_keys=keys,
            rho=None if rho is None else read_rho(rho, ("truth", "rho")),
            covariance=None if covariance is None else read_covariance(covariance, ("truth", "covariance")),
            methods=methods,
            data=file.data,
            departures=file.departures,
            prediction=file.prediction,
        )

    def data_settings(self) -> dict[str, Any]:
        """All that determines the data, as plain values that are equal however they were written."""
        model = self.generating.canonical()
        for marker in model["markers"].values():
            marker["parameters"] = [name for name, _ in marker["parameters"]]  # Starts only guide a fit.
        keys = {"N", "truncation", "sampler", "covariates", "censoring", "entry", "pool", "clusters", "twins"}
        keys |= {"accrual", "analysis"}
        design = self.design.model_dump(mode="json", include=keys, exclude_none=True)
        design["covariates"] = [list(pair) for pair in design["covariates"].items()]  # Order matters.
        schedules = {name: self.design.schedule(name) for name in self.generating.markers}
        design["visits"] = {
            name: {key: value for key, value in asdict(s).items() if value is not None}
            | {"times": list(s.times)}
            for name, s in schedules.items()
        }
        rho, departures = self.rho, self.departures.canonical()
        return {
            "seed": self.seed,
            "independent_cells": self.independent_cells,
            "model": model,
            "design": design,
            "truth": dict(sorted(self.truth.items())),
            "rho": sorted([*sorted(pair), r] for pair, r in rho.items()) if isinstance(rho, dict) else rho,
            "covariance": self.covariance and [list(row) for row in self.covariance],
        } | ({"departures": departures} if departures else {})


def overridden(model: Model, written: dict[str, Any], changes: Any) -> Model:
    return model if changes is None else Model.read(override(written, changes))


def _clustered(design: Design, generating: Model, model: Model) -> Design:
    """The design, knowing what the model calls its clusters."""
    if not design.clustered:
        return design
    if not (cluster := generating.cluster or model.cluster):
        problem = "no event has a `cluster`; name the clusters' column there, as in cluster: centre"
        raise InputError(problem, ("design", "twins" if design.twins else "clusters"))
    zygosity = (generating.twins or model.twins or Twins()).zygosity if design.twins else None
    for name in (name for name in design.covariates if name in (cluster, zygosity)):
        raise InputError(
            "comes from design.clusters or design.twins; remove it", ("design", "covariates", name)
        )
    return design.with_columns(cluster, zygosity)


def _check_suited(design: Design, model: Model) -> None:
    """The design must make the data that a clustered or revival model needs."""
    if model.twins and not design.twins:
        raise InputError(
            "is missing; add the numbers of pairs, as in {mz: 500, dz: 500}", ("design", "twins")
        )
    if model.cluster and not design.clustered:
        raise InputError("is missing; add them, as in {count: 30, size: 20}", ("design", "clusters"))
    names = (model.cluster, design.cluster), (model.twins and model.twins.zygosity, design.zygosity)
    for wanted, made in (pair for pair in names if pair[0] not in (None, pair[1])):
        raise InputError(
            f"the simulated data call this column '{made}', not '{wanted}'; use one name", ("model",)
        )
    if not model.revival:
        return
    if not design.truncation:
        raise InputError("a revival marker does not exist after death; remove it", ("design", "truncation"))
    if design.delayed:
        raise InputError("is not available in a revival model; remove it", ("design", "entry"))
    for name in (name for name in design.known if name in REVIVAL_NAMES):
        raise InputError(
            "this name is reserved in a revival model; choose another", ("design", "covariates", name)
        )


def _check_columns(design: Design, model: Model) -> None:
    """No two columns of the simulated table may have one name."""
    taken = {"id", "t", "time", "status", *(["entry"] if design.delayed else [])}
    taken |= {f"{name}_missed" for name, marker in model.markers.items() if marker.missing}
    for name in sorted(model.markers.keys() & taken):
        raise InputError(_TAKEN, ("model", "markers", name))
    for name, event in model.events.items():
        if event.status in (taken | model.markers.keys()) - {"status"}:
            raise InputError(_TAKEN, ("model", "events", name, "status"))
    taken |= {"Intercept", *model.markers, *(n for e in model.events.values() for n in (e.time, e.status))}
    for name in (name for name in design.known if name in taken or "`" in name):
        other = ("design", "pool") if design.pool else ("model", *model.uses.get(name, ()))
        raise InputError(_TAKEN, ("design", "covariates", name) if name in design.covariates else other)


def _check_design(design: Design, model: Model) -> None:
    for name in design.markers.keys() - model.markers.keys():
        raise InputError(f"names no marker; {suggest(name, model.markers)}", ("markers", name))
    if design.analysis and (model.separate or all(event.recurrent for event in model.events.values())):
        raise InputError(
            "needs one end to each subject's follow-up, at an event; use `censoring`", ("analysis",)
        )
    if design.delayed and not model.events:
        raise InputError("the model has no event to be at risk of; remove it", ("entry",))
    for name in model.markers:
        try:
            schedule = design.schedule(name)
        except Invalid as error:
            raise InputError(str(error), error.key) from None
        room = min((b - a for a, b in pairwise(schedule.times)), default=float("inf")) / 2
        if schedule.jitter > room * (1 + 1e-9):
            problem = f"a jitter of {schedule.jitter:g} would reorder the visits; use at most {room:g}"
            raise InputError(problem, ("jitter",) if design.jitter else ("visits",))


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
