"""A joint model: its markers and events, the random effects that tie them together, and its parameter vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.columns.column import Column
from jmsim.model.component import Component, Effect, Input, Values
from jmsim.model.effects.dependence import Dependence
from jmsim.model.effects.rotation import AT_ZERO, on_boundary
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.events.event import EventModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Parameter, Role, correlation, standard_deviation
from jmsim.model.selection import Selection
from jmsim.model.terms import Terms
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.autodiff.jet import Jet, Quantity
from jmsim.numerics.matrices import diagonal


@dataclass(frozen=True)
class JointModel:
    """Given the random effects b, the components are independent.

    The effects are b = L u with u standard normal, so their covariance is L L', and a singular one is an ordinary
    point. The parameter vector, theta, is the `parameters` on their stored scales and then the `loadings`, which are
    the entries of L. A model with a `dependence` has that one's roots in their place.
    """

    markers: tuple[MarkerModel, ...] = ()
    events: tuple[EventModel, ...] = ()
    blocks: tuple[frozenset[Effect], ...] | None = None  # of correlated effects; None for all together
    selections: tuple[Selection, ...] = ()
    cluster: str | None = None  # the covariate that numbers the clusters, if the effects are theirs and not subjects'
    dependence: Dependence | None = None
    entry_selects_clusters: bool = False  # whether, under delayed entry, a cluster is seen only if all its members are
    survival_only: bool = False  # whether its likelihood is only the chance that nothing ends follow-up

    @property
    def kind(self) -> str:
        """Which methods can fit it, and how its data are generated."""
        return self.dependence.kind if self.dependence else "clustered" if self.cluster else "joint"

    # Its parts

    @property
    def components(self) -> tuple[Component, ...]:
        return (*self.markers, *self.selections, *self.events)

    @property
    def contributing_events(self) -> tuple[EventModel, ...]:
        """Those whose likelihood counts."""
        return tuple(event for event in self.events if not (self.survival_only and event.recurrent))

    @property
    def contributing(self) -> tuple[Component, ...]:
        """The components whose likelihood counts."""
        return self.contributing_events if self.survival_only else self.components

    @property
    def marker_names(self) -> list[str]:
        return [*(marker.name for marker in self.markers), *(self.dependence.markers if self.dependence else ())]

    @property
    def fixed_columns(self) -> list[Column]:
        """Those of all its linear predictors."""
        columns = [column for marker in self.markers for column in marker.columns]
        columns += [column for selection in self.selections for column in selection.terms.columns]
        columns += [column for event in self.events for column in event.terms.columns]
        return [*columns, *(self.dependence.columns if self.dependence else ())]

    @property
    def has_unspecified_baseline(self) -> bool:
        return any(event.baseline.unspecified for event in self.events)

    @property
    def has_correlated_markers(self) -> bool:
        """Whether effects of two different owners are correlated."""
        return any(self.effects[j].owner != self.effects[k].owner for j, k in self.loadings)

    def clusters(self, batch: Batch) -> Index:
        """(dataset, subject) the cluster that each is in."""
        return batch.covariates[self.cluster or ""].astype(np.intp).reshape(batch.datasets, batch.size)

    def time_points(self, points: int) -> int:
        """Roughly the most times at which a subject's likelihood is evaluated, under a rule in time of this size."""
        return max([8, *(event.baseline.time_points(points) for event in self.events)])

    # Related models

    def only(self, markers: Sequence[MarkerModel] = (), events: Sequence[EventModel] = ()) -> "JointModel":
        """A model of these parts alone."""
        return JointModel(tuple(markers), tuple(events), self.blocks)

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

    # The layout of theta

    @cached_property
    def direct_effects(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(effect for component in self.components for effect in component.direct_effects))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """Those of all components in turn, then the direct effects. An input's position is its number in a jet."""
        of_components = (item for component in self.components for item in component.inputs)
        return (*of_components, *(Input(None, effect) for effect in self.direct_effects))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        of_components = dict.fromkeys(item.parameter for item in self.inputs if item.parameter)
        return (*of_components, *(self.dependence.parameters if self.dependence else ()))

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(item.effect for item in self.inputs if item.effect))

    @property
    def dimensions(self) -> int:
        """Of u, and so the number of columns of L."""
        return len(self.effects)

    @cached_property
    def loadings(self) -> tuple[tuple[int, int], ...]:
        """The row and column of each entry of L within the blocks."""
        pairs = [(j, k) for j in range(len(self.effects)) for k in range(len(self.effects))]
        return tuple((j, k) for j, k in pairs if j == k or self._correlated(j, k))

    @cached_property
    def input_positions(self) -> tuple[tuple[int | None, int | None], ...]:
        """For each input, the position of its parameter in theta and that of its effect in b."""
        return tuple(
            (
                self.parameters.index(item.parameter) if item.parameter else None,
                self.effects.index(item.effect) if item.effect else None,
            )
            for item in self.inputs
        )

    @cached_property
    def entries(self) -> tuple[Parameter, ...]:
        """For each entry of theta, the reported parameter that it bears on most: for a loading, its effect's SD."""
        roots = self.dependence.roots if self.dependence else ()
        return (*self.parameters, *(self.standard_deviation(j) for j, _ in self.loadings), *roots)

    @property
    def size(self) -> int:
        return len(self.entries)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.entries)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """A distinct name for each entry of theta, under which it is saved."""
        loadings = [f"L({self.effects[j].name}, {self.effects[k].name})" for j, k in self.loadings]
        return (*self.labels[: self.size - len(loadings)], *loadings)

    def covariance_factor(self, theta: Array) -> Array:
        """L (effect, effect, ...) from theta (parameter, ...)."""
        factor = np.zeros((len(self.effects), self.dimensions, *theta.shape[1:]))
        for (j, k), entry in zip(self.loadings, theta[len(self.parameters) :], strict=False):
            factor[j, k] = entry
        return factor

    def pack(self, parameters: Sequence[Array], covariance_factor: Array) -> Array:
        """theta (parameter, ...) from the stored parameters and L."""
        return np.array([*parameters, *(covariance_factor[entry] for entry in self.loadings)])

    def values(
        self, theta: Array, b: Array | None = None, vary: Literal["all", "effects"] | None = None, hessian: bool = True
    ) -> Values:
        """The components' inputs from theta (parameter, subject) and effects b (effect, ..., subject).

        `vary` makes jets of all inputs, or of those that hold a random effect. Without `hessian` the jets carry first
        derivatives only.
        """
        inputs: list[Quantity] = []
        for number, (parameter, effect) in enumerate(self.input_positions):
            value = np.zeros(1) if parameter is None else theta[parameter]
            if effect is not None and b is not None:
                value = value + b[effect]
            varies = vary == "all" or (vary == "effects" and effect is not None)
            inputs.append(Jet.variable(value, number, hessian) if varies else value)
        remaining = iter(inputs)
        by_component = {part.name: [next(remaining) for _ in part.inputs] for part in self.components}
        effects = {} if b is None else {effect.name: [b[j]] for j, effect in enumerate(self.effects)}
        return effects | by_component | {effect.name: [next(remaining)] for effect in self.direct_effects}

    # From theta to what tables show

    @cached_property
    def reported(self) -> tuple[Parameter, ...]:
        return tuple(self.natural([np.float64(1)] * self.size))

    def natural(self, theta: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        """The reported parameters: off their stored scales, and for the columns as the user wrote them."""
        uncentred = list(theta[: len(self.parameters)])
        for target, source, multiple in self.margins:
            uncentred[target] = uncentred[target] + theta[source] * multiple
        values = {p: p.stored.back(value) for p, value in zip(self.parameters, uncentred, strict=True)}
        sd = [np.sqrt(self._covariance(theta, j, j)) for j in range(len(self.effects))]
        for parameter, (j, k) in self._variance_components.items():
            values[parameter] = sd[j] if j == k else self._covariance(theta, j, k) / sd[j] / sd[k]
        if self.dependence:
            values |= self.dependence.variance_components(theta[len(self.parameters) :])
        return dict(sorted(values.items(), key=lambda item: self._place_in_table(item[0])))

    def smooth_component(self, parameter: Parameter, theta: Sequence[Quantity]) -> Quantity:
        """A variance component to its `smooth_power`: a variance or a correlation, from the covariance L L'."""
        if self.dependence:
            return self.dependence.variance_components(theta[len(self.parameters) :])[parameter]
        (j, k), covariance = self._variance_components[parameter], partial(self._covariance, theta)
        return covariance(j, j) if j == k else covariance(j, k) / np.sqrt(covariance(j, j)) / np.sqrt(covariance(k, k))

    def _covariance(self, theta: Sequence[Quantity], j: int, k: int) -> Quantity:
        """Of two effects in one block: the sum over i of L_ji L_ki."""
        return sum(theta[a] * theta[b] for a, b in zip(self._rows_of_l[j], self._rows_of_l[k], strict=True))

    @cached_property
    def _rows_of_l(self) -> list[list[int]]:
        """The places in theta of each effect's loadings."""
        rows: list[list[int]] = [[] for _ in self.effects]
        for place, (j, _) in enumerate(self.loadings, len(self.parameters)):
            rows[j].append(place)
        return rows

    def standard_deviation(self, j: int) -> Parameter:
        return standard_deviation(self.effects[j].owner, self.effects[j].column)

    def correlation(self, j: int, k: int) -> Parameter:
        between = self.standard_deviation(j), self.standard_deviation(k)
        return correlation(self.effects[j].name, self.effects[k].name, *between)

    @cached_property
    def margins(self) -> list[tuple[int, int, float]]:
        """As in columns/centring.py, with each parameter given by its position."""
        named = [margin for component in self.components for margin in component.margins]
        named += self.dependence.margins if self.dependence else []
        places = {parameter.name: place for place, parameter in enumerate(self.parameters)}
        return [(places[a], places[b], multiple) for a, b, multiple in named if a in places and b in places]

    def onto_boundary(self, theta: Array, covariance: Array) -> tuple[Array, Mask]:
        """theta (parameter, dataset) with each variance that has all but vanished set to zero, and where any has."""
        first = len(self.parameters)
        if self.dependence:
            vanished = np.abs(theta) <= AT_ZERO * np.sqrt(diagonal(covariance))
            vanished[:first] = False
            return theta * ~vanished, np.asarray(vanished.any(axis=0))
        loadings, boundary = on_boundary(self.loadings, theta[first:], covariance[first:, first:])
        return np.vstack([theta[:first], loadings]), boundary

    @cached_property
    def _variance_components(self) -> dict[Parameter, tuple[int, int]]:
        """The SDs and then the correlations, each with the positions of its effects."""
        sds = {self.standard_deviation(j): (j, j) for j in range(len(self.effects))}
        return sds | {self.correlation(j, k): (j, k) for j, k in self.loadings if j < k}

    def _place_in_table(self, parameter: Parameter) -> tuple[float, int]:
        """Markers, correlations, events; within each, coefficients, then random effects, then the rest."""
        owners = [*self.marker_names, *(event.name for event in self.events)]
        if parameter.role is Role.CORRELATION:
            return len(self.markers) - 0.5 if self.markers else len(owners), 0
        return owners.index(parameter.owner), {Role.COEFFICIENT: 0, Role.STANDARD_DEVIATION: 1}.get(parameter.role, 2)

    def _correlated(self, j: int, k: int) -> bool:
        return self.blocks is None or any({self.effects[j], self.effects[k]} <= block for block in self.blocks)
