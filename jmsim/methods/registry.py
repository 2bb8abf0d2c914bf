"""The methods by name, and the way from a file's description of one to its estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, suggest, under
from jmsim.fitting.results.estimates import Estimates
from jmsim.methods import memory
from jmsim.methods.estimands import Estimands, estimable, with_estimands
from jmsim.methods.frailty.cluster_cox import CoxRobust, CoxStratified
from jmsim.methods.frailty.frailty import Gamma, Phmm
from jmsim.methods.joint.jm import Jm, JmLinear
from jmsim.methods.longitudinal.mixed import Mixed
from jmsim.methods.method import Method, Work
from jmsim.methods.plugins import loading as plugins
from jmsim.methods.plugins.user_method import UserMethod
from jmsim.methods.references import needed_references, references_in_time
from jmsim.methods.survival.kaplan_meier import KaplanMeier
from jmsim.methods.survival.logrank import LogRank
from jmsim.methods.two_stage.bootstrap import Mts
from jmsim.methods.two_stage.calibration import Rrc
from jmsim.methods.two_stage.conditional_score import ConditionalScore
from jmsim.methods.two_stage.measured import Cox, Locf, Naive, ParametricRegression
from jmsim.methods.two_stage.two_step import Nts, Oracle, TwoStage
from jmsim.model.build import build_model
from jmsim.model.centres import place_centres
from jmsim.model.checks import check_model
from jmsim.model.columns.centring import Centres
from jmsim.model.columns.column import Knots
from jmsim.model.joint import JointModel
from jmsim.model.knots import place_knots
from jmsim.numerics.memory import retain_heap
from jmsim.numerics.streams import Streams
from jmsim.registry import Registry
from jmsim.spec.model.model import Model
from jmsim.spec.study.methods import MethodSpec, default_method
from jmsim.spec.unavailable import unknown

METHODS: Registry[type[Method]] = Registry(
    {
        "jm": Jm,
        "jm_linear": JmLinear,
        "two_stage": TwoStage,
        "nts": Nts,
        "mts": Mts,
        "naive": Naive,
        "locf": Locf,
        "rrc": Rrc,
        "conditional_score": ConditionalScore,
        "oracle": Oracle,
        "mixed": Mixed,
        "parametric": ParametricRegression,
        "cox": Cox,
        "km": KaplanMeier,
        "phmm": Phmm,
        "gamma_frailty": Gamma,
        "cox_robust": CoxRobust,
        "cox_stratified": CoxStratified,
        "logrank": LogRank,
    }
)


def method_version(use: str) -> int:
    """The version of a method in this release. That of a user's method is always 1."""
    return METHODS[use].version if use in METHODS else 1


def default_method_class(spec: Model) -> type[Method]:
    """The method that fits this model when none is named."""
    return METHODS[default_method(spec)]


def read_method(label: str, spec: MethodSpec) -> Method:
    with under("methods", label):
        if spec.use in METHODS:
            if spec.use in plugins.in_use():
                raise InputError(f"'{spec.use}' is both built in and a plugin's; rename the function")
            return METHODS[spec.use].read(spec.options)
        if plugin := plugins.find(spec.use):
            return UserMethod.of(plugin, spec.options)
        problem = unknown("method", spec.use, [*plugins.names(), *METHODS])
        raise InputError(f"{problem} (your own needs --plugin FILE)", ("use",) if spec.use != label else ())


