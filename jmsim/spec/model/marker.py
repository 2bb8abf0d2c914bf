"""A marker of the `model` block: its family and trajectory."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jmsim.errors import InputError, suggest
from jmsim.formula.expression import Expression
from jmsim.formula.formula import Formula
from jmsim.spec.fields import (
    Block,
    DataExpression,
    ExpressionField,
    FormulaField,
    Invalid,
    Number,
    Positive,
    one_or_many,
)
from jmsim.spec.model.spellings import Name

REVIVAL_NAMES = ("s", "T", "after")  # time left to live, time of death, and whether t > 0
COVARIANCE_PARTS = ("serial", "patient", "noise")
TRAJECTORIES = ("fixed", "curve", "revival")
_Parts = Annotated[
    tuple[Literal["serial", "patient", "noise"], ...],
    Field(min_length=1),
    BeforeValidator(one_or_many),
    AfterValidator(lambda parts: tuple(part for part in COVARIANCE_PARTS if part in parts)),
]


class Marker(Block):
    family: Name = "gaussian"
    fixed: FormulaField | None = None
    curve: ExpressionField | None = None
    parameters: dict[str, Number] = Field(default_factory=dict)  # a curve's names and starting values
    random: FormulaField = Formula()
    offset: ExpressionField | None = None
    trials: ExpressionField | None = None
    response: Annotated[DataExpression, BeforeValidator(lambda text: _column_or_expression(text))] | None = None
    limit: ExpressionField | None = None  # of detection
    missing: FormulaField | None = None  # the probit of missing a visit
    revival: FormulaField | None = None  # the mean, given the time of death
    range: Positive | None = None  # of its serial part; None: estimated
    parts: _Parts = ("serial", "patient", "noise")

    @model_validator(mode="before")
    @classmethod
    def _all_parameters_random(cls, value: Any) -> Any:
        """By default, every parameter of a curve has a random effect."""
        if not isinstance(value, dict) or value.get("random") is not None:
            return value
        if isinstance(names := value.get("parameters"), dict) and names:
            return value | {"random": " + ".join(Expression.named(name).source for name in names)}
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, key) is not None for key in TRAJECTORIES) != 1:
            raise Invalid("needs either `fixed`, a formula such as 1 + t, or `curve` or `revival`, but only one")
        self._check_revival()
        for key, formula in ("fixed", self.fixed), ("random", self.random), ("revival", self.revival):
            if formula and formula.associations:
                raise Invalid(f"{formula.associations[0].text} belongs in an event's terms", key)
        if self.limit and self.family != "gaussian":
            raise Invalid(f"only a gaussian marker has a detection limit, not a {self.family} one", "limit")
        if self.curve:
            self._check_curve(self.curve)
        elif self.parameters:
            raise Invalid("only a `curve` has parameters; remove them", "parameters")
        return self

    def _check_revival(self) -> None:
        given = {key for key in self.model_fields_set if getattr(self, key) != Marker.model_fields[key].default}
        if not self.revival:
            if misplaced := given & {"range", "parts"}:
                raise Invalid("belongs to a marker with a `revival` mean; remove it", min(misplaced))
            return
        if self.family != "gaussian":
            raise Invalid(f"a revival marker is gaussian, not {self.family}", "family")
        if "random" in given:
            raise Invalid("a revival marker varies by its `parts`: serial, patient and noise", "random")
        if unsupported := given & {"offset", "trials", "limit", "missing"}:
            raise Invalid("is not available for a revival marker; remove it", min(unsupported))
        if self.range and "serial" not in self.parts:
            raise Invalid("is that of the serial part, which `parts` leaves out; remove it", "range")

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
        trajectory = self.curve or self.fixed or self.revival or Formula()
        return (trajectory.names | self.random.names) - {"t", *self.local_names}

    @property
    def local_names(self) -> tuple[str, ...]:
        """The names in its formulas that are neither `t` nor covariates."""
        return REVIVAL_NAMES if self.revival else tuple(self.parameters)


def _column_or_expression(text: Any) -> Any:
    """Text that is no expression, as `Bili (mg/dL)` is not, is a column's name unless it is plainly unfinished."""
    if not isinstance(text, str) or text.count("(") != text.count(")") or not text.strip() or {*"`'\""} & {*text}:
        return text
    try:
        return Expression.parse(text, data=True)
    except InputError:
        return Expression.named(text.strip())
