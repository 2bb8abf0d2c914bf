"""Finding the value of a setting at which power reaches a target, with few replicates.

Small simulations bracket the value, and bisection narrows the bracket. A probit line is then fitted to all the counts
(see curve.py), and fitted again as replicates are added. Most of those go to the current estimate, and a few to either
side for the slope, so the answer depends little on the shape of the curve.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jmsim.study.measures.binomial import replicates_for, share_mcse
from jmsim.study.power.axis import SearchRange
from jmsim.study.power.curve import NORMAL, ProbitLine
from jmsim.study.power.tally import Tally

LEVEL = 0.95  # of the Monte Carlo interval
_PILOT = 48  # replicates in a first look
_ROUNDS = 16
# On the probit scale, from the target: where the replicates for the slope and the rest of the curve go.
_SIDES, _TAIL = (-0.7, 0.5), (-2.0, -1.5)
_CURVATURE_SD = 0.6  # SD of the curve about its line, one probit from the target; it grows as the square.

Verdict = Literal["found", "never", "always"]  # where in the range the target is reached


Simulate = Callable[[Mapping[float, int]], Mapping[float, Tally]]  # so many new replicates at each value


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    value: float  # unless found, the end of the range that is nearest to the target
    power: float
    mcse: float
    lower: float | None = None  # of the value's interval; None where that passes the end of the range
    upper: float | None = None


@dataclass
class PowerSearch:
    """One search. `tallies` gathers all that it has simulated, by the setting's value."""

    simulate: Simulate
    axis: SearchRange
    target: float
    mcse: float
    tallies: dict[float, Tally] = field(default_factory=dict)

    def run(self, start: float) -> Answer:
        """Search from the scenario's value, `start`. The answer is rounded in the direction of more power."""
        insufficient, sufficient = self._bracket_size(start) if self.axis.size else self._bracket_range()
        if insufficient is None or sufficient is None:
            return self._at_end(sufficient if insufficient is None else insufficient)
        self._bisect(insufficient, sufficient, 1 if self.axis.size else 5)
        rising, line = sufficient > insufficient, self._refine()
        estimate = line.reaching(self._probit)
        if not self._bounds[0] <= estimate <= self._bounds[1]:
            return self._at_end(self.axis.value(estimate))
        self._add_replicates({v: self._side_replicates for v in self._values(line, _TAIL) if v not in self.tallies})
        value = self.axis.value(estimate, math.ceil if rising else math.floor)
        lower, upper = (
            self.axis.value(end, math.ceil if rising else math.floor)
            if self._bounds[0] <= end <= self._bounds[1]
            else None
            for end in line.interval(self._probit, LEVEL)
        )
        return Answer("found", value, *line.power(self.axis.position(value)), lower, upper)

    @property
    def _probit(self) -> float:
        return NORMAL.inv_cdf(self.target)

    @property
    def _bounds(self) -> tuple[float, float]:
        return self.axis.position(self.axis.low), self.axis.position(self.axis.high)

    @property
    def _needed(self) -> int:
        """The replicates that estimate the target power with the wanted Monte Carlo SE."""
        return max(_PILOT, replicates_for(self.target, self.mcse))

    @property
    def _side_replicates(self) -> int:
        """The replicates for a point that lies away from the target."""
        return max(_PILOT, self._needed // 8)

    def _add_replicates(self, counts: Mapping[float, int]) -> None:
        """Simulate so many further replicates at each value."""
        for value, tally in self.simulate(counts).items() if counts else ():
            self.tallies[value] = self.tallies.get(value, Tally()) + tally

    def _reaches_target(self, value: float) -> bool:
        """Whether the power at a value appears to reach the target.

        At an end of the range this decides the verdict, so replicates are added until the difference is clear.
        """
        if value not in self.tallies:
            self._add_replicates({value: _PILOT})
        while value in (self.axis.low, self.axis.high) and (count := self.tallies[value].replicates) < self._needed:
            if abs(self.tallies[value].share - self.target) > 3 * share_mcse(self.target, count):
                break
            self._add_replicates({value: min(count, self._needed - count)})
        return self.tallies[value].share >= self.target

    def _bracket_size(self, start: float) -> tuple[float | None, float | None]:
        """A value that falls short of the target and one that reaches it, by doubling or halving a size.

        Either is None if the range has no such value.
        """
        value, bracket = self.axis.value(self.axis.position(start)), dict[bool, float]()
        while len(bracket := bracket | {(enough := self._reaches_target(value)): value}) < 2:
            factor = 0.5 if enough else 4 if self.tallies[value].share < self.target / 3 else 2
            if (following := self.axis.value(self.axis.position(value * factor))) == value:
                break
            value = following
        return bracket.get(False), bracket.get(True)

    def _bracket_range(self) -> tuple[float | None, float | None]:
        """The end of the range that falls short of the target and the end that reaches it; None for one lacking."""
        reached = {value: self._reaches_target(value) for value in (self.axis.low, self.axis.high)}
        insufficient, sufficient = sorted(reached, key=lambda value: self.tallies[value].share)
        return (
            (None, insufficient)
            if reached[insufficient]
            else (insufficient, sufficient)
            if reached[sufficient]
            else (sufficient, None)
        )

    def _bisect(self, insufficient: float, sufficient: float, times: int) -> None:
        """Bisect the bracket so many times, which leaves points near the target for the line."""
        for _ in range(times):
            middle = self.axis.value((self.axis.position(insufficient) + self.axis.position(sufficient)) / 2)
            insufficient, sufficient = (insufficient, middle) if self._reaches_target(middle) else (middle, sufficient)

    def _at_end(self, value: float | None) -> Answer:
        """The answer when the power does not cross the target in the range, from the counts at its nearer end."""
        assert value is not None
        tally = self.tallies[value] if value in self.tallies else self.simulate({value: self._needed})[value]
        self.tallies[value] = tally
        return Answer("always" if tally.share >= self.target else "never", value, tally.share, tally.mcse)

    def _refine(self) -> ProbitLine:
        """Add replicates until the line gives the power at the target with the wanted Monte Carlo SE."""
        line = self._line()
        for done in range(_ROUNDS):
            estimate = self._position(line)
            error = line.power(estimate)[1]
            slope_imprecise = line.covariance[1, 1] > (0.25 * line.slope) ** 2
            if done > 1 and error <= self.mcse and not (slope_imprecise and done < 5):
                break
            lacking = self._needed * (1 - (self.mcse / max(error, self.mcse)) ** 2)
            count = max(_PILOT, self._needed // 4 if done < 2 else math.ceil(min(lacking * 1.05, self._needed / 2)))
            counts = Counter(self._allocate(line, estimate, count))
            if done == 0 or slope_imprecise:
                counts.update(dict.fromkeys(self._values(line, _SIDES), self._side_replicates))
            self._add_replicates(counts)
            line = self._line()
        return line

    def _allocate(self, line: ProbitLine, estimate: float, count: int) -> dict[float, int]:
        """Where to put `count` replicates: at both neighbouring values, if rounding changes the power much."""
        below, above = self.axis.value(estimate, math.floor), self.axis.value(estimate, math.ceil)
        step = abs(line.slope) * (self.axis.position(above) - self.axis.position(below))
        return {above: count} if step < 0.05 else {below: count // 2, above: count - count // 2}

    def _values(self, line: ProbitLine, offsets: tuple[float, ...]) -> list[float]:
        """The values at which the line is these offsets, in probits, from the target."""
        return [self.axis.value(self._position(line, offset)) for offset in offsets]

    def _line(self) -> ProbitLine:
        """The probit line, with less weight on points far from the target, where the true curve may depart from it.

        At d probits from the target, that departure is taken to have the SD _CURVATURE_SD d^2. A point whose n
        replicates each have the information i then has the weight 1 / (1 + n i SD^2). Since d depends on the line,
        the weights are iterated, each time as the geometric mean of the old and the new.
        """
        rows = [(self.axis.position(v), t.replicates, t.rejections) for v, t in self.tallies.items()]
        (position, trials, rejections), weight = np.array(rows).T, np.ones(len(rows))
        information = NORMAL.pdf(self._probit) ** 2 / (self.target * (1 - self.target))  # in one replicate
        for _ in range(6):
            line = ProbitLine.fit(position, weight * trials, weight * rejections)
            distance = line.slope * (position - self._position(line))
            weight = np.sqrt(weight / (1 + trials * information * (_CURVATURE_SD * distance**2) ** 2))
        return line

    def _position(self, line: ProbitLine, offset: float = 0.0) -> float:
        """The position at which the line is `offset` probits from the target, within the range.

        A size is at most twice the largest tried so far, since a flat line would ask for a very costly one.
        """
        most = self.axis.position(2 * max(self.tallies)) if self.axis.size else math.inf
        return max(min(line.reaching(self._probit + offset), most, self._bounds[1]), self._bounds[0])
