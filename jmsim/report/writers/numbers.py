"""Numbers rounded to what a simulation can resolve."""

import math
from collections.abc import Iterable
from statistics import median_low

from jmsim.report.writers.layout import Parenthetical


def places(scales: Iterable[float | None]) -> int:
    """The decimal places that give a typical one of `scales` three significant digits."""
    known = [abs(scale) for scale in scales if scale and math.isfinite(scale)]
    return 2 - _magnitude(median_low(known)) if known else 3


def number(value: float | None, decimals: int) -> str:
    """Fixed notation where that is short, and otherwise scientific to the same absolute precision."""
    if value is None:
        return "-"
    if not math.isfinite(value):
        return str(value)
    if -2 <= decimals <= 5 and abs(value) < 1e6:
        # Six digits at most, so that one method's extreme value does not stretch its whole column.
        return f"{value:z.{max(min(decimals, 5 - _magnitude(value or 1)), 0)}f}"
    if value == 0:
        return "0"
    digits = min(max(_magnitude(value) + decimals, 0), 3)
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def in_full(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:z.{max(decimals, 0)}f}"


def uncertainty(value: float | None, decimals: int) -> str:
    """A Monte Carlo SE in parentheses, with more places if it would otherwise read as zero."""
    if value is None:
        return ""
    if 0 < value < 0.5 * 10.0**-decimals:
        decimals = -_magnitude(value)
    return Parenthetical.of(number(value, decimals))


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
