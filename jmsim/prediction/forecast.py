"""The one interface to dynamic prediction (Rizopoulos 2011).

Given a subject's history up to a landmark L, at which they are alive, a predictor gives the chance of surviving to each
later time, each cause's cumulative incidence, and each marker's path.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.errors import InputError
from jmsim.fitting.results.state import State
from jmsim.model.columns.factors import Piece
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index, Mask, central
from jmsim.numerics.matrices import cholesky
from jmsim.numerics.memory import retain_heap

CurveKey = tuple[str, str]  # ("survival", ""), ("incidence", event) or ("marker", marker)
Curves = dict[CurveKey, Array]

SURVIVAL = ("survival", "")
MAX_DRAWN_JUMPS = 40_000_000
_NUMBERS = 100_000  # draws times subjects times times in hand at once
_EXPECTED = 20  # draws that need about as much memory as one average over the effects


@dataclass(frozen=True)
class Forecast:
    """Curves (time, subject). A marker's is its true path on the scale of its link."""

    estimate: Curves
    lower: Curves  # empty without draws
    upper: Curves


@dataclass(frozen=True)
class Draws:
    """Parameters drawn from their approximate normal distribution. All subjects share the same draws."""

    theta: Array  # (name, draw), as in the State
    steps: Mapping[str, Steps]  # with log jumps (jump, draw)
    seed: int

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])


@dataclass(frozen=True)
class Predictor:
    model: JointModel
    state: State

    def predict(
        self, batch: Batch, landmark: Array | float, times: Array, draws: int = 200, level: float = 0.95, seed: int = 1
    ) -> Forecast:
        """For one data set's subjects, all alive at the landmark; nothing later in it is used.

        `landmark` may differ by subject, and `times` is (time,) or (time, subject).
        """
        landmarks = np.broadcast_to(landmark, batch.size).astype(float)
        times = np.broadcast_to(np.reshape(times, (len(times), -1)), (len(times), batch.size))
        self.check_horizon(times.max(initial=0))
        self.check_draws(draws)
        retain_heap()
        known = as_known_at(batch, landmarks, self.model)
        with np.errstate(all="ignore"):
            estimate = _in_parts(self.expected, known, times, _EXPECTED)
            if not draws:
                return Forecast(estimate, {}, {})
            drawn = self.draw(draws, seed)

            def limits(part: Batch, at: Array) -> Curves:
                return {key: central(x, level, axis=1) for key, x in self.sampled(part, at, drawn).items()}

            bounds = _in_parts(limits, known, times, draws)
        return Forecast(estimate, *({key: x[side] for key, x in bounds.items()} for side in (0, 1)))

    def with_relatives(self, table: Batch) -> tuple[Self, Batch]:
        """Itself and the table, ready for subjects taken from it to be informed by their relatives in it."""
        return self, table

    def has_relative(self, batch: Batch) -> Mask:
        """(subject,) whose prediction a relative informs."""
        return np.zeros(batch.size, bool)

    def in_new_cluster(self, batch: Batch) -> Mask:
        """(subject,) who would be informed by their cluster's fitted data, if it had any."""
        return np.zeros(batch.size, bool)

    @property
    def follow_ups(self) -> list[list[str]]:
        """The events, in sets that share one end of follow-up. Competing events do; two outcomes of twins do not."""
        return [[event.name for event in self.model.events]]

    def expected(self, known: Batch, times: Array) -> Curves:
        """At the estimates, averaged over all that is not known of each subject."""
        raise NotImplementedError

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        """(time, draw, subject), for one draw of the random effects at each draw of the parameters."""
        raise NotImplementedError

    def draw(self, count: int, seed: int) -> Draws:
        """theta from N(estimate, covariance). The log jumps of a baseline move with theta, to first order."""
        rng, state, steps = np.random.default_rng([seed, 0]), self.state, {}
        shift = cholesky(state.covariance[..., None])[..., 0] @ rng.standard_normal((len(state.theta), count))
        for name, fitted in state.steps.items():
            # Given theta, a jump with d events has the relative error of a gamma variable of shape d.
            multiplier = (
                1.0
                if fitted.events is None
                else rng.gamma(fitted.events[:, None], 1 / fitted.events[:, None], (len(fitted.times), count))
            )
            moved = 0.0 if fitted.slopes is None else fitted.slopes.T @ shift
            steps[name] = replace(fitted, log_jumps=fitted.log_jumps[:, None] + moved + np.log(multiplier))
        return Draws(state.theta[:, None] + shift, steps, seed)

    def check_draws(self, draws: int) -> None:
        """Every draw has its own jumps of an unspecified baseline."""
        jumps = sum(len(steps.times) for steps in self.state.steps.values())
        if draws * jumps > MAX_DRAWN_JUMPS:
            problem = f"draws x jumps of the baseline is over the limit of {MAX_DRAWN_JUMPS:,}"
            raise InputError(f"{problem}; use at most {MAX_DRAWN_JUMPS // jumps:,} draws")

    def is_defined_at(self, time: Array | float) -> Mask:
        """False past the last jump of an unspecified baseline, or the last knot of a spline."""
        return np.less_equal(time, min((last for _, last in self._supports()), default=np.inf))

    def check_horizon(self, time: float) -> None:
        if exceeded := [(part, last) for part, last in self._supports() if time > last]:
            part, last = exceeded[0]
            raise InputError(f"time {time:g} is past {last:g}, where {part} ends; predict no further than that")

    def _supports(self) -> Iterator[tuple[str, float]]:
        for event in self.model.events:
            if event.name in self.state.steps:
                yield f"the estimated baseline of '{event.name}'", self.state.steps[event.name].ends[-1]
            elif np.isfinite(event.baseline.last_time):
                yield f"the spline baseline of '{event.name}'", event.baseline.last_time + event.origin
        for marker in self.model.markers:
            for factor in (f for column in getattr(marker.trajectory, "columns", ()) for f in column.varying):
                if isinstance(factor, Piece) and factor.knots and not factor.basis.natural:
                    yield f"the spline trajectory of '{marker.name}'", factor.knots[-1]


