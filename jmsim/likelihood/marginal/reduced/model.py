"""What is left of a model once its linear Gaussian markers are integrated out.

Given those markers, the effects b are exactly normal. The rest of the model depends on b only through its own inputs,
and each is linear in b. An event's linear predictor is first written as a sum of coefficients times functions of time,
such as c0 + c1 t, and those coefficients become its inputs. So twenty straight lines with forty effects leave an
integral of two dimensions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.likelihood.marginal.reduced.collected import CollectedEvent
from jmsim.model.component import Effect, Values
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.autodiff.jet import Jet, Quantity, as_jet


@dataclass(frozen=True)
class ReducedModel(JointModel):
    """Its inputs that are random are a = m + C z, where z is standard normal in `dimensions`.

    Each subject has a theta of their own: m, then the values of the other inputs, and then C by rows.
    """

    rank: int = 0

    @property
    def dimensions(self) -> int:
        return self.rank

    @cached_property
    def order(self) -> list[int]:
        """The numbers of its inputs, as they lie in theta."""
        return sorted(range(len(self.inputs)), key=lambda number: self.inputs[number].effect is None)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"input {number}") for number in self.order)

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        """One for each row of C."""
        return tuple(item.effect for item in self.inputs if item.effect)

    @cached_property
    def loadings(self) -> tuple[tuple[int, int], ...]:
        return tuple((j, k) for j in range(len(self.effects)) for k in range(self.rank))

    @cached_property
    def input_positions(self) -> tuple[tuple[int | None, int | None], ...]:
        places = np.argsort(self.order).tolist()
        return tuple((place, place if item.effect else None) for place, item in zip(places, self.inputs, strict=True))


@dataclass(frozen=True)
class Reduction:
    """A model, split into the markers that have a closed form and the rest."""

    gaussian: tuple[MarkerModel, ...]
    rest: ReducedModel
    seen: tuple[int, ...]  # the positions in b of the effects that the rest depends on

    @classmethod
    def of(cls, model: JointModel, covariates: Covariates) -> Self:
        """`covariates` are any one subject's. Only their kinds matter."""
        jets = model.values(np.ones((model.size, 1)), np.ones((len(model.effects), 1)), "effects", hessian=False)
        events = tuple(CollectedEvent.of(event, covariates, jets) for event in model.contributing_events)
        selections, measured = ((), ()) if model.survival_only else (model.selections, model.markers)
        # A selection model, or an association that is not linear, needs its marker's inputs as they are.
        followed = [*(selection.terms for selection in selections), *(event.other_terms for event in events)]
        needed = {feature.marker for terms in followed for feature in terms.features.values()}
        needed |= {selection.marker.name for selection in selections}
        gaussian = tuple(marker for marker in measured if marker.linear_gaussian and marker.name not in needed)
        markers = tuple(m for m in model.markers if m.name in needed or (m in measured and m not in gaussian))
        rest = ReducedModel(markers, events, selections=selections, survival_only=model.survival_only)
        inputs = cls(gaussian, rest, ()).inputs(covariates, jets)
        seen = {model.input_positions[number][1] for jet in inputs for number in jet.grad}
        positions = tuple(j for j in range(len(model.effects)) if j in seen)
        return cls(gaussian, replace(rest, rank=min(len(rest.effects), len(positions))), positions)

    def inputs(self, covariates: Covariates, values: Values) -> list[Jet]:
        """The inputs of the rest, in the order of its theta, from those of the whole model."""
        inputs: list[Quantity] = []
        for part in self.rest.components:
            inputs += part.collect(covariates, values) if isinstance(part, CollectedEvent) else values[part.name]
        inputs += [values[effect.name][0] for effect in self.rest.direct_effects]
        return [as_jet(inputs[number]) for number in self.rest.order]
