"""The `data` block: how to read a user's table."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.spec.fields import Block, DataExpression, Invalid, Text, one_or_many
from jmsim.spec.model.model import Model


def _comparison(expression: Expression) -> Expression:
    if not expression.compares or not expression.names:
        raise Invalid('must compare a column with a number or text, as in day <= 60 or PARAMCD == "OS"')
    return expression


Conditions = Annotated[tuple[Annotated[DataExpression, AfterValidator(_comparison)], ...], BeforeValidator(one_or_many)]


class Filters(Block):
    """For each of two tables, the conditions that its rows must meet."""

    measurements: Conditions = ()
    subjects: Conditions = ()


def _filters(value: Any) -> Any:
    """Choose the form here, so that an error is about that form alone."""
    if isinstance(value, dict | Filters):
        return Filters.model_validate(value)
    return TypeAdapter(Conditions).validate_python(value)


class Data(Block):
    id: Text = "id"
    t: Text = "t"
    entry: Text | None = None
    varying: Annotated[tuple[Text, ...], BeforeValidator(one_or_many)] = ()
    keep: Annotated[Conditions | Filters, BeforeValidator(_filters)] = ()
    factors: dict[str, Annotated[tuple[Text, ...], BeforeValidator(one_or_many)]] = Field(default_factory=dict)
    table: dict[str, Literal["subjects", "measurements"]] = Field(default_factory=dict)
    after_event: Literal["error", "keep", "drop"] | None = None
    incomplete: Literal["error", "drop"] = "error"

    @property
    def filters(self) -> dict[str | None, tuple[Expression, ...]]:
        """`keep` by the table that it is for, or under None for whichever table has its columns."""
        return dict(self.keep) if isinstance(self.keep, Filters) else {None: self.keep}

    @property
    def conditions(self) -> tuple[Expression, ...]:
        """All the conditions of `keep`, whichever table they are for."""
        return tuple(condition for conditions in self.filters.values() for condition in conditions)


def column_or_expression(text: str) -> Expression:
    """Read a time as arithmetic, such as `day / 60`, or else as a column's name as it stands."""
    try:
        expression = Expression.parse(text, data=True)
    except InputError:
        return Expression.named(text)
    return expression if expression.names else Expression.named(text)


def check_varying(model: Model, varying: tuple[str, ...]) -> None:
    for name, event in model.events.items():
        if event.strata in varying:
            problem = f"{event.strata} changes over time, and a subject stays in one stratum; make it a term"
            raise InputError(problem, ("model", "events", name, "strata"))
        for key, column in event.groupings.items():
            if column in varying:
                problem = f"{column} changes over time; it must be fixed for a subject"
                raise InputError(problem, ("model", "events", name, *key))
