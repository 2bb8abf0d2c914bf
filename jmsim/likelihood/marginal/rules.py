"""The rules over a model's random effects, from the coarsest to the finest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.model.events.baselines.unspecified import Unspecified
from jmsim.model.joint import JointModel
from jmsim.numerics.quadrature.normal_rules import Rule, graded_rule, normal_rule

# Nodes a dimension in successive rules, by the number of random effects.
NODES = {
    0: (1,),
    1: (5, 8, 13, 21, 34, 55, 89, 144),
    2: (3, 5, 8, 13, 21, 34, 55, 89, 144),
    3: (3, 4, 6, 9, 14, 21, 32),
    4: (1, 2, 3, 4, 6, 8, 12),
    5: (1, 2, 3, 4, 5, 7),
    6: (1, 2, 3, 4, 5),
    7: (1, 2, 3, 4),
    8: (1, 2, 3),
    9: (1, 2, 3),
    10: (1, 2, 3),
}
# A skewed posterior's derivatives need more nodes than its integral shows: the fewest that will do.
_SKEWED = {1: 13, 2: 8, 3: 4, 4: 4}
_GRADED = (7, 13, 21, 34, 55, 89, 144)  # on the first axis
_MOST = {2: 144, 3: 55, 4: 34, 5: 34, 6: 21, 7: 21}  # of those, that can be afforded
_BEFORE_GRADED = {2: (3, 5), 3: (3,)}  # even rules; with more effects, the sparse one


@dataclass(frozen=True)
class EffectsRule:
    """A rule, of one of three kinds.

    Most are even. Where a few effects are `hard`, those get more nodes. Where the markers are Gaussian, only the
    hazards keep a posterior from being normal, and mostly along one direction: a `graded` rule puts its nodes there.
    """

    effects: int
    nodes: int  # a dimension, or if graded on the first
    hard: int = 0
    graded: bool = False

    @classmethod
    def even(cls, model: JointModel, nodes: int) -> Self:
        return cls(len(model.effects), nodes, len(model.hard))

    @property
    def rule(self) -> Rule:
        return (
            graded_rule(self.effects, self.nodes) if self.graded else normal_rule(self.effects, self.nodes, self.hard)
        )

    @property
    def size(self) -> int:
        return len(self.rule[1])


def ladder(model: JointModel, graded: bool = True) -> tuple[EffectsRule, ...]:
    """Three rungs at least, and then only those of a size that can be afforded."""
    effects, rungs = len(model.effects), [EffectsRule.even(model, nodes) for nodes in NODES[len(model.effects)]]
    if graded and effects > 1 and _bent_by_hazards(model):
        first = [rung for rung in rungs if rung.nodes in _BEFORE_GRADED.get(effects, (2,))]
        return (
            *first,
            *(EffectsRule(effects, nodes, graded=True) for nodes in _GRADED if nodes <= _MOST.get(effects, 13)),
        )
    return (*rungs[:3], *(rung for rung in rungs[3:] if not model.hard or rung.size < 20_000))


def fewest_nodes(model: JointModel) -> int:
    """In a rule whose derivatives can be trusted if its integral can."""
    if model.skewed:
        return 2 if model.hard else _SKEWED.get(len(model.effects), 3)
    # Without the drift, many events a subject leave a frailty's information as a difference of large terms.
    held = any(event.frailty and isinstance(event.baseline, Unspecified) for event in model.events)
    return _GRADED[0] if held and (len(model.effects) == 1 or _bent_by_hazards(model)) else 2


def _bent_by_hazards(model: JointModel) -> bool:
    return bool(model.events) and all(marker.closed for marker in model.markers) and not model.selections


def allowance(model: JointModel, subjects: int) -> float:
    """The error to accept in a subject's log-likelihood, as strict as is cheap.

    Such errors move an estimate by about their sum over sqrt(N) standard errors, which must stay below 2%.
    """
    effects = len(model.effects)
    return (0.015 if effects > 4 else 0.0004 if effects <= 4 and not model.skewed else 0.003) / np.sqrt(subjects)
