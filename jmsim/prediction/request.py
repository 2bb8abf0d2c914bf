"""All that one call for predictions rests on, so that they can be made again from earlier landmarks."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import Forecast, Predictor, among


@dataclass(frozen=True)
class PredictionRequest:
    predictor: Predictor
    batch: Batch  # the subjects to predict, all alive at the landmark
    ids: tuple[str, ...]
    since: Array  # (subject,) when their covariates were first all known
    landmark: float
    times: tuple[float, ...]
    level: float
    draws: int
    seed: int

    def forecast(self) -> Forecast:
        return self.predictor.predict(
            self.batch, self.landmark, np.array(self.times), self.draws, self.level, self.seed
        )

    def landmarks(self, subject: int, most: int) -> Array:
        """A few of a subject's visits from the first on, and then the landmark itself."""
        markers = among(self.batch, np.array([subject])).markers.values()
        visits = np.unique(np.concatenate([[self.landmark], *(data.rows()[1] for data in markers)]))
        visits = visits[(visits >= self.since[subject]) & (visits <= self.landmark)]
        return visits[np.unique(np.linspace(0, len(visits) - 1, most).round().astype(np.intp))]

    def from_each(self, subject: int, landmarks: Array, times: Array) -> Forecast:
        """One subject's curves (time, landmark), each given what was known at its landmark."""
        copies = among(self.batch, np.full(len(landmarks), subject))
        return self.predictor.predict(copies, landmarks, times, self.draws, self.level, self.seed)
