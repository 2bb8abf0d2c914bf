"""The range of a setting that is searched, and the scale on which its power curve is nearly straight."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """The values that a setting may take."""

    low: float
    high: float
    whole: bool
    size: bool  # whether it counts subjects or events, so that a test statistic grows with its root

    def position(self, value: float) -> float:
        """On a scale that tends to straighten a power curve."""
        if self.size:
            return math.sqrt(value)
        return self._sign * math.log(abs(value)) if self._sign else value

    @property
    def _sign(self) -> int:
        """That of every value, or 0 if the range holds zero."""
        return (self.low > 0) - (self.high < 0)

    def exact(self, position: float) -> float:
        """The value there, or the nearest in the range."""
        position = min(max(position, self.position(self.low)), self.position(self.high))
        unlogged = self._sign * math.exp(self._sign * position) if self._sign and not self.size else position
        return min(max(position**2 if self.size else unlogged, self.low), self.high)

    def value(self, position: float, rounding: Callable[[float], int] = round) -> float:
        exact = self.exact(position)
        if self.whole:
            return rounding(round(exact, 9))
        digits = 4 + max(0, math.ceil(math.log10(max(abs(exact) / (self.high - self.low), 1))))
        return min(max(float(f"{exact:.{digits}g}"), self.low), self.high)
