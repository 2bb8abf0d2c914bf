"""The setting that a search for power varies: where it starts, and how far it may go."""

from collections.abc import Sequence
from typing import Any

from jmsim.errors import InputError
from jmsim.spec.design.design import MAX_MEASUREMENTS
from jmsim.spec.fields import NotWholeError, is_number
from jmsim.spec.sources.paths import KeyPath, parse_path
from jmsim.spec.sources.shorthand import shared_value
from jmsim.spec.study.scenario import Scenario
from jmsim.spec.study.study import Study, load_study
from jmsim.study.power.axis import SearchRange

SUBJECTS, EVENTS = "design.N", "design.analysis.events"

_SIZES = ("N", "events", "count", "size", "mz", "dz")
_FEWEST_SUBJECTS = 10


def usual_setting(scenario: Scenario) -> str:
    """The number of events if the trial stops at one, since its power then hardly depends on N; otherwise N."""
    return EVENTS if _stopping_events(scenario) else SUBJECTS


def setting_notes(scenario: Scenario, over: str) -> list[str]:
    if over == SUBJECTS and (events := _stopping_events(scenario)):
        return [f"The trial stops at {events:,} events whatever its size; search for those with --over {EVENTS}."]
    return [f"The trial has {SUBJECTS} = {scenario.design.N:,} subjects throughout."] * (over == EVENTS)


def widening(scenario: Scenario, over: str, end: float) -> str:
    """Advice on how to search beyond this end of the range."""
    if over == EVENTS and end >= scenario.design.N:
        return f"there cannot be more events than subjects, so allow more with --set {SUBJECTS}={4 * scenario.design.N}"
    if over == SUBJECTS and _stopping_events(scenario):
        return f"search for the number of events with --over {EVENTS}"
    return "widen it with --between"


def _stopping_events(scenario: Scenario) -> int | None:
    return scenario.design.analysis.events if scenario.design.analysis else None


def read_axis(study: Study, over: str, between: Sequence[float] | None) -> tuple[SearchRange, float]:
    """The range to search for the setting `over`, and the value to start from."""
    path = parse_path(over)
    if path[0] not in ("design", "truth", "departures", "methods", "model", "generate"):
        raise InputError(f"--over {over}: give a path under design or truth, such as design.N")
    if between is not None and not (len(between) == 2 and all(map(is_number, between)) and len(set(between)) > 1):
        raise InputError("--between needs two different numbers, as in --between 100 5000")
    written = shared_value(study.document, path)
    if not is_number(written) and (between is None or written is not None):
        remedy = "give its range with --between" if written is None else "give the path of one"
        raise InputError(f"--over {over}: the scenario has no number there; check the path, or {remedy}")
    start = (
        written
        if between is None or (written is not None and min(between) <= written <= max(between))
        else min(between)
    )
    whole = _is_whole(study.document, over, start)
    size = whole and path[0] == "design" and path[-1] in _SIZES
    if between is None and not start:
        raise InputError(f"--over {over}: its value of 0 suggests no range; give one with --between")
    usual = _sizes(study.cells[0].scenario, path, start) if size else (start / 4, start * 4)
    low, high = sorted(usual if between is None else between)
    if whole:
        low, high = max(1, round(low)), max(2, round(low) + 1, round(high))
    return SearchRange(low, high, whole, size), start


def _is_whole(document: dict[str, Any], over: str, value: float) -> bool:
    """Whether the setting takes only whole numbers. `at: 5` does not show that, but a refused fraction does."""
    try:
        load_study(document, {over: int(value) + 0.5})
    except NotWholeError:
        return True
    except InputError:
        return False
    return False


def _sizes(scenario: Scenario, path: KeyPath, start: float) -> tuple[float, float]:
    """The default range for a number of subjects, events or clusters."""
    design = scenario.design
    if path[-1] == "events":
        return 1, design.N
    if path[-1] != "N":
        return 2, 64 * start
    most = MAX_MEASUREMENTS // max(map(design.visit_count, scenario.generating.markers), default=1)
    if design.accrual and design.accrual.rate and design.analysis and design.analysis.date:
        most = min(most, int(design.accrual.rate * design.analysis.date))
    events, clusters = _stopping_events(scenario), design.clusters and design.clusters.number
    return max(_FEWEST_SUBJECTS, events or 0, clusters or 0), min(max(64 * start, 20_000), most)
