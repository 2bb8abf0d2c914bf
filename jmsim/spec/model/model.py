"""The `model` block: how its markers and events go together, and which random effects are correlated."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations, count, permutations
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jmsim.data.limits import MAX_LEVELS
from jmsim.errors import suggest, under
from jmsim.formula.calls import MAX_COLUMNS
from jmsim.formula.expression import Expression
from jmsim.formula.factors import AsFactor, Spline
from jmsim.formula.formula import Formula, spelling
from jmsim.formula.marker_lists import MAX_MARKERS
from jmsim.spec.clusters import Twins
from jmsim.spec.fields import Block, Invalid, Number, Rising, Text, check_removal, one_or_many
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import REVIVAL_NAMES, TRAJECTORIES, Marker

RESERVED = ("rho", "covariance", "t")
MAX_EVENTS = 20


class Model(Block):
    markers: dict[str, Marker] = Field(default_factory=dict)
    events: dict[str, Event] = Field(default_factory=dict)
    correlated: tuple[Annotated[tuple[Text, ...], BeforeValidator(one_or_many)], ...] | None = None
    # Knots, with their bounds, that would otherwise be placed from the data: by spline or event. Also the levels
    # of each `factor()`.
    knots: Annotated[
        dict[str, Annotated[tuple[Number, ...], Rising]],
        AfterValidator(lambda knots: {spelling(name): values for name, values in knots.items()}),
    ] = Field(default_factory=dict)

    @field_validator("events")
    @classmethod
    def _fill_columns(cls, events: dict[str, Event]) -> dict[str, Event]:
        """By default all events have the `time` that one gives, and a recurrent one's status is its name.

        Two outcomes of twins have columns of their own, named after them.
        """
        time = next((event.time for event in events.values() if "time" in event.model_fields_set), "time")
        filled = {}
        for name, event in events.items():
            defaults = {"time": time} | ({"status": name} if event.recurrent else {})
            if event.twins and len(events) > 1:
                defaults = {"time": f"{name}_time", "status": f"{name}_status"}
            filled[name] = event.model_copy(
                update={k: v for k, v in defaults.items() if k not in event.model_fields_set}
            )
        return filled

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.markers and not self.events:
            raise Invalid("needs `markers`, `events` or both")
        for key, names, most in ("markers", [*self.markers], MAX_MARKERS), ("events", [*self.events], MAX_EVENTS):
            if len(names) > most:
                raise Invalid(f"has {len(names)}; the limit is {most}", key)
            if reserved := [name for name in names if name in RESERVED or not name.strip() or "`" in name]:
                raise Invalid("this name is reserved; choose another", key, reserved[0])
        for name, event in self.events.items():
            if name in self.markers:
                raise Invalid("a marker has this name; choose another", "events", name)
            if places := [place for place, used in event.groupings.items() if used in ("t", *self.markers)]:
                raise Invalid("must be a covariate that is fixed for a subject", "events", name, *places[0])
        self._check_clusters()
        self._check_revival()
        for place, formula in self.formulas.items():
            self._check_formula(formula, *place)
        self._check_columns()
        self._check_knots()
        return self

    def _check_knots(self) -> None:
        for name, places in self.knots.items():
            if spline := self.splines.get(name):
                if len(places) != (count := spline.knot_count):
                    raise Invalid(f"must list {count} places: the knots and their two bounds", "knots", name)
            elif name in self.knot_names and name not in self.events:
                if not 2 <= len(places) <= MAX_LEVELS:
                    raise Invalid(f"must list from 2 to {MAX_LEVELS} levels", "knots", name)
            elif not 2 <= len(places) <= MAX_COLUMNS + 2:
                raise Invalid(f"must list two bounds and up to {MAX_COLUMNS} knots between", "knots", name)

    def _check_clusters(self) -> None:
        for name, event in self.events.items():
            if self.markers and (given := [key for key in ("cluster", "origin") if getattr(event, key)]):
                problem = f"`{given[0]}` together with markers is not available; remove one of them"
                raise Invalid(problem, "events", name, given[0])
        if len({event.entry_selects for event in self.events.values()} - {None}) > 1:
            raise Invalid(
                "differs between the outcomes; give it once", "events", list(self.events)[-1], "entry_selects"
            )
        shared = {(event.cluster, event.twins) for event in self.events.values()}
        if not self.cluster or len(self.events) == 1 or (len(self.events) == 2 and len(shared) == 1 and self.twins):
            return
        problem = "with `cluster` a model has one event, or two outcomes with the same `cluster` and `twins`"
        raise Invalid(problem, "events", list(self.events)[-1])

    def _check_revival(self) -> None:
        if not (name := self.revival):
            return
        if len(self.markers) > 1 or len(self.events) != 1:
            raise Invalid("a revival model has this one marker and one event, death", "markers", name, "revival")
        if name in REVIVAL_NAMES:
            raise Invalid("this name is reserved in a revival model; choose another", "markers", name)
        if self.correlated is not None:
            raise Invalid("a revival model has no random effects to correlate; remove it", "correlated")
        ((death, event),) = self.events.items()
        if given := [key for key in ("random", "recurrent") if getattr(event, key)]:
            raise Invalid("is not available in a revival model; remove it", "events", death, given[0])
        if terms := [*(a.text for a in event.terms.associations), *sorted(event.terms.names & {*REVIVAL_NAMES})]:
            problem = f"in a revival model the marker depends on {death}, not {death} on {terms[0]}; remove it"
            raise Invalid(problem, "events", death, "terms")

    def _check_formula(self, formula: Formula | Expression, *key: str) -> None:
        for association in formula.associations if isinstance(formula, Formula) else ():
            owners = [*self.markers]
            if association.kind == "effect" and association.marker in self.events:
                if not self.events[association.marker].random:
                    raise Invalid(f"{association.marker} has no frailty; give it `random: 1`", *key)
            elif association.marker not in owners:
                remedy = suggest(association.marker, owners)
                if joined := [name for name in owners if association.marker in map(str.strip, name.split(","))]:
                    remedy = f"to define several at once, write their key in brackets, as [{joined[0]}]"
                raise Invalid(f"{association.text} names no marker; {remedy}", *key)
        if name := min(self._variables(formula, key) & self.markers.keys(), default=None):
            if key[2] in ("terms", "missing"):
                raise Invalid(f"'{name}' is a marker; did you mean 'value({name})'?", *key)
            raise Invalid(f"'{name}' is a marker, not a covariate; markers are linked by `correlated`", *key)

    def _check_columns(self) -> None:
        for (first, one), (name, other) in combinations(self.events.items(), 2):
            if self.separate:
                if shared := [key for key in ("time", "status") if getattr(one, key) == getattr(other, key)]:
                    raise Invalid(f"is also that of {first}; each outcome needs its own", "events", name, shared[0])
            elif one.time != other.time:
                problem = f"follow-up ends at one time for this event and {first}; use '{one.time}' for both"
                raise Invalid(problem, "events", name, "time")
            if one.status == other.status and one.recurrent != other.recurrent and not (one.codes and other.codes):
                problem = f"is also that of {first}; give each its `code`, or the recurrent event a column of its own"
                raise Invalid(problem, "events", name, "status")
            if one.status == other.status and set(one.codes) & set(other.codes):
                raise Invalid(f"already marks {first}; give each event its own", "events", name, "code")

    def _variables(self, formula: Formula | Expression, key: tuple[str, ...]) -> frozenset[str]:
        """The formula's names, except time, a curve's parameters, and the unseen value in a selection model."""
        if key[2] == "missing":
            return formula.names - {"t", key[1]}
        return formula.names - {"t", *(self.markers[key[1]].local_names if key[0] == "markers" else ())}

    @property
    def cluster(self) -> str | None:
        """The column that names the clusters."""
        return next((event.cluster for event in self.events.values() if event.cluster), None)

    @property
    def twins(self) -> Twins | None:
        return next((event.twins for event in self.events.values() if event.twins), None)

    @property
    def entry_selects_clusters(self) -> bool:
        """Whether, under delayed entry, a cluster is seen only if all its members survive to entry."""
        stated = next((event.entry_selects for event in self.events.values() if event.entry_selects), None)
        return stated == "clusters" if stated else bool(self.twins)

    @property
    def separate(self) -> bool:
        """Whether each event has a follow-up of its own, as two outcomes of twins do."""
        return bool(self.twins) and len(self.events) > 1

    @property
    def revival(self) -> str | None:
        """The name of the marker that is aligned on the time left to live."""
        return next((name for name, marker in self.markers.items() if marker.revival), None)

    @property
    def kind(self) -> str:
        """Which package builds, generates and fits it."""
        return "revival" if self.revival else "clustered" if self.cluster else "joint"

    @property
    def competing(self) -> dict[str, Event]:
        """The events that end follow-up."""
        return {name: event for name, event in self.events.items() if not event.recurrent}

    @property
    def implied_codes(self) -> dict[str, str]:
        """1, 2 and so on, for events that share a status column and do not say how it marks them."""
        codes: dict[str, str] = {}
        for name, event in self.events.items():
            sharing = {n: e for n, e in self.events.items() if e.status == event.status}
            if event.code is None and len(sharing) > 1:
                taken = {code for n, e in sharing.items() for code in (*e.codes, codes.get(n))}
                codes[name] = next(str(number) for number in count(1) if str(number) not in taken)
        return codes

    def with_codes(self, codes: Mapping[str, str]) -> Self:
        """The model, with these codes for the events that have none."""
        coded = {
            n: e.model_copy(update={"code": codes[n]}) for n, e in self.events.items() if n in codes and e.code is None
        }
        return self.model_copy(update={"events": self.events | coded})

    def with_references(self, references: Mapping[str, Mapping[str, float]]) -> Self:
        """The model, with these values, by event and term, added to the events' `reference`."""
        events = {
            name: self.events[name].model_copy(update={"reference": {**values, **(self.events[name].reference or {})}})
            for name, values in references.items()
        }
        return self.model_copy(update={"events": self.events | events})

    def with_time_called(self, column: str) -> Self:
        """The model, with `t` in place of the time's column in every formula, term and random effect."""
        local_names = {name: marker.local_names for name, marker in self.markers.items()}
        formulas = {
            key: f.renamed(column, "t") for key, f in self.formulas.items() if column not in local_names.get(key[1], ())
        }
        if formulas == {key: self.formulas[key] for key in formulas}:
            return self
        spelt = partial(spelling, renamed=(column, "t"))
        knots = {name if name in self.events else spelt(name): places for name, places in self.knots.items()}
        correlated = self.correlated and tuple(tuple(map(spelt, block)) for block in self.correlated)
        return self.with_formulas(formulas).model_copy(update={"knots": knots, "correlated": correlated})

    def with_formulas(self, formulas: Mapping[tuple[str, ...], Formula | Expression]) -> Self:
        """The model, with these formulas in place of those that have the same keys in `formulas`."""
        parts: dict[str, Any] = {"markers": dict(self.markers), "events": dict(self.events)}
        for (kind, name, key), formula in formulas.items():
            parts[kind][name] = parts[kind][name].model_copy(update={key: formula})
        return self.model_copy(update=parts)

    @property
    def formulas(self) -> dict[tuple[str, ...], Formula | Expression]:
        """Every formula and curve, by its key."""
        keys = [("markers", n, part) for n in self.markers for part in (*TRAJECTORIES, "random", "missing")]
        keys += [("events", name, part) for name in self.events for part in ("terms", "random")]
        return {key: formula for key in keys if (formula := getattr(getattr(self, key[0])[key[1]], key[2]))}

    @property
    def expressions(self) -> list[Expression]:
        """Every curve, and the expressions in every formula."""
        each = (f.expressions if isinstance(f, Formula) else [f] for f in self.formulas.values())
        return [expression for expressions in each for expression in expressions]

    @property
    def splines(self) -> dict[str, Spline]:
        """The splines that have knots, by name."""
        formulas = (formula for formula in self.formulas.values() if isinstance(formula, Formula))
        return {s.text: s for formula in formulas for s in formula.splines if s.kind != "poly"}

    @property
    def as_factors(self) -> dict[str, AsFactor]:
        """Each `factor()`, by the key of its levels in `knots`."""
        formulas = ((key[1], formula) for key, formula in self.formulas.items() if isinstance(formula, Formula))
        return {factor.key(owner): factor for owner, formula in formulas for factor in formula.as_factors}

    @property
    def knot_names(self) -> list[str]:
        """The keys that `knots` may have. A `factor()` that names no marker or event stands for it in them all."""
        return [*self.splines, *self.events, *self.as_factors, *(factor.text for factor in self.as_factors.values())]

    @property
    def uses(self) -> dict[str, tuple[str, ...]]:
        """Each covariate in alphabetical order, with the key of the first place that uses it."""
        pairs = [(name, key) for key, f in self.formulas.items() for name in self._variables(f, key)]
        pairs += [(used, ("events", n, *key)) for n, e in self.events.items() for key, used in e.groupings.items()]
        for name, marker in self.markers.items():  # Any other column of these may differ between visits.
            parts = ((key, getattr(marker, key)) for key in ("offset", "trials", "limit"))
            pairs += [(factor, ("markers", name, key)) for key, part in parts if part for factor in part.texts]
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
            if "revival" not in marker:
                del marker["parts"]
        for event in data["events"].values():
            for key in (key for key in ("recurrent", "origin") if not event[key]):
                del event[key]
        return {key: value for key, value in data.items() if key != "knots" or value}


def inheritable(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """What of a block outlives these changes. A trajectory of another kind inherits nothing from the old one."""
    if any(changes.get(new) and old in base for new, old in permutations(TRAJECTORIES, 2)):
        replaced = (*TRAJECTORIES, "parameters", "random", "range", "parts")
        return {k: v for k, v in base.items() if k not in replaced}
    if "curve" in changes and "parameters" in changes:
        return {k: v for k, v in base.items() if k != "parameters"}
    return base


def override(base: Any, changes: Any) -> Any:
    """The data of a model block with `changes` laid over it; an empty value removes a key."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    for key in (key for key, value in changes.items() if value is None):
        check_removal(key, base)
    base = inheritable(base, changes)
    merged = dict(base)
    for key, value in changes.items():
        with under(key):
            merged[key] = override(base.get(key), value)
    return {key: value for key, value in merged.items() if changes.get(key, ...) is not None}
