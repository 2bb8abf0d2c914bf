"""What every baseline provides.

Under proportional hazards the hazard is h(t) = h0(t) exp(eta(t)), and H(t) is its integral from zero. The event comes
when H passes a threshold that is a unit exponential.

Under accelerated failure time the same integral, of exp(-eta(t)), is the accelerated time, and the baseline is the
distribution of the threshold. The code calls it the cumulative hazard in both forms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import Quantity

BaselineValues = Sequence[Quantity]  # those of its `parameters`, on their stored scales
LogHazard = Callable[[BaselineValues], Expansion]


@dataclass(frozen=True)
class Baseline:
    """A new proportional hazards baseline defines `parameters` and `log_hazard`. The rest is optional."""

    form: ClassVar[str] = "ph"
    sign: ClassVar[float] = 1.0  # of eta in the integrand
    intercept: ClassVar[bool] = False  # whether the event's terms start with one
    closed_form: ClassVar[bool] = False  # whether it defines `log_cumulative_hazard`
    unspecified: ClassVar[bool] = False
    default_knots: ClassVar[int] = 0  # the number of interior knots, for a baseline that has any
    needs_bounds: ClassVar[bool] = True  # whether, given its knots, it still depends on their bounds
    in_log_time: ClassVar[bool] = False  # whether its knots are of log t, and so lie above zero
    takes_delayed_entry: ClassVar[bool] = True
    only_for: ClassVar[str | None] = None  # the one kind of model that it belongs to, if there is one

    @classmethod
    def from_knots(cls, knots: tuple[float, ...]) -> Self:
        """`knots` include both bounds, and are empty unless it has `default_knots`."""
        return cls()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Named without the event's prefix. Together they must be able to multiply the hazard by any constant."""
        return ()

    def log_hazard(self, values: BaselineValues, t: Array) -> Quantity:
        """log h0(t). Write it with the functions that numerics/autodiff/jet.py lists, which carry its derivatives."""
        return 0.0

    def bind_log_hazard(self, t: Array) -> LogHazard:
        """The same at fixed times. A baseline that is a sum of coefficients times functions of t says so, for speed."""
        return lambda values: Expansion(rest=self.log_hazard(values, t) + 0 * t)

    @property
    def levels(self) -> tuple[Parameter, ...]:
        """The parameters that all rise by c, on their stored scales, when the log hazard does.

        They take up the difference when a covariate is centred. They are found by trial, unless a baseline says.
        """
        return _levels_by_trial(self)

    def log_cumulative_hazard(self, values: BaselineValues, t: Array) -> Quantity:
        """log H(t) when eta is zero. Without it, the integral is by quadrature."""
        raise NotImplementedError

    def log_contribution(self, values: BaselineValues, cumulative_hazard: Quantity, observed: Array) -> Quantity:
        """The threshold's log density at H where `observed` is 1, and its log survival where 0. Both are -H here."""
        return -cumulative_hazard

    def threshold(self, values: BaselineValues, exponential: Array) -> Array:
        """The threshold whose log survival is minus `exponential`."""
        return exponential

    def power_at_zero(self, values: BaselineValues) -> Array | None:
        """k, if the hazard behaves like t^(k - 1) near zero, which quadrature must know; None if it is smooth there."""
        return None

    @property
    def breaks(self) -> tuple[float, ...]:
        """Times at which the hazard or one of its derivatives jumps."""
        return ()

    @property
    def last_time(self) -> float:
        """The time beyond which it says nothing, so that no prediction may go."""
        return np.inf

    def time_points(self, points: int) -> int:
        """Roughly the most times in a subject's quadrature rule of this size."""
        return points * (1 + len(self.breaks))

    def starting_values(self, batch: Batch, follow_up: FollowUp) -> list[Array]:
        """Each (dataset,), on the stored scales: for the intercept if there is one, and for the parameters."""
        log_rate = crude_log_rate(batch, follow_up)
        return [log_rate if parameter in self.levels else np.zeros(batch.datasets) for parameter in self.parameters]


@cache
def _levels_by_trial(baseline: Baseline) -> tuple[Parameter, ...]:
    parameters, log_hazard = baseline.parameters, baseline.bind_log_hazard(np.array([0.3, 1.1, 2.9])[:, None, None])
    if not parameters:
        return ()
    values = np.linspace(0.4, 0.9, len(parameters))[:, None]
    before = log_hazard(list(values)).evaluate()
    for size in range(1, len(parameters) + 1):
        for chosen in combinations(parameters, size):
            raised = [value + (parameter in chosen) for parameter, value in zip(parameters, values, strict=True)]
            if np.allclose(log_hazard(raised).evaluate() - before, 1.0, rtol=0, atol=1e-9):
                return chosen
    raise TypeError(f'no parameters of {type(baseline).__name__} multiply its hazard; give it a positive("rate")')


def crude_log_rate(batch: Batch, follow_up: FollowUp) -> Array:
    """(dataset,) the log of events over time at risk."""
    return np.log(batch.total(follow_up.counts()) / batch.total(follow_up.exposure))


def rough_weibull(batch: Batch, follow_up: FollowUp) -> tuple[Array, Array]:
    """Log rate and shape (dataset,) of a Weibull with no covariates, from the variance of the log event times."""
    log_time, events = np.log(follow_up.evaluation_times), batch.total(follow_up.observed)
    mean = batch.total(follow_up.observed * log_time) / events
    centred = log_time - batch.broadcast(mean)
    # One event's worth of the exponential's variance keeps the shape sane when events are few or tied.
    variance = (batch.total(follow_up.observed * centred**2) + 0.1 * np.pi**2 / 6) / (events - 0.9)
    shape = np.minimum(np.pi / np.sqrt(6 * variance), 10)
    exposure = batch.total(np.exp(batch.broadcast(shape) * centred) * follow_up.at_risk)
    return np.log(events / exposure) - shape * mean, shape
