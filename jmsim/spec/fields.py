"""The base class and field types of every block of a file, and their errors in plain words."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from jmsim.errors import InputError, Key, meant, suggest
from jmsim.formula.calls import rising
from jmsim.formula.expression import Expression
from jmsim.formula.formula import Formula
from jmsim.spec.unavailable import unavailable, unknown
from jmsim.spec.yaml.document import as_number


class NotWholeError(InputError):
    """A setting that takes only whole numbers was given something else."""


class Invalid(ValueError):
    """Raised inside a validator, so that pydantic adds the path down to `key`."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key: Key = key
        self.kind: type[InputError] = InputError  # of the error that the user will get

    @classmethod
    def of(cls, error: InputError, *key: str | int) -> Self:
        """An error from reading a block within this one, placed below `key`."""
        invalid = cls(error.message, *key, *error.key)
        invalid.kind = type(error)
        return invalid


class Block(BaseModel):
    """A mapping with fixed keys, in which an empty value stands for the default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            raise _explain(first, cls.may_quote(tuple(first["loc"]), first["input"])) from None

    @classmethod
    def may_quote(cls, key: Key, value: Any) -> bool:
        """Whether an error may repeat the value at this key, as it may not a pilot subject's."""
        return True

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value is None else value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value:
            if key not in known:
                raise Invalid(unknown_key(key, known, cls), key)
        return {key: entry for key, entry in value.items() if entry is not None}


def unknown_key(key: str, known: Iterable[str], block: type[Block]) -> str:
    if problem := unavailable(key, (kind.__name__ for kind in block.__mro__)):
        similar = meant(key, known)  # Such as `form` for `from`.
        return f"{problem}; remove this key" + (f", or write '{similar}' if that was intended" if similar else "")
    return f"unknown key; {'put a space after the colon' if ':' in key else suggest(key, known)}"


def check_removal(key: str, present: Collection[str]) -> None:
    """Refuse to remove an absent key that looks like a misspelling of a present one. Any other is harmless."""
    if key not in present and get_close_matches(key, present, cutoff=0.8) and key not in _keys(Block):
        raise InputError(f"is not there to be removed; {suggest(key, present)}", (key,))


def _keys(block: type[Block]) -> Iterator[str]:
    yield from (field.alias or name for name, field in block.model_fields.items())
    for kind in block.__subclasses__():
        yield from _keys(kind)


def show(value: Any) -> str:
    """A value as it would be typed, cut to fit in a message."""
    text = f"'{value}'" if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else text[:57] + "..."


_EXPECTED = {
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "string_type": "text",
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "keys with values",
    "model_type": "keys with values",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "{ge:g} or more",
    "less_than": "less than {lt:g}",
    "less_than_equal": "at most {le:,.0f}",
    "literal_error": "{expected}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length:,}",
}


def _explain(error: ErrorDetails, quote: bool) -> InputError:
    context, key = error.get("ctx", {}), tuple(error["loc"])
    if isinstance(cause := context.get("error"), Invalid):
        return cause.kind(str(cause), key + cause.key)
    if error["type"] == "missing":
        return InputError("is missing; add it", key)
    if expected := _EXPECTED.get(error["type"]):
        kind = NotWholeError if error["type"] == "int_type" else InputError
        return kind(f"must be {expected.format(**context)}" + f", not {show(error['input'])}" * quote, key)
    return InputError(error["msg"], key)


def tagged(*kinds: type[Block]) -> BeforeValidator:
    """Choose among blocks by their `type`."""
    by_type = {kind.model_fields["type"].default: kind for kind in kinds}

    def choose(value: Any) -> Block:
        if isinstance(value, kinds):
            return value
        if not isinstance(value, dict) or "type" not in value:
            raise Invalid(f"needs a type, as in {{type: ...}}; use one of {', '.join(by_type)}")
        if (name := str(value["type"])) not in by_type:
            raise Invalid(unknown("type", name[:60], by_type), "type")
        return by_type[name].model_validate(value)

    return BeforeValidator(choose)


def check_range(low: float, high: float) -> None:
    """Refuse a block's `max` unless it is above its `min`."""
    if not 0 < high - low < float("inf"):
        raise Invalid(f"must be more than min, {low:g}", "max")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def one_or_many(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if not rising(values):
        raise Invalid("must be in rising order")
    return values


def _whole(value: Any) -> Any:
    value = as_number(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(value: Any) -> str:
    if isinstance(value, bool):
        raise Invalid("YAML reads yes, no, on, off, true and false as logical values; quote it, as in 'no'")
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise Invalid(f"must be text, not {show(value)}")
    return str(value).strip()


def _parsed(parse: Callable[[str], Any]) -> PlainValidator:
    cached = lru_cache(maxsize=256)(parse)  # Every cell and method repeats the same few formulas.

    def validate(value: Any) -> Any:
        if isinstance(value, Expression | Formula):
            return value
        if isinstance(value, list | Mapping):
            raise Invalid(f"must be a formula, such as a + b, not {show(value)}")
        try:
            return cached(_text(value))
        except InputError as error:
            raise Invalid(error.message) from None

    return PlainValidator(validate)


_source = PlainSerializer(lambda expression: expression.source)

Rising = AfterValidator(_rising)
Number = Annotated[float, Field(strict=True), BeforeValidator(as_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Flag = Annotated[bool, Field(strict=True)]
Text = Annotated[str, BeforeValidator(_text)]
FormulaField = Annotated[Formula, _parsed(Formula.parse), PlainSerializer(lambda formula: formula.text)]
ExpressionField = Annotated[Expression, _parsed(Expression.parse), _source]
DataExpression = Annotated[Expression, _parsed(lambda text: Expression.parse(text, data=True)), _source]
