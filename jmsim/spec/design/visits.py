"""`design.visits` and its companions: when each marker is measured."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jmsim.spec.fields import Block, Invalid, NonNegative, Positive, Share, Whole

MAX_VISITS = 10_000


@dataclass(frozen=True)
class Schedule:
    """One marker's planned visits. The first is never moved or missed."""

    times: tuple[float, ...]
    jitter: float = 0.0  # a visit moves uniformly within this distance
    missed: float = 0.0  # the chance that a visit is missed
    rate: float | None = None  # of random visits after the one in `times`
    until: float | None = None  # when those stop

    @property
    def most(self) -> int:
        """A bound on the number of visits, which random ones pass with a chance under 1e-12."""
        if self.rate is None or self.until is None:
            return len(self.times)
        mean = self.rate * (self.until - self.times[0])
        return math.ceil(mean + 7.5 * math.sqrt(mean) + 12)


class VisitTimes(Block):
    start: NonNegative = Field(default=0.0, alias="from")
    end: NonNegative | None = Field(default=None, alias="to")
    times: Annotated[tuple[NonNegative, ...], Field(min_length=1, max_length=MAX_VISITS)] | None = None
    rate: Positive | None = None
    jitter: NonNegative | None = None
    missed: Share | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.times is None) == (self.end is None) or (self.times and self.start):
            raise Invalid("must be either a range, as in {from: 0, to: 1}, or a list of times")
        if self.rate and (self.end is None or self.rate * (self.end - self.start) > MAX_VISITS):
            raise Invalid(f"needs `to`, and may give at most {MAX_VISITS:,} visits on average", "rate")
        if self.end is not None and self.end < self.start:
            raise Invalid(f"must not come before `from`, {self.start:g}", "to")
        return self


def _listed_times(value: Any) -> Any:
    return {"times": value} if isinstance(value, list) else value


class VisitPlan(Block):
    """The keys that `design` holds for all markers, and `design.markers` for one."""

    n_i: Annotated[Whole, Field(ge=1, le=MAX_VISITS)] | None = None
    visits: Annotated[VisitTimes | None, BeforeValidator(_listed_times)] = None
    jitter: NonNegative | None = None
    missed: Share | None = None

    @model_validator(mode="after")
    def _check_plan(self) -> Self:
        if self.visits and self.visits.times and self.n_i not in (None, len(self.visits.times)):
            raise Invalid(f"`visits` lists {len(self.visits.times)} times; remove n_i", "n_i")
        if self.visits and self.visits.rate and self.n_i:
            raise Invalid("visits at a `rate` are random in number; remove n_i", "n_i")
        for key in "jitter", "missed":
            if getattr(self, key) is not None and getattr(self.visits, key, None) is not None:
                raise Invalid("is also given under `visits`; keep one", key)
        return self
