"""Data from the revival model: the time of death first, then measurements given it, seen or not."""

from dataclasses import dataclass, field, replace

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.errors import InputError
from jmsim.generate.outcomes import Cohort
from jmsim.numerics.arrays import Array
from jmsim.revival.harmonic import Harmonic, harmonic_times
from jmsim.revival.model import process_of


@dataclass(frozen=True)
class RevivalCohort(Cohort):
    deaths: list[Array] = field(default_factory=list)  # as `event_times` found them, whatever the limit

    def event_times(self, typical: Array, limit: Array, sampler: str = "exact") -> Array:
        (event,) = self.model.events
        if not isinstance(event.baseline, Harmonic):
            times = super().event_times(typical, np.full(len(limit), np.inf), sampler)
        elif self.plan.markers:
            nu, rho = np.exp(self.theta[:2, 0])
            times = self.streams.draw("harmonic", lambda rng, run: harmonic_times(rng, run.stop - run.start, nu, rho))[
                None
            ]
        else:  # a census of the population, which needs only each subject's own distribution
            times = self.streams.exponential("harmonic")[None] * np.exp(self.theta[1] - self.theta[0])
        if np.isinf(times).any():
            problem = "leaves some subjects alive for ever, and the revival model needs a death; raise the late hazard"
            raise InputError(problem, ("truth", event.name))
        self.deaths[:] = times
        return np.where(times <= limit, times, np.inf)

    def observe(self, times: Array, censoring: Array) -> Batch:
        batch, process, theta = super().observe(times, censoring), process_of(self.model), self.theta[:, 0]
        subject, t, _, _ = self.plan.markers[process.marker].rows()
        subject, t = subject[t <= batch.end[subject]], t[t <= batch.end[subject]]
        covariates = batch.covariates.take(subject)
        y = theta[process.mean_rows] @ process.design(t[None, None], self.deaths[0][None, subject], covariates)[:, 0, 0]
        serial_range, deviations = process.range_and_deviations(list(theta[process.covariance_rows]))
        counts = np.bincount(subject, minlength=len(batch.end))
        serial, noise = self.streams.resized(counts.astype(float)).normal("marker 0", 2)
        rank = np.arange(len(t)) - (np.cumsum(counts) - counts)[subject]
        for rows in (np.flatnonzero(rank == visit) for visit in range(1, counts.max())):
            kept = np.exp((t[rows - 1] - t[rows]) / serial_range)
            serial[rows] = kept * serial[rows - 1] + np.sqrt(1 - kept**2) * serial[rows]
        parts = {"serial": serial, "noise": noise, "patient": self.streams.normal("patients")[subject]}
        y = y + sum(deviation * parts[part] for part, deviation in deviations.items())
        return replace(batch, markers={process.marker: Measurements.from_rows(len(counts), subject, t, y, {})})
