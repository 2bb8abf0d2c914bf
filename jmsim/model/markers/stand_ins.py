"""Trajectories that a method puts in a marker's place. Each reads what the method has attached to the subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.data.covariates import Attachment, Covariates, value_at
from jmsim.model.markers.trajectories import Path, Trajectory, with_three_axes
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE, Quantity


@dataclass(frozen=True)
class Tangent(Trajectory):
    """The first-order expansion of a curve about the coefficients (coefficient, subject) at its `anchor`."""

    curve: Trajectory
    anchor: Attachment

    def slope(self) -> Trajectory:
        return Tangent(self.curve.slope(), self.anchor)

    def breaks(self, covariates: Covariates) -> list[Array]:
        return self.curve.breaks(covariates)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        at = list(covariates.attached[self.anchor])
        value, slopes = self.curve.tangent(t, covariates, at)

        def path(coefficients: Sequence[Quantity]) -> Expansion:
            terms = {(self, j): (coefficients[j] - at[j], slope) for j, slope in enumerate(slopes)}
            return Expansion(terms={**terms, self: (ONE, value)})  # type: ignore[dict-item]

        return path


@dataclass(frozen=True)
class KnownTrajectory(Trajectory):
    """A trajectory whose coefficients (coefficient, subject) are known, and not estimated."""

    trajectory: Trajectory
    coefficients: Attachment

    @property
    def time_constant(self) -> bool:
        return self.trajectory.time_constant

    def bind(self, t: Array, covariates: Covariates) -> Path:
        m = self.trajectory.bind(t, covariates)(list(covariates.attached[self.coefficients])).evaluate()
        # As one basis function, the whole path costs a regression no more than any other covariate.
        known = Expansion(m) if self.time_constant else Expansion(terms={self: (ONE, with_three_axes(m, t))})
        return lambda _: known

    def breaks(self, covariates: Covariates) -> list[Array]:
        return self.trajectory.breaks(covariates)


@dataclass(frozen=True)
class Held(Trajectory):
    """A trajectory that keeps its value from the last visit before t, or from time zero before any."""

    trajectory: Trajectory
    visits: Attachment  # (visit, subject) padded with infinity

    @property
    def stepwise(self) -> bool:
        return True

    def bind(self, t: Array, covariates: Covariates) -> Path:
        last = np.zeros(1)
        for visit in covariates.attached[self.visits]:
            last = np.where(visit < t, visit, last)
        path = self.trajectory.bind(last, covariates)
        return lambda coefficients: Expansion(rest=path(coefficients).evaluate())

    def breaks(self, covariates: Covariates) -> list[Array]:
        return list(covariates.attached[self.visits])


@dataclass(frozen=True)
class Carried(Trajectory):
    """The last measurement before t."""

    levels: Attachment  # with `change_times`, a step function as data/covariates.py holds one
    change_times: Attachment

    @property
    def stepwise(self) -> bool:
        return True

    def bind(self, t: Array, covariates: Covariates) -> Path:
        last = value_at(covariates.attached[self.levels], covariates.attached[self.change_times], t, before=True)
        known = Expansion(terms={self: (ONE, last)})
        return lambda _: known

    def breaks(self, covariates: Covariates) -> list[Array]:
        return list(covariates.attached[self.change_times][1:])

    def as_known_at(self, covariates: Covariates, time: Array) -> Covariates:
        times = covariates.attached[self.change_times]
        return covariates.attaching({self.change_times: np.where(times <= time, times, np.inf)})
