"""Finding where power reaches a target, with few replicates.

Small samples bracket the place. Most replicates then go to the place itself, and a few to either side
for the slope. The answer therefore rests little on the curve's shape.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jmsim.study.measures.binomial import replicates_for, share_mcse
from jmsim.study.power.axis import Axis
from jmsim.study.power.curve import NORMAL, Line
from jmsim.study.power.tally import Tally

LEVEL = 0.95  # of the Monte Carlo interval
_PILOT = 48  # replicates in a first look
_ROUNDS = 16
# On the probit scale, from the target: where the replicates for the slope and the rest of the curve go.
_FLANKS, _TAIL = (-0.7, 0.5), (-2.0, -1.5)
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
class Search:
    simulate: Simulate
    axis: Axis
    target: float
    mcse: float
    tallies: dict[float, Tally] = field(default_factory=dict)

    def run(self, start: float) -> Answer:
        weak, strong = self._walk(start) if self.axis.size else self._ends()
        if weak is None or strong is None:
            return self._at_end(strong if weak is None else weak)
        self._halve(weak, strong, 1 if self.axis.size else 5)
        rising, line = strong > weak, self._refine()
        place = line.reaching(self._probit)
        if not self._bounds[0] <= place <= self._bounds[1]:
            return self._at_end(self.axis.value(place))
        self._look({v: self._flank for v in self._values(line, _TAIL) if v not in self.tallies})
        value = self.axis.value(place, math.ceil if rising else math.floor)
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
        return max(_PILOT, replicates_for(self.target, self.mcse))

    @property
    def _flank(self) -> int:
        return max(_PILOT, self._needed // 8)

    def _look(self, counts: Mapping[float, int]) -> None:
        for value, tally in self.simulate(counts).items() if counts else ():
            self.tallies[value] = self.tallies.get(value, Tally()) + tally

    def _enough(self, value: float) -> bool:
        """Whether it seems to reach the target. At an end of the range that decides much, so make sure."""
        if value not in self.tallies:
            self._look({value: _PILOT})
        while value in (self.axis.low, self.axis.high) and (count := self.tallies[value].replicates) < self._needed:
            if abs(self.tallies[value].share - self.target) > 3 * share_mcse(self.target, count):
                break
            self._look({value: min(count, self._needed - count)})
        return self.tallies[value].share >= self.target

    def _walk(self, start: float) -> tuple[float | None, float | None]:
        """A value that falls short and one that does not, by doubling or halving a size."""
        value, bracket = self.axis.value(self.axis.position(start)), dict[bool, float]()
        while len(bracket := bracket | {(enough := self._enough(value)): value}) < 2:
            factor = 0.5 if enough else 4 if self.tallies[value].share < self.target / 3 else 2
            if (following := self.axis.value(self.axis.position(value * factor))) == value:
                break
            value = following
        return bracket.get(False), bracket.get(True)

    def _ends(self) -> tuple[float | None, float | None]:
        reached = {value: self._enough(value) for value in (self.axis.low, self.axis.high)}
        weak, strong = sorted(reached, key=lambda value: self.tallies[value].share)
        return (None, weak) if reached[weak] else (weak, strong) if reached[strong] else (strong, None)

    def _halve(self, weak: float, strong: float, times: int) -> None:
        for _ in range(times):
            middle = self.axis.value((self.axis.position(weak) + self.axis.position(strong)) / 2)
            weak, strong = (weak, middle) if self._enough(middle) else (middle, strong)

    def _at_end(self, value: float | None) -> Answer:
        assert value is not None
        tally = self.tallies[value] if value in self.tallies else self.simulate({value: self._needed})[value]
        self.tallies[value] = tally
        return Answer("always" if tally.share >= self.target else "never", value, tally.share, tally.mcse)

    def _refine(self) -> Line:
        line = self._line()
        for done in range(_ROUNDS):
            place = self._place(line)
            error = line.power(place)[1]
            vague = line.covariance[1, 1] > (0.25 * line.slope) ** 2
            if done > 1 and error <= self.mcse and not (vague and done < 5):
                break
            lacking = self._needed * (1 - (self.mcse / max(error, self.mcse)) ** 2)
            count = max(_PILOT, self._needed // 4 if done < 2 else math.ceil(min(lacking * 1.05, self._needed / 2)))
            counts = Counter(self._around(line, place, count))
            if done == 0 or vague:
                counts.update(dict.fromkeys(self._values(line, _FLANKS), self._flank))
            self._look(counts)
            line = self._line()
        return line

    def _around(self, line: Line, place: float, count: int) -> dict[float, int]:
        """Where a step of one matters, both neighbours need replicates."""
        below, above = self.axis.value(place, math.floor), self.axis.value(place, math.ceil)
        step = abs(line.slope) * (self.axis.position(above) - self.axis.position(below))
        return {above: count} if step < 0.05 else {below: count // 2, above: count - count // 2}

    def _values(self, line: Line, offsets: tuple[float, ...]) -> list[float]:
        return [self.axis.value(self._place(line, offset)) for offset in offsets]

    def _line(self) -> Line:
        """A point counts for less the further it lies from the target, since the curve may bend."""
        rows = [(self.axis.position(v), t.replicates, t.rejections) for v, t in self.tallies.items()]
        (position, trials, rejections), weight = np.array(rows).T, np.ones(len(rows))
        information = NORMAL.pdf(self._probit) ** 2 / (self.target * (1 - self.target))  # in one replicate
        for _ in range(6):
            line = Line.fit(position, weight * trials, weight * rejections)
            distance = line.slope * (position - self._place(line))
            weight = np.sqrt(weight / (1 + trials * information * (_CURVATURE_SD * distance**2) ** 2))
        return line

    def _place(self, line: Line, offset: float = 0.0) -> float:
        """Never far beyond the sizes tried so far, which a flat line would ask for at great cost."""
        most = self.axis.position(2 * max(self.tallies)) if self.axis.size else math.inf
        return max(min(line.reaching(self._probit + offset), most, self._bounds[1]), self._bounds[0])
