"""Power as a probit line, fitted to counts of rejections."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from jmsim.numerics.arrays import Array

NORMAL = NormalDist()


@dataclass(frozen=True)
class Line:
    """probit(power) = height + slope * (position - centre)."""

    centre: float
    height: float
    slope: float
    covariance: Array  # of height and slope

    @classmethod
    def fit(cls, position: Array, trials: Array, rejections: Array) -> Self:
        from scipy.special import ndtr

        centre, unit = float(np.average(position, weights=trials)), float(np.ptp(position)) or 1.0
        design = np.column_stack([np.ones(len(position)), (position - centre) / unit])
        # Next to no prior knowledge keeps the line finite when every trial at a point agrees.
        prior, beta = np.diag([20.0**-2, 200.0**-2]), np.zeros(2)
        for _ in range(50):
            eta = np.clip(design @ beta, -6, 6)
            chance, density = ndtr(eta), np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi)
            ratio = density / (chance * (1 - chance))
            information = design.T * (trials * density * ratio) @ design + prior
            step = np.linalg.solve(information, design.T @ (ratio * (rejections - trials * chance)) - prior @ beta)
            beta += step / max(1.0, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-8:
                break
        scale = np.array([1, 1 / unit])
        covariance = np.linalg.inv(information) * np.outer(scale, scale)
        return cls(centre, float(beta[0]), float(beta[1] / unit), covariance)

    def probit(self, position: float) -> float:
        return self.height + self.slope * (position - self.centre)

    def reaching(self, probit: float) -> float:
        return self.centre + (probit - self.height) / (self.slope or 1e-300)

    def power(self, position: float) -> tuple[float, float]:
        """With its standard error."""
        eta, row = self.probit(position), np.array([1, position - self.centre])
        return NORMAL.cdf(eta), NORMAL.pdf(eta) * math.sqrt(row @ self.covariance @ row)

    def interval(self, probit: float, level: float) -> tuple[float, float]:
        """Fieller's, for where the line reaches this. It is endless if the line may be flat."""
        (v00, v01), (_, v11) = NORMAL.inv_cdf(0.5 + level / 2) ** 2 * self.covariance
        gap = self.height - probit
        a, b, c = self.slope**2 - v11, gap * self.slope - v01, gap**2 - v00
        if a <= 0:
            return -math.inf, math.inf
        half = math.sqrt(max(b * b - a * c, 0.0))
        return self.centre - (b + half) / a, self.centre - (b - half) / a
