"""A cell made ready to run: its population, and its methods with their truths."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.fitting.results.estimates import Estimates
from jmsim.generate.population import VERSION, Population
from jmsim.generate.trial import wanted_share
from jmsim.methods.estimands import check_names
from jmsim.methods.hypotheses import reported
from jmsim.methods.method import Work
from jmsim.methods.plugins import loading as plugins
from jmsim.methods.registry import METHODS, Estimator, method_version
from jmsim.numerics.arrays import Array
from jmsim.numerics.memory import retain_heap
from jmsim.numerics.streams import Streams
from jmsim.spec.study.study import Cell
from jmsim.study.cells import prediction
from jmsim.study.cells.omissions import Omissions
from jmsim.study.cells.scoring import truths
from jmsim.study.store.code import CodeVersion

# In one batch of replicates: enough subjects to hide NumPy's overhead, unless their measurements fill the memory.
_SUBJECTS, _MEASUREMENTS = 25_000, 850_000

PLUGIN_NOTE = (
    "Event times come from the plugin sampler, which puts the marker's current value where its integral "
    "belongs, so the fitted models are not the true one."
)


@dataclass(frozen=True)
class PreparedMethod:
    estimator: Estimator
    truths: tuple[float | None, ...]
    against: dict[str, float | None]  # the value that each parameter is tested against, if any
    fingerprint: dict[str, Any]  # all that determines its results, beyond the cell
    cost: float  # very roughly, seconds a replicate
    code: CodeVersion
    scores: tuple[str, ...] = ()  # the measures of its predictions

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.estimator.parameters + self.scores

    @property
    def notes(self) -> tuple[str, ...]:
        return self.estimator.method.notes(self.estimator.model)


@dataclass(frozen=True)
class ReplicateResults:
    """Each method's estimates on some replicates, and a description of each replicate's data."""

    estimates: dict[str, Estimates]
    events: Array  # (replicate,) their number
    censored: Array  # (replicate,) share of the subjects; NaN if the model has no event
    visits: Array  # (replicate,) mean number a subject


@dataclass(frozen=True)
class PreparedCell:
    cell: Cell
    population: Population
    methods: Mapping[str, PreparedMethod]
    assessment: prediction.Assessment | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [note for method in self.methods.values() for note in method.notes]
        solved: tuple[str, ...] = ()
        if self.assessment and self._predicts(list(self.methods)):
            notes.append(self.assessment.note)
        if wanted := wanted_share(self.cell.scenario):
            name = f"{wanted[0]}.rate"
            solved = (f"{name} is {self.population.truth[name]:g}, for an event share of {wanted[1]:g}.",)
        return solved + (PLUGIN_NOTE,) * (self.population.design.sampler == "plugin") + tuple(dict.fromkeys(notes))

    def omissions(self, label: str) -> Omissions:
        generating, known = self.cell.scenario.generating, self.population.sample().known
        return Omissions(self.methods[label].estimator, generating, self.population, known)

    def simulate(self, replicates: Sequence[int]) -> Batch:
        return self.population.draw(self._streams(replicates))[0]

    def run(self, replicates: Sequence[int], labels: Sequence[str]) -> ReplicateResults:
        """Generate these replicates and apply these methods, a batch at a time."""
        retain_heap()
        # Only a fit to a batch of one keeps what prediction needs.
        step = 1 if self._predicts(labels) else _batch_size(self.cell)
        parts = [self._run(replicates[start : start + step], labels) for start in range(0, len(replicates), step)]
        estimates = {label: Estimates.join([part.estimates[label] for part in parts]) for label in labels}
        tallies = (np.concatenate([getattr(part, name) for part in parts]) for name in ("events", "censored", "visits"))
        return ReplicateResults(estimates, *tallies)

    def _run(self, replicates: Sequence[int], labels: Sequence[str]) -> ReplicateResults:
        streams = self._streams(replicates)
        batch, values = self.population.draw(streams)
        work, estimates = Work(batch, streams, self.cell.scenario.level), {}
        for label in labels:
            estimator = self.methods[label].estimator
            truth = (self.population.model, values) if estimator.method.sees_truth else None
            estimates[label] = estimator.fit(replace(work, truth=truth))
        if self.assessment and self._predicts(labels):
            test = self.assessment.subjects(streams)
            for label, fitted in estimates.items():
                estimates[label] = self.assessment.extended(fitted, self.methods[label].estimator, test)
        nothing = np.zeros(batch.datasets)
        events = sum((batch.total(event.counts()) for event in batch.events.values()), nothing)
        ended = batch.total(
            np.any([np.zeros(batch.datasets * batch.size), *(e.observed for e in batch.events.values())], axis=0)
        )
        visits = sum((batch.total(marker.counts()) for marker in batch.markers.values()), nothing)
        censored = 1 - ended / batch.size if batch.events else nothing + np.nan
        return ReplicateResults(estimates, events, censored, visits / batch.size / max(1, len(batch.markers)))

    def _predicts(self, labels: Sequence[str]) -> bool:
        return any(self.methods[label].scores for label in labels)

    def _streams(self, replicates: Sequence[int]) -> Streams:
        scenario = self.cell.scenario
        salt = tuple(self.cell.id.encode()) if scenario.independent_cells else ()
        return Streams(scenario.seed, [(int(r), *salt) for r in replicates], [scenario.design.N] * len(replicates))


def prepare(cell: Cell) -> PreparedCell:
    """Make the checks that need the built models, and solve for any censoring rate that is given as a fraction."""
    prepared = prepare_methods(cell, cell.scenario.methods)
    reported_names = (name for method in prepared.methods.values() for name in method.estimator.parameters)
    known = dict.fromkeys([*prepared.population.truth, *reported_names])
    for spec in cell.scenario.methods.values():
        check_names(spec.estimands, [name for name in known if name not in spec.estimands])
    return prepared


def prepare_methods(cell: Cell, labels: Iterable[str]) -> PreparedCell:
    """The cell, ready to run only these methods."""
    population = Population.of(cell.scenario)
    sample = population.sample()
    methods = {label: prepare_method(cell, label, population, sample) for label in labels}
    if assessment := prediction.Assessment.of(cell.scenario, population):
        methods = {label: _assessed(method, assessment) for label, method in methods.items()}
    return PreparedCell(cell, population, methods, assessment)


def prepare_method(cell: Cell, label: str, population: Population, sample: Batch) -> PreparedMethod:
    scenario, spec = cell.scenario, cell.scenario.methods[label]
    estimator = Estimator.build(label, spec, sample, spec.model != scenario.model, population.knots)
    with under("methods", label):
        if estimator.method.sees_truth and population.model.kind != "joint":
            raise InputError(f"a {population.model.kind} model has no true trajectories; remove the method")
        _check_measurements(estimator, sample)
        scored = truths(Omissions(estimator, scenario.generating, population, sample.known), spec)
    fingerprint = {
        "generator": VERSION,
        "use": spec.use,
        "version": estimator.method.version,
        "options": estimator.method.model_dump(mode="json"),
        "model": spec.model.canonical(),
        "level": scenario.level,
        "truths": [None if value is None else float(f"{value:.12g}") for value in scored],
    }
    if estimator.estimands:
        fingerprint["estimands"] = [[name, e.value.source] for name, e in estimator.estimands.items()]
    against = {name: p.null_value for name, p in reported(estimator.method, estimator.model, spec.estimands).items()}
    cost = (estimator.method.cost(estimator.model) + 1e-6) * _measurements(cell) / 10
    return PreparedMethod(estimator, scored, against, fingerprint, float(f"{cost:.3g}"), code_of(spec.use))


def code_of(use: str, predicts: bool = False) -> CodeVersion:
    """The code that would now run a method of this name. Its `digest` is None for a plugin that is not loaded."""
    plugin = None if use in METHODS else plugins.find(use)
    return CodeVersion(
        use=use,
        version=method_version(use),
        digest=plugin.digest if plugin else None,
        generator=VERSION,
        prediction=prediction.VERSION if predicts else None,
    )


def is_corrected(code: CodeVersion) -> bool:
    """Whether this release would give other results than that code did. Users' own code is not looked at."""
    rescored = code.prediction is not None and code.prediction < prediction.VERSION
    return code.version < method_version(code.use) or code.generator < VERSION or rescored


