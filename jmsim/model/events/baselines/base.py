"""What every baseline provides.

Both forms run a clock, V(t) = integral of exp(log_rate(s) + sign * eta(s)) ds, and the event comes
when the clock passes a random threshold. Under proportional hazards the baseline is the rate and the
threshold is unit exponential. Under accelerated failure time the rate is one and the baseline is the
threshold's distribution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity

Own = Sequence[Quantity]  # the baseline's parameters, on their stored scales
LogRate = Callable[[Own], Expansion]


@dataclass(frozen=True)
class Baseline:
    """The defaults are those of proportional hazards."""

    form = "ph"
    sign = 1.0
    intercept = False  # whether the event's terms start with one
    closed = False  # whether it has `log_cumulative_hazard`

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Named without the event's prefix."""
        return ()

    @property
    def levels(self) -> tuple[Parameter, ...]:
        """The parameters that all rise by c, on their stored scales, when the log hazard does."""
        return self.parameters[:1]

    def log_rate(self, t: Array) -> LogRate:
        return lambda _: Expansion()

    def log_cumulative_hazard(self, own: Own, t: Array) -> Quantity:
        """log V(t) when eta is zero."""
        raise NotImplementedError

    def ending(self, own: Own, clock: Quantity, observed: Array) -> Quantity:
        """The threshold's log density at the clock where `observed` is 1, and log survival where 0."""
        return -clock

    def threshold(self, own: Own, exponential: Array) -> Array:
        """The threshold whose cumulative hazard is `exponential`."""
        return exponential

    def order(self, own: Own) -> Array | None:
        """k, if the rate behaves like t^(k - 1) near zero; None if it is smooth there."""
        return None

    @property
    def breaks(self) -> tuple[float, ...]:
        """Times at which the rate jumps or bends."""
        return ()

    def width(self, points: int) -> int:
        """Roughly the most times in a subject's rule of this size."""
        return points * (1 + len(self.breaks))

    def start(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        """Rough values, each (dataset,), for the intercept if there is one and the parameters."""
        return [crude_log_rate(batch, follow_up)] * len(self.parameters)


def crude_log_rate(batch: Batch, follow_up: FollowUp) -> Array:
    exposure = follow_up.time if batch.entry is None else follow_up.time - batch.entry
    return np.log(batch.total(follow_up.counts()) / batch.total(exposure))


def rough_weibull(batch: Batch, follow_up: FollowUp) -> tuple[Array, Array]:
    """Log rate and shape (dataset,) of a Weibull with no covariates, from the spread of log event times."""
    log_time, events = np.log(follow_up.time), batch.total(follow_up.observed)
    mean = batch.total(follow_up.observed * log_time) / events
    centred = log_time - batch.broadcast(mean)
    # One event's worth of the exponential's variance keeps the shape sane when events are few or tied.
    variance = (batch.total(follow_up.observed * centred**2) + 0.1 * np.pi**2 / 6) / (events - 0.9)
    shape = np.minimum(np.pi / np.sqrt(6 * variance), 10)
    return np.log(events / batch.total(np.exp(batch.broadcast(shape) * centred))) - shape * mean, shape
