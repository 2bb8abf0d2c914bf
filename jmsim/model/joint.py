"""Markers and events tied together by normal random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, suggest, under
from jmsim.model.columns.centring import Centres, Margin
from jmsim.model.columns.column import Column, Knots, Known, Scope
from jmsim.model.effects.rotation import on_boundary
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.events.event import EventModel, frailty_columns
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Component, Effect, Input, Parameter, Values, correlation, standard_deviation
from jmsim.model.selection import Selection
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.autodiff.jet import Jet, Quantity
from jmsim.spec.model.model import Model


@dataclass(frozen=True)
class JointModel:
    """A model's parameter vector, theta, is its `parameters` on their stored scales, then the `loadings`.

    The random effects are b = L u with u standard normal, so a singular covariance is an ordinary point.
    """

    markers: tuple[MarkerModel, ...] = ()
    events: tuple[EventModel, ...] = ()
    blocks: tuple[frozenset[Effect], ...] | None = None  # of correlated effects; None for all together
    selections: tuple[Selection, ...] = ()
    cluster: str | None = None  # the covariate that numbers the clusters, if they share the events' effects
    survival_only: bool = False  # whether its likelihood is only the chance that nothing ends follow-up

    @classmethod
    def build(cls, spec: Model, known: Known, knots: Knots | None = None, centres: Centres | None = None) -> Self:
        """`knots` are those that `place_knots` gives, and `centres` those of `place_centres`."""
        scope, markers, selections, events = Scope(known, knots or {}, centres or {}), {}, [], []
        for name, marker in spec.markers.items():
            with under("markers", name):
                markers[name] = MarkerModel.build(name, marker, scope.of(name))
        for name, formula in ((name, marker.missing) for name, marker in spec.markers.items() if marker.missing):
            with under("markers", name, "missing"):
                selections.append(Selection.build(name, formula, markers, scope.of(name)))
        frailties: list[Effect] = []
        for name, event in spec.events.items():
            with under("events", name):
                frailties += [Effect(name, column.name) for column in frailty_columns(event, scope.of(name))]
        for name, event in spec.events.items():
            with under("events", name):
                events.append(EventModel.build(name, event, markers, frailties, scope.of(name)))
        model = cls(tuple(markers.values()), tuple(events), selections=tuple(selections))
        if spec.correlated is None:
            return model
        with under("correlated"):
            return replace(model, blocks=_blocks(spec.correlated, model.effects))

    def only(self, markers: Sequence[MarkerModel] = (), events: Sequence[EventModel] = ()) -> "JointModel":
        """A model of these parts alone."""
        return JointModel(tuple(markers), tuple(events), self.blocks)

    @property
    def kind(self) -> str:
        """Which methods can fit it."""
        return "clustered" if self.cluster else "joint"

    @property
    def measured(self) -> list[str]:
        """The markers' names."""
        return [marker.name for marker in self.markers]

    def clusters(self, batch: Batch) -> Index:
        """(dataset, subject) the cluster that each is in."""
        return batch.covariates[self.cluster or ""].astype(np.intp).reshape(batch.datasets, batch.size)

    def with_baselines(self, baselines: Mapping[str, Baseline]) -> Self:
        """With these, by event, in place of its own."""
        return replace(self, events=tuple(replace(e, baseline=baselines.get(e.name, e.baseline)) for e in self.events))

    def events_alone(self) -> "JointModel":
        """The events' parameters and frailties, as when every association with a marker is known."""
        frailties = {effect for event in self.events for effect in event.frailties}
        return self.only(events=[replace(event, terms=event.terms.keeping(frailties)) for event in self.events])

    def events_following(self, markers: Sequence[MarkerModel]) -> tuple[EventModel, ...]:
        """The events, with their associations taken from other models of the same markers."""
        named, frailties = {m.name: m for m in markers}, [effect for e in self.events for effect in e.frailties]
        return tuple(replace(e, terms=Terms.of(e.terms.columns, named, frailties)) for e in self.events)

    @property
    def components(self) -> tuple[Component, ...]:
        return (*self.markers, *self.selections, *self.events)

    @property
    def factors_in_time(self) -> tuple[EventModel, ...]:
        """The events whose likelihood counts."""
        return tuple(event for event in self.events if not (self.survival_only and event.from_entry))

    @property
    def factors(self) -> tuple[Component, ...]:
        """The components whose likelihood counts."""
        return self.factors_in_time if self.survival_only else self.components

    @cached_property
    def bare(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(effect for component in self.components for effect in component.bare))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """Of all components in turn, then the bare effects. An input's position is its number in a jet."""
        own = (item for component in self.components for item in component.inputs)
        return (*own, *(Input(None, effect) for effect in self.bare))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(dict.fromkeys(item.parameter for item in self.inputs if item.parameter))

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(item.effect for item in self.inputs if item.effect))

    @cached_property
    def loadings(self) -> tuple[tuple[int, int], ...]:
        """The row and column of each entry of L within the blocks."""
        pairs = [(j, k) for j in range(len(self.effects)) for k in range(len(self.effects))]
        return tuple((j, k) for j, k in pairs if j == k or self._together(j, k))

    @cached_property
    def sources(self) -> tuple[tuple[int | None, int | None], ...]:
        """For each input, the positions of its parameter and its effect."""
        return tuple(
            (
                self.parameters.index(item.parameter) if item.parameter else None,
                self.effects.index(item.effect) if item.effect else None,
            )
            for item in self.inputs
        )

    @property
    def skewed(self) -> bool:
        """Whether a subject's posterior may be far from a bell."""
        bells = all(marker.family.smooth and marker.trajectory.linear for marker in self.markers)
        return not (bells or self.survival_only)

    @property
    def size(self) -> int:
        return len(self.parameters) + len(self.loadings)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each entry of theta; a loading takes that of its effect's SD."""
        return (*(p.name for p in self.parameters), *(self.tau(j) for j, _ in self.loadings))

    @cached_property
    def hard(self) -> list[int]:
        """The effects that need the most nodes, where there are enough others to save them on."""
        owners = {marker.name for marker in self.markers if not marker.family.smooth}
        found = [j for j, effect in enumerate(self.effects) if effect.owner in owners]
        return found if self.skewed and max(2, len(found)) < len(self.effects) else []

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """A name of its own for each entry of theta."""
        loadings = [f"L({self.effects[j].name}, {self.effects[k].name})" for j, k in self.loadings]
        return (*self.labels[: self.size - len(loadings)], *loadings)

    def width(self, points: int) -> int:
        """Roughly the most times at which a subject's likelihood is evaluated, under this rule in time."""
        return max([8, *(event.baseline.width(points) for event in self.events)])

    def tau(self, j: int) -> str:
        return f"{self.effects[j].owner}.tau.{self.effects[j].column}"

    def rho(self, k: int, j: int) -> str:
        return f"rho({self.effects[k].name}, {self.effects[j].name})"

    def factor(self, theta: Array) -> Array:
        """L (effect, effect, ...) from theta (parameter, ...)."""
        lower = np.zeros((len(self.effects), len(self.effects), *theta.shape[1:]))
        for (j, k), entry in zip(self.loadings, theta[len(self.parameters) :], strict=False):
            lower[j, k] = entry
        return lower

    def pack(self, parameters: Sequence[Array], lower: Array) -> Array:
        """theta (parameter, ...) from the stored parameters and L."""
        return np.array([*parameters, *(lower[entry] for entry in self.loadings)])

    def values(self, theta: Array, b: Array | None = None, vary: Literal["all", "effects"] | None = None) -> Values:
        """The components' inputs from theta (parameter, subject) and effects b (effect, ..., subject).

        `vary` makes jets of all inputs, or of those that hold a random effect.
        """
        flat: list[Quantity] = []
        for number, (parameter, effect) in enumerate(self.sources):
            value = np.zeros(1) if parameter is None else theta[parameter]
            if effect is not None and b is not None:
                value = value + b[effect]
            varies = vary == "all" or (vary == "effects" and effect is not None)
            flat.append(Jet.variable(value, number) if varies else value)
        rest = iter(flat)
        found = {part.name: [next(rest) for _ in part.inputs] for part in self.components}
        plain = {} if b is None else {effect.name: [b[j]] for j, effect in enumerate(self.effects)}
        return plain | found | {effect.name: [next(rest)] for effect in self.bare}

    def natural(self, theta: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        """The parameters as tables show them, from the entries of theta."""
        found = self.natural_parameters(theta)
        for parameter, (j, k) in self._variance_components.items():
            value = self.smooth_component(parameter, theta)
            found[parameter] = np.sqrt(value) if j == k else value
        return dict(sorted(found.items(), key=lambda item: self._place(item[0])))

    def natural_parameters(self, theta: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        """Those of `parameters` alone: for the columns as the user wrote them, and off their stored scales."""
        values = list(theta[: len(self.parameters)])
        for target, source, multiple in self.margins:
            values[target] = values[target] + theta[source] * multiple
        return {p: p.stored.back(value) for p, value in zip(self.parameters, values, strict=True)}

    @cached_property
    def margins(self) -> list[tuple[int, int, float]]:
        """As in centring.py, with each parameter given by its position."""
        places = {parameter.name: place for place, parameter in enumerate(self.parameters)}
        return [(places[a], places[b], x) for a, b, x in self.named_margins() if a in places and b in places]

    def named_margins(self) -> list[Margin]:
        return [margin for component in self.components for margin in component.margins]

    @property
    def fixed_columns(self) -> list[Column]:
        """Those of all its linear predictors."""
        with_terms = [part.terms.columns for part in self.selections] + [part.terms.columns for part in self.events]
        return [column for own in (*(marker.columns for marker in self.markers), *with_terms) for column in own]

    def smooth_component(self, parameter: Parameter, theta: Sequence[Quantity]) -> Quantity:
        """A variance component to its `smooth_power`: a variance or a correlation, from the covariance L L'."""
        factor = dict(zip(self.loadings, theta[len(self.parameters) :], strict=True))

        def covariance(j: int, k: int) -> Quantity:
            return sum(factor[j, i] * factor[k, i] for i in range(len(self.effects)) if (j, i) in factor)

        j, k = self._variance_components[parameter]
        return covariance(j, j) if j == k else covariance(j, k) / np.sqrt(covariance(j, j)) / np.sqrt(covariance(k, k))

    @cached_property
    def _variance_components(self) -> dict[Parameter, tuple[int, int]]:
        """The SDs and then the correlations, each with the positions of its effects."""
        sds = [standard_deviation(self.tau(j)) for j in range(len(self.effects))]
        pairs = [(j, k) for j, k in self.loadings if j < k]
        correlations = {correlation(self.rho(j, k), sds[j], sds[k]): (j, k) for j, k in pairs}
        return {sd: (j, j) for j, sd in enumerate(sds)} | correlations

    def snap(self, theta: Array, covariance: Array) -> tuple[Array, Mask]:
        """theta (parameter, dataset) put on the boundary where it all but is, and where that is."""
        first = len(self.parameters)
        entries, boundary = on_boundary(self.loadings, theta[first:], covariance[first:, first:])
        return np.vstack([theta[:first], entries]), boundary

    @cached_property
    def reported(self) -> tuple[Parameter, ...]:
        return tuple(self.natural([np.float64(1)] * self.size))

    def _place(self, parameter: Parameter) -> tuple[float, int]:
        """Markers, correlations, events; within each, coefficients, then random effects, then the rest."""
        for position, component in enumerate(self.components):
            if parameter.name.startswith(f"{component.name}."):
                kind = parameter.name.removeprefix(f"{component.name}.").split(".")[0]
                return position, {"coef": 0, "tau": 1}.get(kind, 2)
        last = not self.markers and parameter.name.startswith("rho(")
        return len(self.components) if last else len(self.markers) + len(self.selections) - 0.5, 0

    def _together(self, j: int, k: int) -> bool:
        return self.blocks is None or any({self.effects[j], self.effects[k]} <= block for block in self.blocks)


def _blocks(listed: Sequence[Sequence[str]], effects: Sequence[Effect]) -> tuple[frozenset[Effect], ...]:
    meanings = {e.name: {e} for e in effects} | {e.owner: {o for o in effects if o.owner == e.owner} for e in effects}
    blocks: list[frozenset[Effect]] = []
    for names in listed:
        for name in names:
            if name not in meanings:
                raise InputError(f"'{name}' is not a random effect; {suggest(name, meanings)}")
            if any(meanings[name] & block for block in blocks):
                raise InputError(f"'{name}' is in two blocks; merge them, or keep it in one")
        blocks.append(frozenset(effect for name in names for effect in meanings[name]))
    return tuple(blocks)
