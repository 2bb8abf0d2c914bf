"""A fit's estimates, as a scenario's `truth` block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jmsim.errors import InputError
from jmsim.inference.fit import Fit
from jmsim.inference.from_estimates import fit_another_model
from jmsim.inference.nesting import correlated_effects
from jmsim.inference.pilot.design import rounded
from jmsim.model.build import build_model
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import event_columns
from jmsim.model.events.time_grid import is_coarse
from jmsim.model.parameters import Parameter, Role
from jmsim.spec.model.model import Model

MAX_PIECES = 8
EVENTS_A_PIECE = 15
LEAST_EIGENVALUE = 1e-3  # of the random effects' correlation matrix, which a truth must not make singular

# The key of `truth` under which the parameters of each role are listed by term.
_GROUPS = {
    Role.COEFFICIENT: "coef",
    Role.STANDARD_DEVIATION: "tau",
    Role.MISSINGNESS: "missing",
    Role.VARIANCE: "variance",
}


@dataclass(frozen=True)
class PilotTruth:
    values: dict[str, Any]  # the `truth` block
    generated_events: dict[str, Any]  # the `generate.events` block: a piecewise baseline for each unspecified one
    correlations_shrunk: bool


def pilot_truth(fit: Fit) -> PilotTruth:
    """The fit's estimates as a truth. Raises InputError if its method does not estimate the whole model."""
    needed = build_model(fit.model, fit.batch.known, fit.model.knots).reported
    if missing := [parameter.name for parameter in needed if parameter.name not in fit.parameters]:
        raise InputError(f"{fit.method} does not estimate {missing[0]}, so it gives no whole truth; use `jm`")
    values = _nested({p: fit.parameters[p.name].estimate for p in needed if p.role is not Role.CORRELATION})
    generated = {}
    for name, event in fit.model.events.items():
        if event.baseline == "unspecified":
            knots, rates = _piecewise_baseline(fit, name)
            generated[name] = {"baseline": "piecewise", "knots": knots}
            block = values[name] = values.get(name, {}) | rates
            piecewise = event.model_copy(update={"baseline": "piecewise"})  # It absorbs no term in time alone.
            for column in event_columns(piecewise, Scope(fit.batch.known, fit.model.knots, owner=name)):
                block.setdefault("coef", {}).setdefault(column.name, 0)
    rho, shrunk = _correlations(fit)
    return PilotTruth(values | ({"rho": rho} if rho else {}), generated, shrunk)


def with_coarse_knots(fit: Fit) -> Fit:
    """The fit again with rounded knots, if any were placed by the data, since those would reveal subjects' values."""
    knots = _coarse_knots(fit.model)
    if all(knots[name] == tuple(rounded(list(placed))) for name, placed in fit.model.knots.items()):
        return fit
    coarse = fit_another_model(fit, fit.model.model_copy(update={"knots": knots}))
    if not coarse.ok:
        raise InputError(f"the fit with rounded knots failed ({coarse.message}); give `knots` and `bounds` yourself")
    return coarse


def _nested(values: dict[Parameter, float | None]) -> dict[str, Any]:
    """The values by owner and then by role, as people write them."""
    truth: dict[str, Any] = {}
    for parameter, value in values.items():
        block = truth.setdefault(parameter.owner, {})
        if parameter.role in _GROUPS:
            block.setdefault(_GROUPS[parameter.role], {})[parameter.term] = rounded(value)
        else:
            block[parameter.name.removeprefix(f"{parameter.owner}.")] = rounded(value)
    return truth


