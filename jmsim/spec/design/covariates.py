"""`design.covariates`: how each is drawn, and drawn afresh at the times that it `changes`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jmsim.data.limits import MAX_LEVELS
from jmsim.formula.expression import Expression
from jmsim.spec.clusters import Per
from jmsim.spec.fields import (
    Block,
    ExpressionField,
    Invalid,
    NonNegative,
    Number,
    Positive,
    Rising,
    Text,
    check_range,
    tagged,
)

MAX_CHANGES = 100


def _distinct(levels: tuple[str, ...]) -> tuple[str, ...]:
    if not 2 <= len(set(levels)) == len(levels) <= MAX_LEVELS:
        raise Invalid(f"must list from 2 to {MAX_LEVELS} different levels")
    return levels


Levels = Annotated[tuple[Text, ...], AfterValidator(_distinct)]


class Drawn(Block):
    changes: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=MAX_CHANGES), Rising] | None = None
    per: Per = None


class BernoulliCovariate(Drawn):
    type: Literal["bernoulli"] = "bernoulli"
    p: Annotated[Number, Field(gt=0, lt=1)] = 0.5


class BalancedCovariate(Drawn):
    type: Literal["balanced"] = "balanced"
    levels: Levels | None = None  # None: the numbers 0 and 1


class CategoricalCovariate(Drawn):
    type: Literal["categorical"] = "categorical"
    levels: Levels
    p: tuple[Positive, ...] | None = None  # None: all equally likely

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.p is not None and (len(self.p) != len(self.levels) or abs(sum(self.p) - 1) > 1e-8):
            raise Invalid(f"must be {len(self.levels)} probabilities, one a level, that sum to 1", "p")
        return self


class NormalCovariate(Drawn):
    type: Literal["normal"] = "normal"
    mean: ExpressionField = Expression.parse("0")
    sd: NonNegative = 1.0


class UniformCovariate(Drawn):
    type: Literal["uniform"] = "uniform"
    min: Number = 0.0
    max: Number = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_range(self.min, self.max)
        return self


class SwitchCovariate(Block):
    """A covariate that is zero until an exponential time, and one from then on."""

    type: Literal["switch"] = "switch"
    rate: Positive
    per: Per = None


Covariate = Annotated[
    BernoulliCovariate
    | BalancedCovariate
    | CategoricalCovariate
    | NormalCovariate
    | UniformCovariate
    | SwitchCovariate,
    tagged(
        BernoulliCovariate, BalancedCovariate, CategoricalCovariate, NormalCovariate, UniformCovariate, SwitchCovariate
    ),
]
