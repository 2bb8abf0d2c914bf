"""The features of a marker's trajectory that may enter an event's terms."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.errors import InputError, suggest
from jmsim.formula.factors import Association
from jmsim.model.component import Effect, Values
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import CONSTANT, Linear, Path, Trajectory
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity, transform
from jmsim.numerics.quadrature.time_rules import time_rule


@dataclass(frozen=True)
class Feature:
    """A trajectory of its own, whose coefficients are a marker's or are bare random effects."""

    trajectory: Trajectory
    marker: str | None = None
    effects: tuple[Effect, ...] = ()

    def coefficients(self, values: Values) -> Sequence[Quantity]:
        return values[self.marker] if self.marker else [values[effect.name][0] for effect in self.effects]


@dataclass(frozen=True)
class Lagged(Trajectory):
    """m(max(t - lag, 0))."""

    trajectory: Trajectory
    lag: float

    @property
    def linear(self) -> bool:
        return self.trajectory.linear

    def bind(self, t: Array, covariates: Covariates) -> Path:
        path = self.trajectory.bind(np.maximum(t - self.lag, 0.0), covariates)
        return lambda coefficients: path(coefficients).renamed(self)

    def breaks(self, covariates: Covariates) -> list[Array]:
        return [np.array([self.lag]), *(t + self.lag for t in self.trajectory.breaks(covariates))]


@dataclass(frozen=True)
class Area(Trajectory):
    """The integral of m from zero to t."""

    trajectory: Trajectory

    @property
    def linear(self) -> bool:
        return self.trajectory.linear

    def bind(self, t: Array, covariates: Covariates) -> Path:
        breaks = self.trajectory.breaks(covariates)
        shape = np.broadcast_shapes(t.shape, (1, 1, 1), *(edge.shape for edge in breaks))
        edges = np.array([np.broadcast_to(edge, shape).ravel() for edge in breaks]) if breaks else None
        points = 6 if self.trajectory.polynomial else 40
        s, weights = (
            x.reshape(len(x), *shape) for x in time_rule(0.0, np.broadcast_to(t, shape).ravel(), points, None, edges)
        )
        path, areas = (
            self.trajectory.bind(s.reshape(len(s) * shape[0], *shape[1:]), covariates),
            dict[Hashable, Array](),
        )

        def integrate(values: Quantity) -> Array:
            if np.ndim(values) < 3:
                return values * t
            return np.einsum("i...,i...->...", weights, values.reshape(*weights.shape[:2], *values.shape[1:]))

        def area(coefficients: Sequence[Quantity]) -> Expansion:
            m = path(coefficients)
            if not areas:
                areas.update({key: integrate(basis) for key, (_, basis) in m.terms.items()})
            terms = {key: (coefficient, areas[key]) for key, (coefficient, _) in m.terms.items()}
            result = Expansion(None, terms, None if m.rest is None else transform(integrate, m.rest))
            return (result + Expansion(m.constant).shaped(None, t)).renamed(self)

        return area

    def breaks(self, covariates: Covariates) -> list[Array]:
        return self.trajectory.breaks(covariates)


def _random_part(marker: MarkerModel, term: Association) -> Feature:
    effects = tuple(c.effect for c in marker.coefficients if c.effect)
    if not isinstance(marker.trajectory, Linear) or not effects:
        raise InputError(f"{term.text} needs a linear predictor with random effects; use effect({marker.name}.NAME)")
    kept = (column for column, c in zip(marker.trajectory.columns, marker.coefficients, strict=True) if c.effect)
    return Feature(Linear(tuple(kept)), effects=effects)


def _slope(marker: MarkerModel, term: Association) -> Feature:
    if marker.trajectory.time_constant:
        raise InputError(f"{term.text} is zero, as '{marker.name}' does not depend on t; remove it")
    return Feature(marker.trajectory.slope(), marker.name)


ASSOCIATIONS: dict[str, Callable[[MarkerModel, Association], Feature]] = {
    "value": lambda marker, _: Feature(marker.trajectory, marker.name),
    "slope": _slope,
    "area": lambda marker, _: Feature(Area(marker.trajectory), marker.name),
    "random": _random_part,
}


def feature(term: Association, markers: Mapping[str, MarkerModel], frailties: Sequence[Effect]) -> Feature:
    if term.kind == "effect":
        wanted = Effect(term.marker, term.column)
        effects = [*(c.effect for marker in markers.values() for c in marker.coefficients if c.effect), *frailties]
        if wanted not in effects:
            raise InputError(
                f"'{wanted.name}' is not a random effect; {suggest(wanted.name, (e.name for e in effects))}"
            )
        return Feature(CONSTANT, effects=(wanted,))
    unlagged = ASSOCIATIONS[term.kind](markers[term.marker], term)
    return Feature(Lagged(unlagged.trajectory, term.lag), unlagged.marker, unlagged.effects) if term.lag else unlagged
