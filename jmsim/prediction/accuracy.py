"""How well predicted risks match what happened, with weights for the inverse chance of being uncensored."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.optimise.newton import Outcome, maximise

MEASURES = ("auc", "brier", "scaled_brier", "calibration_ratio", "calibration_slope")

_SURE = 1e-12  # No risk is taken to be nearer than this to zero or one.


def at_risk(batch: Batch, landmark: float) -> Index:
    """Those who are under observation at the landmark, and have had no event that ends it."""
    return np.flatnonzero((batch.end > landmark) & (batch.entry is None or batch.entry <= landmark))


@dataclass(frozen=True)
class Window:
    """What became of those at risk, by the horizon. Each array is (subject,)."""

    time: Array  # of the first event, censoring or the horizon
    case: Mask  # had this event
    censored: Mask  # was lost before the horizon
    risk: Array  # the predicted chance of being a case

    @classmethod
    def of(cls, batch: Batch, event: str, horizon: float, risk: Array) -> Self:
        """Whoever has another event first is no case."""
        ended = np.any([follow_up.observed for follow_up in batch.events.values()], axis=0)
        case = batch.events[event].observed & (batch.end <= horizon)
        return cls(np.minimum(batch.end, horizon), case, ~ended & (batch.end < horizon), risk)

    def take(self, subjects: Index) -> Self:
        return replace(self, **{name: values[subjects] for name, values in vars(self).items()})

    def weights(self) -> Array:
        """From the Kaplan-Meier curve of censoring, which comes second in a tie. Zero for the censored."""
        times, lost = np.unique(self.time[self.censored], return_counts=True)
        later = len(self.time) - np.searchsorted(np.sort(self.time), times, side="right")
        kept = np.append(1.0, np.cumprod(later / (later + lost)))
        return ~self.censored / kept[np.searchsorted(times, self.time)]

    def observed(self) -> float:
        """The Aalen-Johansen estimate of the share of cases; without rival events, one less Kaplan-Meier."""
        return float(np.mean(self.weights() * self.case))

    def measures(self) -> Array:
        """In the order of MEASURES; NaN without both cases and controls."""
        weights = self.weights()
        cases, controls = weights * self.case, weights * ~self.case
        # If the last to leave was censored, nobody stands for them.
        if not (cases.any() and controls.any() and np.isclose(weights.mean(), 1)):
            return np.full(len(MEASURES), np.nan)
        brier, share = np.mean(weights * (self.case - self.risk) ** 2), cases.mean()
        ratio = share / max(self.risk.mean(), _SURE)
        skill = 1 - brier / (share * (1 - share))
        return np.array([_auc(self.risk, cases, controls), brier, skill, ratio, self._slope(weights)])

    def groups(self, count: int) -> list[Self]:
        """Of about equal size, by rising risk. Equal risks stay together."""
        group = np.searchsorted(np.sort(self.risk), self.risk) * count // len(self.risk)
        return [self.take(np.flatnonzero(group == number)) for number in np.unique(group)]

    def _slope(self, weights: Array) -> float:
        """Of the weighted logistic regression of being a case on the log odds of the risk."""
        risk = np.clip(self.risk, _SURE, 1 - _SURE)
        odds = np.log(risk / (1 - risk))
        x = np.array([np.ones(len(odds)), odds - odds.mean()])

        def objective(theta: Array, _: Index) -> tuple[Array, Array, Array]:
            eta = theta[:, 0] @ x
            log_odds = np.logaddexp(0, eta)
            p = np.exp(eta - log_odds)
            gradient, hessian = x @ (weights * (self.case - p)), -(x * weights * p * (1 - p)) @ x.T
            return np.array([weights @ (self.case * eta - log_odds)]), gradient[:, None], hessian[..., None]

        if np.ptp(odds) < 1e-9:
            return np.nan
        with np.errstate(all="ignore"):
            found = maximise(objective, np.zeros((2, 1)))
        return float(found.x[1, 0]) if found.outcome[0] == Outcome.CONVERGED else np.nan


def _auc(risk: Array, cases: Array, controls: Array) -> float:
    """The chance that a case has a higher risk than a control, with half for a tie."""
    rank = np.unique(risk, return_inverse=True)[1]
    level = np.bincount(rank, controls)
    return float(cases @ (np.cumsum(level) - level / 2)[rank] / cases.sum() / controls.sum())


def resampled(window: Window, units: Index, count: int, seed: int) -> Array:
    """(measure, sample) on bootstrap samples of whole `units`, with the risks held fixed."""
    rng, (labels, unit) = np.random.default_rng([seed, 2]), np.unique(units, return_inverse=True)
    samples = np.empty((len(MEASURES), count))
    for sample in samples.T:
        copies = np.bincount(rng.integers(len(labels), size=len(labels)), minlength=len(labels))
        sample[:] = window.take(np.repeat(np.arange(len(unit)), copies[unit])).measures()
    return samples
