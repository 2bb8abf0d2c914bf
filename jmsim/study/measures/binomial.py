"""The Monte Carlo error of a proportion, such as a coverage or a power."""

import math


def share_mcse(share: float, replicates: int) -> float:
    """The Monte Carlo SE of a proportion p in B replicates: sqrt(p (1 - p) / B)."""
    return math.sqrt(share * (1 - share) / replicates)


def replicates_for(share: float, mcse: float) -> int:
    """The replicates needed to estimate a proportion p with this Monte Carlo SE: p (1 - p) / mcse^2, rounded up."""
    return math.ceil(round(share * (1 - share) / mcse**2, 6))
