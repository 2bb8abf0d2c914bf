"""Knots that a file gives only by number, placed at quantiles of the data."""

from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.histories import current
from jmsim.errors import InputError, under
from jmsim.models.baselines import KNOTS, maker
from jmsim.models.columns import Knots, Scope
from jmsim.numerics.arrays import Array
from jmsim.spec.event import Event
from jmsim.spec.formula import Formula, Spline
from jmsim.spec.model import Model


def place_knots(spec: Model, batch: Batch, settled: Knots) -> dict[str, tuple[float, ...]]:
    """For every spline and every baseline that has knots, unless the model or `settled` has them already."""
    given, knots = {**settled, **spec.knots}, {}
    for key, formula in _formulas(spec):
        for spline in (f for term in formula.terms for f in term.factors if isinstance(f, Spline) and f.kind != "poly"):
            with under(*key):
                if spline.text not in knots:
                    knots[spline.text] = given.get(spline.text) or _for_spline(spline, key[1], batch)
    for name, event in spec.events.items():
        with under("events", name):
            maker(event)
        with under("events", name, "knots"):
            if event.baseline in KNOTS:
                knots[name] = spec.knots.get(name) or _for_baseline(name, event, batch)
            elif event.knots is not None or event.bounds is not None:
                raise InputError(f"a {event.baseline} baseline has no knots; remove them, or use {', '.join(KNOTS)}")
    return knots


def _formulas(spec: Model) -> Iterator[tuple[tuple[str, str, str], Formula]]:
    for kind, parts in ("markers", spec.markers), ("events", spec.events):
        for name, part in parts.items():
            yield from (((kind, name, key), value) for key, value in part if isinstance(value, Formula))


def _for_spline(spline: Spline, owner: str, batch: Batch) -> tuple[float, ...]:
    if spline.knots is not None and spline.bounds is not None:
        return _rising((spline.bounds[0], *spline.knots, spline.bounds[1]))
    if spline.names & {"s", "T"} - batch.known.keys():
        raise InputError(f"{spline.text} involves the time of death, so needs its own `knots` and `bounds`")
    Scope(batch.known).check(spline.argument)
    if owner in batch.markers:
        subject, t, _, _ = batch.markers[owner].rows()
    elif owner in batch.events:
        subject, t = np.arange(len(batch.events[owner].time)), batch.events[owner].time
    elif "t" in spline.names:
        raise InputError(f"to generate from, {spline.text} needs its own `knots` and `bounds`; add them")
    else:
        subject, t = np.arange(batch.datasets * batch.size), np.zeros(1)
    covariates = {name: values[..., subject] for name, values in batch.covariates.items()}
    x = spline.argument.evaluate({**covariates, "t": t, **current(covariates, spline.names, t, before=False)})
    if not np.size(x) or not np.isfinite(x).all():
        raise InputError(f"the argument of {spline.text} is not always finite; shift it, as in log(t + 1)")
    low, high = spline.bounds or (x.min(), x.max())
    count = (spline.df or 0) - (1 if spline.kind == "ns" else spline.degree)
    return _rising((low, *(_quantiles(x, count, low, high) if spline.knots is None else spline.knots), high))


def _for_baseline(name: str, event: Event, batch: Batch) -> tuple[float, ...]:
    wanted = KNOTS[event.baseline] if event.knots is None else event.knots
    if not isinstance(wanted, int) and (event.bounds or event.baseline == "piecewise"):
        low, high = event.bounds or (0.0, 2 * max(wanted, default=1.0))
        return _rising((low, *wanted, high))
    if name not in batch.events:
        needs = "a list of knots" + (event.baseline != "piecewise") * " and `bounds`"
        raise InputError(f"to generate from, a {event.baseline} baseline needs {needs}; add them")
    follow_up = batch.events[name]
    times = follow_up.occurrences()[1]
    times = times if len(times) else follow_up.time
    low, high = event.bounds or ((times.min(), times.max()) if event.baseline == "rcs" else (0.0, follow_up.time.max()))
    return _rising((low, *(_quantiles(times, wanted, low, high) if isinstance(wanted, int) else wanted), high))


def _quantiles(x: Array, count: int, low: float, high: float) -> Array:
    """Of the values, or where ties would merge two knots, of the distinct values."""
    chances = np.arange(1, count + 1) / (count + 1)
    knots = np.quantile(x, chances)
    return knots if (np.diff([low, *knots, high]) > 0).all() else np.quantile(np.unique(x), chances)


def _rising(knots: tuple[float, ...]) -> tuple[float, ...]:
    if not (np.diff(knots) > 0).all():
        shown = ", ".join(f"{knot:g}" for knot in knots)
        raise InputError(f"the bounds and knots are {shown}, but must rise; use fewer knots, or wider `bounds`")
    return tuple(map(float, knots))
