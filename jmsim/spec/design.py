"""The `design` block: subjects, visits, covariates and censoring."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jmsim.errors import suggest
from jmsim.spec.expression import Expression
from jmsim.spec.fields import (
    Block,
    ExpressionField,
    Flag,
    Invalid,
    NonNegative,
    Number,
    Positive,
    Share,
    Text,
    Whole,
    one_or_many,
    tagged,
)

MAX_VISITS = 10_000
MAX_MEASUREMENTS = 20_000_000
MAX_LEVELS = 200


def _distinct(levels: tuple[str, ...]) -> tuple[str, ...]:
    if not 2 <= len(set(levels)) == len(levels) <= MAX_LEVELS:
        raise Invalid(f"must list from 2 to {MAX_LEVELS} different levels")
    return levels


Levels = Annotated[tuple[Text, ...], AfterValidator(_distinct)]


class Bernoulli(Block):
    type: Literal["bernoulli"] = "bernoulli"
    p: Annotated[Number, Field(gt=0, lt=1)] = 0.5


class Balanced(Block):
    type: Literal["balanced"] = "balanced"
    levels: Levels | None = None  # None: the numbers 0 and 1


class Categorical(Block):
    type: Literal["categorical"] = "categorical"
    levels: Levels
    p: tuple[Positive, ...] | None = None  # None: all equally likely

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.p is not None and (len(self.p) != len(self.levels) or abs(sum(self.p) - 1) > 1e-8):
            raise Invalid(f"must be {len(self.levels)} probabilities, one a level, that sum to 1", "p")
        return self


class Normal(Block):
    type: Literal["normal"] = "normal"
    mean: ExpressionField = Expression.parse("0")
    sd: NonNegative = 1.0


class Uniform(Block):
    type: Literal["uniform"] = "uniform"
    min: Number = 0.0
    max: Number = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < self.max - self.min < math.inf:
            raise Invalid(f"must be more than min, {self.min:g}", "max")
        return self


class ExponentialCensoring(Block):
    type: Literal["exponential"] = "exponential"
    rate: NonNegative | None = None
    fraction: Share | None = None
    terms: dict[str, Number] = Field(default_factory=dict)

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.max is None) == (self.fraction is None):
            raise Invalid("needs either `max` or `fraction`, but not both")
        if self.max is not None and self.max <= self.min:
            raise Invalid(f"must be more than min, {self.min:g}", "max")
        return self


class AdministrativeCensoring(Block):
    type: Literal["administrative"] = "administrative"
    at: Positive


class QuantileCensoring(Block):
    type: Literal["quantile"] = "quantile"
    fraction: Share


Covariate = Annotated[
    Bernoulli | Balanced | Categorical | Normal | Uniform,
    tagged(Bernoulli, Balanced, Categorical, Normal, Uniform),
]
Censoring = Annotated[
    ExponentialCensoring | UniformCensoring | AdministrativeCensoring | QuantileCensoring,
    tagged(ExponentialCensoring, UniformCensoring, AdministrativeCensoring, QuantileCensoring),
]


@dataclass(frozen=True)
class Schedule:
    """One marker's planned visits. The first is never moved or missed."""

    times: tuple[float, ...]
    jitter: float = 0.0  # a visit moves uniformly within this distance
    missed: float = 0.0  # the chance that a visit is missed


class Visits(Block):
    start: NonNegative = Field(default=0.0, alias="from")
    end: NonNegative | None = Field(default=None, alias="to")
    times: Annotated[tuple[NonNegative, ...], Field(min_length=1, max_length=MAX_VISITS)] | None = None
    jitter: NonNegative | None = None
    missed: Share | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.times is None) == (self.end is None) or (self.times and self.start):
            raise Invalid("must be either a range, as in {from: 0, to: 1}, or a list of times")
        if self.end is not None and self.end < self.start:
            raise Invalid(f"must not come before `from`, {self.start:g}", "to")
        return self


def _listed_times(value: Any) -> Any:
    return {"times": value} if isinstance(value, list) else value


class VisitPlan(Block):
    """The keys that `design` holds for all markers, and `design.markers` for one."""

    n_i: Annotated[Whole, Field(ge=1, le=MAX_VISITS)] | None = None
    visits: Annotated[Visits | None, BeforeValidator(_listed_times)] = None
    jitter: NonNegative | None = None
    missed: Share | None = None

    @model_validator(mode="after")
    def _check_plan(self) -> Self:
        if self.visits and self.visits.times and self.n_i not in (None, len(self.visits.times)):
            raise Invalid(f"`visits` lists {len(self.visits.times)} times; remove n_i", "n_i")
        for key in "jitter", "missed":
            if getattr(self, key) is not None and getattr(self.visits, key, None) is not None:
                raise Invalid("is also given under `visits`; keep one", key)
        return self


class Design(VisitPlan):
    N: Annotated[Whole, Field(ge=2, le=MAX_MEASUREMENTS)]
    truncation: Flag = True
    sampler: Literal["exact", "plugin"] = "exact"
    markers: dict[str, VisitPlan] = Field(default_factory=dict)
    covariates: dict[str, Covariate] = Field(default_factory=dict)
    censoring: Annotated[tuple[Censoring, ...], BeforeValidator(one_or_many)] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        earlier: list[str] = []
        for name, covariate in self.covariates.items():
            used = covariate.mean.names if isinstance(covariate, Normal) else frozenset()
            for unknown in sorted(used.difference(earlier)):
                problem = f"'{unknown}' is not an earlier numeric covariate; {suggest(unknown, earlier)}"
                raise Invalid(problem, "covariates", name, "mean")
            if name not in self.levels:
                earlier.append(name)
        solved = [i for i, kind in enumerate(self.censoring) if getattr(kind, "fraction", None) is not None]
        if len(solved) > 1:
            problem = "is the overall censored share, so only one mechanism may give it"
            raise Invalid(problem, "censoring", solved[1], "fraction")
        return self

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The covariates that are factors, each with its reference level first."""
        found = {name: getattr(covariate, "levels", None) for name, covariate in self.covariates.items()}
        return {name: levels for name, levels in found.items() if levels}

    def schedule(self, marker: str) -> Schedule:
        own = self.markers.get(marker, self)
        sources = (own, own.visits, self, self.visits)

        def setting(key: str) -> Any:
            return next((v for source in sources if (v := getattr(source, key, None)) is not None), None)

        visits, count = setting("visits"), setting("n_i")
        if visits is None:
            raise Invalid("is missing; add a range, as in {from: 0, to: 1}, or a list of times", "visits")
        if visits.times and own.n_i not in (None, len(visits.times)):
            raise Invalid("`visits` is a list of times; give this marker its own", "markers", marker, "n_i")
        if not visits.times and count is None:
            raise Invalid("is missing; add the number of visits in the range", "n_i")
        times = visits.times or _spaced(visits.start, visits.end, count)
        return Schedule(tuple(sorted(times)), setting("jitter") or 0.0, setting("missed") or 0.0)


def _spaced(start: float, end: float, count: int) -> list[float]:
    # The last is `end` exactly, so that a visit on the day that follow-up stops is not lost to rounding.
    inner = [start + (end - start) * i / (count - 1) for i in range(count - 1)]
    return [*inner, end] if inner else [start]
