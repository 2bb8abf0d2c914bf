"""The times at which a living subject may yet die, as quadrature nodes."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import leggauss

from jmsim.data.batch import Batch, FollowUp
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.jet import Quantity

_TAIL = 30.0  # the cumulative hazard beyond which death is taken to have come
_POINTS = 18


def log_density(
    model: JointModel, theta: Array, batch: Batch, times: Array, dead: bool = True, vary: bool = False
) -> Quantity:
    """Of death at `times` (node, subject), or of surviving them, flattened; theta is (parameter,)."""
    (event,), subjects = model.events, np.tile(np.arange(times.shape[1]), len(times))
    data = replace(batch, markers={}, events={}).subset(subjects, 1, len(subjects))
    data = replace(data, events={event.name: FollowUp(times.ravel(), np.full(times.size, dead))})
    near = model.values(theta[:, None])
    return event.bind(data, near, _POINTS)(model.values(theta[:, None], vary="all") if vary else near)


def remaining_life(model: JointModel, theta: Array, batch: Batch, steps: Steps | None) -> Array:
    """(subject,) a time from the end of follow-up that nobody outlives; infinite if some never die."""
    if steps:
        return np.maximum(steps.times[-1] - batch.end, batch.end)
    spans = batch.end.mean() * np.append(0, 2.0 ** np.arange(-3, 24))[:, None]
    survival = np.ravel(log_density(model, theta, batch, batch.end + spans, dead=False)).reshape(len(spans), -1)
    gone = ~(survival > survival[0] - _TAIL)
    return np.where(gone.any(axis=0), spans[gone.argmax(axis=0), 0], np.inf)


def death_nodes(end: Array, last_visit: Array, span: Array, panels: int, steps: Steps | None) -> tuple[Array, Array]:
    """Times and log weights (node, subject), even in the log of the time since the last visit.

    A mean in log(s) changes fastest just after that visit. Under `steps` the weights are chances of death.
    """
    gap = end - last_visit + 1e-4 * end.mean()
    width = np.log1p(span / gap)
    if steps:
        edges = end + gap * np.expm1(width * np.linspace(0, 1, 32 * panels + 1)[:, None])
        hazard = np.append(0, np.cumsum(np.exp(steps.log_jumps)))[np.searchsorted(steps.times, edges, side="right")]
        hazard[-1] = np.inf
        return (edges[1:] + edges[:-1]) / 2, np.log(-np.diff(np.exp(hazard[0] - hazard), axis=0))
    x, weights = leggauss(8)
    v = width * ((np.arange(panels)[:, None] + (x + 1) / 2) / panels).reshape(-1, 1)
    return end + gap * np.expm1(v), v + np.log(gap * width * np.tile(weights, panels)[:, None] / (2 * panels))