def is_available(use: str) -> bool:
    """Whether a method is built in, installed or loaded."""
    return use in METHODS or use in plugins.in_use() or use in plugins.names()


def _assessed(method: PreparedMethod, assessment: prediction.Assessment) -> PreparedMethod:
    """The method with the scores of its predictions added to its parameters, if it can predict."""
    if not (rows := assessment.rows(method.estimator)):
        return method
    return replace(
        method,
        truths=(*method.truths, *rows.values()),
        against=method.against | dict.fromkeys(rows),
        fingerprint=method.fingerprint | {"prediction": [prediction.VERSION, assessment.spec.model_dump()]},
        cost=float(f"{method.cost + 0.02 + 5e-5 * assessment.spec.N:.3g}"),
        code=method.code.model_copy(update={"prediction": prediction.VERSION}),
        scores=tuple(rows),
    )


def prepare_data(cell: Cell) -> PreparedCell:
    """The cell, ready to simulate but not to fit. It needs none of the plugins that the scenario may name."""
    return PreparedCell(cell, Population.of(cell.scenario), {})


def _batch_size(cell: Cell) -> int:
    subjects = _SUBJECTS * (1 if cell.scenario.generating.markers else 2)
    return max(1, min(subjects // cell.scenario.design.N, _MEASUREMENTS // _measurements(cell)))


def _measurements(cell: Cell) -> int:
    design = cell.scenario.design
    return design.N * max(10, sum(design.visit_count(name) for name in cell.scenario.generating.markers))


def _check_measurements(estimator: Estimator, sample: Batch) -> None:
    for marker in estimator.model.markers:
        observed = marker.observe(sample)[3]
        if (marker.family.invalid(observed.y, observed.size) & (observed.seen > 0)).any():
            problem = f"fits '{marker.name}' with a family that needs {marker.family.expects}"
            raise InputError(f"{problem}, which the generated values are not; change the family")
