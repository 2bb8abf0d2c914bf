"""Subjects who come in clusters or as twins: an event's `twins`, and `design.clusters` and `design.twins`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from jmsim.spec.fields import Block, Invalid, Text, Whole, is_number, show


def _unique(value: Any) -> Any:
    if value != "free" and not (is_number(value) and value >= 0):
        raise Invalid(f"must be a variance of zero or more at which to fix it, or 'free', not {show(value)}")
    return value if value == "free" else float(value)


class Twins(Block):
    zygosity: Text = "zygosity"
    unique: Annotated[float | Literal["free"], BeforeValidator(_unique)] = 0.0
    by: Text | None = None  # the covariate by which the components differ


def _per(value: Any) -> Any:
    if value not in ("subject", "cluster"):
        raise Invalid(f"must be 'subject' or 'cluster', not {show(value)}")
    return None if value == "subject" else value


# None for a draw for each subject. Once a scenario is read, "cluster" gives way to the clusters' column.
Per = Annotated[str | None, BeforeValidator(_per)]

_SINGLE = "a single cluster says nothing of how clusters differ; use two or more"


def _sizes(value: Any) -> Any:
    if value == "random":
        return value
    if not isinstance(value, list | tuple) or not all(is_number(n) and n >= 1 and n % 1 == 0 for n in value):
        raise Invalid(f"must be 'random', or list whole numbers of one or more, not {show(value)}")
    return tuple(map(int, value))


class Clusters(Block):
    count: Annotated[Whole, Field(ge=1)] | None = None
    size: Annotated[Whole, Field(ge=1)] | None = None
    sizes: Annotated[Literal["random"] | tuple[int, ...], BeforeValidator(_sizes)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = isinstance(self.sizes, tuple)
        if self.size and self.sizes is not None:
            raise Invalid("takes either `size` or `sizes`, but not both")
        if self.count is None and not listed:
            raise Invalid("is missing; add the number of clusters, or list their `sizes`", "count")
        if self.count not in (None, self.number):
            raise Invalid(f"`sizes` lists {self.number} clusters; remove it", "count")
        if self.number < 2:
            raise Invalid(_SINGLE, "sizes" if listed else "count")
        return self

    @property
    def number(self) -> int:
        return len(self.sizes) if isinstance(self.sizes, tuple) else self.count or 0

    @property
    def subjects(self) -> int | None:
        """The number of subjects, where the sizes imply it."""
        return sum(self.sizes) if isinstance(self.sizes, tuple) else self.size and self.size * self.number


class Pairs(Block):
    mz: Annotated[Whole, Field(ge=0)] = 0
    dz: Annotated[Whole, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.mz and self.dz):
            problem = "one zygosity alone cannot tell genes from common environment"
            raise Invalid(f"{problem}; give pairs of both, as in {{mz: 500, dz: 500}}")
        return self

    @property
    def number(self) -> int:
        return self.mz + self.dz

    @property
    def subjects(self) -> int:
        return 2 * self.number
