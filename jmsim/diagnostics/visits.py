"""A marker's measurements, one to a row, beside what the model says of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Measurements
from jmsim.diagnostics.effects import CompleteData, parts, prior
from jmsim.model.markers.families.base import MEAN, Observed
from jmsim.model.markers.families.gaussian import SIGMA
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class MarkerRows:
    """Each visit stands as a subject. Arrays are (row,), or (node, row) if the effects have nodes."""

    marker: MarkerModel
    complete: CompleteData
    subject: Index

    @classmethod
    def of(cls, marker: MarkerModel, complete: CompleteData, data: Measurements | None = None) -> Self:
        subject, t, y, columns = (data or complete.batch.markers[marker.name]).rows()
        each = replace(complete, batch=replace(complete.batch, markers={}, events={})).take(subject)
        by_row = {name: values[None] for name, values in columns.items()}
        flat = Measurements(t[None], y[None], np.ones((1, len(t)), bool), by_row)
        return cls(marker, replace(each, batch=replace(each.batch, markers={marker.name: flat})), subject)

    def take(self, rows: Index) -> Self:
        return replace(self, complete=self.complete.take(rows), subject=self.subject[rows])

    def at(self, b: Array) -> Self:
        return replace(self, complete=replace(self.complete, b=b))

    @property
    def data(self) -> Measurements:
        return self.complete.batch.markers[self.marker.name]

    @property
    def t(self) -> Array:
        return self.data.t[0]

    @cached_property
    def observed(self) -> Observed:
        """A value below the limit of detection is at the limit."""
        data = self.marker.observe(self.complete.batch)[3]
        size, limit = (x if x is None else np.ravel(x) + 0 * self.t for x in (data.size, data.limit))
        return Observed(self.recorded(self.data.y[0], limit), np.ones(1), size, limit)

    @staticmethod
    def recorded(y: Array, limit: Array | None) -> Array:
        return y if limit is None else np.maximum(y, limit)

    @cached_property
    def predictors(self) -> dict[str, Array]:
        """The family's, by name."""
        visits = self.marker.observe(self.complete.batch)
        eta = {
            name: x.evaluate() + 0 * visits.t
            for name, x in self.marker.bind_predictors(visits)(self.complete.values).items()
        }
        return {name: x[0] if self.complete.b.ndim == 3 else x[0, 0] for name, x in eta.items()}

    @property
    def link(self) -> Array:
        """The mean on the scale of the link."""
        return self.predictors[MEAN]

    @property
    def sigma(self) -> Array:
        """Of a Gaussian marker."""
        return np.exp(self.predictors[SIGMA])

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance of what is recorded, given the effects."""
        return self.marker.family.moments(self.observed, self.predictors)

    def population_mean(self) -> Array:
        """Of what is recorded, over all values of the effects. The rows must share their parameters."""
        if self.marker.linear_gaussian:
            return self.at(np.zeros((len(self.complete.b), 1))).moments()[0]
        (b, weights), mean = prior(self.complete, self.marker.name), np.empty(len(self.t))
        for rows in parts(self.t, len(weights)):
            mean[rows] = (self.take(rows).at(b).moments()[0] * weights).sum(axis=0)
        return mean

    def deviates(self, rng: np.random.Generator) -> Array:
        """Standard normal, if the effects are the true ones."""
        return self.marker.family.quantile_residuals(self.observed, self.predictors, rng.random(len(self.t)))

    def draw(self, seed: int) -> Array:
        """New measurements at these visits."""
        marker, data = self.marker, self.observed
        streams, size = Streams(seed, [(0,)], [len(self.t)]), data.size[None]
        return self.recorded(
            marker.family.draw(streams, marker.name, {name: x[None] for name, x in self.predictors.items()}, size)[0],
            data.limit,
        )
