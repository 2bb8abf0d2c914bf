"""A fit's estimates, as a scenario's `truth` block."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from jmsim.api.pilot_design import rounded
from jmsim.inference.fit import Fit
from jmsim.inference.nesting import effects
from jmsim.model.events.time_grid import is_coarse
from jmsim.spec.model.model import Model

MAX_PIECES = 8
EVENTS_A_PIECE = 15
LEAST_EIGENVALUE = 1e-3  # of the random effects' correlation matrix, which a truth must not make singular


def nested(values: dict[str, Any], model: Model) -> dict[str, Any]:
    """Dotted names, grouped as people write them."""
    truth: dict[str, Any] = {}
    for name, value in values.items():
        owner = max((o for o in (*model.markers, *model.events) if name.startswith(f"{o}.")), key=len)
        rest, block = name.removeprefix(f"{owner}."), truth.setdefault(owner, {})
        if rest.startswith(("coef.", "tau.", "missing.", "variance.")):
            kind, rest = rest.split(".", 1)
            block = block.setdefault(kind, {})
        block[rest] = rounded(value)
    return truth


def correlations(fit: Fit) -> tuple[dict[str, float], bool]:
    """`truth.rho`, and whether it had to be drawn in from the boundary."""
    names = effects(fit)
    matrix, pairs = np.eye(len(names)), []
    for j, k in combinations(range(len(names)), 2):
        if found := fit.parameters.get(f"rho({names[j]}, {names[k]})"):
            matrix[j, k] = matrix[k, j] = found.estimate or 0.0  # There is none beside a variance of zero.
            pairs.append((j, k))
    least = np.linalg.eigvalsh(matrix)[0] if pairs else 1.0
    factor = 1.0 if least >= LEAST_EIGENVALUE else (1 - LEAST_EIGENVALUE) / (1 - least)
    return {f"{names[j]}, {names[k]}": rounded(factor * matrix[j, k]) for j, k in pairs}, bool(factor < 1)


def coarse_knots(model: Model) -> dict[str, tuple[float, ...]]:
    """`model.knots`, with those that were placed at the data's quantiles rounded, and at its extremes moved out."""
    written = {}
    for name, knots in model.knots.items():
        if name in model.as_factors:  # Its levels name its coefficients.
            written[name] = tuple(rounded(list(knots)))
            continue
        part = model.splines.get(name) or model.events.get(name)
        given = [x for own in ((part.knots, part.bounds) if part else ()) if isinstance(own, tuple) for x in own]
        low, high = _outer_bounds(knots[0], knots[-1])
        coarse = [low, *_coarse(knots)[1:-1], high]
        written[name] = tuple(rounded(x if x in given else near) for x, near in zip(knots, coarse, strict=True))
    return written


def _outer_bounds(low: float, high: float) -> tuple[float, float]:
    """To the leading digit of half their range. A positive bound stays positive, as a spline in log time needs."""
    step = 10.0 ** math.floor(math.log10((high - low) / 2))
    lower_step = 10.0 ** math.floor(math.log10(low)) if 0 < low < step else step
    return math.floor(low / lower_step) * lower_step, math.ceil(high / step) * step


def _coarse(knots: Sequence[float]) -> list[float]:
    """Each knot to a hundredth of the smallest gap or finer, since a quantile is often one subject's own value.

    A knot near zero keeps two digits, as a spline in log time needs.
    """
    places = 2 - math.floor(math.log10(np.diff(knots).min()))
    return [rounded(round(x, max(places, 1 - math.floor(math.log10(abs(x)))))) if x else 0 for x in knots]


def piecewise(fit: Fit, event: str) -> tuple[list[float], dict[str, list[float]]]:
    """Knots and rates whose cumulative hazard meets an unspecified baseline's at each knot and at the end."""
    jumps = {key: part for key, part in fit.baselines.items() if f"{key}.".startswith(f"{event}.")}
    times = np.concatenate([part.times for part in jumps.values()])
    recorded, end = fit.batch.events[event].occurrences()[1], fit.reading.times[event][1]
    grouped = fit.diagnostics.get("ties") == "grouped" and is_coarse(recorded, fit.batch.size)
    events = fit.reading.events[event] // len(jumps) if grouped else min(len(part.times) for part in jumps.values())
    count = int(np.clip(events // EVENTS_A_PIECE, 2, MAX_PIECES))
    # A grouped baseline is known only at the ends of its intervals, which are no one subject's.
    quantiles = np.quantile(times, np.arange(1, count) / count, method="lower" if grouped else "linear")
    knots = [knot for knot in np.unique(rounded(quantiles)) if knot < end] or [end / 2]
    edges, rates = np.array([*([0, *knots] if grouped else _coarse([0, *knots, end])[:-1]), end]), {}
    for key, part in jumps.items():
        cumulative = np.append(0, np.cumsum(part.jumps))[np.searchsorted(part.times, edges * (1 + 1e-12), side="right")]
        # A rate must be positive, even in a piece or a stratum that had no event.
        floor = 1e-6 * (sum(part.jumps) or min(sum(other.jumps) for other in jumps.values() if other.jumps)) / end
        rates[f"{key}.rates"] = np.maximum(np.diff(cumulative) / np.diff(edges), floor).tolist()
    return rounded(edges[1:-1]), rates
