"""What a method's log-likelihood is of, and what its information criteria count."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

# full            the density of the outcomes, with its constants
# restricted      that of the error contrasts (REML), which depends on the fixed part
# partial         Cox's, from which the baseline has cancelled
# nonparametric   one that is also maximised over the jumps of an unspecified baseline
# working         one that is maximised to get estimates, but is not the density of the data under the model
LikelihoodKind = Literal["full", "restricted", "partial", "nonparametric", "working"]


@dataclass(frozen=True)
class LikelihoodScope:
    kind: LikelihoodKind
    of: tuple[str, ...]  # markers and events
    parameters: int  # the k of AIC and BIC
    size: int  # the n of BIC


@dataclass(frozen=True)
class DataUsed:
    """What a fit used of its data set."""

    subjects: int
    events: Mapping[str, int]  # their number, by event
    grouped_times: bool  # whether event times were taken to be interval-censored on a grid
