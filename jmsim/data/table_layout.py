"""What to take from a user's table, and an account of what was taken."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from jmsim.data.table_files import Wanted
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


@dataclass(frozen=True)
class EventLayout:
    time: Derived
    status: str
    code: str | bool | None


@dataclass(frozen=True)
class Layout:
    """In every expression but the two times, the name `t` means the model's time."""

    id: str
    t: Derived
    markers: Mapping[str, MarkerLayout]
    events: Mapping[str, EventLayout]
    covariates: Mapping[str, Key]  # each with the formula that uses it
    factors: Mapping[str, tuple[str, ...]]  # levels that come first, starting with the reference
    keep: tuple[Derived, ...]
    after_event: str  # "error", "keep" or "drop"
    incomplete: str  # "error" or "drop"

    def wanted(self) -> Wanted:
        wanted: Wanted = {self.id: ("data", "id")}

        def add(derived: Derived | None, *key: str, is_time: bool = False) -> None:
            for name in sorted(derived.names if derived else ()):
                if name != "t" or is_time:
                    wanted.setdefault(name, key)

        add(self.t if self.markers else None, "data", "t", is_time=True)
        for name, marker in self.markers.items():
            for part in "response", "offset", "trials":
                add(getattr(marker, part), "model", "markers", name, part)
        for name, event in self.events.items():
            add(event.time, "model", "events", name, "time", is_time=True)
            wanted.setdefault(event.status, ("model", "events", name, "status"))
        for condition in self.keep:
            add(condition, "data", "keep")
        return wanted | {name: key for name, key in self.covariates.items() if name not in wanted}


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
    notes: list[str] = field(default_factory=list)
