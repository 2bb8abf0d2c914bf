"""Whether two simulation studies agree on a performance measure, to within Monte Carlo error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from jmsim.study.measures.binomial import share_mcse
from jmsim.study.measures.measures import DENOMINATORS, SHARES, Record

CRITICAL_Z = 3  # A difference of at most this many Monte Carlo SEs is put down to chance.


@dataclass(frozen=True)
class PublishedMeasures:
    """What a paper prints of one method's performance on one parameter."""

    numbers: Mapping[str, float]  # the truth, measures and Monte Carlo SEs that it gives, by a summary's columns
    rounding: Mapping[str, float]  # the most by which rounding can have moved each: half a unit in its last place
    replicates: int


@dataclass(frozen=True)
class Difference:
    """One measure in this study and in a published one."""

    simulated: float | None
    simulated_mcse: float | None
    published: float | None
    published_mcse: float | None
    rounding: float = 0.0  # of the published value

    @property
    def z(self) -> float | None:
        """(simulated - v) / sqrt(simulated_mcse^2 + published_mcse^2), since the two studies are independent.

        Of the values that round to the published one, v is the nearest to the simulated one.
        """
        if self.simulated is None or self.simulated_mcse is None:
            return None
        if self.published is None or self.published_mcse is None:
            return None
        nearest = min(max(self.simulated, self.published - self.rounding), self.published + self.rounding)
        gap, error = self.simulated - nearest, math.hypot(self.simulated_mcse, self.published_mcse)
        return gap / error if error else math.copysign(math.inf, gap) if gap else 0.0

    @property
    def disagrees(self) -> bool:
        return abs(self.z or 0) > CRITICAL_Z


def difference(measure: str, record: Record, paper: PublishedMeasures) -> Difference:
    """Compare one measure of a summary's row with the paper's."""
    simulated, published = record[measure], paper.numbers[measure]
    errors = record[f"{measure}_mcse"], _published_mcse(measure, record, paper)
    if measure in SHARES and simulated is not None and {simulated, published} & {0, 1}:
        # Such a share seems to have no Monte Carlo error, so pool the two, as a test of equal proportions does.
        counts = record[DENOMINATORS[measure]], paper.replicates
        pooled = (simulated * counts[0] + published * counts[1]) / sum(counts)
        errors = share_mcse(pooled, counts[0]), share_mcse(pooled, counts[1])
    return Difference(simulated, errors[0], published, errors[1], paper.rounding[measure])


def _published_mcse(measure: str, record: Record, paper: PublishedMeasures) -> float | None:
    """The Monte Carlo SE that the paper prints, or else the one that its other numbers imply.

    Failing both, it is this study's times sqrt(B / n), where this study used B replicates and the paper n.
    """
    numbers, n = paper.numbers, paper.replicates
    if f"{measure}_mcse" in numbers:
        return numbers[f"{measure}_mcse"] or paper.rounding[f"{measure}_mcse"]  # 0.00 is small, and not zero.
    if measure in SHARES:
        return share_mcse(numbers[measure], n)
    if measure == "sample_se":
        return numbers[measure] / math.sqrt(2 * (n - 1))
    if measure in ("estimate", "bias") and "sample_se" in numbers:
        return numbers["sample_se"] / math.sqrt(n)
    error, used = record[f"{measure}_mcse"], record[DENOMINATORS.get(measure, "used")]
    return None if error is None else error * math.sqrt(used / n)
