"""The sample size, or other setting, at which a test has a wanted power."""

import logging
import sys
from collections.abc import Sequence

from tqdm import tqdm

from jmsim.api.simulate import choose_cell
from jmsim.errors import InputError, JmsimError
from jmsim.methods.plugins.loading import Sources, load
from jmsim.report.trial.power import PowerAnalysis
from jmsim.spec.fields import is_number
from jmsim.spec.sources.paths import path_text
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.study import Settings, load_study
from jmsim.study.measures.precision import check_mcse
from jmsim.study.plan.job import typed_settings
from jmsim.study.power.finding import Finding, find
from jmsim.study.power.rejections import Experiment
from jmsim.study.power.search import PowerSearch
from jmsim.study.power.setting import read_axis, usual_setting
from jmsim.study.power.validation import check_search, choose_methods, usual_against, within_limits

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
) -> PowerAnalysis:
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
    _check_numbers(target, alpha, against)
    chosen = choose_methods(study, loaded, parameter, bool(methods))
    against = usual_against(chosen, parameter) if against is None else against
    over = over or usual_setting(study.cells[0].scenario)
    axis, start = read_axis(study, over, between)
    searches = []
    for label in chosen:  # All are checked before any is searched.
        experiment = Experiment(scenario, fixed, loaded, label, parameter, against, over, jobs, lambda _: None)
        method_axis = within_limits(experiment, axis, start) if axis.size and between is None else axis
        check_search(experiment, method_axis, start, typed_settings(null), between is not None)
        searches.append((experiment, PowerSearch(experiment.simulate, method_axis, target, mcse)))
    findings = _find_each(searches, start, typed_settings(null), progress)
    return PowerAnalysis(parameter, against, alpha, target, over, findings)


def _check_numbers(target: float, alpha: float, against: float | None) -> None:
    if not (is_number(target) and alpha < target <= 0.999):
        raise InputError(f"--target must be above {alpha:g} and at most 0.999, not {target}; 90% is 0.9")
    if against is not None and not is_number(against):
        raise InputError(f"--against must be a finite number, not {against}")


def _one_cell(scenario: FileOrMapping, settings: Settings, cell: int | str | None) -> list[str]:
    """Settings that leave only this cell."""
    study = load_study(scenario, settings)
    if cell is None and len(study.cells) > 1:
        problem = f"{study.name} has {len(study.cells)} cells, and a search is for one"
        raise InputError(f"{problem}; choose with --cell, or add --set vary=null")
    varied = {path_text(change.path): change.value for change in choose_cell(study, cell or 1).varied}
    return (
        [*typed_settings(settings), "vary=null", *typed_settings(varied)] if varied else list(typed_settings(settings))
    )


def _find_each(
    searches: Sequence[tuple[Experiment, PowerSearch]], start: float, null: Sequence[str], progress: bool
) -> dict[str, Finding]:
    """Run each method's search. One that cannot be computed is left out with a warning, unless that leaves none."""
    findings: dict[str, Finding] = {}
    pace = 0.1 if sys.stderr.isatty() else 30  # which keeps a log short
    for number, (experiment, search) in enumerate(searches, 1):
        label = experiment.label
        with tqdm(
            desc=label, unit=" replicates", disable=not progress, mininterval=pace, delay=pace, leave=False
        ) as bar:
            experiment.advance = bar.update
            try:
                findings[label] = find(experiment, search, start, null)
            except JmsimError as error:
                if number == len(searches) and not findings:
                    raise
                log.warning(f"{label} could not be computed, and is left out: {error}")
    return findings
