"""Prediction from a regression on measured values of the markers."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.regression import associations, fixed_at
from jmsim.methods.two_stage.measured import Measured
from jmsim.numerics.arrays import Array
from jmsim.prediction.forecast import Curves, Draws, Predictor
from jmsim.prediction.shared_effects import SharedEffects


@dataclass(frozen=True)
class FromMeasured(Predictor):
    """With no model for the marker, its value at the landmark is taken to last. No value gives NaN."""

    method: Measured

    def expected(self, known: Batch, times: Array) -> Curves:
        regression, batch, missing = self._regression(known)
        return {key: curve + missing for key, curve in regression.expected(batch, times).items()}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        regression, batch, missing = self._regression(known)
        return {key: curve + missing for key, curve in regression.sampled(batch, times, draws).items()}

    def _regression(self, known: Batch) -> tuple[SharedEffects, Batch, Array]:
        """The events with each association held at its value; their data; and (subject,) NaN if one lacks, else 0."""
        terms = associations(self.model.events)
        values = {term: self.method.lasting(known.markers[term.marker], known.end) for term in terms}
        events, batch = fixed_at(self.model.events, known, lambda term, _: np.nan_to_num(values[term]))
        return SharedEffects(self.model.only(events=events), self.state), batch, 0 * sum(values.values(), known.end)
