"""The sample size, or other setting, at which a test has a wanted power."""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from jmsim.api.power_setting import read_axis
from jmsim.api.simulate import choose_cell
from jmsim.errors import InputError, suggest
from jmsim.methods.logrank import LogRank
from jmsim.methods.plugins import Plugins, Sources, load, using
from jmsim.methods.two_step import OWN_TIME
from jmsim.report.power import Finding, Point, Power
from jmsim.spec.fields import is_number
from jmsim.spec.paths import path_text
from jmsim.spec.source import FileOrMapping
from jmsim.spec.study import Settings, Study, load_study
from jmsim.spec.syntax import split
from jmsim.study.cell import PreparedCell, prepare
from jmsim.study.job import typed
from jmsim.study.precision import check_mcse, replicates_for
from jmsim.study.rejections import Experiment
from jmsim.study.search import Axis, Search, Tally


def power(
    scenario: FileOrMapping,
    parameter: str,
    target: float = 0.9,
    *,
    over: str = "design.N",
    between: Sequence[float] | None = None,
    methods: Sequence[str] | None = None,
    against: float = 0.0,
    null: Settings = (),
    mcse: float = 0.01,
    settings: Settings = (),
    cell: int | str | None = None,
    plugins: Sources = (),
    jobs: int | None = None,
    progress: bool = True,
) -> Power:
    """Find the value of the setting `over` at which the interval for `parameter` excludes `against` with
    probability `target`.

    `between` bounds the search, and `mcse` is the Monte Carlo SE wanted of the power. `null` holds further
    settings under which the type I error is simulated. Nothing is stored.
    """
    check_mcse(mcse)
    fixed = _one_cell(scenario, settings, cell)
    study, loaded = load_study(scenario, fixed, methods), load(plugins)
    alpha = round(1 - study.cells[0].scenario.level, 12)
    if not (is_number(target) and alpha < target <= 0.999):
        raise InputError(f"--target must be above {alpha:g} and at most 0.999, not {target}; 90% is 0.9")
    if not is_number(against):
        raise InputError(f"--against must be a finite number, not {against}")
    labels, findings = _choose_methods(study, loaded, parameter, bool(methods)), {}
    axis, start = read_axis(study, over, between)
    for label in labels:
        pace = 0.1 if sys.stderr.isatty() else 30  # which keeps a log short
        with tqdm(
            desc=label, unit=" replicates", disable=not progress, mininterval=pace, delay=pace, leave=False
        ) as bar:
            experiment = Experiment(scenario, fixed, loaded, label, parameter, against, over, jobs, bar.update)
            _check(experiment, axis, start, typed(null))
            findings[label] = _find(experiment, Search(experiment.simulate, axis, target, mcse), start, typed(null))
    return Power(parameter, against, alpha, target, over, findings)


def _one_cell(scenario: FileOrMapping, settings: Settings, cell: int | str | None) -> list[str]:
    """Settings that leave only this cell."""
    study = load_study(scenario, settings)
    if cell is None and len(study.cells) > 1:
        problem = f"{study.name} has {len(study.cells)} cells, and a search is for one"
        raise InputError(f"{problem}; choose with --cell, or add --set vary=null")
    varied = {path_text(change.path): change.value for change in choose_cell(study, cell or 1).varied}
    return [*typed(settings), "vary=null", *typed(varied)] if varied else list(typed(settings))


def _choose_methods(study: Study, plugins: Plugins, parameter: str, named: bool) -> list[str]:
    """Those named, or else the file's first that estimates the parameter and is fit for inference."""
    with study.blame(), using(plugins):
        methods = prepare(study.cells[0]).methods
    able = [label for label, method in methods.items() if parameter in method.parameters]
    if not able or (named and len(able) < len(methods)):
        lacking = {label: method for label, method in methods.items() if label not in able}
        known = dict.fromkeys(name for method in lacking.values() for name in method.parameters)
        raise InputError(f"'{parameter}' is not estimated by {', '.join(lacking)}; {suggest(parameter, known)}")
    return able if named else [min(able, key=lambda label: methods[label].estimator.method.caution == OWN_TIME)]


