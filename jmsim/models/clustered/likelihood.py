"""The likelihood of clustered events, given any frailty.

With the effects integrated out it is the sum of log hazards at the events, plus F(H). Its parameters are the
events' own and then the frailty's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.clustered.frailty import Frailty, Integral, unpool
from jmsim.models.event import EventModel
from jmsim.models.joint import JointModel
from jmsim.models.louis import Derivatives
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.jet import as_jet
from jmsim.numerics.matrices import transpose

_POINTS = 32  # a piece of follow-up, where a baseline has no closed form


class ClusterLikelihood:
    def __init__(self, events: Sequence[EventModel], batch: Batch, frailty: Frailty) -> None:
        self.model, self.batch, self.frailty = JointModel(events=tuple(events)), batch, frailty
        self.hazard = np.zeros(frailty.events.shape)  # H as last evaluated

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        raise NotImplementedError

    def baselines(self, theta: Array) -> dict[str, Steps]:
        return {}

    def _integrate(self, theta: Array, datasets: Index, hazard: Array, slots: Index) -> Integral:
        self.hazard[:, datasets] = pooled = self.frailty.pool(hazard[None], slots)[0]
        return self.frailty.integrate(theta[self.model.size :], pooled, datasets)

    def _combine(self, given: Derivatives, slopes: Array, at: Integral, slots: Index) -> tuple[Derivatives, Array]:
        """Add F to derivatives that take r as known. `slopes` (parameter, dataset, row) are the hazards'.

        Also returns minus the slope of each group's mean r in every parameter.
        """
        pooled = self.frailty.pool(slopes, slots)
        pulled = np.concatenate([at.covariance_times(pooled), at.cross])
        top = np.einsum("igdc,jgdc->ijd", pooled, pulled)
        top[:, : len(slopes)] += given[2]
        bottom = np.concatenate([transpose(top[:, len(slopes) :]), at.hessian], axis=1)
        return (given[0] + at.value, np.concatenate([given[1], at.gradient]), np.concatenate([top, bottom])), pulled


class Parametric(ClusterLikelihood):
    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        batch, size = self.batch.take(datasets), self.model.size
        own, shape = batch.spread(theta[:size]), (len(datasets), batch.size)
        near, values = self.model.values(own), self.model.values(own, vary="all")
        unseen = replace(batch, events={n: replace(f, observed=f.observed & False) for n, f in batch.events.items()})
        whole, hazards = (
            [as_jet(e.bind(data, near, _POINTS)(values)) for e in self.model.events] for data in (batch, unseen)
        )

        def rows(entries: Sequence[Array | float]) -> Array:
            return np.hstack([-np.broadcast_to(np.ravel(entry), own.shape[-1]).reshape(shape) for entry in entries])

        slots = self.frailty.slots(self.frailty.group[datasets], self.frailty.cluster[datasets])
        at = self._integrate(theta, datasets, rows([jet.value for jet in hazards]), slots)
        means = np.split(unpool(at.mean[None], slots)[0], len(hazards), axis=1)
        given = (np.zeros(len(datasets)), np.zeros((size, len(datasets))), np.zeros((size, size, len(datasets))))
        for full, survival, mean in zip(whole, hazards, means, strict=True):
            known = full + survival * (mean.ravel() - 1)
            given[0][:] += batch.total(np.ravel(full.value - survival.value))
            for i, slope in known.grad.items():
                given[1][i] += batch.total(np.ravel(slope))
            for (i, j), entry in known.hess.items():
                given[2][i, j] = given[2][j, i] = given[2][i, j] + batch.total(np.ravel(entry))
        return self._combine(
            given, np.array([rows([j.grad.get(i, 0.0) for j in hazards]) for i in range(size)]), at, slots
        )[0]
