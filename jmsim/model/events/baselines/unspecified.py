"""The baseline that is left unspecified, and the estimates of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.covariates import Attachment, Covariates
from jmsim.model.events.baselines.base import Baseline, LogHazard
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.quadrature.blocks import FEW, Blocks, support_needed

DRAW = Attachment("number of the draw")  # where a batch holds a copy of each subject for each draw of the jumps
_MOST_PARTS = 1000  # into which the jumps of a grouped baseline are divided


class Unspecified(Baseline):
    """It has no parameters: the partial likelihood does without them."""

    unspecified = True


@dataclass(frozen=True)
class Steps(Unspecified):
    """A cumulative hazard that rises only in jumps. They enter as the weights of its rule."""

    times: Array  # (jump,) rising
    strata: Index
    log_jumps: Array  # (jump,), or (jump, draw) for subjects who have a DRAW attached
    events: Array | None = None  # (jump,) their number
    slopes: Array | None = None  # (parameter, jump) how the log jumps' estimates move with the fit's theta
    intervals: Array | None = None  # (2, jump) for grouped times, the ends of the interval in whose middle it lies

    @property
    def ends(self) -> Array:
        """(jump,) the times by which the cumulative hazard has taken them."""
        return self.times if self.intervals is None else self.intervals[1]

    def subdivided(self) -> Self:
        """For prediction between the points of a grid: with each jump in equal parts over its interval."""
        if self.intervals is None:
            return self
        parts = int(np.clip(_MOST_PARTS // len(self.times), 1, 20))
        edges = np.linspace(self.intervals[0], self.intervals[1], parts + 1, axis=-1)
        starts, ends = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        order = np.argsort(ends, kind="stable")
        source = order // parts
        return replace(
            self,
            times=(starts + ends)[order] / 2,
            strata=self.strata[source],
            log_jumps=self.log_jumps[source] - np.log(parts),
            events=None if self.events is None else np.maximum(self.events[source], 1) / parts,
            slopes=None if self.slopes is None else self.slopes[:, source],
            intervals=np.array([starts[order], ends[order]]),
        )

    @cached_property
    def level(self) -> float:
        """A typical log jump, kept in the rate so that terms far from zero neither overflow nor underflow."""
        return float(self.log_jumps.mean()) if self.log_jumps.size else 0.0

    def bind_log_hazard(self, t: Array) -> LogHazard:
        return lambda _: Expansion(self.level)

    def rule(self, cuts: Array, stratum: Index, points: int, covariates: Covariates) -> tuple[Array, Array]:
        """For a path that is smooth between `cuts` (cut, subject). The last point is the last cut, with no weight."""
        weights, (t, support) = self._condensed(points)[1], self.support(cuts, stratum, points)
        column = _draws(covariates)
        weights = np.where(support < 0, 0.0, weights[support, column])
        return np.vstack([t, cuts[-1]])[:, None], np.vstack([weights, np.zeros(len(stratum))])[:, None]

    def support(self, cuts: Array, stratum: Index, points: int) -> tuple[Array, Index]:
        """(slot, subject) the times and places in `blocks` that stand for the jumps between the cuts."""
        blocks, places = self.blocks(points), self._passed(cuts, stratum)
        support = blocks.cover(places[:-1], places[1:])
        return np.where(support < 0, cuts[-1], blocks.times[support]), support

    def blocks(self, points: int) -> Blocks:
        """Of the jumps, in the order of `ranking`."""
        return self._condensed(points)[0]

    @property
    def few(self) -> bool:
        """Whether every rule takes the jumps one by one."""
        return len(self.times) <= FEW

    def time_points(self, points: int) -> int:
        return support_needed(len(self.times), points)

    def total(self, start: Array | float, end: Array, stratum: Index, covariates: Covariates) -> Array:
        """(subject,) the sum of the rule's weights, which is all that terms constant in time need."""
        column = _draws(covariates)
        return self._sums[self._passed(end, stratum), column] - self._sums[self._passed(start, stratum), column]

    @cached_property
    def ranking(self) -> Index:
        """Of the jumps by stratum and then time."""
        return np.lexsort((self.times, self.strata))

    @cached_property
    def _keys(self) -> Array:
        """Complex numbers, which sort by one part and then the other."""
        return (self.strata + 1j * self.times)[self.ranking]

    @cached_property
    def _jumps(self) -> Array:
        """(jump, draw) in order."""
        return np.exp(np.column_stack([self.log_jumps]) - self.level)[self.ranking]

    @cached_property
    def _sums(self) -> Array:
        return np.pad(np.cumsum(self._jumps, axis=0), ((1, 0), (0, 0)))

    @cached_property
    def _rules(self) -> dict[int, tuple[Blocks, Array]]:
        """Those condensed so far, by size."""
        return {}

    def _condensed(self, points: int) -> tuple[Blocks, Array]:
        """The blocks for a rule of this size, and their weights (support point, draw)."""
        if points not in self._rules:
            typical = np.maximum(self._jumps.mean(axis=1), np.finfo(float).tiny)
            blocks = Blocks.of(self.times[self.ranking], typical, points)
            self._rules[points] = blocks, blocks.condense(self._jumps / typical[:, None])
        return self._rules[points]

    def _passed(self, t: Array | float, stratum: Index) -> Index:
        """Each subject's place in the ranking, just past their stratum's jumps up to these times."""
        return np.searchsorted(self._keys, stratum + 1j * t, side="right")


@dataclass(frozen=True)
class Interpolated(Baseline):
    """A cumulative hazard that is linear between knots and ends at the last."""

    knots: Array  # increasing from zero
    log_rates: Array  # one for each gap

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(self.knots[1:-1])

    def bind_log_hazard(self, t: Array) -> LogHazard:
        return lambda _: Expansion(rest=self.log_rates[np.searchsorted(self.knots[1:-1], t)])


def _draws(covariates: Covariates) -> Index | int:
    """The column of the jumps that each subject meets."""
    return covariates.attached[DRAW].astype(np.intp) if DRAW in covariates.attached else 0
