"""The `model` block: markers, events, and which random effects are correlated."""

from collections.abc import Mapping
from itertools import combinations, count
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jmsim.errors import suggest
from jmsim.spec.calls import MAX_COLUMNS, rising, spelling
from jmsim.spec.expression import Expression
from jmsim.spec.fields import (
    Block,
    DataExpression,
    ExpressionField,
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
from jmsim.spec.formula import Formula

RESERVED = ("rho", "covariance", "t")
MAX_PARTS = 20  # markers, and likewise events


class Marker(Block):
    family: Text = "gaussian"
    fixed: FormulaField | None = None
    curve: ExpressionField | None = None
    parameters: dict[str, Number] = Field(default_factory=dict)  # a curve's names and starting values
    random: FormulaField = Formula()
    offset: ExpressionField | None = None
    trials: ExpressionField | None = None
    response: DataExpression | None = None
    limit: ExpressionField | None = None  # of detection
    missing: FormulaField | None = None  # the probit of missing a visit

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
        if self.limit and self.family != "gaussian":
            raise Invalid(f"only a gaussian marker has a detection limit, not a {self.family} one", "limit")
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
        """The columns of the offset, trials and limit, which may change from visit to visit."""
        parts = self.offset, self.trials, self.limit
        return frozenset(name for part in parts if part for name in part.names) - {"t"}


def _knots(value: Any) -> Any:
    if is_number(value) and value in range(MAX_COLUMNS + 1):
        return int(value)
    listed = isinstance(value, list | tuple) and len(value) <= MAX_COLUMNS and all(map(is_number, value))
    if listed and rising([0, *value]):
        return tuple(map(float, value))
    kinds = f"a count of up to {MAX_COLUMNS}, or as many rising times above zero, as in [1, 2.5]"
    raise Invalid(f"must be {kinds}, not {show(value)}")


class Event(Block):
    form: Text = "ph"
    baseline: Text = "weibull"
    terms: FormulaField = Formula()
    time: Text = "time"
    status: Text = "status"
    code: Annotated[Flag | Text | None, BeforeValidator(lambda code: _scalar(code))] = None
    knots: Annotated[int | tuple[float, ...], BeforeValidator(_knots)] | None = None  # interior ones
    bounds: Annotated[tuple[NonNegative, NonNegative], Rising] | None = None
    strata: Text | None = None
    recurrent: Flag = False
    random: FormulaField | None = None  # a frailty

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.bounds or (0, float("inf"))
        if isinstance(self.knots, tuple) and not rising([low, *self.knots, high]):
            raise Invalid(f"must lie inside the bounds, {low:g} and {high:g}", "knots")
        if self.random and self.random.associations:
            raise Invalid(f"{self.random.associations[0].text} belongs in the event's terms", "random")
        if self.random and not (self.random.intercept or self.random.terms):
            raise Invalid("has no terms; write 1 for a frailty, or remove the key", "random")
        if self.strata in [term.text for term in self.terms.terms]:
            problem = f"the strata's baselines absorb any effect of {self.strata}"
            raise Invalid(f"{problem}; remove the term, or keep it only in interactions", "terms")
        return self


def _scalar(code: Any) -> Any:
    if isinstance(code, list | dict) or code == "":
        raise Invalid("must be the one value of the status column that marks the event")
    return code


class Model(Block):
    markers: dict[str, Marker] = Field(default_factory=dict)
    events: dict[str, Event] = Field(default_factory=dict)
    correlated: tuple[Annotated[tuple[Text, ...], BeforeValidator(one_or_many)], ...] | None = None
    # Knots, with their bounds, that would otherwise be placed from the data: by spline or event.
    knots: Annotated[
        dict[str, Annotated[tuple[Number, ...], Rising]],
        AfterValidator(lambda knots: {spelling(name): values for name, values in knots.items()}),
    ] = Field(default_factory=dict)

    @field_validator("events")
    @classmethod
    def _fill_columns(cls, events: dict[str, Event]) -> dict[str, Event]:
        """By default all events have the `time` that one gives, and a recurrent one's status is its name."""
        time = next((event.time for event in events.values() if "time" in event.model_fields_set), "time")
        filled = {}
        for name, event in events.items():
            defaults = {"time": time} | ({"status": name} if event.recurrent else {})
            filled[name] = event.model_copy(
                update={k: v for k, v in defaults.items() if k not in event.model_fields_set}
            )
        return filled

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.markers and not self.events:
            raise Invalid("needs `markers`, `events` or both")
        for key, names in ("markers", list(self.markers)), ("events", list(self.events)):
            if len(names) > MAX_PARTS:
                raise Invalid(f"has {len(names)}; the limit is {MAX_PARTS}", key)
            for name in (name for name in names if name in RESERVED or not name.strip() or "`" in name):
                raise Invalid("this name is reserved; choose another", key, name)
        for name, event in self.events.items():
            if name in self.markers:
                raise Invalid("a marker has this name; choose another", "events", name)
            if event.strata in ("t", *self.markers):
                raise Invalid("must be a covariate that is fixed for a subject", "events", name, "strata")
        for place, formula in self.formulas.items():
            self._check_formula(formula, *place)
        self._check_columns()
        return self

    def _check_formula(self, formula: Formula | Expression, *key: str) -> None:
        for association in formula.associations if isinstance(formula, Formula) else ():
            owners = [*self.markers]
            if association.kind == "effect" and association.marker in self.events:
                if not self.events[association.marker].random:
                    raise Invalid(f"{association.marker} has no frailty; give it `random: 1`", *key)
            elif association.marker not in owners:
                raise Invalid(
                    f"{association.text} names no marker; {suggest(association.marker, owners)}", *key
                )
        for name in sorted(self._variables(formula, key) & self.markers.keys()):
            if key[2] in ("terms", "missing"):
                raise Invalid(f"'{name}' is a marker; did you mean 'value({name})'?", *key)
            raise Invalid(f"'{name}' is a marker, not a covariate; markers are linked by `correlated`", *key)

    def _check_columns(self) -> None:
        for (first, one), (name, other) in combinations(self.events.items(), 2):
            if one.time != other.time:
                problem = f"follow-up ends at one time for this event and {first}; use '{one.time}' for both"
                raise Invalid(problem, "events", name, "time")
            if one.status == other.status and one.recurrent != other.recurrent:
                problem = f"is also that of {first}; a recurrent event needs a column of its own"
                raise Invalid(problem, "events", name, "status")
            if one.status == other.status and one.code == other.code and one.code is not None:
                raise Invalid(f"already marks {first}; give each event its own", "events", name, "code")

    def _variables(self, formula: Formula | Expression, key: tuple[str, ...]) -> frozenset[str]:
        """Its names, but for time, a curve's parameters, and the unseen value in a selection model."""
        if key[2] == "missing":
            return formula.names - {"t", key[1]}
        return formula.names - {"t", *(self.markers[key[1]].parameters if key[0] == "markers" else ())}

    @property
    def competing(self) -> dict[str, Event]:
        """The events that end follow-up."""
        return {name: event for name, event in self.events.items() if not event.recurrent}

    @property
    def implied_codes(self) -> dict[str, str]:
        """1, 2 and so on, for events that share a status column and do not say how it marks them."""
        codes: dict[str, str] = {}
        for name, event in self.events.items():
            sharing = [codes.get(n, e.code) for n, e in self.events.items() if e.status == event.status]
            if event.code is None and len(sharing) > 1:
                codes[name] = next(str(number) for number in count(1) if str(number) not in sharing)
        return codes

    def with_codes(self, codes: Mapping[str, str]) -> Self:
        """With these codes for the events that have none."""
        coded = {
            n: e.model_copy(update={"code": codes[n]})
            for n, e in self.events.items()
            if n in codes and e.code is None
        }
        return self.model_copy(update={"events": self.events | coded})

    @property
    def formulas(self) -> dict[tuple[str, ...], Formula | Expression]:
        """Every formula and curve, by its key."""
        keys = [
            ("markers", n, part) for n in self.markers for part in ("fixed", "curve", "random", "missing")
        ]
        keys += [("events", name, part) for name in self.events for part in ("terms", "random")]
        return {key: found for key in keys if (found := getattr(getattr(self, key[0])[key[1]], key[2]))}

    @property
    def uses(self) -> dict[str, tuple[str, ...]]:
        """Each covariate in alphabetical order, with the key of the first place that uses it."""
        pairs = [(name, key) for key, f in self.formulas.items() for name in self._variables(f, key)]
        pairs += [(e.strata, ("events", name, "strata")) for name, e in self.events.items() if e.strata]
        return dict(sorted(dict(reversed(pairs)).items()))

    @property
    def covariates(self) -> frozenset[str]:
        """The names in formulas and strata that belong to a subject, not to a visit."""
        return frozenset(self.uses)

    def canonical(self) -> dict[str, Any]:
        """Plain data that is equal for equal models, whatever their tables' columns are called."""
        columns = {"markers": {"__all__": {"response"}}, "events": {"__all__": {"time", "status", "code"}}}
        data = self.model_dump(mode="json", exclude=columns, exclude_none=True)
        for marker in data["markers"].values():
            marker["parameters"] = [list(pair) for pair in marker["parameters"].items()]  # Order matters.
        for event in (event for event in data["events"].values() if not event["recurrent"]):
            del event["recurrent"]
        return {key: value for key, value in data.items() if key != "knots" or value}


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
