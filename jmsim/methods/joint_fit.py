"""Maximum likelihood for models whose events involve random effects, started from fits of their parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit
from jmsim.methods.joint_search import highest_maximum
from jmsim.methods.maximum_likelihood import marginal_likelihood
from jmsim.methods.regression import Regression, regress
from jmsim.methods.variance_intervals import with_subject_intervals
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.grouping import grouped, tie_rules, with_recorded_times
from jmsim.models.joint import JointModel


def unspecified(model: JointModel) -> bool:
    return any(isinstance(event.baseline, Unspecified) for event in model.events)


@dataclass(frozen=True)
class Settings:
    """Of a fit by the joint likelihood."""

    nodes: int | None = None  # a dimension; None chooses them for each subject
    ties: str | None = None  # None chooses by the data
    level: float | None = None  # of profile intervals; None leaves Wald's
    start: Mapping[str, float] | None = None  # the user's, tried beside the usual ones


def fit_events(
    model: JointModel, regression: Regression, efron: bool, near: Sequence[Fit] = (), level: float | None = None
) -> list[Fit]:
    """Each event by itself, or all together if there are frailties."""
    events, batch = regression
    if any(event.frailty for event in events):
        settings = Settings(ties=None if efron else "breslow", level=level)
        return [fit_joint(model.only(events=events), batch, None, settings)]
    fits = [regress(event, batch, efron, near[number] if near else None) for number, event in enumerate(events)]
    if batch.datasets == 1:
        fits[-1].diagnostics["ties"] = tie_rules(events, batch, "efron" if efron else "breslow")
    return fits


def fit_joint(model: JointModel, batch: Batch, markers: Fit | None, settings: Settings) -> Fit:
    """Start from a fit of the markers alone, and the two-stage fit of each event without its frailty."""
    rules = tie_rules(model.events, batch, settings.ties)
    if batch.datasets > 1 and (unspecified(model) or "grouped" in rules):  # Each has its own jumps or intervals.
        starts = [markers and markers.take(np.array([dataset])) for dataset in range(batch.datasets)]
        return Fit.join([fit_joint(model, *one, settings) for one in zip(batch.each(), starts, strict=True)])
    data = grouped(model.events, batch) if "grouped" in rules else batch
    fit = highest_maximum(model, data, markers, settings.nodes, settings.start)
    likelihood = partial(marginal_likelihood, nodes=settings.nodes)
    fit = with_subject_intervals(fit, data, settings.level, likelihood)
    baselines = with_recorded_times(fit.baselines, batch) if "grouped" in rules else fit.baselines
    return replace(fit, baselines=baselines, diagnostics=fit.diagnostics | {"ties": rules})
