"""Subjects' covariates, some of which may change in steps over time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from jmsim.numerics.arrays import Array, Index, Selection, select

Columns = Mapping[str, Array]


class Attachment(NamedTuple):
    """The key of something that a method has worked out for each subject, such as their predicted coefficients."""

    what: str
    of: str = ""


@dataclass(frozen=True, eq=False)
class Covariates(Mapping[str, Array]):
    """By name, each (subject,). A factor holds positions among its levels.

    One that changes is (step, subject), and has `change_times` of that shape, at which its steps begin. The first step
    begins at minus infinity, and unused ones at plus infinity.

    What is `attached` follows the subjects when some are selected. It is not data: no formula can name it, and it is
    not part of the mapping.
    """

    columns: Columns = field(default_factory=dict)
    change_times: Columns = field(default_factory=dict)
    attached: Mapping[Attachment, Array] = field(default_factory=dict)

    @classmethod
    def history(cls, name: str, subject: Index, t: Array, values: Array) -> Self:
        """One covariate that changes, from rows as `step_function` takes them."""
        levels, times = step_function(subject, t, values)
        return cls({name: levels}, {name: times})

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __or__(self, other: "Covariates") -> Self:
        return type(self)(
            {**self.columns, **other.columns},
            {**self.change_times, **other.change_times},
            {**self.attached, **other.attached},
        )

    def including(self, columns: Columns) -> Self:
        return type(self)({**self.columns, **columns}, self.change_times, self.attached)

    def attaching(self, attached: Mapping[Attachment, Array]) -> Self:
        return type(self)(self.columns, self.change_times, {**self.attached, **attached})

    def only(self, names: Iterable[str]) -> Self:
        columns = {name: self.columns[name] for name in names}
        return type(self)(columns, {name: x for name, x in self.change_times.items() if name in columns})

    def map(self, function: Callable[[Array], Array]) -> Self:
        """With a function of the subject axis, such as a selection, applied to all that it holds."""
        return type(self)(
            {name: function(x) for name, x in self.columns.items()},
            {name: function(x) for name, x in self.change_times.items()},
            {key: function(x) for key, x in self.attached.items()},
        )

    def take(self, subjects: Selection) -> Self:
        return self.map(lambda values: select(values, subjects))

    def at(self, t: Array, before: bool, names: Iterable[str] | None = None) -> Self:
        """As they are at times (..., subject), or just `before` them as a hazard needs. `names` limits the work."""
        if not self.change_times:
            return self
        changing = self.change_times.keys() if names is None else self.change_times.keys() & set(names)
        now = {name: value_at(self.columns[name], self.change_times[name], t, before) for name in changing}
        rest = {name: times for name, times in self.change_times.items() if name not in now}
        return type(self)({**self.columns, **now}, rest, self.attached)

    def as_known_at(self, time: Array) -> Self:
        """Without the changes that come after each subject's time."""
        return replace(self, change_times={n: np.where(x <= time, x, np.inf) for n, x in self.change_times.items()})

    def changes(self, names: Iterable[str]) -> list[Array]:
        """The times, each (subject,), at which any of these change."""
        return [t for name in sorted(names) if name in self.change_times for t in self.change_times[name][1:]]


@dataclass(frozen=True, eq=False)
class Known(Mapping[str, tuple[str, ...] | None]):
    """The names that a formula may use, each with its levels if it is a factor."""

    levels: Mapping[str, tuple[str, ...] | None]
    varying: frozenset[str] = frozenset()  # the covariates that change over time

    def __getitem__(self, name: str) -> tuple[str, ...] | None:
        return self.levels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.levels)

    def __len__(self) -> int:
        return len(self.levels)

    def including(self, numbers: Iterable[str]) -> Self:
        return replace(self, levels={**self.levels, **dict.fromkeys(numbers)})

    @property
    def time_constant(self) -> list[str]:
        return [name for name in self.levels if name not in self.varying]


def step_function(subject: Index, t: Array, values: Array) -> tuple[Array, Array]:
    """Levels and change times, each (step, subject), from rows in any order.

    Every subject needs a row, and their first value holds from the start.
    """
    if ((ahead := np.diff(subject)) < 0).any() or ((ahead == 0) & (t[1:] < t[:-1])).any():
        order = np.lexsort((t, subject))
        subject, t, values = subject[order], t[order], values[order]
    new = np.concatenate([[True], (np.diff(subject) != 0) | (np.diff(values) != 0)])
    subject, t, values = subject[new], t[new], values[new]
    first = np.flatnonzero(np.diff(subject, prepend=-1))
    step = np.arange(len(t)) - first[subject]
    levels, times = np.tile(values[first], (step.max() + 1, 1)), np.full((step.max() + 1, len(first)), np.inf)
    levels[step, subject], times[step, subject] = values, np.where(step, t, -np.inf)
    return levels, times


def value_at(levels: Array, change_times: Array, t: Array, before: bool) -> Array:
    """A step function's values at times (..., subject), or just `before` them."""
    step = np.zeros(np.broadcast_shapes(np.shape(t), levels.shape[1:]), np.min_scalar_type(len(change_times) - 1))
    for start in change_times[1:]:
        step += start < t if before else start <= t
    return levels.take(step * np.intp(levels.shape[1]) + np.arange(levels.shape[1]))
