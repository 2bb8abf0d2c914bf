"""The `design` block: subjects, visits, covariates and censoring."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.spec.clusters import Clusters, Pairs
from jmsim.spec.design.censoring import Censoring, EmpiricalCensoring
from jmsim.spec.design.covariates import Covariate, NormalCovariate, SwitchCovariate
from jmsim.spec.design.entry import Entry
from jmsim.spec.design.pool import OrItsFile, Pool
from jmsim.spec.design.trial import Accrual, Analysis, check_calendar
from jmsim.spec.design.visits import Schedule, VisitPlan
from jmsim.spec.fields import Block, Flag, Invalid, Whole, one_or_many

MAX_MEASUREMENTS = 20_000_000


class Design(VisitPlan):
    N: Annotated[Whole, Field(ge=2, le=MAX_MEASUREMENTS)]
    truncation: Flag = True
    sampler: Literal["exact", "plugin"] = "exact"
    markers: dict[str, VisitPlan] = Field(default_factory=dict)
    covariates: dict[str, Covariate] = Field(default_factory=dict)
    censoring: Annotated[tuple[Censoring, ...], BeforeValidator(one_or_many)] = ()
    entry: Entry | None = None
    pool: Annotated[Pool, OrItsFile()] | None = None
    accrual: Accrual | None = None
    analysis: Analysis | None = None
    clusters: Clusters | None = None
    twins: Pairs | None = None
    _columns: tuple[str | None, str | None] = PrivateAttr((None, None))  # of cluster and zygosity

    @model_validator(mode="before")
    @classmethod
    def _implied_size(cls, value: Any) -> Any:
        for key, kind in ("clusters", Clusters), ("twins", Pairs):
            if not isinstance(value, dict) or value.get(key) is None:
                continue
            if key == "clusters" and value.get("twins") is not None:
                raise Invalid("the pairs of `twins` are the clusters; keep one", key)
            try:
                implied = kind.read(value[key]).subjects
            except InputError as error:
                raise Invalid.of(error, key) from None
            if implied and implied > MAX_MEASUREMENTS:
                raise Invalid(f"makes {implied:,} subjects; the limit is {MAX_MEASUREMENTS:,}", key)
            if implied and value.get("N") not in (None, implied):
                raise Invalid(f"`{key}` makes {implied:,} subjects; remove N, or change `{key}`", "N")
            return value | {"N": implied} if implied else value
        return value

    @model_validator(mode="after")
    def _with_pooled_censoring(self) -> Self:
        """Move the pool's censoring times into the mechanism, so that where they were written changes no cell's id."""
        pooled, mechanisms = self.pool and self.pool.censoring, list(self.censoring)
        for number, mechanism in enumerate(mechanisms):
            if not isinstance(mechanism, EmpiricalCensoring) or mechanism.times:
                continue
            if not pooled:
                problem = "is missing, and there is no pool with `censoring` to supply it; add it, or use another type"
                raise Invalid(problem, "censoring", number, "times")
            mechanisms[number] = mechanism.model_copy(update={"times": pooled.times, "chances": pooled.chances})
        if not self.pool or not pooled:
            return self
        subjects = self.pool.model_copy(update={"censoring": None}) if self.pool.size else None
        return self.model_copy(update={"censoring": tuple(mechanisms), "pool": subjects})

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_clusters()
        pooled = self.pool.covariates if self.pool else {}
        if repeated := [name for name in self.covariates if name in pooled]:
            raise Invalid("is also in the pool; keep one", "covariates", repeated[0])
        if self.entry and self.pool and self.pool.entry:
            raise Invalid("is also in the pool; keep one", "entry")
        self._check_means([name for name in pooled if name not in (*self.levels, *self.varying)])
        self._check_censoring()
        self._check_analysis()
        return self

    def _check_clusters(self) -> None:
        shared: list[tuple[str | int, ...]] = [("covariates", n) for n, c in self.covariates.items() if c.per]
        shared += [("censoring", i) for i, kind in enumerate(self.censoring) if getattr(kind, "per", None)]
        shared += [("entry",)] if getattr(self.entry, "per", None) else []
        if shared and not self.clustered:
            raise Invalid("there are no clusters; add design.clusters or design.twins", *shared[0], "per")
        if self.clustered and self.pool:
            raise Invalid("is not available together with clusters; remove it", "pool")
        if self.clusters and self.clusters.number > self.N:
            raise Invalid(f"must be at most N, {self.N:,}", "clusters", "count")
        for name, covariate in self.covariates.items():
            if not (isinstance(covariate, NormalCovariate) and covariate.per):
                continue
            for used in sorted(covariate.mean.names):
                if used in self.covariates and not self.covariates[used].per:
                    problem = f"{used} varies within a cluster, and this covariate does not"
                    raise Invalid(f"{problem}; give both `per: cluster`, or neither", "covariates", name, "mean")

    def _check_analysis(self) -> None:
        check_calendar(self.accrual, self.analysis, self.N)
        if self.analysis and self.delayed:
            raise Invalid("is not available with delayed `entry`; to stagger a trial use `accrual`", "analysis")
        for number, mechanism in enumerate(self.censoring):
            if self.analysis and self.analysis.events and getattr(mechanism, "fraction", None) is not None:
                problem = "`analysis.events` already sets the censored share; give a rate or a time"
                raise Invalid(problem, "censoring", number, "fraction")

    def _check_means(self, earlier: list[str]) -> None:
        for name, covariate in self.covariates.items():
            if isinstance(covariate, NormalCovariate):
                self._check_mean(name, covariate.mean, earlier)
            if name not in self.varying:
                earlier.append(name)

    def _check_mean(self, name: str, mean: Expression, earlier: list[str]) -> None:
        if unknown := min(mean.names.difference(earlier), default=None):
            problem = f"'{unknown}' is not an earlier covariate that never changes"
            raise Invalid(f"{problem}; {suggest(unknown, earlier)}", "covariates", name, "mean")
        try:
            mean.numerical(self.levels)
        except InputError as error:
            raise Invalid(error.message, "covariates", name, "mean") from None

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
    def holds_subject_data(self) -> bool:
        """Whether generated data repeat a pilot subject's own values."""
        return bool(self.pool) or any(isinstance(mechanism, EmpiricalCensoring) for mechanism in self.censoring)

    @property
    def clustered(self) -> bool:
        return bool(self.clusters or self.twins)

    @property
    def cluster(self) -> str | None:
        """The name of the clusters' column."""
        return self._columns[0]

    @property
    def zygosity(self) -> str | None:
        return self._columns[1]

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The clusters' column with its levels, if there is one."""
        groups = self.clusters or self.twins
        return {self.cluster: tuple(map(str, range(1, groups.number + 1)))} if groups and self.cluster else {}

    def with_columns(self, cluster: str, zygosity: str | None) -> Self:
        """The design, with the model's names for the columns of cluster and zygosity."""

        def resolved(part: Block) -> Block:
            return part.model_copy(update={"per": cluster}) if getattr(part, "per", None) else part

        covariates = {name: resolved(covariate) for name, covariate in self.covariates.items()}
        censoring = tuple(map(resolved, self.censoring))
        design = self.model_copy(
            update={"covariates": covariates, "censoring": censoring, "entry": self.entry and resolved(self.entry)}
        )
        design._columns = cluster, zygosity
        return design

    @property
    def delayed(self) -> bool:
        """Whether subjects enter after time zero."""
        return bool(self.entry or (self.pool and self.pool.entry))

    @property
    def varying(self) -> tuple[str, ...]:
        """The covariates that change over time."""
        drawn = (name for name, kind in self.covariates.items() if isinstance(kind, SwitchCovariate) or kind.changes)
        return (*(self.pool.varying if self.pool else ()), *drawn)

    @property
    def known(self) -> dict[str, tuple[str, ...] | None]:
        """The names that a formula may use, each with its levels if it is a factor."""
        groups: list[Iterable[str]] = [self.pool.covariates, *self.pool.columns.values()] if self.pool else []
        groups += [self.covariates, [self.zygosity] if self.zygosity else []]
        return {name: self.levels.get(name) for group in groups for name in group} | self.labels

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The covariates that are factors, each with its reference level first."""
        declared = {name: getattr(covariate, "levels", None) for name, covariate in self.covariates.items()}
        return (self.pool.levels if self.pool else {}) | {name: v for name, v in declared.items() if v}

    def pooled_visits(self, marker: str) -> tuple[tuple[float, ...], ...] | None:
        """The pool's visits, unless the design plans others."""
        planned = self.markers.get(marker, self).visits or self.visits
        return self.pool.visits.get(marker) if self.pool and not planned else None

    def visit_count(self, marker: str) -> int:
        """The most visits that a subject can have."""
        pooled = self.pooled_visits(marker)
        return max(map(len, pooled)) if pooled else self.schedule(marker).most

    def schedule(self, marker: str) -> Schedule:
        """A marker's planned visits. The schedule has no times where the visits are the pool's."""
        plan = self.markers.get(marker, self)
        sources = (plan, plan.visits, self, self.visits)

        def setting(key: str) -> Any:
            return next((v for source in sources if (v := getattr(source, key, None)) is not None), None)

        visits, count = setting("visits"), setting("n_i")
        missed, pooled = setting("missed") or 0.0, self.pooled_visits(marker)
        given = [key for key in ("jitter", "n_i") if getattr(plan, key) or getattr(visits, key, None)]
        if given and (pooled or (visits and visits.rate)):
            place = (given[0],) if plan is self else ("markers", marker, given[0])
            raise Invalid("does not apply to random visits, or to the pool's; remove it", *place)
        if pooled:
            return Schedule((), missed=missed)
        if self.pool and marker in self.pool.columns:
            raise Invalid("belong to the pool's visits; remove them, or `visits`", "pool", "columns", marker)
        if visits and visits.rate:
            return Schedule((visits.start,), missed=missed, rate=visits.rate, until=visits.end)
        if visits is None:
            raise Invalid("is missing; add a range, as in {from: 0, to: 1}, or a list of times", "visits")
        if visits.times and plan.n_i not in (None, len(visits.times)):
            raise Invalid("`visits` is a list of times; give this marker its own", "markers", marker, "n_i")
        if not visits.times and count is None:
            raise Invalid("is missing; add the number of visits in the range", "n_i")
        times = visits.times or _spaced(visits.start, visits.end, count)
        return Schedule(tuple(sorted(times)), setting("jitter") or 0.0, missed)


def _spaced(start: float, end: float, count: int) -> list[float]:
    # The last is `end` exactly, so that a visit on the day that follow-up stops is not lost to rounding.
    inner = [start + (end - start) * i / (count - 1) for i in range(count - 1)]
    return [*inner, end] if inner else [start]
