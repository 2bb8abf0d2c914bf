"""Linear combinations of a fit's parameters, with Wald intervals and tests.

With b the estimates and V their covariance, the combinations c = a + W b have the covariance C = W V W'. Each has the
interval c_i +/- z sqrt(C_ii). Wald's (1943) statistic for all being zero is c' C^- c, with C^- a generalised inverse,
and is chi-square on the rank of C.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from jmsim.errors import InputError
from jmsim.inference.fit import Estimate, Fit, Ratio, exponentiated
from jmsim.inference.linear_forms import linear_form
from jmsim.inference.output import Printable
from jmsim.methods.hypotheses import two_sided
from jmsim.numerics.arrays import Array
from jmsim.numerics.boundary_test import chi_square_tail
from jmsim.spec.fields import show

_LEAST_VARIANCE = 1e-300


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class Contrasts(Printable):
    level: float
    contrasts: dict[str, Estimate]
    ratios: dict[str, Ratio]  # of those that combine coefficients of one kind of ratio
    joint: WaldTest | None  # that several are all zero
    caution: str | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def estimate_contrasts(fit: Fit, combinations: Sequence[str]) -> Contrasts:
    """Estimate and test each combination, which is the text of a sum of parameters times numbers."""
    if not fit.ok or fit.covariance is None:
        reason = "gives no covariance of its estimates" if fit.ok else f"failed: {fit.message}"
        raise InputError(f"the fit by {fit.method} {reason}; use another")
    if not combinations or not all(isinstance(text, str) for text in combinations):
        raise InputError("give at least one combination of parameters, each as a text of its own")
    texts, names = list(dict.fromkeys(combinations)), np.array(list(fit.parameters))
    forms = np.array([linear_form(text, list(fit.parameters)) for text in texts])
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
        combined = names[weights[i] != 0]
        # A multiple of one SD, rate or shape has no more of a test against zero than it has.
        tested = len(combined) > 1 or constants[i] != 0 or fit.parameters[combined[0]].p is not None
        rows[text] = _with_interval(float(values[i]), math.sqrt(covariance[i, i]), fit.level, tested)
        kinds = {ratios[name].kind if name in ratios else "" for name in combined}
        if len(kinds) == 1 and all(kinds) and not constants[i]:
            exponentials[text] = exponentiated(kinds.pop(), rows[text])
    joint = len(rows) > 1 and all(row.p is not None for row in rows.values())
    return Contrasts(fit.level, rows, exponentials, _joint_test(values, covariance) if joint else None, fit.caution)


def _with_interval(estimate: float, se: float, level: float, tested: bool) -> Estimate:
    half_width = NormalDist().inv_cdf(0.5 + level / 2) * se
    p = two_sided(estimate / se) if tested and se else None
    return Estimate(estimate, se, estimate - half_width, estimate + half_width, p, 0.0 if tested else None)


def _joint_test(values: Array, covariance: Array) -> WaldTest:
    """Wald's test that all are zero. A contrast that follows from the others adds no degree of freedom."""
    se = np.sqrt(np.diag(covariance))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(se, se))
    kept = eigenvalues > 1e-10
    statistic = float(np.sum((eigenvectors[:, kept].T @ (values / se)) ** 2 / eigenvalues[kept]))
    return WaldTest(statistic, int(kept.sum()), float(chi_square_tail(int(kept.sum()), statistic)))
