"""The baseline that is left unspecified, and the estimate of it that can be drawn from."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Covariates
from jmsim.models.baselines.base import Baseline, Own
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion


class Unspecified(Baseline):
    """It has no parameters: the partial likelihood does without them."""


@dataclass(frozen=True)
class Interpolated(Baseline):
    """A cumulative hazard that is linear between knots and ends at the last."""

    knots: Array  # increasing from zero
    log_rates: Array  # one for each gap

    def log_rate(self, own: Own, t: Array, covariates: Covariates) -> Expansion:
        gap = np.searchsorted(self.knots[1:-1], t)
        return Expansion(rest=self.log_rates[gap])

    def breaks(self, covariates: Covariates) -> list[Array]:
        return list(self.knots[1:-1, None])
