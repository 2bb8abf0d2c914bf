"""The one interface to prediction."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.errors import InputError
from jmsim.fitting.results.state import State
from jmsim.model.columns.factors import Piece
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Mask, central
from jmsim.numerics.matrices import cholesky
from jmsim.numerics.memory import retain_heap

Key = tuple[str, str]  # ("survival", ""), ("incidence", event) or ("marker", marker)
Curves = dict[Key, Array]

SURVIVAL = ("survival", "")
MAX_DRAWN_JUMPS = 40_000_000
_NUMBERS = 100_000  # draws times subjects times times in hand at once
_EXPECTED = 20  # draws that take about the room of an average over the effects


@dataclass(frozen=True)
class Forecast:
    """Curves (time, subject). A marker's is its true path on the scale of its link."""

    estimate: Curves
    lower: Curves  # empty without draws
    upper: Curves


@dataclass(frozen=True)
class Draws:
    """Parameters from their approximate normal distribution. Every subject meets the same ones."""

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

            def limits(some: Batch, at: Array) -> Curves:
                return {key: central(x, level, axis=1) for key, x in self.sampled(some, at, drawn).items()}

            found = _in_parts(limits, known, times, draws)
        return Forecast(estimate, *({key: x[side] for key, x in found.items()} for side in (0, 1)))

    def expected(self, known: Batch, times: Array) -> Curves:
        """At the estimates, averaged over all that is not known of each subject."""
        raise NotImplementedError

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        """(time, draw, subject), for one draw of the random effects at each draw of the parameters."""
        raise NotImplementedError

    def draw(self, count: int, seed: int) -> Draws:
        rng, state, steps = np.random.default_rng([seed, 0]), self.state, {}
        shift = cholesky(state.covariance[..., None])[..., 0] @ rng.standard_normal((len(state.theta), count))
        for name, found in state.steps.items():
            # Given theta, a jump that d events share is known as well as a gamma variable of shape d.
            own = (
                1.0
                if found.events is None
                else rng.gamma(found.events[:, None], 1 / found.events[:, None], (len(found.times), count))
            )
            moved = 0.0 if found.slopes is None else found.slopes.T @ shift
            steps[name] = replace(found, log_jumps=found.log_jumps[:, None] + moved + np.log(own))
        return Draws(state.theta[:, None] + shift, steps, seed)

    def check_draws(self, draws: int) -> None:
        """Every draw has its own jumps of an unspecified baseline."""
        jumps = sum(len(steps.times) for steps in self.state.steps.values())
        if draws * jumps > MAX_DRAWN_JUMPS:
            problem = f"draws x jumps of the baseline is over the limit of {MAX_DRAWN_JUMPS:,}"
            raise InputError(f"{problem}; use at most {MAX_DRAWN_JUMPS // jumps:,} draws")

    def reaches(self, time: Array | float) -> Mask:
        return np.less_equal(time, min((last for _, last in self._supports()), default=np.inf))

    def check_horizon(self, time: float) -> None:
        for what, last in self._supports():
            if time > last:
                raise InputError(f"time {time:g} is past {last:g}, where {what} ends; predict no further than that")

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
    """A few subjects at a time, who take up `each` numbers apiece at a time, so that memory stays small."""
    step = max(1, _NUMBERS // (each * max(len(times), 5)))
    groups = (slice(first, min(first + step, known.size)) for first in range(0, known.size, step))
    parts = [function(known.subset(some, 1, some.stop - some.start), times[:, some]) for some in groups]
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}
