"""Functions of a method's parameters, with standard errors by the delta method."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from jmsim.errors import InputError, suggest
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import with_intervals
from jmsim.formula.expression import Expression
from jmsim.model.parameters import Parameter, Scale
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Jet
from jmsim.spec.study.estimands import Estimand

Estimands = Mapping[str, Estimand]


def within_reach(estimands: Estimands, parameters: Collection[str]) -> dict[str, Estimand]:
    """Those that a method with these parameters can estimate, and does not report itself."""
    return {name: e for name, e in estimands.items() if e.value.names <= set(parameters) and name not in parameters}


def unreached(estimands: Estimands, parameters: Collection[str]) -> Iterator[str]:
    """Why each of the others is missing."""
    for name, estimand in estimands.items():
        if name not in parameters:
            lacking = min(estimand.value.names.difference(parameters))
            yield f"{name} needs '{lacking}', which this method lacks; {suggest(lacking, parameters)}"


def check_names(estimands: Estimands, known: Collection[str]) -> None:
    for name, estimand in estimands.items():
        for unknown in sorted(estimand.value.names.difference(known)):
            problem = f"'{unknown}' is not a parameter of the model, or of a method in use"
            raise InputError(f"{problem}; {suggest(unknown, known)}", ("estimands", name))


def true_value(expression: Expression, truths: Mapping[str, float]) -> float | None:
    if not expression.names <= truths.keys():
        return None
    with np.errstate(all="ignore"):
        value = float(expression.evaluate({name: np.float64(truths[name]) for name in expression.names}))
    return value if np.isfinite(value) else None


def interval_scale(estimand: Estimand) -> Scale:
    """On the log scale, a ratio such as exp(coef) has the coefficient's own interval, transformed."""
    return Scale.LOG if estimand.is_ratio else Scale.PLAIN


def extended(found: Estimates, estimands: Estimands, level: float) -> Estimates:
    """With a row for each estimand after the method's own. `covariance` stays that of the parameters."""
    if not estimands:
        return found
    estimate, se = np.stack([_delta(found, estimand.value) for estimand in estimands.values()], axis=1)
    scales = [Parameter(name, scale=interval_scale(estimand)) for name, estimand in estimands.items()]
    extra = with_intervals(scales, estimate, se, found.status, found.loglik, {}, level)
    for row, estimand in enumerate(estimands.values()):
        if found.skewed is not None and (skewed := found.skewed[_rows(found, estimand.value)].any(axis=0)).any():
            extra.lower[row, skewed], extra.upper[row, skewed] = _from_limits(found, estimand.value)[:, skewed]
    rows = {
        name: np.concatenate([getattr(found, name), getattr(extra, name)])
        for name in ("estimate", "se", "lower", "upper")
    }
    return replace(found, parameters=found.parameters + extra.parameters, **rows)  # type: ignore[arg-type]


def _rows(found: Estimates, expression: Expression) -> list[int]:
    return [found.parameters.index(name) for name in sorted(expression.names)]


def _from_limits(found: Estimates, expression: Expression) -> Array:
    """(2, dataset) limits built from those of its parameters, for when some of them are not Wald's.

    Moving parameter i to one of its limits changes the function by d_i. Each limit lies sqrt(sum of r_ij d_i d_j) from
    the estimate, over the moves in its direction, with r the estimates' correlations: the method of variance estimates
    recovery (Zou and Donner 2008). It goes no further than all of those moves together.
    """
    rows = _rows(found, expression)

    def at(values: Array) -> Array:
        return expression.evaluate(dict(zip(sorted(expression.names), values, strict=True)))

    estimate, ends, one = found.estimate[rows], (found.lower[rows], found.upper[rows]), np.eye(len(rows), dtype=bool)
    changes = np.array([[at(np.where(row[:, None], end, estimate)) for row in one] for end in ends]) - at(estimate)
    rising = changes[1] >= changes[0]
    known = np.nan if found.correlation is None else found.correlation[np.ix_(rows, rows)]
    correlation, limits = np.where(one[..., None], 1.0, np.nan_to_num(known)), []
    for side, nearer in (-1, np.fmax), (1, np.fmin):
        upper = rising == (side > 0)
        moves = np.maximum(side * np.where(upper, changes[1], changes[0]), 0) * np.where(rising, 1, -1)
        distance = np.sqrt(np.einsum("id,ijd,jd->d", moves, correlation, moves))
        corner = at(np.where(moves == 0, estimate, np.where(upper, ends[1], ends[0])))
        limits.append(nearer(at(estimate) + side * distance, corner))
    return np.array(limits)


def _delta(found: Estimates, expression: Expression) -> Array:
    """(2, dataset) its estimate and SE, which is missing if an SE or a correlation that it needs is."""
    rows = dict(zip(sorted(expression.names), _rows(found, expression), strict=True))
    jet = expression.evaluate({name: Jet.variable(found.estimate[row], row) for name, row in rows.items()})
    spread = {row: slope * found.se[row] for row, slope in jet.grad.items()}
    variance = np.zeros(len(found.status))
    for i, left in spread.items():
        for j, right in spread.items():
            correlation = np.nan if found.correlation is None else found.correlation[i, j]
            variance += left * right * (1.0 if i == j else correlation)
    defined = np.isfinite(jet.value)
    return np.where([defined, defined & np.isfinite(variance)], [jet.value, np.sqrt(variance)], np.nan)
