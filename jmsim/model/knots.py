"""What a file leaves to the data: knots that it gives only by number, and the levels of each `factor()`."""

from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.limits import MAX_LEVELS
from jmsim.errors import InputError, under
from jmsim.formula.expression import Expression
from jmsim.formula.factors import AsFactor, Spline
from jmsim.formula.formula import Formula
from jmsim.formula.syntax import CONDITIONS
from jmsim.model.columns.column import Knots, Scope, between_steps
from jmsim.model.columns.factors import ROUND_OFF, level_name
from jmsim.model.events.baselines import BASELINES, baseline_class
from jmsim.numerics.arrays import Array, Index
from jmsim.spec.model.event import Event
from jmsim.spec.model.model import Model


def place_knots(spec: Model, batch: Batch, settled: Knots) -> dict[str, tuple[float, ...]]:
    """For every spline and every baseline that has knots, unless the model or `settled` has them already."""
    given, knots = {**settled, **spec.knots}, {}
    for key, formula in _formulas(spec):
        for spline in (spline for spline in formula.splines if spline.kind != "poly"):
            with under(*key):
                if spline.text not in knots:
                    knots[spline.text] = given.get(spline.text) or _for_spline(spline, key[1], batch)
        for factor in (factor for factor in formula.as_factors if not batch.known.get(factor.argument.text)):
            with under(*key):
                name = factor.key(key[1])
                pinned = spec.knots.get(name) or spec.knots.get(factor.text) or settled.get(name)
                knots[name] = pinned or _levels(factor, key[1], batch)
    for name, event in spec.events.items():
        with under("events", name):
            kind = baseline_class(event)
        written = next((key for key in ("knots", "bounds") if getattr(event, key) is not None), None)
        with under("events", name, written or "baseline"):
            if kind.default_knots:
                knots[name] = spec.knots.get(name) or _for_baseline(name, event, batch)
            elif written:
                with_knots = ", ".join(known for known, other in BASELINES["ph"].items() if other.default_knots)
                raise InputError(f"a {event.baseline} baseline has no {written}; remove them, or use {with_knots}")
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
    argument = Scope(batch.known).resolve(spline.argument)
    if owner in batch.markers:
        subject, t, _, _ = batch.markers[owner].rows()
    elif owner in batch.events:
        subject = np.flatnonzero(batch.events[owner].at_risk)
        t = batch.events[owner].stop[subject]
    elif "t" in spline.names:
        raise InputError(f"to generate from, {spline.text} needs its own `knots` and `bounds`; add them")
    else:
        subject, t = np.arange(batch.datasets * batch.size), np.zeros(1)
    x = _at(argument, batch, subject, t)
    if not np.size(x) or not np.isfinite(x).all():
        raise InputError(f"the argument of {spline.text} is not always finite; shift it, as in log(t + 1)")
    low, high = spline.bounds or (x.min(), x.max())
    count = (spline.df or 0) - (1 if spline.kind == "ns" else spline.degree)
    return _rising((low, *(_quantiles(x, count, low, high) if spline.knots is None else spline.knots), high))


def _at(expression: Expression, batch: Batch, subject: Index, t: Array) -> Array:
    return expression.evaluate({**batch.covariates.take(subject).at(t, before=False, names=expression.names), "t": t})


def _levels(factor: AsFactor, owner: str, batch: Batch) -> tuple[float, ...]:
    """Its distinct values. Those of a time are a marker's own visits or, for an event, those of all the markers."""
    pin = f'list where its periods start under model.knots, as in {{"{factor.text}": [0, 1, 2]}}'
    if factor.names & {"s", "T"} - batch.known.keys():
        raise InputError(f"{factor.text} involves the time of death; write its periods as in I(s > 1 and s <= 2)")
    argument = Scope(batch.known).resolve(factor.argument)
    if (argument.tree.args[0] if argument.tree.op == "I" else argument.tree).op in CONDITIONS:
        return 0.0, 1.0
    if "t" in factor.names:
        visits = [data.rows() for name, data in batch.markers.items() if name == owner or owner not in batch.markers]
        samples = [_at(argument, batch, subject, t) for subject, t, _, _ in visits]
    else:
        samples = [np.ravel(argument.evaluate(values)) for values in between_steps(batch.covariates, factor.names)]
    if not samples:
        raise InputError(f"there are no visits to give {factor.text} its levels; {pin}")
    values = np.unique(np.concatenate(samples))
    if owner in batch.events and argument.column == "t":  # Nobody is at risk in a period that starts at the end.
        values = values[values < batch.events[owner].stop.max()]
    if not np.isfinite(values).all():
        raise InputError(f"the argument of {factor.text} is not always finite; shift it, as in log(t + 1)")
    levels = values[np.diff(values, prepend=-np.inf) > ROUND_OFF * np.abs(values).max(initial=0)]
    if len(levels) > MAX_LEVELS:
        remedy = pin if "t" in factor.names else "use the number itself, or a spline"
        raise InputError(f"{factor.text} has {len(levels):,} different values, and the limit is {MAX_LEVELS}; {remedy}")
    if len(levels) < 2:
        raise InputError(f"{factor.text} has only one level; remove its terms")
    return tuple(float(level_name(level)) for level in levels)


def _for_baseline(name: str, event: Event, batch: Batch) -> tuple[float, ...]:
    kind = baseline_class(event)
    wanted = kind.default_knots if event.knots is None else event.knots
    if not isinstance(wanted, int) and (event.bounds or not kind.needs_bounds):
        low, high = event.bounds or (0.0, 2 * max(wanted, default=1.0))
        return _rising((low, *wanted, high))
    if name not in batch.events:
        needs = "a list of knots" + kind.needs_bounds * " and `bounds`"
        raise InputError(f"to generate from, a {event.baseline} baseline needs {needs}; add them")
    follow_up = batch.events[name]
    times = follow_up.occurrences()[1]
    times = times if len(times) else follow_up.evaluation_times
    low, high = event.bounds or ((times.min(), times.max()) if kind.in_log_time else (0.0, follow_up.stop.max()))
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
