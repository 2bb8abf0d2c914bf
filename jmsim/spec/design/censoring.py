"""`design.censoring`: the ways in which follow-up ends without an event."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from jmsim.spec.clusters import Per
from jmsim.spec.fields import Block, Invalid, NonNegative, Number, Positive, Share, check_range, tagged


class ExponentialCensoring(Block):
    type: Literal["exponential"] = "exponential"
    rate: NonNegative | None = None
    fraction: Share | None = None
    terms: dict[str, Number] = Field(default_factory=dict)
    per: Per = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.rate is None) == (self.fraction is None):
            raise Invalid("needs either `rate` or `fraction`, but not both")
        return self


class UniformCensoring(Block):
    type: Literal["uniform"] = "uniform"
    min: NonNegative = 0.0
    max: Positive | None = None
    fraction: Share | None = None
    terms: dict[str, Number] = Field(default_factory=dict)
    per: Per = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.max is None) == (self.fraction is None):
            raise Invalid("needs either `max` or `fraction`, but not both")
        if self.max is not None:
            check_range(self.min, self.max)
        return self


class AdministrativeCensoring(Block):
    type: Literal["administrative"] = "administrative"
    at: Positive


class QuantileCensoring(Block):
    type: Literal["quantile"] = "quantile"
    fraction: Share


class EmpiricalCensoring(Block):
    type: Literal["empirical"] = "empirical"
    times: Annotated[tuple[Positive, ...], Field(min_length=1)] | None = None  # None: the pool's censoring
    chances: tuple[NonNegative, ...] | None = None  # None: all equally likely
    per: Per = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.chances is None:
            return self
        if self.times is None:
            raise Invalid("is missing; add the times that `chances` are of", "times")
        # Chances that were written to a few digits do not sum to exactly one.
        if len(self.chances) != len(self.times) or abs(sum(self.chances) - 1) > 1e-3:
            raise Invalid(f"must be {len(self.times)} probabilities, one a time, that sum to 1", "chances")
        return self


Censoring = Annotated[
    ExponentialCensoring | UniformCensoring | AdministrativeCensoring | QuantileCensoring | EmpiricalCensoring,
    tagged(ExponentialCensoring, UniformCensoring, AdministrativeCensoring, QuantileCensoring, EmpiricalCensoring),
]
