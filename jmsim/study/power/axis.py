"""The range of a setting that is searched, and the scale on which its power curve is nearly straight."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class SearchRange:
    """The values that a setting may take."""

    low: float
    high: float
    whole: bool
    size: bool  # whether it counts subjects or events, so that a test statistic grows with its root

    def position(self, value: float) -> float:
        """The value on the scale of the probit line: the root of a size, else the log if the range excludes zero."""
        if self.size:
            return math.sqrt(value)
        return self._sign * math.log(abs(value)) if self._sign else value

    @property
    def _sign(self) -> int:
        """The sign of every value in the range, or 0 if the range holds zero."""
        return (self.low > 0) - (self.high < 0)

    def exact(self, position: float) -> float:
        """The value at a position, or the nearest one in the range."""
        position = min(max(position, self.position(self.low)), self.position(self.high))
        unlogged = self._sign * math.exp(self._sign * position) if self._sign and not self.size else position
        return min(max(position**2 if self.size else unlogged, self.low), self.high)

    def value(self, position: float, rounding: Callable[[float], int] = round) -> float:
        """The value to simulate for a position: a whole number if need be, and otherwise to about four digits."""
        exact = self.exact(position)
        if self.whole:
            return rounding(round(exact, 9))
        digits = 4 + max(0, math.ceil(math.log10(max(abs(exact) / (self.high - self.low), 1))))
        return min(max(float(f"{exact:.{digits}g}"), self.low), self.high)
