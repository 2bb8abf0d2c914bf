"""A study's methods scored on how they predict for new subjects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.results.estimates import Estimates
from jmsim.generate.population import Population
from jmsim.methods.registry import Estimator
from jmsim.numerics.streams import Streams
from jmsim.prediction.accuracy import MEASURES, at_risk
from jmsim.prediction.forecast import among, terminal_events
from jmsim.prediction.registry import predicted_events, predictor
from jmsim.prediction.risks import risks, windows
from jmsim.spec.design.censoring import AdministrativeCensoring
from jmsim.spec.design.design import MAX_MEASUREMENTS
from jmsim.spec.study.prediction import Prediction
from jmsim.spec.study.scenario import Scenario

VERSION = 1  # rises whenever the same fit would get other scores

_TEST = 2**32 - 1  # ends the key of a test set's streams, and of no replicate's
_IDEAL = {"calibration_ratio": 1.0, "calibration_slope": 1.0}


@dataclass(frozen=True)
class Assessment:
    spec: Prediction
    population: Population  # whose subjects are all followed to the horizon

    @classmethod
    def of(cls, scenario: Scenario, population: Population) -> Self | None:
        if (spec := scenario.prediction) is None:
            return None
        design, key = population.design.model_copy(update={"analysis": None}), ("prediction",)
        if not terminal_events(population.model):
            raise InputError("needs an event that ends follow-up; remove it", key)
        if spec.N * sum(map(design.visit_count, scenario.generating.markers)) > MAX_MEASUREMENTS:
            raise InputError(f"N x visits is over the limit of {MAX_MEASUREMENTS:,}; lower it", (*key, "N"))
        followed = replace(population, design=design, censoring=(AdministrativeCensoring(at=spec.horizon),))
        if not len(at_risk(followed.sample(), spec.landmark)):
            raise InputError("next to nobody is at risk then; choose another", (*key, "landmark"))
        return cls(spec, followed)

    @property
    def note(self) -> str:
        return (
            f"AUC, Brier score and calibration are of predictions from time {self.spec.landmark:g} to "
            f"{self.spec.horizon:g}, for those at risk among {self.spec.N:,} new, uncensored subjects "
            "a replicate."
        )

    def rows(self, estimator: Estimator) -> dict[str, float | None]:
        """The scores added to a method's parameters, with their ideal values; none if it cannot predict."""
        events = predicted_events(estimator.method, estimator.model)
        return {f"{name}({event})": _IDEAL.get(name) for event in events for name in MEASURES}

    def subjects(self, streams: Streams) -> Batch:
        """The subjects at risk in one replicate's test set. Clusters are new, and come in whole data sets."""
        design, (key,) = self.population.design, streams.keys
        sizes = [design.N] * -(-self.spec.N // design.N) if design.clustered else [self.spec.N]
        keys = [(*key, run, _TEST) for run in range(len(sizes))]
        batch = among(self.population.draw(Streams(streams.seed, keys, sizes))[0], np.arange(self.spec.N))
        if design.cluster:
            batch = replace(batch, covariates=batch.covariates.including({design.cluster: np.full(batch.size, -1.0)}))
        return among(batch, at_risk(batch, self.spec.landmark))

    def extended(self, estimates: Estimates, estimator: Estimator, test: Batch) -> Estimates:
        """One replicate's estimates, and after them its scores, which have no standard errors."""
        if not (names := tuple(self.rows(estimator))):
            return estimates
        blank = np.full((len(names), 1), np.nan)
        scores = np.reshape(self._scores(estimates, estimator, test) or blank, blank.shape)
        se, lower, upper = (np.vstack([x, blank]) for x in (estimates.se, estimates.lower, estimates.upper))
        estimate, parameters = np.vstack([estimates.estimate, scores]), estimates.parameters + names
        return replace(estimates, parameters=parameters, estimate=estimate, se=se, lower=lower, upper=upper)

    def _scores(self, estimates: Estimates, estimator: Estimator, test: Batch) -> list[float]:
        if estimates.state is None or not test.size:
            return []
        fitted, horizon = predictor(estimator.method, estimator.model, estimates.state), self.spec.horizon
        if not fitted.is_defined_at(horizon):
            return []
        predicted = risks(fitted, test, np.arange(test.size), self.spec.landmark, horizon)
        return [x for window in windows(fitted, test, predicted, horizon).values() for x in window.measures()]