@dataclass(frozen=True)
class Estimator:
    """A method with its options and the model that it fits."""

    method: Method
    spec: Model
    knots: Knots
    model: JointModel
    parameters: tuple[str, ...]  # the estimands come last
    estimands: Estimands
    centres: Centres
    references: Mapping[str, Mapping[str, float]]  # by event, the reference values that were added to `spec`

    @classmethod
    def build(
        cls, label: str, spec: MethodSpec, sample: Batch, overridden: bool = False, knots: Knots | None = None
    ) -> Self:
        """Build it and check it against `sample`, which is like the data to be fitted. `knots` pins any splines."""
        method = read_method(label, spec)
        with under("methods", label):
            fitted = method.adapt(spec.model)
        with under(*(("methods", label) if overridden else ()), "model"):
            _check_parts(fitted, sample)
            knots = place_knots(fitted, sample, knots or {})
            model = build_model(fitted, sample.known, knots)
            check_model(model, sample)
            centres = place_centres(model, sample)
            references = references_in_time(model, centres)
            if centres:
                fitted = fitted.with_references(references)
                model = build_model(fitted, sample.known, knots, centres)
        with under("methods", label):
            if not method.fits_kind(model.kind):
                usual = default_method(fitted)
                others = [name for name, other in METHODS.items() if other.fits_kind(model.kind) and name != usual]
                raise InputError(f"cannot fit a {model.kind} model; use `{usual}` (or see {', '.join(others)})")
            method = method.settle(sample)
            names = [parameter.name for parameter in method.parameters(model)]
        estimands = estimable(spec.estimands, names)
        return cls(method, fitted, knots, model, (*names, *estimands), estimands, centres, references)

    def check_data(self, label: str, batch: Batch) -> None:
        """Refuse one data set that it cannot be run on."""
        with under("methods", label), np.errstate(all="ignore"):
            self.method.check_data(self.model, batch)

    def fit(self, work: Work) -> Estimates:
        """Fit as many data sets at once as memory allows. One that the method refuses gets the status `refused`."""
        datasets = work.batch.datasets
        try:
            needs = self.method.memory(self.model, work.batch)
            if datasets == 1 or memory.total(needs) <= memory.BATCH_NUMBERS:
                memory.check_needs(needs)
                return self.fit_together(work)
        except InputError as error:
            if datasets == 1:
                return Estimates.refused(self.parameters, error.message)
        return Estimates.join([self.fit(work.take(half)) for half in np.array_split(np.arange(datasets), 2)])

    def fit_together(self, work: Work) -> Estimates:
        """Fit all the data sets at once. Raises InputError if the method refuses any."""
        retain_heap()
        with np.errstate(all="ignore"):  # A trial step may overflow; what comes of that is a status.
            estimates, notes = self.method.fit(self.model, work), self.method.notes(self.model)
            state = estimates.state and replace(estimates.state, centres=self.centres)
            estimates = replace(estimates, knots=self.knots, notes=notes, state=state, references=self.references)
            return with_estimands(estimates, self.estimands, work.level)


def _check_parts(spec: Model, sample: Batch) -> None:
    """Raise InputError unless the data have the model's markers and events, recorded as the model needs them."""
    for kind, parts, present in (("markers", spec.markers, sample.markers), ("events", spec.events, sample.events)):
        if absent := [name for name in parts if name not in present]:
            raise InputError(f"is not in the data; {suggest(absent[0], present)}", (kind, absent[0]))
    for name, event in spec.events.items():
        if event.recurrent != (sample.events[name].recurrences is not None):
            raise InputError("must be as it is in the model that generates the data", ("events", name, "recurrent"))
    for name, marker in spec.markers.items():
        if marker.missing and sample.markers[name].missed is None:
            problem = "the data record no missed visits; give the generating model a `missing` too"
            raise InputError(problem, ("markers", name, "missing"))


def estimator_for(spec: MethodSpec, batch: Batch, label: str) -> Estimator:
    """The estimator for real data. It raises whatever InputError can be predicted without fitting."""
    estimator = Estimator.build(label, spec, batch)
    if estimator.method.sees_truth:
        raise InputError("needs the true trajectories, which only a study has; use `two_stage`", ("methods", label))
    for dataset in batch.each():
        estimator.check_data(label, dataset)
    return estimator


def fit_data(spec: MethodSpec, batch: Batch, *, seed: int, level: float, label: str | None = None) -> Estimates:
    """Fit real data. If a baseline is out of range at terms of zero, fit again with a reference for those terms."""
    estimator = estimator_for(spec, batch, label or spec.use)
    streams = Streams(seed, [(number,) for number in range(1, batch.datasets + 1)], [batch.size] * batch.datasets)
    estimates = estimator.fit_together(Work(batch, streams, level))
    if not (references := needed_references(estimator.model, estimator.centres, estimates)):
        return estimates
    references = {
        name: {**estimator.references.get(name, {}), **references.get(name, {})}
        for name in {*references, *estimator.references}
    }
    moved = Estimator.build(label or spec.use, replace(spec, model=spec.model.with_references(references)), batch)
    return replace(moved.fit_together(Work(batch, streams, level)), references=references)
