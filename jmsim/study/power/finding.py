"""One method's result in a search for power: the setting found, the power curve and the type I error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jmsim.study.measures.agreement import CRITICAL_Z
from jmsim.study.measures.binomial import replicates_for, share_mcse
from jmsim.study.power.rejections import Experiment
from jmsim.study.power.search import Answer, PowerSearch
from jmsim.study.power.setting import setting_notes, widening
from jmsim.study.power.tally import Tally


@dataclass(frozen=True)
class Point:
    """What was simulated at one value of the setting."""

    value: float
    replicates: int
    failed: int
    power: float  # the share of all replicates that rejected
    mcse: float
    events: float  # in a data set, on average
    power_used: float | None  # the share of usable fits that rejected
    power_used_mcse: float | None

    @classmethod
    def of(cls, value: float, tally: Tally) -> "Point":
        count, usable = tally.replicates, tally.usable
        if_usable = (usable.share, usable.mcse) if usable else (None, None)
        return cls(value, count, tally.failures.total(), tally.share, tally.mcse, tally.events / count, *if_usable)


@dataclass(frozen=True)
class Finding(Answer):
    """One method's answer, with the simulations behind it."""

    curve: tuple[Point, ...] = ()
    null: tuple[str, ...] = ()  # the settings under which `type_1` was simulated
    type_1: Point | None = None
    unfit: bool = False  # for inference
    notes: tuple[str, ...] = ()
    remedy: str | None = None  # if the range does not hold the answer


def find(experiment: Experiment, search: PowerSearch, start: float, given: Sequence[str]) -> Finding:
    """Run the search, and simulate the type I error at the value found, with the null settings that are `given`."""
    answer = search.run(start)
    cell = experiment.cell(answer.value)
    null, type_1, alpha = experiment.null_settings(cell, given), None, 1 - cell.cell.scenario.level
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
        unfit=cell.methods[experiment.label].estimator.method.biased_under_null,
        notes=tuple(notes),
        remedy=None if answer.verdict == "found" else widening(cell.cell.scenario, experiment.over, answer.value),
    )


def _warnings(experiment: Experiment, search: PowerSearch, type_1: Tally | None, alpha: float) -> Iterator[str]:
    larger = type_1.usable if type_1 else None  # Failures never reject, so they can hide a test that is not valid.
    if larger and larger.share > alpha + CRITICAL_Z * share_mcse(alpha, larger.replicates):
        yield f"The type I error is clearly above {100 * alpha:.4g}%, so the test is not valid here."
    if failures := sum((tally.failures for tally in search.tallies.values()), Counter[str]()):
        reasons = ", ".join(f"{status}: {count:,}" for status, count in sorted(failures.items()))
        yield f"A replicate that failed counts as not rejecting ({reasons})."
    if count := sum(tally.without_interval for tally in search.tallies.values()):
        yield f"A fit with no interval counts as not rejecting ({count:,} had none)."
    if experiment.messages:
        yield f"The first error: {experiment.messages[0]}"
