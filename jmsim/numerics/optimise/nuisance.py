"""Profiling out very many nuisance parameters, whose information is known only by what it does to a vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.optimise.conjugate import conjugate_gradients

Derivatives = tuple[Array, Array, Array]

_NEAR = 0.5  # the nuisance parameters' decrement below which Newton's forecast of the profile is trusted


@dataclass(frozen=True)
class Bordered:
    """A function's derivatives in theta, and those that involve the nuisance parameters (problem, nuisance)."""

    own: Derivatives
    sides: Array  # (1 + parameter, problem, nuisance) their gradient, then its slope in each of theta
    information: Callable[[Array], Array]  # minus their Hessian, times vectors
    diagonal: Array  # roughly its diagonal


class Profiled:
    """An objective in theta alone. The nuisance parameters at each new theta are foreseen from the last good one."""

    def __init__(
        self,
        function: Callable[[Array, Index, Array], Bordered],
        theta: Array,
        nuisance: Array,
        tolerance: float = 1e-8,
    ) -> None:
        self.function, self.anchor, self.nuisance = function, theta.copy(), nuisance.copy()
        self.slopes = np.zeros((len(theta), *nuisance.shape))  # of their maximum in theta
        self.tolerance = tolerance
        self.best = np.full(len(nuisance), -np.inf)

    def foreseen(self, theta: Array, problems: Index) -> Array:
        shift = theta - self.anchor[:, problems]
        return self.nuisance[problems] + np.einsum("pd,pdr->dr", shift, self.slopes[:, problems])

    def __call__(self, theta: Array, problems: Index) -> Derivatives:
        nuisance, slopes, pending = self.foreseen(theta, problems), self.slopes[:, problems], np.arange(len(problems))
        found = np.empty(len(problems)), np.empty(theta.shape), np.empty((len(theta), *theta.shape))
        for _ in range(15):
            at = self.function(theta[:, pending], problems[pending], nuisance[pending])
            guess = np.insert(slopes[:, pending], 0, 0.0, axis=0)
            solved, left = conjugate_gradients(at.information, at.diagonal, at.sides, guess, self.tolerance)
            # The Schur complement, in the form whose error is of second order in the residuals.
            gains = np.einsum("idr,jdr->ijd", at.sides, solved) + np.einsum("idr,jdr->ijd", solved, left)
            for total, part, gain in zip(found, at.own, (gains[0, 0] / 2, gains[0, 1:], gains[1:, 1:]), strict=True):
                total[..., pending] = part + gain
            slopes[:, pending] = solved[1:]
            nuisance[pending] += solved[0] / np.maximum(1, np.abs(solved[0]).max(axis=1, keepdims=True, initial=0) / 2)
            if not len(pending := pending[np.abs(gains[0, 0]) > _NEAR]):
                break
        found[0][pending] = np.nan
        good = found[0] > self.best[problems] - 5
        kept = problems[good]
        self.anchor[:, kept] = theta[:, good]
        self.nuisance[kept] = nuisance[good]
        self.slopes[:, kept] = slopes[:, good]
        self.best[kept] = np.maximum(self.best[kept], found[0][good])
        return found
