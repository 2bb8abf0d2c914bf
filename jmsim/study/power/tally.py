"""Counts of rejections in the replicates simulated at one value of a setting."""

from collections import Counter
from dataclasses import dataclass, field

from jmsim.study.measures.binomial import share_mcse


@dataclass(frozen=True)
class Tally:
    replicates: int = 0
    rejections: int = 0
    events: float = 0.0  # in all the replicates together
    failures: Counter[str] = field(default_factory=Counter)  # by status; none of them rejects
    without_interval: int = 0  # usable fits that cannot reject

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, name) + getattr(other, name) for name in vars(self)))

    @property
    def share(self) -> float:
        """The proportion of all the replicates that rejected."""
        return self.rejections / self.replicates

    @property
    def mcse(self) -> float:
        return share_mcse(self.share, self.replicates)

    @property
    def usable(self) -> "Tally | None":
        """The counts among the usable fits alone, or None if there are none."""
        used = self.replicates - self.failures.total()
        return Tally(used, self.rejections) if used else None
