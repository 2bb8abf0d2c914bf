"""The sample size, or other setting, at which a test has a wanted power."""

import logging
import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tqdm import tqdm

from jmsim.api.power_setting import read_axis, setting_notes, usual_setting, widening
from jmsim.api.simulate import choose_cell
from jmsim.errors import InputError, JmsimError, suggest
from jmsim.methods.plugins.loading import Plugins, Sources, load, using
from jmsim.methods.two_stage.two_step import OWN_TIME
from jmsim.report.trial.power import Finding, Point, Power
from jmsim.spec.fields import is_number
from jmsim.spec.sources.paths import path_text
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.study import Settings, Study, load_study
from jmsim.study.cells.cell import PreparedCell, PreparedMethod, prepare
from jmsim.study.measures.measures import null_holds
from jmsim.study.measures.precision import check_mcse, replicates_for
from jmsim.study.plan.job import typed
from jmsim.study.plan.validation import check_methods, validate
from jmsim.study.power.null_hypothesis import null_settings
from jmsim.study.power.rejections import Experiment
from jmsim.study.power.search import Axis, Search, Tally

MOST_SUBJECTS_TRIED = 50_000  # in a data set that is generated only to see whether a method can take it

log = logging.getLogger("jmsim")


def power(
    scenario: FileOrMapping,
    parameter: str,
    target: float = 0.9,
    *,
    over: str | None = None,
    between: Sequence[float] | None = None,
    methods: Sequence[str] | None = None,
    against: float | None = None,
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

    By default `over` is the number of events if the trial stops at one, and otherwise design.N; and `against`
    is the value that the parameter is tested against in a study.
    `between` bounds the search, and `mcse` is the Monte Carlo SE wanted of the power. `null` holds further
    settings under which the type I error is simulated. Nothing is stored.
    """
    check_mcse(mcse)
    fixed = _one_cell(scenario, settings, cell)
    study, loaded = load_study(scenario, fixed, methods), load(plugins)
    alpha = round(1 - study.cells[0].scenario.level, 12)
    if not (is_number(target) and alpha < target <= 0.999):
        raise InputError(f"--target must be above {alpha:g} and at most 0.999, not {target}; 90% is 0.9")
    if against is not None and not is_number(against):
        raise InputError(f"--against must be a finite number, not {against}")
    chosen = _choose_methods(study, loaded, parameter, bool(methods))
    against = _usual_against(chosen, parameter) if against is None else against
    over = over or usual_setting(study.cells[0].scenario)
    axis, start = read_axis(study, over, between)
    searches = []
    for label in chosen:  # All are checked before any is searched.
        experiment = Experiment(scenario, fixed, loaded, label, parameter, against, over, jobs, lambda _: None)
        own_axis = _within_limits(experiment, axis, start) if axis.size and between is None else axis
        _check(experiment, own_axis, start, typed(null), between is not None)
        searches.append((experiment, Search(experiment.simulate, own_axis, target, mcse)))
    findings = _find_each(searches, start, typed(null), progress)
    return Power(parameter, against, alpha, target, over, findings)


def _one_cell(scenario: FileOrMapping, settings: Settings, cell: int | str | None) -> list[str]:
    """Settings that leave only this cell."""
    study = load_study(scenario, settings)
    if cell is None and len(study.cells) > 1:
        problem = f"{study.name} has {len(study.cells)} cells, and a search is for one"
        raise InputError(f"{problem}; choose with --cell, or add --set vary=null")
    varied = {path_text(change.path): change.value for change in choose_cell(study, cell or 1).varied}
    return [*typed(settings), "vary=null", *typed(varied)] if varied else list(typed(settings))


def _choose_methods(study: Study, plugins: Plugins, parameter: str, named: bool) -> dict[str, PreparedMethod]:
    """Those named, or else the file's first that estimates the parameter and is fit for inference."""
    with study.blame(), using(plugins):
        prepared = prepare(study.cells[0])
    validate(study, [prepared])
    methods = prepared.methods
    able = [label for label, method in methods.items() if parameter in method.parameters]
    if not able or (named and len(able) < len(methods)):
        lacking = {label: method for label, method in methods.items() if label not in able}
        known = dict.fromkeys(name for method in lacking.values() for name in method.parameters)
        raise InputError(f"'{parameter}' is not estimated by {', '.join(lacking)}; {suggest(parameter, known)}")
    labels = able if named else [min(able, key=lambda label: methods[label].estimator.method.caution == OWN_TIME)]
    return {label: methods[label] for label in labels}


def _usual_against(methods: Mapping[str, PreparedMethod], parameter: str) -> float:
    against, *others = {method.against[parameter] for method in methods.values()}
    if against is None or others:
        problem = "is tested against different values by these methods" if others else "has no default test"
        raise InputError(f"'{parameter}' {problem}; give the value to reject with --against")
    return against


def _within_limits(experiment: Experiment, axis: Axis, start: float) -> Axis:
    """The usual range of a size, cut short where the data sets would be too large for the method."""
    subjects = experiment.cell(start).cell.scenario.design.N
    high = tried = min(axis.high, start * max(1, MOST_SUBJECTS_TRIED // subjects))
    while high > start:
        try:
            check_methods(experiment.cell(high))
            break
        except InputError:
            high = max(start, high // 2)
    return axis if high == tried else replace(axis, high=high)


def _check(experiment: Experiment, axis: Axis, start: float, null: Sequence[str], range_given: bool) -> None:
    """Refuse now what would otherwise fail after minutes of work."""
    first, ends = experiment.cell(start), []
    for value in (axis.low, axis.high):
        try:
            ends.append(experiment.cell(value))
            if range_given:
                check_methods(ends[-1])
        except InputError as error:
            place = f"the search would reach {experiment.over} = {value:g}"
            raise InputError(f"{error}\n({place}; choose its range with --between)") from None
    low, high = (_truth(cell, experiment) for cell in ends)
    if low is not None and high is not None and min(low, high) < experiment.against < max(low, high):
        problem = (
            f"the true {experiment.parameter} passes {experiment.against:g} in this range, so power falls and rises"
        )
        raise InputError(f"--over {experiment.over}: {problem}; keep --between to one side")
    if null_holds(_truth(first, experiment), experiment.against) and not experiment.over.startswith("truth."):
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
    return null_settings(cell, experiment.label, experiment.parameter, experiment.against, given)


def _find_each(
    searches: Sequence[tuple[Experiment, Search]], start: float, null: Sequence[str], progress: bool
) -> dict[str, Finding]:
    """A method that cannot be computed is left out with a warning, unless that leaves none."""
    findings: dict[str, Finding] = {}
    pace = 0.1 if sys.stderr.isatty() else 30  # which keeps a log short
    for number, (experiment, search) in enumerate(searches, 1):
        label = experiment.label
        with tqdm(
            desc=label, unit=" replicates", disable=not progress, mininterval=pace, delay=pace, leave=False
        ) as bar:
            experiment.advance = bar.update
            try:
                findings[label] = _find(experiment, search, start, null)
            except JmsimError as error:
                if number == len(searches) and not findings:
                    raise
                log.warning(f"{label} could not be computed, and is left out: {error}")
    return findings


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
    notes += setting_notes(cell.cell.scenario, experiment.over)
    if not null:
        notes.append("For the type I error, give the settings that make the hypothesis true with --null.")
    return Finding(
        **vars(answer),
        curve=tuple(Point.of(value, search.tallies[value]) for value in sorted(search.tallies)),
        null=tuple(null),
        type_1=Point.of(answer.value, type_1) if type_1 else None,
        unfit=caution == OWN_TIME,
        notes=tuple(notes),
        remedy=None if answer.verdict == "found" else widening(cell.cell.scenario, experiment.over, answer.value),
    )


def _warnings(experiment: Experiment, search: Search, type_1: Tally | None, alpha: float) -> Iterator[str]:
    larger = type_1.usable if type_1 else None  # Failures never reject, so they can hide a test that is not valid.
    if larger and larger.share > alpha + 3 * math.sqrt(alpha * (1 - alpha) / larger.replicates):
        yield f"The type I error is clearly above {100 * alpha:.4g}%, so the test is not valid here."
    if failures := sum((tally.failures for tally in search.tallies.values()), Counter[str]()):
        reasons = ", ".join(f"{status}: {count:,}" for status, count in sorted(failures.items()))
        yield f"A replicate that failed counts as not rejecting ({reasons})."
    if count := sum(tally.without_interval for tally in search.tallies.values()):
        yield f"A fit with no interval counts as not rejecting ({count:,} had none)."
    if experiment.messages:
        yield f"The first error: {experiment.messages[0]}"
