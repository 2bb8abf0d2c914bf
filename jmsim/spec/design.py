"""The `design` block: subjects, visits, covariates and censoring."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from jmsim.errors import suggest
from jmsim.spec.covariates import Covariate, Normal, Switch
from jmsim.spec.fields import (
    Block,
    Flag,
    Invalid,
    NonNegative,
    Number,
    Positive,
    Share,
    Whole,
    one_or_many,
    tagged,
)
from jmsim.spec.pool import Pool
from jmsim.spec.visits import Schedule, VisitPlan

MAX_MEASUREMENTS = 20_000_000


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


class EmpiricalCensoring(Block):
    type: Literal["empirical"] = "empirical"
    times: Annotated[tuple[Positive, ...], Field(min_length=1)]
    chances: tuple[NonNegative, ...] | None = None  # None: all equally likely

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Chances that were written to a few digits do not sum to exactly one.
        if self.chances is not None and (
            len(self.chances) != len(self.times) or abs(sum(self.chances) - 1) > 1e-3
        ):
            raise Invalid(f"must be {len(self.times)} probabilities, one a time, that sum to 1", "chances")
        return self


class UniformEntry(Block):
    type: Literal["uniform"] = "uniform"
    min: NonNegative = 0.0
    max: Positive

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max <= self.min:
            raise Invalid(f"must be more than min, {self.min:g}", "max")
        return self


class ExponentialEntry(Block):
    type: Literal["exponential"] = "exponential"
    rate: Positive


class FixedEntry(Block):
    type: Literal["fixed"] = "fixed"
    at: Positive


Censoring = Annotated[
    ExponentialCensoring
    | UniformCensoring
    | AdministrativeCensoring
    | QuantileCensoring
    | EmpiricalCensoring,
    tagged(
        ExponentialCensoring, UniformCensoring, AdministrativeCensoring, QuantileCensoring, EmpiricalCensoring
    ),
]
Entry = Annotated[
    UniformEntry | ExponentialEntry | FixedEntry, tagged(UniformEntry, ExponentialEntry, FixedEntry)
]


class Design(VisitPlan):
    N: Annotated[Whole, Field(ge=2, le=MAX_MEASUREMENTS)]
    truncation: Flag = True
    sampler: Literal["exact", "plugin"] = "exact"
    markers: dict[str, VisitPlan] = Field(default_factory=dict)
    covariates: dict[str, Covariate] = Field(default_factory=dict)
    censoring: Annotated[tuple[Censoring, ...], BeforeValidator(one_or_many)] = ()
    entry: Entry | None = None
    pool: Pool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        pooled = self.pool.covariates if self.pool else {}
        for name in pooled.keys() & self.covariates.keys():
            raise Invalid("is also in the pool; keep one", "covariates", name)
        if self.entry and self.pool and self.pool.entry:
            raise Invalid("is also in the pool; keep one", "entry")
        self._check_means([name for name in pooled if name not in (*self.levels, *self.varying)])
        self._check_censoring()
        return self

    def _check_means(self, earlier: list[str]) -> None:
        for name, covariate in self.covariates.items():
            used = covariate.mean.names if isinstance(covariate, Normal) else frozenset()
            for unknown in sorted(used.difference(earlier)):
                problem = f"'{unknown}' is not an earlier numeric covariate that never changes"
                raise Invalid(f"{problem}; {suggest(unknown, earlier)}", "covariates", name, "mean")
            if name not in (*self.levels, *self.varying):
                earlier.append(name)

    def _check_censoring(self) -> None:
        for number, mechanism in enumerate(self.censoring):
            for term in getattr(mechanism, "terms", ()):
                if term.partition("[")[0] in self.varying:
                    problem = "changes over time; censoring may depend only on covariates that do not"
                    raise Invalid(problem, "censoring", number, "terms", term)
        solved = [i for i, kind in enumerate(self.censoring) if getattr(kind, "fraction", None) is not None]
        if len(solved) > 1:
            problem = "is the overall censored share, so only one mechanism may give it"
            raise Invalid(problem, "censoring", solved[1], "fraction")

    @property
    def delayed(self) -> bool:
        """Whether subjects enter after time zero."""
        return bool(self.entry or (self.pool and self.pool.entry))

    @property
    def varying(self) -> tuple[str, ...]:
        """The covariates that change over time."""
        drawn = (name for name, kind in self.covariates.items() if isinstance(kind, Switch) or kind.changes)
        return (*(self.pool.varying if self.pool else ()), *drawn)

    @property
    def known(self) -> dict[str, tuple[str, ...] | None]:
        """The names that a formula may use, each with its levels if it is a factor."""
        groups: list[Iterable[str]] = [self.pool.covariates, *self.pool.columns.values()] if self.pool else []
        return {name: self.levels.get(name) for group in (*groups, self.covariates) for name in group}

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The covariates that are factors, each with its reference level first."""
        found = {name: getattr(covariate, "levels", None) for name, covariate in self.covariates.items()}
        return (self.pool.levels if self.pool else {}) | {name: v for name, v in found.items() if v}

    def pooled_visits(self, marker: str) -> tuple[tuple[float, ...], ...] | None:
        """The pool's visits, unless the design plans others."""
        planned = self.markers.get(marker, self).visits or self.visits
        return self.pool.visits.get(marker) if self.pool and not planned else None

    def visit_count(self, marker: str) -> int:
        """The most visits that a subject can have."""
        pooled = self.pooled_visits(marker)
        return max(map(len, pooled)) if pooled else self.schedule(marker).most

    def schedule(self, marker: str) -> Schedule:
        """It has no times where the visits are the pool's."""
        own = self.markers.get(marker, self)
        sources = (own, own.visits, self, self.visits)

        def setting(key: str) -> Any:
            return next((v for source in sources if (v := getattr(source, key, None)) is not None), None)

        visits, count = setting("visits"), setting("n_i")
        missed, pooled = setting("missed") or 0.0, self.pooled_visits(marker)
        if pooled or (visits and visits.rate):
            for key in (key for key in ("jitter", "n_i") if getattr(own, key) or getattr(visits, key, None)):
                place = (key,) if own is self else ("markers", marker, key)
                raise Invalid("does not apply to random visits, or to the pool's; remove it", *place)
        if pooled:
            return Schedule((), missed=missed)
        if self.pool and marker in self.pool.columns:
            raise Invalid("belong to the pool's visits; remove them, or `visits`", "pool", "columns", marker)
        if visits and visits.rate:
            return Schedule((visits.start,), missed=missed, rate=visits.rate, until=visits.end)
        if visits is None:
            raise Invalid("is missing; add a range, as in {from: 0, to: 1}, or a list of times", "visits")
        if visits.times and own.n_i not in (None, len(visits.times)):
            raise Invalid("`visits` is a list of times; give this marker its own", "markers", marker, "n_i")
        if not visits.times and count is None:
            raise Invalid("is missing; add the number of visits in the range", "n_i")
        times = visits.times or _spaced(visits.start, visits.end, count)
        return Schedule(tuple(sorted(times)), setting("jitter") or 0.0, missed)


def _spaced(start: float, end: float, count: int) -> list[float]:
    # The last is `end` exactly, so that a visit on the day that follow-up stops is not lost to rounding.
    inner = [start + (end - start) * i / (count - 1) for i in range(count - 1)]
    return [*inner, end] if inner else [start]
