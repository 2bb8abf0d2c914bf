"""All the diagnostics of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmsim.diagnostics.bands import Check
from jmsim.diagnostics.events import EventResiduals
from jmsim.diagnostics.markers import MarkerResiduals
from jmsim.diagnostics.proportional import PROPORTIONAL, Proportionality
from jmsim.diagnostics.survival import SurvivalComparison
from jmsim.numerics.arrays import Array, Index


@dataclass(frozen=True)
class EffectEstimates:
    """One random effect's posterior means, by subject or by cluster, with its fitted distribution."""

    means: Array
    sd: float
    centre: float = 0.0  # its mean
    from_normal: Callable[[Array], Array] | None = None  # standard normal quantiles to its own, unless it is normal

    @property
    def degenerate(self) -> bool:
        """Whether its variance is zero."""
        return bool(np.std(self.means) <= 1e-4 * self.sd)

    @property
    def standardised(self) -> Array:
        return (self.means - self.centre) / self.sd

    def quantiles(self, normal: Array) -> Array:
        return self.from_normal(normal) if self.from_normal else self.sd * normal


@dataclass(frozen=True)
class Findings:
    level: float
    markers: dict[str, MarkerResiduals] = field(default_factory=dict)
    events: dict[str, EventResiduals] = field(default_factory=dict)
    effects: dict[str, EffectEstimates] = field(default_factory=dict)
    survival: list[SurvivalComparison] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    proportionality: list[Proportionality] = field(default_factory=list)  # Each counts as one check.
    notes: list[str] = field(default_factory=list)  # what was left out, and why
    clustered: bool = False  # whether the effects are those of clusters
    subjects: Index | None = None  # those of the data that the fit used, if not all
    approximate: bool = False  # whether the method's estimates may be biased under a correct model
    # How the residuals are defined, if not at posterior means of random effects, and for the checks at draws of them.
    marker_definition: str | None = None
    event_definition: str | None = None

    @property
    def count(self) -> int:
        return len(self.checks) + len(self.proportionality)

    @property
    def flagged(self) -> list[tuple[str, str]]:
        """The part of the model and the kind of each check that is flagged."""
        banded: list[tuple[str, str]] = [(check.of, check.kind) for check in self.checks if check.flagged]
        return banded + [(tested.event, PROPORTIONAL) for tested in self.proportionality if tested.flagged]

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def with_effects(self, effects: dict[str, EffectEstimates]) -> Self:
        """Any whose variance is zero is left out, and named."""
        kept = {name: effect for name, effect in effects.items() if not effect.degenerate}
        notes = (f"The variance of {name} is zero, so it is left out." for name in effects if name not in kept)
        return replace(self, effects=kept).noting(*notes)

    def with_tests(self, tests: Sequence[Proportionality]) -> Self:
        """The checks with bands must have left these their share of the chance of a flag."""
        judged = [test.judged((1 - self.level) / (len(self.checks) + len(tests))) for test in tests]
        return replace(self, proportionality=judged)
