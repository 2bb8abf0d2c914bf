"""The `prediction` block: where a study scores its methods' predictions."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jmsim.spec.fields import Block, Invalid, Number, Positive, Whole


class Prediction(Block):
    landmark: Annotated[Number, Field(ge=0)]
    horizon: Positive
    N: Annotated[Whole, Field(ge=20, le=100_000)] = 1000  # new subjects for each replicate

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.horizon <= self.landmark:
            raise Invalid(f"is a time since zero, so must be after the landmark, {self.landmark:g}", "horizon")
        return self
