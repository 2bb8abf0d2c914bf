"""The quadrature rules over a model's random effects and over time, each from the coarsest to the finest."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.covariates import Attachment, Covariates
from jmsim.model.joint import JointModel
from jmsim.numerics.quadrature.normal_rules import Rule, graded_rule, normal_rule
from jmsim.numerics.quadrature.sampled import sampled_rule

POINTS = (6, 10, 18, 32, 56, 100, 180)  # of successive rules in time, in each piece of follow-up

# Nodes a dimension in successive rules, by the number of random effects.
NODES = {
    0: (1,),
    1: (5, 8, 13, 21, 34, 55, 89, 144),
    2: (3, 5, 8, 13, 21, 34, 55, 89, 144),
    3: (3, 4, 6, 9, 14, 21, 32),
    4: (1, 2, 3, 4, 6, 8, 12),
    5: (1, 2, 3, 4, 5, 7),
    6: (1, 2, 3, 4, 5),
}
MAX_EFFECTS = 60
PLACE = Attachment("place in the data set")  # which gives each subject points of their own in a sampled rule
_SAMPLED = (64, 128, 256, 512, 1024, 2048, 4096, 8192)  # points in all, in successive sampled rules
_FEWEST_SAMPLED = 120_000  # over a data set's subjects, each of whom gets from 256 to 1,024 at least
_SAMPLED_IF_SKEWED = 5  # effects, from which that is more accurate than any product rule that can be afforded
_SAMPLED_ERROR = 0.01
# A skewed posterior's derivatives need more nodes than its integral shows: the fewest that will do.
_SKEWED = {1: 13, 2: 8, 3: 4, 4: 4}
_GRADED = (7, 13, 21, 34, 55, 89, 144)  # on the first axis
_MOST = {2: 144, 3: 55, 4: 34, 5: 34, 6: 21}  # of those, that can be afforded
_BEFORE_GRADED = {2: (3, 5), 3: (3,)}  # product rules; with more effects, the sparse one


@dataclass(frozen=True)
class EffectsRule:
    """A rule over the random effects, of one of several kinds.

    Most are Gauss-Hermite's, with equal nodes on every axis. Where only a few effects are `skewed`, those get more.
    Where the markers are Gaussian, only the hazards keep a posterior from being normal, and mostly along one direction:
    a `graded` rule puts its nodes there. With many effects, a `sampled` rule has a number of points that does not
    depend on theirs.
    """

    effects: int
    nodes: int  # a dimension; if graded, on the first; if sampled, in all
    skewed: int = 0
    graded: bool = False
    sampled: bool = False
    laplace: bool = False  # whether it is Laplace's approximation, which a user may ask for

    @classmethod
    def of(cls, model: JointModel, nodes: int) -> Self:
        return cls(model.dimensions, nodes, len(skewed_effects(model)))

    @property
    def standard(self) -> Rule:
        """Its nodes and weights for a standard normal vector."""
        if self.graded:
            return graded_rule(self.effects, self.nodes)
        return normal_rule(self.effects, self.nodes, self.skewed)

    def for_subjects(self, covariates: Covariates) -> Rule:
        """The same, with nodes (dimension, node, subject) if each subject has their own."""
        if not self.sampled:
            return self.standard
        places = covariates.attached.get(PLACE, np.zeros(1))
        return sampled_rule(self.effects, self.nodes, places)

    @property
    def size(self) -> int:
        if self.laplace:
            return 2 * self.effects + 1
        return self.nodes if self.sampled else len(self.standard[1])


def rule_sequence(model: JointModel, graded: bool = True) -> tuple[EffectsRule, ...]:
    """Three rules at least, and then only those of a size that can be afforded."""
    effects = model.dimensions
    if is_sampled(model):
        return tuple(replace(EffectsRule.of(model, count), sampled=True) for count in _SAMPLED if count > 4 * effects)
    rules = [EffectsRule.of(model, nodes) for nodes in NODES[effects]]
    if graded and effects > 1 and _normal_but_for_hazards(model):
        first = [rule for rule in rules if rule.nodes in _BEFORE_GRADED.get(effects, (2,))]
        return (*first, *(EffectsRule(effects, n, graded=True) for n in _GRADED if n <= _MOST[effects]))
    return (*rules[:3], *(rule for rule in rules[3:] if not rule.skewed or rule.size < 20_000))


def is_sampled(model: JointModel) -> bool:
    return model.dimensions not in NODES or (model.dimensions >= _SAMPLED_IF_SKEWED and has_skewed_posterior(model))


def has_skewed_posterior(model: JointModel) -> bool:
    """Whether a subject's posterior may be far from normal."""
    bell_shaped = all(m.family.bell_shaped and m.trajectory.linear and not m.modelled for m in model.markers)
    return not (bell_shaped or model.survival_only)


def skewed_effects(model: JointModel) -> list[int]:
    """The effects that need the most nodes, where there are enough others to save them on."""
    owners = {marker.name for marker in model.markers if not marker.family.bell_shaped}
    effects = [j for j, effect in enumerate(model.effects) if effect.owner in owners]
    return effects if max(2, len(effects)) < model.dimensions and not model.survival_only else []


def fewest_nodes(model: JointModel, subjects: int) -> int:
    """In a rule whose derivatives can be trusted if its integral can."""
    if is_sampled(model):
        return int(np.clip(_FEWEST_SAMPLED / subjects, 256, 1024))
    if has_skewed_posterior(model):
        return 2 if skewed_effects(model) else _SKEWED.get(model.dimensions, 3)
    # Where the nodes do not move with the parameters, many events a subject leave a frailty's information as a
    # difference of large terms.
    still = any(event.frailty and event.baseline.unspecified for event in model.events)
    return _GRADED[0] if still and (model.dimensions == 1 or _normal_but_for_hazards(model)) else 2


def tolerable_error(model: JointModel, subjects: int) -> float:
    """The quadrature error to accept in a subject's log-likelihood, as strict as is cheap.

    Such errors move an estimate by about their sum over sqrt(N) standard errors, which must stay below 2%. Under a
    sampled rule they are independent, so that is about the size of one.
    """
    if is_sampled(model):
        return _SAMPLED_ERROR
    total = 0.015 if model.dimensions > 4 else 0.003 if has_skewed_posterior(model) else 0.0004
    return total / np.sqrt(subjects)


def _normal_but_for_hazards(model: JointModel) -> bool:
    return bool(model.events) and all(marker.linear_gaussian for marker in model.markers) and not model.selections
