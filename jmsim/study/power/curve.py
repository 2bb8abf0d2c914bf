"""Power as a straight line on the probit scale, fitted to counts of rejections.

A Wald test with noncentrality m has a power of about Phi(m - z), where z is its critical value. So the probit of the
power is linear in m, which is in turn proportional to the effect and to the square root of the sample size.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array

NORMAL = NormalDist()


@dataclass(frozen=True)
class ProbitLine:
    """probit(power) = intercept + slope * (position - centre)."""

    centre: float
    intercept: float
    slope: float
    covariance: Array  # of intercept and slope

    @classmethod
    def fit(cls, position: Array, trials: Array, rejections: Array) -> Self:
        """Probit regression of rejections ~ Binomial(trials, Phi(eta)), eta = X beta, by Fisher scoring.

        With p = Phi(eta), w = phi(eta) / (p (1 - p)) and a weak normal prior of precision P, the score is
        X' w (rejections - trials p) - P beta and the information is X' diag(trials phi(eta) w) X + P (McCullagh and
        Nelder 1989, section 4.4). The covariance is the inverse of the information. The arguments are (point,).
        """
        from scipy.special import ndtr

        centre, unit = float(np.average(position, weights=trials)), float(np.ptp(position)) or 1.0
        design = np.column_stack([np.ones(len(position)), (position - centre) / unit])
        # Next to no prior knowledge keeps the line finite when every trial at a point agrees.
        prior, beta = np.diag([20.0**-2, 200.0**-2]), np.zeros(2)
        for _ in range(50):
            eta = np.clip(design @ beta, -6, 6)
            probability, density = ndtr(eta), np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi)
            ratio = density / (probability * (1 - probability))
            information = design.T * (trials * density * ratio) @ design + prior
            step = np.linalg.solve(information, design.T @ (ratio * (rejections - trials * probability)) - prior @ beta)
            beta += step / max(1.0, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-8:
                break
        scale = np.array([1, 1 / unit])
        covariance = np.linalg.inv(information) * np.outer(scale, scale)
        return cls(centre, float(beta[0]), float(beta[1] / unit), covariance)

    def probit(self, position: float) -> float:
        return self.intercept + self.slope * (position - self.centre)

    def reaching(self, probit: float) -> float:
        """The position at which the line has this probit."""
        return self.centre + (probit - self.intercept) / (self.slope or 1e-300)

    def power(self, position: float) -> tuple[float, float]:
        """The power Phi(eta) at a position, and its standard error by the delta method, phi(eta) SE(eta)."""
        eta, row = self.probit(position), np.array([1, position - self.centre])
        return NORMAL.cdf(eta), NORMAL.pdf(eta) * math.sqrt(row @ self.covariance @ row)

    def interval(self, probit: float, level: float) -> tuple[float, float]:
        """Fieller's (1954) confidence interval for the position at which the line has this probit.

        It holds each x for which (eta(x) - probit)^2 <= z^2 Var(eta(x)), a quadratic inequality in x. It is the whole
        real line if the slope does not differ significantly from zero.
        """
        (v00, v01), (_, v11) = NORMAL.inv_cdf(0.5 + level / 2) ** 2 * self.covariance
        gap = self.intercept - probit
        a, b, c = self.slope**2 - v11, gap * self.slope - v01, gap**2 - v00
        if a <= 0:
            return -math.inf, math.inf
        half = math.sqrt(max(b * b - a * c, 0.0))
        return self.centre - (b + half) / a, self.centre - (b - half) / a
