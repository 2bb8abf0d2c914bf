"""An event of the `model` block: its baseline, terms and columns."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from jmsim.formula.calls import MAX_COLUMNS, rising
from jmsim.formula.formula import Formula, spelling
from jmsim.spec.clusters import Twins
from jmsim.spec.fields import (
    Block,
    Flag,
    FormulaField,
    Invalid,
    NonNegative,
    Number,
    Rising,
    Text,
    is_number,
    one_or_many,
    show,
)
from jmsim.spec.model.spellings import Name


def _knots(value: Any) -> Any:
    if is_number(value) and value in range(MAX_COLUMNS + 1):
        return int(value)
    listed = isinstance(value, list | tuple) and len(value) <= MAX_COLUMNS and all(map(is_number, value))
    if listed and rising([0, *value]):
        return tuple(map(float, value))
    kinds = f"a count of up to {MAX_COLUMNS}, or as many rising times above zero, as in [1, 2.5]"
    raise Invalid(f"must be {kinds}, not {show(value)}")


class Event(Block):
    form: Name = "ph"
    baseline: Name = "weibull"
    terms: FormulaField = Formula()
    time: Text = "time"
    status: Text = "status"
    code: Annotated[Flag | Text | tuple[Flag | Text, ...] | None, BeforeValidator(lambda code: _codes(code))] = None
    knots: Annotated[int | tuple[float, ...], BeforeValidator(_knots)] | None = None  # interior ones
    bounds: Annotated[tuple[NonNegative, NonNegative], Rising] | None = None
    strata: Text | None = None
    recurrent: Flag = False
    random: FormulaField | None = None  # a frailty, or the effects that a cluster shares
    cluster: Text | None = None
    twins: Twins | None = None
    # Under delayed entry, who must survive to entry to be seen. By default whole pairs of twins, and otherwise members.
    entry_selects: Literal["members", "clusters"] | None = None
    origin: NonNegative = 0.0  # the hazard is zero before it
    # By term, the value at which the baseline holds, if not zero.
    reference: Annotated[dict[str, Number], AfterValidator(lambda values: _spelt(values))] | None = None

    @model_validator(mode="before")
    @classmethod
    def _random_intercept(cls, value: Any) -> Any:
        """By default, a cluster shares a random intercept."""
        if not isinstance(value, dict) or value.get("cluster") is None:
            return value
        return value | {"random": "1"} if value.get("random") is None is value.get("twins") else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_cluster()
        if self.baseline == "harmonic" and (self.terms.terms or self.strata):
            problem = "the harmonic process has no covariates; remove them, or choose another baseline"
            raise Invalid(problem, "terms" if self.terms.terms else "strata")
        low, high = self.bounds or (0, float("inf"))
        if isinstance(self.knots, tuple) and not rising([low, *self.knots, high]):
            raise Invalid(f"must lie inside the bounds, {low:g} and {high:g}", "knots")
        if self.random and self.random.associations:
            raise Invalid(f"{self.random.associations[0].text} belongs in the event's terms", "random")
        if self.random and not (self.random.intercept or self.random.terms):
            raise Invalid("has no terms; write 1 for a frailty, or remove the key", "random")
        return self

    def _check_cluster(self) -> None:
        if self.twins and not self.cluster:
            raise Invalid("is missing; name the column that says which pair a twin is in", "cluster")
        if self.twins and self.random:
            raise Invalid("`twins` already gives the random effects; remove one of them", "random")
        if self.entry_selects and not self.cluster:
            raise Invalid("is for an event with a `cluster`; remove it", "entry_selects")
        if not self.cluster:
            return
        if self.recurrent and self.twins:
            raise Invalid(
                "is not available for a recurrent event; use `random: 1` for an effect that a pair shares", "twins"
            )
        if self.recurrent and self.entry_selects == "clusters":
            raise Invalid("a recurrence keeps nobody from entering; remove it", "entry_selects")
        if self.form == "aft":
            raise Invalid("`cluster` needs proportional hazards; remove `form: aft`", "form")
        others = [self.strata, *self.terms.names, *(self.random.names if self.random else ())]
        if self.cluster in (*others, *((self.twins.zygosity, self.twins.by) if self.twins else ())):
            problem = f"{self.cluster} names the clusters, so it cannot also be a covariate or the strata"
            raise Invalid(f"{problem}; remove one of them", "cluster")

    @property
    def codes(self) -> tuple[str | bool, ...]:
        """The values of the status column that mark the event; none if `code` is not given."""
        return () if self.code is None else tuple(one_or_many(self.code))

    @property
    def absorbed(self) -> frozenset[str]:
        """The variables whose effects its baseline takes up: the strata's, and time if it is unspecified.

        Under `aft` the strata differ only in their scale, so take up nothing.
        """
        strata = [self.strata] if self.strata and self.form == "ph" else []
        return frozenset(strata + ["t"] * (self.baseline == "unspecified"))

    @property
    def groupings(self) -> dict[tuple[str, ...], str]:
        """The columns that sort subjects into groups, by their keys."""
        named: dict[tuple[str, ...], str | None] = {("strata",): self.strata, ("cluster",): self.cluster}
        if self.twins:
            named |= {("twins", "zygosity"): self.twins.zygosity, ("twins", "by"): self.twins.by}
        return {key: name for key, name in named.items() if name}


def _spelt(values: dict[str, float]) -> dict[str, float]:
    return {spelling(name): value for name, value in values.items()}


def _codes(code: Any) -> Any:
    listed = one_or_many(code)
    if not listed or not all(isinstance(one, str | int | float) and str(one).strip() for one in listed):
        raise Invalid("must be the value of the status column that marks the event, or a list such as [1, 2]")
    return code
