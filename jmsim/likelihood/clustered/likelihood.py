"""The likelihood of clustered events, given any frailty.

With the effects integrated out it is the sum of log hazards at the events, plus F(H). Its parameters are the
events' own and then the frailty's.
"""

from collections.abc import Sequence

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.clustered.frailty import Frailty, FrailtyIntegral, unpool
from jmsim.likelihood.clustered.working_counts import working_counts
from jmsim.model.component import Values
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives, Jet, as_jet, value_of
from jmsim.numerics.matrices import transpose

_POINTS = 32  # a piece of follow-up, where a baseline has no closed form
_ROUNDS = 30  # of working counts
_SETTLED = 1e-4  # the most by which one more may change a count


class ClusterLikelihood:
    def __init__(self, events: Sequence[EventModel], batch: Batch, frailty: Frailty) -> None:
        self.model, self.batch, self.frailty = JointModel(events=tuple(events)), batch, frailty
        self.hazard = np.zeros(frailty.events.shape)  # H as last evaluated
        self.group, self.cluster = frailty.group, frailty.cluster  # (dataset, row), as are the next two
        # Each row's events, and the share of its last interval's hazard to which it is exposed.
        self.observed: Array = np.hstack(
            [batch.events[e.name].observed.reshape(batch.datasets, -1) for e in events], dtype=float
        )
        grouped = np.repeat([batch.events[event.name].left is not None for event in events], batch.size)
        self.in_interval = (self.observed > 0) & grouped
        self.exposed = np.where(self.in_interval, 0.5, 1.0)
        self.within = np.zeros(self.observed.shape)  # that hazard as last evaluated, if times are grouped

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        raise NotImplementedError

    def baselines(self, theta: Array) -> dict[str, Steps]:
        return {}

    def grouped(self, theta: Array, datasets: Index) -> Derivatives:
        """For one data set whose times are grouped, with the working counts and exposures that suit theta."""
        cases, slots = self.in_interval, self.frailty.slots(self.group, self.cluster)
        for _ in range(_ROUNDS):
            value, score, hessian = self(theta, datasets)
            mean, variance = unpool(np.array([self._last.mean, self._last.variance]), slots)[:, cases]
            present = self.observed[cases], self.exposed[cases]
            counts, exposed, lacking = working_counts(self.within[cases], mean, variance, *present)
            if not (np.isfinite(value + lacking.sum()) and np.abs(counts - present[0]).max(initial=0) > _SETTLED):
                break
            self.observed[cases], self.exposed[cases] = counts, exposed
            self._recount(slots)
        return value + lacking.sum(), score, hessian

    def _recount(self, slots: Index) -> None:
        self.frailty.count(self.frailty.pool(self.observed[None], slots)[0])

    def _integrate(self, theta: Array, datasets: Index, hazard: Array, slots: Index) -> FrailtyIntegral:
        self.hazard[:, datasets] = pooled = self.frailty.pool(hazard[None], slots)[0]
        self._last = self.frailty.integrate(theta[self.model.size :], pooled, datasets)
        return self._last

    def _combine(
        self, given: Derivatives, slopes: Array, at: FrailtyIntegral, slots: Index
    ) -> tuple[Derivatives, Array]:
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
        own, shape = batch.broadcast(theta[:size]), (len(datasets), batch.size)
        near, values = self.model.values(own), self.model.values(own, vary="all")
        whole, hazards = zip(
            *(self._at_unit_frailty(n, batch, near, values, datasets) for n in range(len(self.model.events))),
            strict=True,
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

    def _at_unit_frailty(
        self, number: int, batch: Batch, near: Values, values: Values, datasets: Index
    ) -> tuple[Jet, Jet]:
        """One outcome's log-likelihood at r = 1, and the part of it that is minus the cumulative hazard."""
        event, rows = self.model.events[number], slice(number * batch.size, (number + 1) * batch.size)
        if batch.events[event.name].left is None:
            unseen = event.survival_until(batch, batch.events[event.name].stop)
            return as_jet(event.bind(batch, near, _POINTS)(values)), as_jet(event.bind(unseen, near, _POINTS)(values))
        before, within = event.interval_hazards(batch, near, _POINTS)(values)
        self.within[datasets, rows] = np.reshape(value_of(within), (len(datasets), -1))
        counts, exposed = (part[datasets, rows].ravel() for part in (self.observed, self.exposed))
        survival = as_jet(-before - within * exposed)
        return survival + np.log(within + (counts == 0)) * counts, survival
