"""Each subject's trajectory, fitted by least squares to that subject's measurements so far.

With F the functions of time at the subject's first k visits, y the measurements there and f(t) the same functions at t,

    fitted value    x(t) = f(t)' (F'F)^-1 F'y
    its variance    sigma^2 theta(t),  where theta(t) = f(t)' (F'F)^-1 f(t).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import Linear
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.matrices import act, diagonal, inner, invert


@dataclass(frozen=True)
class SubjectFits:
    """The fits to each subject's first k measurements, for every k from zero."""

    basis: Linear  # the trajectory's distinct functions of time
    visits: Array  # (visit, subject)
    coefficients: Array  # (function, k, subject)
    inverse: Array  # (function, function, k, subject) (F'F)^-1
    identified: Mask  # (k, subject) whether F has full rank
    residual_squares: Array  # (subject,) the residual sum of squares of the fit to all the measurements
    residual_df: Array  # (subject,) its degrees of freedom

    @classmethod
    def of(cls, marker: MarkerModel, batch: Batch) -> Self:
        assert isinstance(marker.trajectory, Linear)
        basis = Linear(tuple({c.varying: replace(c, time_constant=()) for c in marker.trajectory.columns}.values()))
        data = batch.markers[marker.name]
        visits = data.schedule()
        seen, y = np.isfinite(visits), np.zeros(visits.shape)
        y.T[seen.T] = data.rows()[2]
        x = _functions_of_time(basis, np.where(seen, visits, 1.0), batch) * seen
        xx, xy = (np.cumsum(np.insert(a, 0, 0, axis=-2), axis=-2) for a in (x * x[:, None], x * y))
        inverse, pivots = invert(xx)
        identified = np.asarray((pivots > 1e-10 * diagonal(xx)).all(axis=0))
        inverse = np.where(identified, inverse, 0.0)
        coefficients = act(inverse, xy)
        residual_squares = ((y - inner(x, coefficients[:, -1:])) ** 2).sum(axis=0) * identified[-1]
        residual_df = (seen.sum(axis=0) - len(basis.columns)) * identified[-1]
        return cls(basis, visits, coefficients, inverse, identified, residual_squares, residual_df)

    @property
    def error_variance(self) -> float:
        """The pooled estimate of sigma^2."""
        return self.residual_squares.sum() / self.residual_df.sum()

    def at(self, t: Array, batch: Batch, first: int) -> tuple[Array, Array, Mask]:
        """x(t), theta(t) and whether they exist, each (time, subject from `first` on), at rising times t (time, 1)."""
        visits = self.visits[:, first:]
        count = (visits <= t[0]).sum(axis=0)
        changing = np.flatnonzero(count < (visits <= t[-1]).sum(axis=0))
        count = np.repeat(count[None], len(t), axis=0)
        count[:, changing] = (visits[:, None, changing] <= t).sum(axis=0)
        place = count * batch.size + np.arange(first, batch.size)
        f = _functions_of_time(self.basis, t, batch.subset(slice(first, None), 1, batch.size - first))
        coefficients, inverse = (
            a.reshape(*a.shape[:-2], -1).take(place, axis=-1) for a in (self.coefficients, self.inverse)
        )
        return inner(f, coefficients), inner(f, act(inverse, f)), self.identified.take(place)


def _functions_of_time(basis: Linear, t: Array, batch: Batch) -> Array:
    """f(t) as (function, time, subject). The last axis has length one if all subjects share it."""
    columns = basis.tangent(t[:, None], batch.covariates, [np.zeros(1)] * len(basis.columns))[1]
    return np.array(np.broadcast_arrays(t[:, None], *columns)[1:])[:, :, 0]
