"""The `model` block: markers, events, and which random effects are correlated."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jmsim.errors import suggest
from jmsim.spec.expression import Expression
from jmsim.spec.fields import (
    Block,
    DataExpression,
    ExpressionField,
    Flag,
    FormulaField,
    Invalid,
    Number,
    Text,
    one_or_many,
)
from jmsim.spec.formula import Formula

RESERVED = ("rho", "covariance", "t")


class Marker(Block):
    family: Text = "gaussian"
    fixed: FormulaField | None = None
    curve: ExpressionField | None = None
    parameters: dict[str, Number] = Field(default_factory=dict)  # a curve's names and starting values
    random: FormulaField = Formula()
    offset: ExpressionField | None = None
    trials: ExpressionField | None = None
    response: DataExpression | None = None

    @model_validator(mode="before")
    @classmethod
    def _all_parameters_random(cls, value: Any) -> Any:
        """The default for a curve."""
        if not isinstance(value, dict) or value.get("random") is not None:
            return value
        if isinstance(names := value.get("parameters"), dict) and names:
            return value | {"random": " + ".join(Expression.named(name).source for name in names)}
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.fixed is None) == (self.curve is None):
            raise Invalid("needs either `fixed`, a formula such as 1 + t, or `curve`, but not both")
        for key, formula in ("fixed", self.fixed), ("random", self.random):
            if formula and formula.associations:
                raise Invalid(f"{formula.associations[0].text} belongs in an event's terms", key)
        if self.curve:
            self._check_curve(self.curve)
        elif self.parameters:
            raise Invalid("only a `curve` has parameters; remove them", "parameters")
        return self

    def _check_curve(self, curve: Expression) -> None:
        if not self.parameters:
            raise Invalid("is missing; give the curve's parameters and starts, as in {a: 1}", "parameters")
        for name in self.parameters:
            if name == "t" or name not in curve.names:
                remedy = suggest(name, sorted(curve.names - {"t", *self.parameters}))
                raise Invalid(f"is not a parameter of the curve; {remedy}", "parameters", name)
        chosen = [term.text for term in self.random.terms] or ["1"] * self.random.intercept
        for name in chosen:
            if name not in self.parameters:
                raise Invalid(f"'{name}' is not in `parameters`; {suggest(name, self.parameters)}", "random")

    @property
    def covariates(self) -> frozenset[str]:
        """The subject's covariates that the trajectory uses."""
        trajectory = self.curve or self.fixed or Formula()
        return (trajectory.names | self.random.names) - {"t", *self.parameters}

    @property
    def visit_columns(self) -> frozenset[str]:
        """The columns of the offset and trials, which may change from visit to visit."""
        return frozenset(name for part in (self.offset, self.trials) if part for name in part.names) - {"t"}


class Event(Block):
    form: Text = "ph"
    baseline: Text = "weibull"
    terms: FormulaField = Formula()
    time: Text = "time"
    status: Text = "status"
    code: Annotated[Flag | Text | None, BeforeValidator(lambda code: _scalar(code))] = None


def _scalar(code: Any) -> Any:
    if isinstance(code, list | dict) or code == "":
        raise Invalid("must be the one value of the status column that marks the event")
    return code


class Model(Block):
    markers: dict[str, Marker] = Field(default_factory=dict)
    events: dict[str, Event] = Field(default_factory=dict)
    correlated: tuple[Annotated[tuple[Text, ...], BeforeValidator(one_or_many)], ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.markers and not self.events:
            raise Invalid("needs `markers`, `events` or both")
        for key, names in ("markers", list(self.markers)), ("events", list(self.events)):
            if len(names) > 1:
                raise Invalid(f"a model takes only one {key[:-1]} and has '{names[0]}'", key, names[1])
            if names and (names[0] in RESERVED or not names[0].strip() or "`" in names[0]):
                raise Invalid("this name is reserved; choose another", key, names[0])
        for name, event in self.events.items():
            if name in self.markers:
                raise Invalid("a marker has this name; choose another", "events", name)
            self._check_terms(event.terms, "events", name, "terms")
        return self

    def _check_terms(self, terms: Formula, *key: str) -> None:
        for association in terms.associations:
            if association.marker not in self.markers:
                remedy = suggest(association.marker, self.markers)
                raise Invalid(f"{association.text} names no marker; {remedy}", *key)
        for name in terms.names & self.markers.keys():
            raise Invalid(f"'{name}' is a marker; did you mean 'value({name})'?", *key)

    @property
    def covariates(self) -> frozenset[str]:
        """The names in formulas that hold one value a subject."""
        names = [marker.covariates for marker in self.markers.values()]
        return frozenset().union(*names, *(event.terms.names for event in self.events.values())) - {"t"}

    def canonical(self) -> dict[str, Any]:
        """Plain data that is equal for equal models, whatever their tables' columns are called."""
        columns = {"markers": {"__all__": {"response"}}, "events": {"__all__": {"time", "status", "code"}}}
        data = self.model_dump(mode="json", exclude=columns, exclude_none=True)
        for marker in data["markers"].values():
            marker["parameters"] = [list(pair) for pair in marker["parameters"].items()]  # Order matters.
        return data


def override(base: Any, changes: Any) -> Any:
    """The data of a model block with `changes` laid over it; an empty value removes a key."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    # A trajectory of another kind inherits nothing from the old one.
    if ("curve" in changes and "fixed" in base) or ("fixed" in changes and "curve" in base):
        base = {k: v for k, v in base.items() if k not in ("fixed", "curve", "parameters", "random")}
    elif "curve" in changes and "parameters" in changes:
        base = {k: v for k, v in base.items() if k != "parameters"}
    merged = base | {key: override(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if changes.get(key, ...) is not None}
