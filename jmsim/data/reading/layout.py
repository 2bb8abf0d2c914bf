"""What to take from a user's table, and an account of what was taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from jmsim.data.io.header import Wanted
from jmsim.errors import Key
from jmsim.numerics.arrays import Array, Mask


class Derived(Protocol):
    """A column, or arithmetic in columns."""

    @property
    def text(self) -> str: ...
    @property
    def column(self) -> str | None: ...
    @property
    def names(self) -> frozenset[str]: ...
    def evaluate(self, values: Mapping[str, Any]) -> Any: ...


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
    code: Any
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
    """In every expression but the times of visits, entry and events, the name `t` means the model's time."""

    id: str
    t: Derived
    markers: Mapping[str, MarkerLayout]
    events: Mapping[str, EventLayout]
    covariates: Mapping[str, Key]  # each with the formula that uses it
    factors: Mapping[str, tuple[str, ...]]  # levels that come first, starting with the reference
    keep: tuple[Derived, ...]
    after_event: str  # "error", "keep" or "drop"
    incomplete: str  # "error" or "drop"
    entry: Derived | None = None
    varying: frozenset[str] = frozenset()  # the covariates that change over time
    strata: frozenset[str] = frozenset()
    tables: Mapping[str, str] = field(default_factory=dict)  # which of two tables a column comes from
    complete: Wanted = field(default_factory=dict)  # further columns that a subject must have
    cluster: ClusterLayout | None = None
    separate: bool = False  # whether each event has a follow-up of its own
    revival: bool = False
    id_named: bool = True
    pinned: Pinned | None = None
    outcomes: bool = True  # whether every subject must have an end of follow-up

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
        return missed + [self.id] * self.anonymous + self.spared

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
        """The columns that only a table of measurements can hold."""
        responses = {name for marker in self.markers.values() for name in marker.response.names} - {"t"}
        times = self.t.names if self.timed else ()
        return self.varying.union(responses, times, (event.status for event in self.recurrent))

    def wanted(self) -> Wanted:
        wanted: Wanted = {} if self.anonymous else {self.id: ("data", "id")}

        def add(derived: Derived | None, *key: str, is_time: bool = False) -> None:
            for name in sorted(derived.names if derived else ()):
                if name != "t" or is_time:
                    wanted.setdefault(name, key)

        add(self.t if self.timed else None, "data", "t", is_time=True)
        for name, marker in self.markers.items():
            for part in "response", "offset", "trials", "limit":
                add(getattr(marker, part), "model", "markers", name, part)
        for name, event in self.events.items():
            add(event.time if self.outcomes else None, "model", "events", name, "time", is_time=True)
            if self.outcomes or event.recurrent:
                wanted.setdefault(event.status, ("model", "events", name, "status"))
        add(self.entry, "data", "entry", is_time=True)
        for condition in self.keep:
            add(condition, "data", "keep")
        return wanted | {n: key for n, key in {**self.complete, **self.covariates}.items() if n not in wanted}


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
    ids: Sequence[str] = field(default=(), repr=False)  # in the order of the batch
    # Under `pinned`, when each subject first has a value of every covariate that changes.
    known_from: Any = field(default=0.0, repr=False, compare=False)
