"""Random effects that clusters share."""

from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.generate.outcomes import Cohort
from jmsim.model.effects.twins import TwinComponents
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import cholesky
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class ClusteredCohort(Cohort):
    def _draw(self, streams: Streams, attempt: str) -> tuple[Array, Array]:
        (u, exponentials), cluster = super()._draw(streams, attempt), self.model.clusters(self.plan)
        # Cluster k takes the draw of subject k, so that more subjects in the same clusters keep their effects.
        owner = (cluster + self.plan.size * np.arange(len(cluster))[:, None]).ravel()
        if not isinstance(twins := self.model.dependence, TwinComponents):
            return u[:, owner], exponentials
        (twin, kinds), outcomes = twins.members(cluster, self.plan), len(self.model.events)
        roots = self.theta[len(self.model.parameters) :, 0]
        factors = cholesky(twins.covariances(roots[:, None])[0].transpose(1, 2, 0))
        factors = factors[..., np.take_along_axis(kinds, cluster, axis=1).ravel()]
        effects = np.einsum("gks,ks->gs", factors, streams.normal("twins", 2 * outcomes)[:, owner])
        own = np.take_along_axis(effects, twin.ravel() * outcomes + np.arange(outcomes)[:, None], axis=0)
        return u, exponentials / np.exp(own)  # multiplying a hazard is dividing the threshold

    def observe(self, times: Array, censoring: Array) -> Batch:
        """Two outcomes do not compete."""
        pairs = zip(self.model.events, times, strict=True)
        events = {event.name: FollowUp(np.minimum(time, censoring), time <= censoring) for event, time in pairs}
        return replace(self.plan, events=events)
