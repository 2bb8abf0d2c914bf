"""Linear combinations of a fit's parameters, with Wald intervals and tests."""

import math
import re
from statistics import NormalDist

import numpy as np
from scipy.special import chdtrc

from jmsim.api.saved import FitOrPath, load_fit
from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.formula.formula import spelling
from jmsim.inference.fit import Estimate, Fit, exponentiated
from jmsim.methods.hypotheses import two_sided
from jmsim.numerics.arrays import Array
from jmsim.report.fit.tests import Contrasts, Wald
from jmsim.spec.fields import show

_LEAST_VARIANCE = 1e-300


def contrast(fit: FitOrPath, *combinations: str) -> Contrasts:
    """Each combination is a sum of parameters times numbers, such as `2 * z.coef.t - z.coef.age`.

    A name may stand in backticks, as it must in `estimands`.
    """
    fit = load_fit(fit)
    if not fit.ok or fit.covariance is None:
        reason = "gives no covariance of its estimates" if fit.ok else f"failed: {fit.message}"
        raise InputError(f"the fit by {fit.method} {reason}; use another")
    if not combinations or not all(isinstance(text, str) for text in combinations):
        raise InputError("give at least one combination of parameters, each as a text of its own")
    texts, names = list(dict.fromkeys(combinations)), np.array(list(fit.parameters))
    forms = np.array([_linear_form(text, fit) for text in texts])
    used = forms[:, 1:].any(axis=0)
    constants, weights, names = forms[:, 0], forms[:, 1:][:, used], names[used]
    block = np.array(fit.covariance, float)[np.ix_(used, used)]
    if len(lacking := names[np.isnan(np.diag(block))]):
        raise InputError(f"{lacking[0]} is on the boundary and has no standard error; leave it out")
    if np.isnan(block).any():
        raise InputError(f"{fit.method} gives no covariance between these parameters; use `jm`")
    with np.errstate(all="ignore"):
        values = constants + weights @ [fit.parameters[name].estimate for name in names]
        covariance = weights @ block @ weights.T
    ratios, rows, exponentials = fit.ratios, {}, {}
    for i, text in enumerate(texts):
        if not (np.isfinite([values[i], covariance[i, i]]).all() and covariance[i, i] > _LEAST_VARIANCE):
            raise InputError(
                f"{show(text)} has a standard error of zero or one too large to hold; rescale or change it"
            )
        own = names[weights[i] != 0]
        # A multiple of one SD, rate or shape has no more of a test against zero than it has.
        tested = len(own) > 1 or constants[i] != 0 or fit.parameters[own[0]].p is not None
        rows[text] = _wald(float(values[i]), math.sqrt(covariance[i, i]), fit.level, tested)
        kinds = {ratios[name].kind if name in ratios else "" for name in own}
        if len(kinds) == 1 and all(kinds) and not constants[i]:
            exponentials[text] = exponentiated(kinds.pop(), rows[text])
    joint = len(rows) > 1 and all(row.p is not None for row in rows.values())
    return Contrasts(fit.level, rows, exponentials, _joint(values, covariance) if joint else None, fit.caution)


def _linear_form(text: str, fit: Fit) -> Array:
    """The constant, then each parameter's weight."""
    names = list(fit.parameters)
    refusal = InputError(f"{show(text)} must be a sum of parameters times numbers, such as 2 * {names[0]}")
    arithmetic = _numbered(text, names)
    try:
        expression = Expression.parse(arithmetic)
    except InputError:
        raise refusal from None
    if not expression.names <= {f"x{i}" for i in range(len(names))}:
        raise refusal
    # Zero and the unit vectors give the form, and two further points show that it is linear.
    further = np.outer(np.sqrt(np.arange(2.0, len(names) + 2)), [1, -3])
    points = np.column_stack([np.zeros(len(names)), np.eye(len(names)), further])
    with np.errstate(all="ignore"):
        at = expression.evaluate({f"x{i}": row for i, row in enumerate(points)}) + np.zeros(points.shape[1])
        weights = at[1:-2] - at[0]
        if (
            not np.isfinite(at).all()
            or not weights.any()
            or not np.allclose(at[0] + weights @ further, at[-2:], rtol=1e-8, atol=0)
        ):
            raise refusal
    return np.array([at[0], *weights])


def _numbered(text: str, names: list[str]) -> str:
    """With x0, x1 and so on for the parameters, which may be in backticks.

    Names hold dots, brackets and operators, so they are found before the arithmetic is parsed.
    """
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`({choices})`|`([^`]+)`|(?<![\w.])({choices})(?![\w.:\[(])")

    def variable(match: re.Match[str]) -> str:
        name = match[1] or match[3] or _respelled(match[2], names)
        return f" x{names.index(name)} "

    arithmetic, rest = pattern.sub(variable, text), pattern.sub(" ", text)
    if "`" in rest:
        raise InputError(f"{show(text)} has a stray backtick; put one on each side of a parameter's name, or none")
    if word := re.search(r"(?<![\w.])[^\W\d][^\s*/+]*", rest):
        raise InputError(f"{show(word[0])} is not a parameter; {suggest(word[0], names)}")
    return arithmetic


def _respelled(quoted: str, names: list[str]) -> str:
    """A name in backticks may be spaced in any way, as in `estimands`."""
    squeezed = {name.replace(" ", ""): name for name in names}
    if name := squeezed.get(quoted.replace(" ", "")) or squeezed.get(spelling(quoted).replace(" ", "")):
        return name
    raise InputError(f"{show(quoted)} is not a parameter; {suggest(quoted, names)}")


def _wald(estimate: float, se: float, level: float, tested: bool) -> Estimate:
    half = NormalDist().inv_cdf(0.5 + level / 2) * se
    p = two_sided(estimate / se) if tested and se else None
    return Estimate(estimate, se, estimate - half, estimate + half, p, 0.0 if tested else None)


def _joint(values: Array, covariance: Array) -> Wald:
    """A contrast that follows from the others adds no degree of freedom."""
    se = np.sqrt(np.diag(covariance))
    sizes, directions = np.linalg.eigh(covariance / np.outer(se, se))
    kept = sizes > 1e-10
    statistic = float(np.sum((directions[:, kept].T @ (values / se)) ** 2 / sizes[kept]))
    return Wald(statistic, int(kept.sum()), float(chdtrc(kept.sum(), statistic)))
