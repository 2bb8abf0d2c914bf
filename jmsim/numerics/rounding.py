"""Numbers rounded for showing."""

import math


def rough_range(low: float, high: float) -> str:
    """Rounded outwards to two digits of its length, since each end of a range is one subject's own value."""
    if not 0 < high - low < math.inf:
        return f"about {low:.3g}"
    step = 10.0 ** (math.floor(math.log10(high - low)) - 1)
    ends = math.floor(round(low / step, 9)) * step, math.ceil(round(high / step, 9)) * step
    return "between {:.12g} and {:.12g}".format(*ends)
