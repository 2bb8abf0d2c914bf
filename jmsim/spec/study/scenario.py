"""One cell of a study, validated and with every override resolved."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from jmsim.errors import InputError, Key, under
from jmsim.spec.design.design import Design
from jmsim.spec.model.columns import Data, check_varying
from jmsim.spec.model.model import Model
from jmsim.spec.study.departures import Departures
from jmsim.spec.study.file import File
from jmsim.spec.study.methods import MethodSpec, as_model, overridden, read_methods
from jmsim.spec.study.prediction import Prediction
from jmsim.spec.study.size import check_size, check_widths
from jmsim.spec.study.suitability import check_columns, check_design, check_suited, with_clusters
from jmsim.spec.study.truth import Rho, RhoPattern, flatten, read_correlations, read_covariance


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
    rho_pattern: RhoPattern | None = None  # for the pairs that `rho` does not name

    @classmethod
    def read(cls, document: dict[str, Any]) -> Self:
        file = File.read(document)
        if file.truth is None or file.design is None:
            key = "truth" if file.truth is None else "design"
            raise InputError("is missing; add it to simulate, or give this file to `jmsim fit`", (key,))
        with under("generate"):
            generating = overridden(file.model, document["model"], file.generate)
        design, methods = with_clusters(file.design, generating, file.model), read_methods(file, document)
        with as_model("generate"):
            check_columns(design, generating)
            _check_model(generating, design)
        for label, method in methods.items():
            with as_model("methods", label, "model"):
                _check_model(method.model, design)
        with under("design"):
            check_design(design, generating)
            check_size(design, generating)
        with under("departures"):
            file.departures.check(generating, design)
        truth = dict(file.truth)
        rho, covariance = truth.pop("rho", None), truth.pop("covariance", None)
        values, keys = flatten(truth, ("truth",))
        rho, pattern = read_correlations(rho, ("truth", "rho"))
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
            rho=rho,
            covariance=None if covariance is None else read_covariance(covariance, ("truth", "covariance")),
            methods=methods,
            data=file.data,
            departures=file.departures,
            prediction=file.prediction,
            rho_pattern=pattern,
        )

    def data_settings(self) -> dict[str, Any]:
        """All that determines the data, as plain values that are equal however they were written."""
        model = self.generating.canonical()
        for marker in model["markers"].values():
            marker["parameters"] = [name for name, _ in marker["parameters"]]  # Starts only guide a fit.
        for name, event in self.generating.events.items():
            names = event.terms.names.union(event.random.names if event.random else ())
            # Up to release 0.2.0 such terms counted from the origin, so their stored cells hold other data.
            if event.origin and names & {"t", *self.design.varying}:
                model["events"][name]["terms_count_from"] = 0
        keys = {"N", "truncation", "sampler", "covariates", "censoring", "entry", "pool", "clusters", "twins"}
        keys |= {"accrual", "analysis"}
        design = self.design.model_dump(mode="json", include=keys, exclude_none=True)
        design["covariates"] = [list(pair) for pair in design["covariates"].items()]  # Order matters.
        schedules = {name: self.design.schedule(name) for name in self.generating.markers}
        design["visits"] = {
            name: {key: value for key, value in asdict(s).items() if value is not None} | {"times": list(s.times)}
            for name, s in schedules.items()
        }
        rho = self.rho
        optional = {
            "departures": self.departures.canonical(),
            "rho_pattern": self.rho_pattern and asdict(self.rho_pattern),
        }
        return {
            "seed": self.seed,
            "independent_cells": self.independent_cells,
            "model": model,
            "design": design,
            "truth": dict(sorted(self.truth.items())),
            "rho": sorted([*sorted(pair), r] for pair, r in rho.items()) if isinstance(rho, dict) else rho,
            "covariance": self.covariance and [list(row) for row in self.covariance],
        } | {key: value for key, value in optional.items() if value}


def _check_model(model: Model, design: Design) -> None:
    check_varying(model, design.varying)
    check_suited(design, model)
    check_widths(model, design.levels)
