"""The joint likelihood of one data set with unspecified baselines, whose jumps are parameters like any other.

The information therefore includes them, and the other standard errors allow for their estimation.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.joint import JointModel
from jmsim.models.likelihood import Likelihood
from jmsim.models.louis import Averaging, Derivatives
from jmsim.models.posterior import Posterior
from jmsim.numerics.arrays import Array, Index, compact
from jmsim.numerics.expansion import PointSums
from jmsim.numerics.jet import ONE, Gradient
from jmsim.numerics.matrices import act
from jmsim.numerics.segments import Segments


class JumpLikelihood(Likelihood):
    """Its parameters are the log jumps of each event that has `Steps`, and then the model's."""

    def __init__(
        self, model: JointModel, batch: Batch, u: Array | None = None, nodes: int | None = None
    ) -> None:
        self.steps = {e.name: e.baseline for e in model.factors_in_time if isinstance(e.baseline, Steps)}
        everywhere = {e.name: len(e.baseline.times) for e in model.events if isinstance(e.baseline, Steps)}
        starts = np.cumsum([0, *everywhere.values()]).tolist()
        self.rows = {
            name: slice(low, high) for name, low, high in zip(everywhere, starts, starts[1:], strict=False)
        }
        self.counts = np.zeros(starts[-1])
        for event in (event for event in model.events if event.name in self.steps):
            subject, time = batch.events[event.name].occurrences()
            steps = self.steps[event.name]
            places = np.searchsorted(
                steps.times + 1j * steps.strata, time + 1j * event.stratum(batch)[subject]
            )
            self.counts[self.rows[event.name]] = np.bincount(places, minlength=len(steps.times))
        super().__init__(model, batch, u, nodes, extra=len(self.counts))

    def baselines(self, theta: Array) -> Mapping[str, Steps]:
        return {
            name: replace(steps, log_jumps=theta[self.rows[name], 0]) for name, steps in self.steps.items()
        }

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        value, gradient, hessian = super().__call__(theta, datasets)
        gradient[: len(self.counts), 0] += self.counts
        return value + self.counts @ theta[: len(self.counts)], gradient, hessian

    def _posteriors(
        self, theta: Array, subjects: Index, adapt: bool = True
    ) -> Iterator[tuple[Index, Posterior]]:
        found = self.baselines(theta)
        self.model = replace(
            self.model,
            events=tuple(replace(e, baseline=found.get(e.name, e.baseline)) for e in self.model.events),
        )
        return super()._posteriors(theta[len(self.counts) :], subjects, adapt)

    def _derivatives(self, posterior: Posterior, nodes: int, datasets: Segments) -> Derivatives:
        (value, by_link, among_links), averaging = posterior.derivatives(nodes, self._links, datasets)
        count = len(self.counts)
        gradient, hessian = np.zeros(count + len(by_link)), np.zeros((count + len(by_link),) * 2)
        gradient[count:], hessian[count:, count:] = by_link[:, 0], among_links[..., 0]
        rows, hazards, cross = (
            np.concatenate(part) for part in zip(*self._hazards(posterior, averaging), strict=True)
        )
        means = np.einsum("jns,ns->js", hazards, averaging.weights)
        hazards -= means[:, None]
        hazards *= np.sqrt(averaging.weights)
        flat = hazards.reshape(len(rows), averaging.weights.size)
        gradient[rows] = -means.sum(axis=-1)
        together = compact(rows) if len(rows) else rows
        hessian[(together, together) if isinstance(together, slice) else np.ix_(rows, rows)] = flat @ flat.T
        hessian[rows, rows] += gradient[rows]
        hessian[rows, count:], hessian[count:, rows] = -cross, -cross.T
        return value, gradient[:, None], hessian[..., None]

    def _hazards(self, posterior: Posterior, averaging: Averaging) -> Iterator[tuple[Index, Array, Array]]:
        """For each event: the jumps that these subjects meet, each one's share (jump, node, subject) of their
        cumulative hazard, and the slope (jump, link) of its posterior mean."""
        model, batch = posterior.model, posterior.batch
        values = model.values(posterior.theta, act(posterior.lower[:, :, None], averaging.nodes), "all")
        yield np.arange(0), np.zeros((0, *averaging.weights.shape)), np.zeros((0, len(averaging.scores)))
        for event in (event for event in model.events if event.name in self.steps):
            t, weights = (part[:-1] for part in event.rule(batch, posterior.near, posterior.points))
            sums = PointSums(event.log_speed(t, batch.covariates)(values))
            hazards = np.zeros((len(t), *averaging.weights.shape))
            np.multiply(np.exp(sums.values(weights)), weights, out=hazards, where=averaging.weights > 0)
            cross = _summed(hazards, averaging.scores * averaging.weights)
            for basis, slopes in sums.slopes():
                links, by_link = self._by_link(slopes, averaging)
                cross[:, links] += _summed(hazards if basis is ONE else hazards * basis, by_link)
            yield self.rows[event.name].start + np.arange(len(t)), hazards, cross

    def _by_link(self, slopes: Gradient, averaging: Averaging) -> tuple[Index, Array]:
        """Slopes by input as weighted slopes (link, node, subject) along the drift, for the links that have any."""
        links, count = self._links, len(self._links.effects)
        dense, touched = (
            np.zeros((len(links.place), *averaging.weights.shape)),
            np.zeros(len(links.place), bool),
        )
        for number, slope in slopes.items():
            dense[links.place[number]], touched[links.place[number]] = slope * averaging.weights, True
        if touched[:count].any():
            dense[:count], touched[:count] = act(averaging.along[:, :, None], dense[:count]), True
        kept = np.flatnonzero(touched[links.input])
        return kept, links.spread(dense, averaging.nodes, kept)


def _summed(a: Array, b: Array) -> Array:
    """(i, j) sums of a[i] * b[j] over nodes and subjects."""
    return np.tensordot(a, b, axes=((1, 2), (1, 2)))