def among(batch: Batch, subjects: Index) -> Batch:
    """These subjects as one data set."""
    return batch.subset(subjects, 1, len(subjects))


def with_events(batch: Batch, names: Iterable[str]) -> Batch:
    """The data without its other events."""
    return replace(batch, events={name: batch.events[name] for name in names})


def has_separate_outcomes(model: JointModel) -> bool:
    """Whether each event has a follow-up to itself. Among clustered models, only twins have two events."""
    return bool(model.cluster) and len(model.events) > 1


def terminal_events(model: JointModel) -> list[str]:
    """The names of the events that end follow-up."""
    return [event.name for event in model.events if not event.recurrent]


def as_known_at(batch: Batch, landmark: Array, model: JointModel) -> Batch:
    """Follow-up ends at the landmark, alive. A covariate that changes keeps the value that it had then."""
    alive, events = FollowUp.censored(landmark), {}
    for event in model.events:
        past = batch.events[event.name].recurrences if event.name in batch.events else None
        events[event.name] = replace(alive, recurrences=past and past.until(landmark))
    entry = None if batch.entry is None else np.minimum(batch.entry, landmark)
    return replace(
        batch,
        markers={name: m.until(landmark) for name, m in batch.markers.items()},
        events=events,
        covariates=batch.covariates.as_known_at(landmark),
        entry=entry,
    )


def _in_parts(function: Callable[[Batch, Array], Curves], known: Batch, times: Array, each: int) -> Curves:
    """The curves for a few subjects at once, to bound memory. A subject needs `each` numbers for each time."""
    step = max(1, _NUMBERS // (each * max(len(times), 5)))
    groups = np.split(np.arange(known.size), range(step, known.size, step))
    parts = [function(among(known, subjects), times[:, subjects]) for subjects in groups]
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}
