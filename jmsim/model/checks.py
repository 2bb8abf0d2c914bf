"""Refuse a model whose formulas cannot be evaluated on the data in hand."""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, under
from jmsim.model.columns.column import check_levels
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.symmetry import swaps
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity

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
        if model.dependence:
            model.dependence.check(batch)


def _check_follow_up(event: EventModel, batch: Batch) -> None:
    if batch.entry is not None and not event.baseline.takes_delayed_entry:
        raise InputError("does not allow for delayed entry; choose another", ("events", event.name, "baseline"))
    with under("events", event.name, "strata"):
        check_levels(event.strata, batch.covariates)
    times = batch.events[event.name].occurrences()[1] if event.name in batch.events else np.zeros(0)
    if event.origin and (times <= event.origin).any():
        raise InputError(f"must come before the first event, at {times.min():g}", ("events", event.name, "origin"))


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
    end = batch.events[event.name].evaluation_times if event.name in batch.events else np.ones(1)
    t = end * np.array([1e-6, 0.5, 1.0])[:, None, None]
    for column in (*event.terms.columns, *event.frailty):
        shape = column.shape(t, batch.covariates)
        values = column.weight(batch.covariates) * (1.0 if shape is None else shape)
        _finite(values, t, f"'{column.name}'", _REMEDY)
    event.breaks(batch.covariates, batch.datasets * batch.size)  # It refuses a step whose time it cannot find.


def _finite(values: Quantity, t: Array, what: str, remedy: str, *key: str) -> None:
    bad, times = np.broadcast_arrays(~np.isfinite(values), t)
    if bad.any():
        when = float(f"{times[bad][0]:.2g}")  # In full it may be the time of a pilot subject's visit.
        where = "for some subjects" if bad.all(axis=0).any() else f"at t = {when:g}"
        raise InputError(f"{what} is not finite {where}; {remedy}", key)
