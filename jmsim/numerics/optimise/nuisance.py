"""Profiling out very many nuisance parameters, whose information is known only by what it does to a vector.

With s the score in the nuisance parameters a, I their information and B the derivative of s in theta, one Newton step
in a gives the profile's value, gradient and Hessian as those at (theta, a) plus

    s' I^-1 s / 2,    B' I^-1 s,    B' I^-1 B.

The systems are solved by conjugate gradients. I^-1 B is also the slope in theta of the maximising a.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.optimise.conjugate import conjugate_gradients

_NEAR = 0.5  # s' I^-1 s, below which one Newton step is trusted to give the profile


@dataclass(frozen=True)
class Bordered:
    """A function's derivatives in theta, and those that involve the nuisance parameters (problem, nuisance)."""

    in_theta: Derivatives
    border: Array  # (1 + parameter, problem, nuisance) s, and then B
    information: Callable[[Array], Array]  # I times vectors
    diagonal: Array  # roughly that of I

    def damped(self) -> Self:
        """For a function that may not be concave in a: any positive s, which is zero at the maximum, is added to I."""
        return replace(self, information=lambda v: self.information(v) + np.maximum(self.border[0], 0) * v)


class Profiled:
    """An objective in theta alone. The nuisance parameters at each new theta are predicted from the last good one."""

    def __init__(
        self,
        function: Callable[[Array, Index, Array], Bordered],
        theta: Array,
        nuisance: Array,
        tolerance: float = 1e-8,
    ) -> None:
        self.function, self.theta, self.nuisance = function, theta.copy(), nuisance.copy()
        self.slopes = np.zeros((len(theta), *nuisance.shape))
        self.tolerance = tolerance
        self.best = np.full(len(nuisance), -np.inf)

    def predicted(self, theta: Array, problems: Index) -> Array:
        shift = theta - self.theta[:, problems]
        return self.nuisance[problems] + np.einsum("pd,pdr->dr", shift, self.slopes[:, problems])

    def __call__(self, theta: Array, problems: Index) -> Derivatives:
        nuisance, slopes, pending = self.predicted(theta, problems), self.slopes[:, problems], np.arange(len(problems))
        profile = np.empty(len(problems)), np.empty(theta.shape), np.empty((len(theta), *theta.shape))
        for _ in range(15):
            at = self.function(theta[:, pending], problems[pending], nuisance[pending])
            guess = np.insert(slopes[:, pending], 0, 0.0, axis=0)
            solved, residual = conjugate_gradients(at.information, at.diagonal, at.border, guess, self.tolerance)
            # In this form the error is of second order in the residuals.
            forms = np.einsum("idr,jdr->ijd", at.border, solved) + np.einsum("idr,jdr->ijd", solved, residual)
            gains = forms[0, 0] / 2, forms[0, 1:], forms[1:, 1:]
            for total, part, gain in zip(profile, at.in_theta, gains, strict=True):
                total[..., pending] = part + gain
            slopes[:, pending] = solved[1:]
            nuisance[pending] += solved[0] / np.maximum(1, np.abs(solved[0]).max(axis=1, keepdims=True, initial=0) / 2)
            if not len(pending := pending[np.abs(forms[0, 0]) > _NEAR]):
                break
        profile[0][pending] = np.nan
        good = profile[0] > self.best[problems] - 5
        kept = problems[good]
        self.theta[:, kept] = theta[:, good]
        self.nuisance[kept] = nuisance[good]
        self.slopes[:, kept] = slopes[:, good]
        self.best[kept] = np.maximum(self.best[kept], profile[0][good])
        return profile
