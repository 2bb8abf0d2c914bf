"""A marker's measurements, one to a row, beside what the model says of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import bdtr, expit, ndtr, ndtri, pdtr

from jmsim.data.batch import Measurements
from jmsim.diagnostics.effects import Given, parts, prior
from jmsim.models.families import Binomial, Gaussian, Observed, Poisson
from jmsim.models.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.normal import log_density
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class Rows:
    """Each visit stands as a subject. Arrays are (row,), or (node, row) if the effects have nodes."""

    marker: MarkerModel
    given: Given
    subject: Index

    @classmethod
    def of(cls, marker: MarkerModel, given: Given, data: Measurements | None = None) -> Self:
        subject, t, y, columns = (data or given.batch.markers[marker.name]).rows()
        each = replace(given, batch=replace(given.batch, markers={}, events={})).take(subject)
        own = {name: values[None] for name, values in columns.items()}
        flat = Measurements(t[None], y[None], np.ones((1, len(t)), bool), own)
        return cls(marker, replace(each, batch=replace(each.batch, markers={marker.name: flat})), subject)

    def take(self, rows: Index) -> Self:
        return replace(self, given=self.given.take(rows), subject=self.subject[rows])

    def at(self, b: Array) -> Self:
        return replace(self, given=replace(self.given, b=b))

    @property
    def data(self) -> Measurements:
        return self.given.batch.markers[self.marker.name]

    @property
    def t(self) -> Array:
        return self.data.t[0]

    @cached_property
    def observed(self) -> Observed:
        """A value below the limit of detection is at the limit."""
        found = self.marker.observe(self.given.batch)[3]
        size, limit = (x if x is None else np.ravel(x) + 0 * self.t for x in (found.size, found.limit))
        return Observed(self.recorded(self.data.y[0], limit), np.ones(1), size, limit)

    @staticmethod
    def recorded(y: Array, limit: Array | None) -> Array:
        return y if limit is None else np.maximum(y, limit)

    @cached_property
    def link(self) -> Array:
        """The mean on the scale of the link."""
        t, context, offset, _ = self.marker.observe(self.given.batch)
        own = self.given.values[self.marker.name][: len(self.marker.coefficients)]
        m = (self.marker.trajectory.bind(t, context)(own) + offset).evaluate() + 0 * t
        return m[0] if self.given.b.ndim == 3 else m[0, 0]

    @property
    def sigma(self) -> Array:
        """Of a Gaussian marker."""
        return np.exp(self.given.values[self.marker.name][-1])

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance of what is recorded, given the effects."""
        m, data = self.link, self.observed
        if isinstance(self.marker.family, Poisson):
            return np.exp(m), np.exp(m)
        if isinstance(self.marker.family, Binomial):
            return data.size * expit(m), data.size * expit(m) * expit(-m)
        if data.limit is None:
            return m, self.sigma**2 + 0 * m
        above = (m - data.limit) / self.sigma
        chance, density = ndtr(above), np.exp(log_density(above)[0])
        first, second = above * chance + density, (1 + above**2) * chance + above * density
        return data.limit + self.sigma * first, self.sigma**2 * np.maximum(second - first**2, 0)

    def population_mean(self) -> Array:
        """Of what is recorded, over all values of the effects. The rows must share their parameters."""
        if isinstance(self.marker.family, Gaussian) and self.marker.trajectory.linear:
            return self.at(np.zeros((len(self.given.b), 1))).moments()[0]
        (b, weights), mean = prior(self.given, self.marker.name), np.empty(len(self.t))
        for some in parts(self.t, len(weights)):
            mean[some] = (self.take(some).at(b).moments()[0] * weights).sum(axis=0)
        return mean

    def deviates(self, rng: np.random.Generator) -> Array:
        """Quantile residuals (Dunn and Smyth 1996): standard normal, if the effects are the true ones."""
        m, data, share = self.link, self.observed, rng.random(len(self.t))
        if isinstance(self.marker.family, Poisson):
            below, to = (pdtr(y, np.exp(m)) for y in (data.y - 1, data.y))
        elif isinstance(self.marker.family, Binomial):
            below, to = (bdtr(y, data.size.astype(int), expit(m)) for y in (data.y - 1, data.y))
        else:
            z = (data.y - m) / self.sigma
            return z if data.limit is None else np.where(data.y > data.limit, z, _deviate(share * ndtr(z)))
        return _deviate(share * to + (1 - share) * np.where(data.y > 0, below, 0.0))

    def draw(self, seed: int) -> Array:
        """New measurements at these visits."""
        marker, data = self.marker, self.observed
        dispersion = self.given.values[marker.name][len(marker.coefficients) :]
        streams, size = Streams(seed, [(0,)], [len(self.t)]), data.size[None]
        return self.recorded(
            marker.family.draw(streams, marker.name, self.link[None], size, dispersion)[0], data.limit
        )


def _deviate(chance: Array) -> Array:
    return ndtri(np.clip(chance, 1e-15, 1 - 1e-15))
