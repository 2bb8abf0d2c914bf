"""Refuse a model whose formulas cannot be evaluated on the data in hand."""

from collections.abc import Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.model.columns.column import Column
from jmsim.model.effects.twins import TwinModel
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.symmetry import swaps
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.revival.model import RevivalModel

_REMEDY = "shift its argument, as in log(t + 1)"


def check_model(model: JointModel, batch: Batch) -> None:
    with np.errstate(all="ignore"):
        for marker in model.markers:
            with under("markers", marker.name):
                _check_marker(marker, batch)
        for event in model.events:
            with under("events", event.name, "terms"):
                _check_event(event, batch)
            _check_follow_up(event, batch)
        if isinstance(model, RevivalModel) and batch.events:
            _check_revival(model, batch)
        if isinstance(model, TwinModel) and model.by:
            _check_levels(model.by, batch, "events", model.events[0].name, "twins", "by")
        if batch.entry is not None and (model.kind != "joint" or any(event.origin for event in model.events)):
            problem = "delayed entry does not combine with clusters, an origin or a revival marker; remove one"
            raise InputError(problem, ("events", model.events[0].name))


def _check_levels(levels: Sequence[Column], batch: Batch, *key: str) -> None:
    if not np.isin(levels[0].time_constant[0].expression.evaluate(batch.covariates), np.arange(len(levels))).all():
        raise InputError("must be a factor or a 0/1 covariate", key)


def _check_follow_up(event: EventModel, batch: Batch) -> None:
    if event.strata:
        _check_levels(event.strata, batch, "events", event.name, "strata")
    times = batch.events[event.name].occurrences()[1] if event.name in batch.events else np.zeros(0)
    if event.origin and (times <= event.origin).any():
        raise InputError(f"must come before the first event, at {times.min():g}", ("events", event.name, "origin"))


def _check_revival(model: RevivalModel, batch: Batch) -> None:
    """At the deaths that were seen, and a little after each censoring."""
    subject, t, _, _ = batch.markers[model.marker].rows()
    death = batch.end * np.where(batch.events[model.events[0].name].observed, 1.0, 1.001)
    covariates = {name: values[..., subject] for name, values in batch.covariates.items()}
    for column, x in zip(model.columns, model.design(t[None, None], death[None, subject], covariates), strict=True):
        if not np.isfinite(x).all():
            problem = f"'{column.name}' is not finite at some visits; shift its argument, as in log(s + 0.003)"
            raise InputError(problem, ("markers", model.marker, "revival"))
    with under("markers", model.marker, "revival"):
        model.breaks_in_death(t[None], covariates)  # It refuses a step whose time it cannot find.


def _check_marker(marker: MarkerModel, batch: Batch) -> None:
    t, context, offset, observed = marker.observe(batch)
    _finite(offset.evaluate(), t, "the offset", _REMEDY, "offset")
    if marker.limit is not None:
        _finite(observed.limit, t, "the limit", "give one for every visit", "limit")
    if marker.trials is not None and not np.all((observed.size >= 1) & (observed.size % 1 == 0)):
        raise InputError("must be a whole number, 1 or more, at every visit", ("trials",))
    starts = np.array(marker.starts or [0.0] * len(marker.coefficients))
    value, slopes = marker.trajectory.tangent(t, context, list(starts[:, None]))
    if marker.starts is not None:
        _finite(value, t, "at these starting values the curve", f"choose others, or {_REMEDY}", "parameters")
        if any((starts[swap] == starts).all() for swap in swaps(marker)):
            raise InputError("two exchangeable phases start alike; start them apart", ("parameters",))
    for item, slope in zip(marker.coefficients, slopes, strict=True):
        name = item.parameter.name if item.parameter else item.effect and item.effect.name
        if marker.starts is None:
            _finite(slope, t, f"the column of {name}", _REMEDY, "fixed" if item.parameter else "random")
        else:
            _finite(slope, t, f"at these starting values the slope in {name}", "choose others", "parameters")


def _check_event(event: EventModel, batch: Batch) -> None:
    # A term must hold all through follow-up, though not at zero itself.
    end = batch.events[event.name].time if event.name in batch.events else np.ones(1)
    t = end * np.array([1e-6, 0.5, 1.0])[:, None, None]
    for column in (*event.terms.columns, *event.frailty):
        shape = column.shape(t, batch.covariates)
        values = column.weight(batch.covariates) * (1.0 if shape is None else shape)
        _finite(values, t, f"'{column.name}'", _REMEDY)
    event.edges(batch.covariates, batch.datasets * batch.size)  # It refuses a step whose time it cannot find.


def _finite(values: Quantity, t: Array, what: str, remedy: str, *key: str) -> None:
    bad, times = np.broadcast_arrays(~np.isfinite(values), t)
    if bad.any():
        when = float(f"{times[bad][0]:.2g}")  # In full it may be the time of a pilot subject's visit.
        where = "for some subjects" if bad.all(axis=0).any() else f"at t = {when:g}"
        raise InputError(f"{what} is not finite {where}; {remedy}", key)
