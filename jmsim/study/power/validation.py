"""What is chosen and checked before a search for power starts: its methods, null value and range."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jmsim.errors import InputError, suggest
from jmsim.methods.plugins.loading import Plugins, using
from jmsim.spec.sources.paths import parse_path
from jmsim.spec.study.study import Study
from jmsim.study.cells.cell import PreparedMethod, prepare
from jmsim.study.measures.measures import null_holds
from jmsim.study.plan.validation import check_methods, validate
from jmsim.study.power.axis import SearchRange
from jmsim.study.power.rejections import Experiment

MOST_SUBJECTS_TRIED = 50_000  # in a data set that is generated only to see whether a method can take it


def choose_methods(study: Study, plugins: Plugins, parameter: str, named: bool) -> dict[str, PreparedMethod]:
    """The methods named, or else the file's first that estimates the parameter and is fit for inference."""
    with study.blame(), using(plugins):
        prepared = prepare(study.cells[0])
    validate(study, [prepared])
    methods = prepared.methods
    able = [label for label, method in methods.items() if parameter in method.parameters]
    if not able or (named and len(able) < len(methods)):
        lacking = {label: method for label, method in methods.items() if label not in able}
        known = dict.fromkeys(name for method in lacking.values() for name in method.parameters)
        raise InputError(f"'{parameter}' is not estimated by {', '.join(lacking)}; {suggest(parameter, known)}")
    labels = able if named else [min(able, key=lambda label: methods[label].estimator.method.biased_under_null)]
    return {label: methods[label] for label in labels}


def usual_against(methods: Mapping[str, PreparedMethod], parameter: str) -> float:
    """The value that all these methods test the parameter against in a study."""
    against, *others = {method.against[parameter] for method in methods.values()}
    if against is None or others:
        problem = "is tested against different values by these methods" if others else "has no default test"
        raise InputError(f"'{parameter}' {problem}; give the value to reject with --against")
    return against


def within_limits(experiment: Experiment, axis: SearchRange, start: float) -> SearchRange:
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


def check_search(
    experiment: Experiment, axis: SearchRange, start: float, null: Sequence[str], range_given: bool
) -> None:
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
    low, high = (experiment.truth(cell) for cell in ends)
    if low is not None and high is not None and min(low, high) < experiment.against < max(low, high):
        problem = (
            f"the true {experiment.parameter} passes {experiment.against:g} in this range, so power falls and rises"
        )
        raise InputError(f"--over {experiment.over}: {problem}; keep --between to one side")
    if null_holds(experiment.truth(first), experiment.against) and parse_path(experiment.over)[0] != "truth":
        problem = f"the true {experiment.parameter} is {experiment.against:g}, so there is nothing to detect"
        raise InputError(f"{problem}; give it the effect to plan for, with --set")
    if settings := experiment.null_settings(first, null):
        truth = experiment.truth(experiment.cell(start, settings))
        if truth is not None and not math.isclose(truth, experiment.against, abs_tol=1e-9):
            raise InputError(f"--null leaves {experiment.parameter} at {truth:g}; make it {experiment.against:g}")
