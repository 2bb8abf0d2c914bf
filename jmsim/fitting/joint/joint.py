"""Maximum likelihood for models whose events involve random effects, started from fits of their parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.joint.search import highest_maximum
from jmsim.fitting.maximum_likelihood import likelihood_for_profiles
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.regression import Regression, regress
from jmsim.fitting.results.variance_intervals import with_subject_intervals
from jmsim.model.events.grouping import Grouping, tie_rules
from jmsim.model.joint import JointModel


@dataclass(frozen=True)
class Settings:
    """Of a fit by the joint likelihood."""

    nodes: int | None = None  # a dimension; None chooses them for each subject
    ties: str | None = None  # None chooses by the data
    level: float | None = None  # of profile intervals; None leaves Wald's
    start: Mapping[str, float] | None = None  # the user's, tried beside the usual ones


def fit_events(
    model: JointModel,
    regression: Regression,
    ties: str | None,
    near: Sequence[ModelFit] = (),
    level: float | None = None,
) -> list[ModelFit]:
    """Each event by itself, or all together if there are frailties or the times are grouped.

    With no rule for `ties`, coarse times are grouped and others follow Efron's.
    """
    events, batch = regression
    grouped = ties == "grouped" or (ties is None and "grouped" in tie_rules(events, batch, None))
    if grouped or any(event.frailty for event in events):
        settings = Settings(ties=None if ties == "efron" else ties, level=level)
        return [fit_joint(model.only(events=events), batch, None, settings)]
    fits = [regress(event, batch, ties != "breslow", near[n] if near else None) for n, event in enumerate(events)]
    if batch.datasets == 1:
        fits[-1].diagnostics["ties"] = tie_rules(events, batch, ties or "efron")
    return fits


def fit_joint(model: JointModel, batch: Batch, markers: ModelFit | None, settings: Settings) -> ModelFit:
    """Start from a fit of the markers alone, and the two-stage fit of each event without its frailty."""
    rules = tie_rules(model.events, batch, settings.ties)
    if batch.datasets > 1 and (
        model.has_unspecified_baseline or "grouped" in rules
    ):  # Each has its own jumps or intervals.
        starts = [markers and markers.take(np.array([dataset])) for dataset in range(batch.datasets)]
        return ModelFit.join([fit_joint(model, *one, settings) for one in zip(batch.each(), starts, strict=True)])
    grouping = Grouping.of(model.events, batch) if "grouped" in rules else None
    data = grouping.data() if grouping else batch
    fit = highest_maximum(model, data, markers, settings.nodes, settings.start)
    likelihood = partial(likelihood_for_profiles, nodes=settings.nodes)
    fit = with_subject_intervals(fit, data, settings.level, likelihood)
    baselines = grouping.with_intervals(fit.baselines) if grouping else fit.baselines
    return replace(fit, baselines=baselines, diagnostics=fit.diagnostics | {"ties": rules})
