"""Baselines whose log hazard is a sum over basis functions between knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.model.events.baselines.base import Baseline, BaselineValues, LogHazard
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.splines import SplineBasis


@dataclass(frozen=True)
class Piecewise(Baseline):
    """A constant rate on each interval. A time at a knot belongs to the earlier one, and the last has no end."""

    default_knots = 4
    needs_bounds = False

    knots: tuple[float, ...]  # with both bounds

    @classmethod
    def from_knots(cls, knots: tuple[float, ...]) -> Self:
        return cls(knots)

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

    def bind_log_hazard(self, t: Array) -> LogHazard:
        basis = self.basis(t)
        return lambda values: Expansion(
            terms={("baseline", j): pair for j, pair in enumerate(zip(values, basis, strict=True))}
        )


class BSpline(Piecewise):
    """Cubic B-splines in time, constant outside the bounds."""

    default_knots = 2
    needs_bounds = True

    @cached_property
    def spline(self) -> SplineBasis:
        return SplineBasis(self.knots)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"spline[{number}]", null_value=None) for number in range(1, len(self.spline) + 1))

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.knots

    @property
    def last_time(self) -> float:
        return self.knots[-1]

    def basis(self, t: Array) -> Array:
        return self.spline(np.clip(t, self.knots[0], self.knots[-1]))


class RestrictedCubic(BSpline):
    """A natural cubic spline in log time, so Weibull in both tails. Its parameters are log hazards at the knots."""

    in_log_time = True

    @cached_property
    def spline(self) -> SplineBasis:
        return SplineBasis(tuple(np.log(self.knots)), natural=True)

    def basis(self, t: Array) -> Array:
        return self.spline(np.log(t))

    def power_at_zero(self, values: BaselineValues) -> Array:
        slopes = self.spline(np.array(self.spline.knots[0]), slope=True)
        return np.maximum(1 + sum(slope * value for slope, value in zip(slopes, values, strict=True)), 0.05)
