"""The baseline that is left unspecified, and the estimates of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.models.baselines.base import Baseline, LogRate
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.expansion import Expansion

DRAW = "`draw"


class Unspecified(Baseline):
    """It has no parameters: the partial likelihood does without them."""


@dataclass(frozen=True)
class Steps(Unspecified):
    """A cumulative hazard that rises only in jumps. They enter as the weights of its rule."""

    times: Array  # (jump,) rising
    strata: Index
    log_jumps: Array  # (jump,), or (jump, draw) for subjects who have a covariate DRAW
    events: Array | None = None  # (jump,) their number
    slopes: Array | None = None  # (parameter, jump) how the log jumps' estimates move with the fit's theta

    @cached_property
    def level(self) -> float:
        """A typical log jump, kept in the rate so that terms far from zero neither overflow nor underflow."""
        return float(self.log_jumps.mean()) if self.log_jumps.size else 0.0

    def log_rate(self, t: Array) -> LogRate:
        return lambda _: Expansion(self.level)

    def rule(self, start: Array | float, end: Array, stratum: Index, draw: Array | None) -> tuple[Array, Array]:
        """The jumps up to the last `end`, and then each subject's own end."""
        count = np.searchsorted(self.times, end.max(), side="right")
        t, weights = np.zeros((2, count + 1, len(end)))
        t[:-1], t[-1] = self.times[:count, None], end
        at_risk = (t[:-1] > start) & (t[:-1] <= end) & (self.strata[:count, None] == stratum)
        weights[:-1] = at_risk * (
            np.exp(self.log_jumps[:count, None] - self.level)
            if draw is None
            else np.exp(self.log_jumps[:count] - self.level)[:, draw.astype(np.intp)]
        )
        # Where a subject is not at risk the weight is zero, and their path must not overflow there.
        return np.minimum(t, end)[:, None], weights[:, None]

    def total(self, start: Array | float, end: Array, stratum: Index, draw: Array | None) -> Array:
        """(subject,) the sum of the rule's weights, which is all that terms constant in time need."""
        (keys, sums), column = self._cumulative, 0 if draw is None else draw.astype(np.intp)
        low, high = (sums[np.searchsorted(keys, stratum + 1j * t, side="right"), column] for t in (start, end))
        return high - low

    def between(self, start: float, end: float) -> "Steps":
        some = slice(*np.searchsorted(self.times, [start, end], side="right"))
        return Steps(self.times[some], self.strata[some], self.log_jumps[some])

    @cached_property
    def _cumulative(self) -> tuple[Array, Array]:
        """Complex keys, which sort by stratum and then time, and (1 + jump, draw) sums in that order."""
        keys = self.strata + 1j * self.times
        jumps = np.exp(np.column_stack([self.log_jumps]) - self.level)[order := np.argsort(keys)]
        return keys[order], np.pad(np.cumsum(jumps, axis=0), ((1, 0), (0, 0)))


@dataclass(frozen=True)
class Interpolated(Baseline):
    """A cumulative hazard that is linear between knots and ends at the last."""

    knots: Array  # increasing from zero
    log_rates: Array  # one for each gap

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(self.knots[1:-1])

    def log_rate(self, t: Array) -> LogRate:
        return lambda _: Expansion(rest=self.log_rates[np.searchsorted(self.knots[1:-1], t)])
