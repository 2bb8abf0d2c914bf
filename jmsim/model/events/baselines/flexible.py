"""Baselines whose log hazard is a sum over basis functions between knots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.model.events.baselines.base import Baseline, LogRate, Own
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.splines import SplineBasis


@dataclass(frozen=True)
class Piecewise(Baseline):
    """A constant rate on each interval. A time at a knot belongs to the earlier one, and the last has no end."""

    knots: tuple[float, ...]  # with both bounds

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(positive(f"rates[{number}]") for number in range(1, len(self.knots)))

    @property
    def levels(self) -> tuple[Parameter, ...]:
        return self.parameters

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots[1:-1]

    def basis(self, t: Array) -> Array:
        """(function, *t's axes)."""
        return np.equal.outer(np.arange(len(self.knots) - 1), np.searchsorted(self.breaks, t)).astype(float)

    def log_rate(self, t: Array) -> LogRate:
        basis = self.basis(t)
        return lambda own: Expansion(
            terms={("baseline", j): pair for j, pair in enumerate(zip(own, basis, strict=True))}
        )


class BSpline(Piecewise):
    """Cubic B-splines in time, constant outside the bounds."""

    @cached_property
    def spline(self) -> SplineBasis:
        return SplineBasis(self.knots)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"spline[{number}]", tested=False) for number in range(1, len(self.spline) + 1))

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots

    def basis(self, t: Array) -> Array:
        return self.spline(np.clip(t, self.knots[0], self.knots[-1]))


class RestrictedCubic(BSpline):
    """A natural cubic spline in log time, so Weibull in both tails. Its parameters are log hazards at the knots."""

    @cached_property
    def spline(self) -> SplineBasis:
        return SplineBasis(tuple(np.log(self.knots)), natural=True)

    def basis(self, t: Array) -> Array:
        return self.spline(np.log(t))

    def order(self, own: Own) -> Array:
        slopes = self.spline(np.array(self.spline.knots[0]), slope=True)
        return np.maximum(1 + sum(slope * value for slope, value in zip(slopes, own, strict=True)), 0.05)
