"""What to take from a user's table, and an account of what was taken."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from jmsim.data.io.header import WantedColumns
from jmsim.errors import Key
from jmsim.numerics.arrays import Array, Mask

PARAMETER = "PARAMCD"  # In a CDISC ADaM table, it says which quantity a row's AVAL is.


class Tree(Protocol):
    """A name, a constant, or an operator or function with its arguments."""

    @property
    def op(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def names(self) -> frozenset[str]: ...
    @property
    def args(self) -> Sequence["Tree"]: ...
    def walk(self) -> Iterator["Tree"]: ...


class Derived(Protocol):
    """A column, or an expression in columns."""

    @property
    def tree(self) -> Tree: ...
    @property
    def text(self) -> str: ...
    @property
    def column(self) -> str | None: ...
    @property
    def names(self) -> frozenset[str]: ...
    @property
    def compares(self) -> bool: ...
    @property
    def texts(self) -> Mapping[str, Sequence[str]]: ...
    def named(self, name: str) -> "Derived": ...
    def coded(self, levels: Mapping[str, Sequence[str]]) -> "Derived": ...
    def evaluate(self, values: Mapping[str, Any]) -> Any: ...


@dataclass(frozen=True)
class Condition:
    """A condition that rows must meet."""

    test: Derived
    table: str | None = None  # "measurements" or "subjects", if it is for only one of two

    @property
    def key(self) -> Key:
        return ("data", "keep", *filter(None, [self.table]))


@dataclass(frozen=True)
class MarkerLayout:
    response: Derived
    offset: Derived | None
    trials: Derived | None
    binary: bool
    invalid: Callable[[Array, Any], Mask]  # of responses and trials
    expects: str
    limit: Derived | None = None
    missed: str | None = None  # the column that may mark missed visits, if the model explains them

    @property
    def companions(self) -> list[Derived]:
        return [part for part in (self.offset, self.trials, self.limit) if part]


@dataclass(frozen=True)
class EventLayout:
    time: Derived
    status: str
    codes: tuple[str | bool, ...]  # none for a column of 0 and 1
    recurrent: bool = False
    origin: float = 0.0


@dataclass(frozen=True)
class ClusterLayout:
    name: str
    zygosity: str | None = None  # for twins


@dataclass(frozen=True)
class Pinned:
    """What an earlier fit settled. A table read for it need not be one that could be fitted."""

    levels: Mapping[str, tuple[str, ...]]  # of all its factors and binary responses
    clusters: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """The columns and expressions to read from a table.

    In every expression but the times of visits, entry and events, the name `t` means the model's time.
    """

    id: str
    t: Derived
    markers: Mapping[str, MarkerLayout]
    events: Mapping[str, EventLayout]
    covariates: Mapping[str, Key]  # each with the formula that uses it
    factors: Mapping[str, tuple[str, ...]]  # levels that come first, starting with the reference
    keep: tuple[Condition, ...]
    after_event: str  # "error", "keep" or "drop"
    incomplete: str  # "error" or "drop"
    entry: Derived | None = None
    varying: frozenset[str] = frozenset()  # the covariates that change over time
    strata: frozenset[str] = frozenset()
    tables: Mapping[str, str] = field(default_factory=dict)  # which of two tables a column comes from
    complete: WantedColumns = field(default_factory=dict)  # further columns that a subject must have
    cluster: ClusterLayout | None = None
    separate: bool = False  # whether each event has a follow-up of its own
    revival: bool = False
    id_named: bool = True
    pinned: Pinned | None = None
    outcomes: bool = True  # whether every subject must have an end of follow-up
    terms: tuple[Derived, ...] = ()  # the expressions in the model's formulas
    start_stop: bool = False  # whether the rows are already known to be intervals of follow-up
    remedies: Mapping[str, str] = field(default_factory=dict)  # for columns that a table may lack

    @property
    def recurrent(self) -> list[EventLayout]:
        return [event for event in self.events.values() if event.recurrent]

    @property
    def timed(self) -> bool:
        """Whether rows need a time."""
        return bool(self.markers or self.varying or self.recurrent)

    @property
    def anonymous(self) -> bool:
        """Whether a table may do without ids, and have a row for each subject."""
        return not self.timed and not self.id_named

    @property
    def optional(self) -> list[str]:
        missed = [marker.missed for marker in self.markers.values() if marker.missed]
        return missed + [self.id] * self.anonymous + self.spared + sorted(self.t.names if self.timed else ())

    @property
    def names(self) -> list[str]:
        """Every column name that may be read."""
        derived = [self.t, self.entry, *(e.time for e in self.events.values())]
        derived += [marker.response for marker in self.markers.values()]
        return [*self.wanted(), *self.optional, *(_as_a_name(one) for one in derived if one and not one.column)]

    def with_columns(self, per_visit: Callable[[str], str | None], other: Callable[[str], str | None]) -> Self:
        """The layout with each expression that is a column's name, as `CD4/CD8` may be, taken as that column.

        The two functions look a name up in the tables' headers.
        """

        def meant(derived: Derived, name_of: Callable[[str], str | None]) -> Derived:
            name = None if derived.column else name_of(_as_a_name(derived))
            return derived.named(name) if name else derived

        return replace(
            self,
            t=meant(self.t, per_visit),
            entry=self.entry and meant(self.entry, other),
            markers={name: replace(m, response=meant(m.response, per_visit)) for name, m in self.markers.items()},
            events={name: replace(e, time=meant(e.time, other)) for name, e in self.events.items()},
        )

    def columns_of(self, derived: Derived) -> frozenset[str]:
        return derived.names if derived is self.t else derived.names - {"t"}

    @property
    def windows(self) -> list[Derived]:
        """The conditions on time or a marker, which leave out only measurements.

        Losing the subjects who left before a window of time would bias survival.
        """
        return [condition.test for condition in self.keep if condition not in self.filters]

    @property
    def filters(self) -> list[Condition]:
        """The conditions that leave out whole rows."""
        # In `visit - start`, the start is a subject's own.
        differences = (node.args for node in self.t.tree.walk() if node.op == "-" and node.args[0].names)
        times = self.t.names.difference(*(origin.names - later.names for later, origin in differences))
        measured = times.union({"t"}, *(marker.response.names for marker in self.markers.values()))
        return [c for c in self.keep if c.table == "subjects" or not (self.markers and c.test.names & measured)]

    @property
    def spared(self) -> list[str]:
        """The columns of follow-up that may be absent or blank."""
        needed = self.entry.names if self.entry else ()
        return [] if self.outcomes else [name for name in self.follow_up if name not in needed]

    @property
    def follow_up(self) -> list[str]:
        """The columns that say when each subject was at risk, and how that ended."""
        names = [name for event in self.events.values() for name in sorted(event.time.names)]
        names += [event.status for event in self.events.values() if not event.recurrent]
        return list(dict.fromkeys([*names, *sorted(self.entry.names if self.entry else ())]))

    @property
    def per_visit(self) -> frozenset[str]:
        """The columns that are read from a table of measurements, if it has them."""
        responses = {name for marker in self.markers.values() for name in marker.response.names} - {"t"}
        times = self.t.names if self.timed else ()
        return self.varying.union(responses, times, (event.status for event in self.recurrent))

    @property
    def only_per_visit(self) -> frozenset[str]:
        """The columns that the measurements must have. Start-stop rows or the subjects' table may bring others."""
        names = {name for marker in self.markers.values() for name in marker.response.names} - {"t"}
        names |= self.t.names if self.t.column and (self.markers or (self.timed and not self.entry)) else set()
        return frozenset(names if self.entry else names | self.per_visit - self.t.names)

    def wanted(self) -> WantedColumns:
        wanted: WantedColumns = {} if self.anonymous else {self.id: ("data", "id")}

        def add(derived: Derived | None, *key: str | int, is_time: bool = False) -> None:
            for name in sorted(derived.names if derived else ()):
                if name != "t" or is_time:
                    wanted.setdefault(name, key)

        add(self.t if self.markers or (self.timed and not self.entry) else None, "data", "t", is_time=True)
        for name, marker in self.markers.items():
            for part in "response", "offset", "trials", "limit":
                add(getattr(marker, part), "model", "markers", name, part)
        for name, event in self.events.items():
            add(event.time if self.outcomes else None, "model", "events", name, "time", is_time=True)
            if self.outcomes or event.recurrent:
                wanted.setdefault(event.status, ("model", "events", name, "status"))
        add(self.entry, "data", "entry", is_time=True)
        for condition in self.keep:
            add(condition.test, *condition.key)
        return wanted | {n: key for n, key in {**self.complete, **self.covariates}.items() if n not in wanted}


def _as_a_name(derived: Derived) -> str:
    return derived.text.replace("`", "")


@dataclass
class Reading:
    """What was read, for the user to check against what they meant."""

    source: str
    subjects: int = 0
    measurements: dict[str, int] = field(default_factory=dict)
    times: dict[str, tuple[float, float]] = field(default_factory=dict)  # ranges, by marker and event
    events: dict[str, int] = field(default_factory=dict)
    codings: dict[str, str] = field(default_factory=dict)  # what counts as an event, or as a binary 1
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the reference comes first
    responses: dict[str, tuple[str, ...]] = field(default_factory=dict)  # binary columns' words for 0 and 1
    notes: list[str] = field(default_factory=list)
    reminders: list[str] = field(default_factory=list)  # the notes that commands with a shorter account also give
    ids: Sequence[str] = field(default=(), repr=False)  # in the order of the batch
    # Under `pinned`, when each subject first has a value of every covariate that changes.
    known_from: Any = field(default=0.0, repr=False, compare=False)

    def tell(self, note: str, always: bool = False) -> None:
        """Add a note, once."""
        if note not in self.notes:
            self.notes.append(note)
            self.reminders += [note] * always
