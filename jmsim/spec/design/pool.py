"""`design.pool`: a pilot study's subjects, from whom each replicate's are drawn with replacement."""

from typing import Annotated, Any, Self

from pydantic import Field, GetJsonSchemaHandler, PlainValidator, model_validator
from pydantic.json_schema import JsonSchemaValue, SkipJsonSchema

from jmsim.errors import Key, suggest
from jmsim.formula.calls import rising
from jmsim.spec.design.censoring import EmpiricalCensoring
from jmsim.spec.design.covariates import Levels
from jmsim.spec.fields import Block, Invalid, NonNegative, Number, is_number

Value = float | str
Steps = tuple[tuple[float, Value], ...]  # each a time, and the value from then on


def _value(value: Any) -> Value:
    if is_number(value):
        return float(value)
    if not isinstance(value, str):
        raise Invalid("must be a number or a level (in quotes, if it is yes or no)")
    return value


def _value_or_steps(value: Any) -> Value | Steps:
    if not isinstance(value, list | tuple):
        return _value(value)
    paired = all(isinstance(step, list | tuple) and len(step) == 2 and is_number(step[0]) for step in value)
    if not (value and paired and rising([time for time, _ in value])):
        raise Invalid("must be [time, value] pairs in order of time, as in [[0, 1], [2.5, 0]]")
    return tuple((float(time), _value(level)) for time, level in value)


PerVisit = tuple[tuple[Number, ...], ...]


def file_of(pool: Any) -> str | None:
    """The path of a pool that is given only as a file; None for any other."""
    name = pool["file"] if isinstance(pool, dict) and pool.keys() == {"file"} else pool
    return name if isinstance(name, str) else None


class OrItsFile:
    """Tells the JSON Schema that a path may stand for the pool."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [handler(schema), {"type": "string"}]}


class Pool(Block):
    """Each list has an entry for each subject. `censoring` is for empirical censoring that lists no times."""

    covariates: dict[str, tuple[Annotated[Any, PlainValidator(_value_or_steps)], ...]] = Field(default_factory=dict)
    levels: dict[str, Levels] = Field(default_factory=dict)
    entry: tuple[NonNegative, ...] | None = None
    visits: dict[str, PerVisit] = Field(default_factory=dict)
    columns: dict[str, dict[str, PerVisit]] = Field(default_factory=dict)  # by marker, then name
    censoring: EmpiricalCensoring | None = None
    # Where it was read from, which changes no data.
    file: SkipJsonSchema[str | None] = Field(default=None, exclude=True)

    @classmethod
    def may_quote(cls, key: Key, value: Any) -> bool:
        return False

    @model_validator(mode="before")
    @classmethod
    def _was_read(cls, value: Any) -> Any:
        if (name := file_of(value)) is not None:
            remedy = "give its path from the scenario's folder, or ask the scenario's author for it"
            raise Invalid(f"there is no file {name!r}; {remedy}")
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.censoring and not self.censoring.times:
            raise Invalid("is missing; add it", "censoring", "times")
        if not self.size and (self._lengths or not self.censoring):
            raise Invalid("has no subjects; list their covariates, entry or visits")
        if uneven := [key for key, length in self._lengths.items() if length != self.size]:
            raise Invalid(f"must have {self.size} entries like the first list, one for each subject", *uneven[0])
        if unknown := [name for name in self.levels if name not in self.covariates]:
            raise Invalid(f"is not in the pool; {suggest(unknown[0], self.covariates)}", "levels", unknown[0])
        for name in self.covariates:
            self.steps(name)
        for name, visits in self.visits.items():
            if not any(visits) or any(list(times) != sorted(times) for times in visits):
                raise Invalid("must list each subject's visit times in order", "visits", name)
        for marker, columns in self.columns.items():
            for name, values in columns.items():
                if list(map(len, values)) != list(map(len, self.visits.get(marker, ()))):
                    raise Invalid(f"must have a value for each of visits.{marker}", "columns", marker, name)
        return self

    @property
    def _lengths(self) -> dict[tuple[str, ...], int]:
        lengths: dict[tuple[str, ...], int] = {("covariates", n): len(v) for n, v in self.covariates.items()}
        lengths |= {("visits", name): len(visits) for name, visits in self.visits.items()}
        return lengths if self.entry is None else lengths | {("entry",): len(self.entry)}

    @property
    def size(self) -> int:
        return next(iter(self._lengths.values()), 0)

    @property
    def varying(self) -> tuple[str, ...]:
        return tuple(n for n, values in self.covariates.items() if any(isinstance(v, tuple) for v in values))

    def steps(self, name: str) -> list[tuple[int, float, float]]:
        """Rows of subject, time and value, where a factor's value is its position among the levels."""
        levels, rows = self.levels.get(name), []
        for subject, entry in enumerate(self.covariates[name]):
            for time, value in entry if isinstance(entry, tuple) else [(0.0, entry)]:
                text = value if isinstance(value, str) else repr(value).removesuffix(".0")
                if (text not in levels) if levels else isinstance(value, str):
                    problem = f"is not a level; list it under the pool's levels.{name}"
                    raise Invalid(problem, "covariates", name, subject)
                rows.append((subject, time, float(levels.index(text) if levels else value)))
        return rows