def _check(experiment: Experiment, axis: Axis, start: float, null: Sequence[str]) -> None:
    """Refuse now what would otherwise fail after minutes of work."""
    first = experiment.cell(start)
    for value in (axis.low, axis.high):
        try:
            experiment.cell(value)
        except InputError as error:
            place = f"the search would reach {experiment.over} = {value:g}"
            raise InputError(f"{error}\n({place}; choose its range with --between)") from None
    if _truth(first, experiment) == experiment.against and not experiment.over.startswith("truth."):
        problem = f"the true {experiment.parameter} is {experiment.against:g}, so there is nothing to detect"
        raise InputError(f"{problem}; give it the effect to plan for, with --set")
    if settings := _null(first, experiment, null):
        truth = _truth(experiment.cell(start, settings), experiment)
        if truth is not None and not math.isclose(truth, experiment.against, abs_tol=1e-9):
            raise InputError(f"--null leaves {experiment.parameter} at {truth:g}; make it {experiment.against:g}")


def _truth(cell: PreparedCell, experiment: Experiment) -> float | None:
    method = cell.methods[experiment.label]
    return method.truths[method.parameters.index(experiment.parameter)]


def _null(cell: PreparedCell, experiment: Experiment, given: Sequence[str]) -> list[str]:
    """Settings that make the hypothesis true. The log-rank test's is that the groups differ in no way."""
    keys, names = cell.cell.scenario.truth_keys, [experiment.parameter]
    if isinstance(cell.methods[experiment.label].estimator.method, LogRank):
        column = experiment.parameter.partition(".coef.")[2]
        names = [name for name in keys if column in split(name.partition(".coef.")[2], ":")]
    paths = (path_text(tuple(map(str, keys[name]))) for name in names if name in keys)
    return [*(f"{path}={experiment.against:.15g}" for path in paths), *given]


def _find(experiment: Experiment, search: Search, start: float, given: Sequence[str]) -> Finding:
    answer = search.run(start)
    cell = experiment.cell(answer.value)
    null, type_1, alpha = _null(cell, experiment, given), None, 1 - cell.cell.scenario.level
    if null and answer.verdict != "never":
        # Enough for ten rejections, however strict the test.
        count = max(replicates_for(alpha, search.mcse), min(round(10 / alpha), 10_000))
        type_1 = experiment.simulate({answer.value: count}, null)[answer.value]
    caution = cell.methods[experiment.label].estimator.method.caution
    notes = [*cell.notes, *([f"Caution: {caution}"] if caution else []), *_warnings(experiment, search, type_1, alpha)]
    if not null:
        notes.append("For the type I error, give the settings that make the hypothesis true with --null.")
    return Finding(
        **vars(answer),
        curve=tuple(Point.of(value, search.tallies[value]) for value in sorted(search.tallies)),
        null=tuple(null),
        type_1=Point.of(answer.value, type_1) if type_1 else None,
        unfit=caution == OWN_TIME,
        notes=tuple(notes),
    )


def _warnings(experiment: Experiment, search: Search, type_1: Tally | None, alpha: float) -> Iterator[str]:
    if type_1 and type_1.share > alpha + 3 * math.sqrt(alpha * (1 - alpha) / type_1.replicates):
        yield f"The type I error is clearly above {100 * alpha:.4g}%, so the test is not valid here."
    if failures := sum((tally.failures for tally in search.tallies.values()), Counter[str]()):
        reasons = ", ".join(f"{status}: {count:,}" for status, count in sorted(failures.items()))
        yield f"A replicate that failed counts as not rejecting ({reasons})."
    if experiment.messages:
        yield f"The first error: {experiment.messages[0]}"
