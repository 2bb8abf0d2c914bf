"""How well predicted risks match what happened, with weights for the inverse chance of being uncensored."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array, Index, Mask, central
from jmsim.numerics.optimise.newton import Outcome, maximise

MEASURES = ("auc", "brier", "scaled_brier", "calibration_ratio", "calibration_slope")

_SAMPLES = 200  # of the bootstrap
_LEAST_RISK = 1e-12  # No risk is taken to be nearer than this to zero or one.


@dataclass(frozen=True)
class Measure:
    """None stands for what too few cases leave undetermined."""

    estimate: float | None
    se: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class RiskGroup:
    """Subjects with similar predictions, with their mean predicted risk and their observed one."""

    subjects: int
    cases: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class EventAccuracy:
    """The accuracy of the predicted risks of one event."""

    cases: int
    measures: dict[str, Measure]
    calibration: tuple[RiskGroup, ...]


def at_risk(batch: Batch, landmark: float) -> Index:
    """The subjects who are under observation at the landmark, and have had no event that ends follow-up."""
    followed = np.all([follow_up.stop > landmark for follow_up in batch.events.values()], axis=0)
    return np.flatnonzero(followed & (batch.entry is None or batch.entry <= landmark))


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
        """1 / G(T-), where G is the Kaplan-Meier curve of censoring (Graf et al. 1999); zero for the censored.

        In a tie, the event comes before the censoring.
        """
        times, lost = np.unique(self.time[self.censored], return_counts=True)
        later = len(self.time) - np.searchsorted(np.sort(self.time), times, side="right")
        kept = np.append(1.0, np.cumprod(later / (later + lost)))
        return ~self.censored / kept[np.searchsorted(times, self.time)]

    def observed(self) -> float:
        """The Aalen-Johansen estimate of the share of cases; without competing events, one less Kaplan-Meier."""
        return float(np.mean(self.weights() * self.case))

    def measures(self) -> Array:
        """In the order of MEASURES; NaN without both cases and controls."""
        weights = self.weights()
        cases, controls = weights * self.case, weights * ~self.case
        # If the last to leave was censored, G falls to zero and the weights do not sum to the number at risk.
        if not (cases.any() and controls.any() and np.isclose(weights.mean(), 1)):
            return np.full(len(MEASURES), np.nan)
        brier, share = np.mean(weights * (self.case - self.risk) ** 2), cases.mean()
        ratio = share / max(self.risk.mean(), _LEAST_RISK)
        skill = 1 - brier / (share * (1 - share))
        return np.array([_auc(self.risk, cases, controls), brier, skill, ratio, self._calibration_slope(weights)])

    def groups(self, count: int) -> list[Self]:
        """Of about equal size, by rising risk. Equal risks stay together."""
        group = np.searchsorted(np.sort(self.risk), self.risk) * count // len(self.risk)
        return [self.take(np.flatnonzero(group == number)) for number in np.unique(group)]

    def _calibration_slope(self, weights: Array) -> float:
        """The slope of the weighted logistic regression of being a case on the log odds of the risk."""
        risk = np.clip(self.risk, _LEAST_RISK, 1 - _LEAST_RISK)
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
            maximum = maximise(objective, np.zeros((2, 1)))
        return float(maximum.x[1, 0]) if maximum.outcome[0] == Outcome.CONVERGED else np.nan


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


def event_accuracy(window: Window, units: Index, groups: int, level: float, seed: int) -> EventAccuracy:
    """With bootstrap SEs and percentile intervals, unless over a tenth of the samples leave a measure undefined."""
    measures, samples = {}, resampled(window, units, _SAMPLES, seed)
    for name, value, sample in zip(MEASURES, window.measures().tolist(), samples, strict=True):
        usable = sample[np.isfinite(sample)]
        if math.isfinite(value) and len(usable) >= 0.9 * _SAMPLES and np.ptp(units):
            measures[name] = Measure(value, float(usable.std(ddof=1)), *central(usable, level).tolist())
        else:
            measures[name] = Measure(value if math.isfinite(value) else None)
    calibration = [
        RiskGroup(len(part.risk), int(part.case.sum()), float(part.risk.mean()), part.observed())
        for part in window.groups(groups)
    ]
    return EventAccuracy(int(window.case.sum()), measures, tuple(calibration))
