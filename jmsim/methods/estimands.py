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


def estimable(estimands: Estimands, parameters: Collection[str]) -> dict[str, Estimand]:
    """The estimands that a method with these parameters can estimate, and does not report itself."""
    return {name: e for name, e in estimands.items() if e.value.names <= set(parameters) and name not in parameters}


def reasons_not_estimated(estimands: Estimands, parameters: Collection[str]) -> Iterator[str]:
    """A sentence for each estimand that is not among these results, to say what it needs."""
    for name, estimand in estimands.items():
        if name not in parameters:
            lacking = min(estimand.value.names.difference(parameters))
            yield f"{name} needs '{lacking}', which this method lacks; {suggest(lacking, parameters)}"


def check_names(estimands: Estimands, known: Collection[str]) -> None:
    for name, estimand in estimands.items():
        if unknown := min(estimand.value.names.difference(known), default=None):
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


def with_estimands(estimates: Estimates, estimands: Estimands, level: float) -> Estimates:
    """Add a row for each estimand after those of the parameters. `covariance` stays that of the parameters."""
    if not estimands:
        return estimates
    estimate, se = np.stack([_delta_method(estimates, estimand.value) for estimand in estimands.values()], axis=1)
    scales = [Parameter(name, scale=interval_scale(estimand)) for name, estimand in estimands.items()]
    extra = with_intervals(scales, estimate, se, estimates.status, estimates.loglik, {}, level)
    for row, estimand in enumerate(estimands.values()):
        if estimates.skewed is None:
            continue
        if (skewed := estimates.skewed[_rows(estimates, estimand.value)].any(axis=0)).any():
            limits = _recovered_limits(estimates, estimand.value)
            extra.lower[row, skewed], extra.upper[row, skewed] = limits[:, skewed]
    rows = {
        name: np.concatenate([getattr(estimates, name), getattr(extra, name)])
        for name in ("estimate", "se", "lower", "upper")
    }
    return replace(estimates, parameters=estimates.parameters + extra.parameters, **rows)  # type: ignore[arg-type]


def _rows(estimates: Estimates, expression: Expression) -> list[int]:
    return [estimates.parameters.index(name) for name in sorted(expression.names)]


def _recovered_limits(estimates: Estimates, expression: Expression) -> Array:
    """(2, dataset) limits built from those of its parameters, for when some of them are not Wald's.

    Moving parameter i to one of its limits changes the function by d_i. Each limit lies sqrt(sum of r_ij d_i d_j) from
    the estimate, over the moves in its direction, with r the estimates' correlations: the method of variance estimates
    recovery (Zou and Donner 2008). It goes no further than all of those moves together.
    """
    rows = _rows(estimates, expression)

    def at(values: Array) -> Array:
        return expression.evaluate(dict(zip(sorted(expression.names), values, strict=True)))

    estimate, ends = estimates.estimate[rows], (estimates.lower[rows], estimates.upper[rows])
    one = np.eye(len(rows), dtype=bool)
    changes = np.array([[at(np.where(row[:, None], end, estimate)) for row in one] for end in ends]) - at(estimate)
    rising = changes[1] >= changes[0]
    known = np.nan if estimates.correlation is None else estimates.correlation[np.ix_(rows, rows)]
    correlation, limits = np.where(one[..., None], 1.0, np.nan_to_num(known)), []
    for side, nearer in (-1, np.fmax), (1, np.fmin):
        upper = rising == (side > 0)
        moves = np.maximum(side * np.where(upper, changes[1], changes[0]), 0) * np.where(rising, 1, -1)
        distance = np.sqrt(np.einsum("id,ijd,jd->d", moves, correlation, moves))
        corner = at(np.where(moves == 0, estimate, np.where(upper, ends[1], ends[0])))
        limits.append(nearer(at(estimate) + side * distance, corner))
    return np.array(limits)


def _delta_method(estimates: Estimates, expression: Expression) -> Array:
    """A function's estimate and SE, as (2, dataset). SE^2 = g'Vg, with g its gradient and V the covariance.

    The SE is NaN if an entry of V that it needs is.
    """
    rows = dict(zip(sorted(expression.names), _rows(estimates, expression), strict=True))
    jet = expression.evaluate({name: Jet.variable(estimates.estimate[row], row) for name, row in rows.items()})
    scaled_gradient = {row: derivative * estimates.se[row] for row, derivative in jet.grad.items()}
    variance = np.zeros(len(estimates.status))
    for i, left in scaled_gradient.items():
        for j, right in scaled_gradient.items():
            correlation = np.nan if estimates.correlation is None else estimates.correlation[i, j]
            variance += left * right * (1.0 if i == j else correlation)
    defined = np.isfinite(jet.value)
    return np.where([defined, defined & np.isfinite(variance)], [jet.value, np.sqrt(variance)], np.nan)