def _correlations(fit: Fit) -> tuple[dict[str, float], bool]:
    """`truth.rho`, and whether the correlations had to be shrunk towards zero.

    If their matrix R has a least eigenvalue e below the limit, it becomes f R + (1 - f) I, f = (1 - limit) / (1 - e).
    """
    # A correlation has no estimate if one of its variances is zero.
    rho = {pair: fit.parameters[name].estimate or 0.0 for name, pair in correlated_effects(fit).items()}
    effects = list(dict.fromkeys(effect for pair in rho for effect in pair))
    matrix = np.eye(len(effects))
    for pair, value in rho.items():
        j, k = map(effects.index, pair)
        matrix[j, k] = matrix[k, j] = value
    least = np.linalg.eigvalsh(matrix)[0] if rho else 1.0
    factor = 1.0 if least >= LEAST_EIGENVALUE else (1 - LEAST_EIGENVALUE) / (1 - least)
    return {", ".join(pair): rounded(factor * value) for pair, value in rho.items()}, bool(factor < 1)


def _coarse_knots(model: Model) -> dict[str, tuple[float, ...]]:
    """`model.knots`, with those that were placed at the data's quantiles rounded, and at its extremes moved out."""
    written = {}
    for name, knots in model.knots.items():
        if name in model.as_factors:  # Its levels name its coefficients.
            written[name] = tuple(rounded(list(knots)))
            continue
        part = model.splines.get(name) or model.events.get(name)
        settings = (part.knots, part.bounds) if part else ()
        given = [x for setting in settings if isinstance(setting, tuple) for x in setting]
        low, high = _outer_bounds(knots[0], knots[-1])
        coarse = [low, *_coarse(knots)[1:-1], high]
        written[name] = tuple(rounded(x if x in given else near) for x, near in zip(knots, coarse, strict=True))
    return written


def _outer_bounds(low: float, high: float) -> tuple[float, float]:
    """Move the bounds out to the leading digit of half their range. A positive one stays so, as log time needs."""
    step = 10.0 ** math.floor(math.log10((high - low) / 2))
    lower_step = 10.0 ** math.floor(math.log10(low)) if 0 < low < step else step
    return math.floor(low / lower_step) * lower_step, math.ceil(high / step) * step


def _coarse(knots: Sequence[float]) -> list[float]:
    """Each knot to a hundredth of the smallest gap or finer, since a quantile is often a value in the data.

    A knot near zero keeps two digits, as a spline in log time needs.
    """
    places = 2 - math.floor(math.log10(np.diff(knots).min()))
    return [rounded(round(x, max(places, 1 - math.floor(math.log10(abs(x)))))) if x else 0 for x in knots]


def _piecewise_baseline(fit: Fit, event: str) -> tuple[list[float], dict[str, list[float]]]:
    """Knots and rates whose cumulative hazard meets an unspecified baseline's at each knot and at the end."""
    jumps = {key: part for key, part in fit.baselines.items() if f"{key}.".startswith(f"{event}.")}
    times = np.concatenate([part.times for part in jumps.values()])
    recorded, end = fit.batch.events[event].occurrences()[1], fit.reading.times[event][1]
    grouped = fit.diagnostics.get("ties") == "grouped" and is_coarse(recorded, fit.batch.size)
    events = fit.reading.events[event] // len(jumps) if grouped else min(len(part.times) for part in jumps.values())
    count = int(np.clip(events // EVENTS_A_PIECE, 2, MAX_PIECES))
    # A grouped baseline is known only at the ends of its intervals, which reveal no subject's time.
    quantiles = np.quantile(times, np.arange(1, count) / count, method="lower" if grouped else "linear")
    knots = [knot for knot in np.unique(rounded(quantiles)) if knot < end] or [end / 2]
    edges, rates = np.array([*([0, *knots] if grouped else _coarse([0, *knots, end])[:-1]), end]), {}
    for key, part in jumps.items():
        cumulative = np.append(0, np.cumsum(part.jumps))[np.searchsorted(part.times, edges * (1 + 1e-12), side="right")]
        # A rate must be positive, even in a piece or a stratum that had no event.
        floor = 1e-6 * (sum(part.jumps) or min(sum(other.jumps) for other in jumps.values() if other.jumps)) / end
        hazards = np.maximum(np.diff(cumulative) / np.diff(edges), floor)
        rates[f"{key}.rates".removeprefix(f"{event}.")] = rounded(hazards)
    return rounded(edges[1:-1]), rates
