"""`design.entry`: when subjects come under observation."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from jmsim.spec.clusters import Per
from jmsim.spec.fields import Block, NonNegative, Positive, check_range, tagged


class UniformEntry(Block):
    type: Literal["uniform"] = "uniform"
    min: NonNegative = 0.0
    max: Positive
    per: Per = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_range(self.min, self.max)
        return self


class ExponentialEntry(Block):
    type: Literal["exponential"] = "exponential"
    rate: Positive
    per: Per = None


class FixedEntry(Block):
    type: Literal["fixed"] = "fixed"
    at: Positive


Entry = Annotated[UniformEntry | ExponentialEntry | FixedEntry, tagged(UniformEntry, ExponentialEntry, FixedEntry)]
