"""The times at which a living subject may yet die, as quadrature nodes."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import leggauss

from jmsim.data.batch import Batch, FollowUp
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Quantity

_TAIL = 30.0  # the cumulative hazard beyond which death is taken to have come
_POINTS = 18


def log_density(
    model: JointModel, theta: Array, batch: Batch, times: Array, dead: bool = True, vary: bool = False
) -> Quantity:
    """Of death at `times` (node, subject), or of surviving them, flattened, given survival to entry.

    theta is (parameter,).
    """
    (event,), subjects = model.events, np.tile(np.arange(times.shape[1]), len(times))
    data = replace(batch, markers={}, events={}).subset(subjects, 1, len(subjects))
    data = replace(data, events={event.name: FollowUp(times.ravel(), np.full(times.size, dead))})
    data = data.at_risk_from_entry()
    near = model.values(theta[:, None])
    return event.bind(data, near, _POINTS)(model.values(theta[:, None], vary="all") if vary else near)


def last_death(model: JointModel, theta: Array, batch: Batch, alive: Array, steps: Steps | None) -> Array:
    """(subject,) a time that nobody outlives who is alive at these times; infinite if some never die."""
    if steps:
        return np.maximum(steps.times[-1], 2 * alive)
    times = alive + (alive.mean() or 1.0) * np.append(0, 2.0 ** np.arange(-3, 24))[:, None]
    survival = np.ravel(log_density(model, theta, batch, times, dead=False)).reshape(times.shape)
    gone = ~(survival > survival[0] - _TAIL)
    return np.where(gone.any(axis=0), times[gone.argmax(axis=0), np.arange(len(alive))], np.inf)


def death_nodes(cuts: Array, last_visit: Array, panels: int, steps: Steps | None) -> tuple[Array, Array]:
    """Times and log weights (node, subject) from the first of the `cuts` (cut, subject) to the last.

    They are even in the log of the time since the last visit, as a mean in log(s) changes fastest just after it,
    and no panel crosses a cut. Under `steps` the weights are chances of death.
    """
    end = cuts[0]
    gap = end - last_visit + 1e-4 * (cuts[:-1].mean() or 1e-3 * cuts[-1].mean())
    even = np.log1p((cuts[-1] - end) / gap) * np.linspace(0, 1, (32 if steps else 1) * panels + 1)[:, None]
    if steps:
        edges = np.sort(np.vstack([end + gap * np.expm1(even), cuts[1:-1]]), axis=0)
        hazard = np.append(0, np.cumsum(np.exp(steps.log_jumps)))[np.searchsorted(steps.times, edges, side="right")]
        hazard[-1] = np.inf
        return (edges[1:] + edges[:-1]) / 2, np.log(-np.diff(np.exp(hazard[0] - hazard), axis=0))
    x, weights = (part[:, None] for part in leggauss(8))
    edges = np.sort(np.vstack([even, np.log1p((cuts[1:-1] - end) / gap)]), axis=0)[:, None]
    half = np.diff(edges, axis=0) / 2
    v = (edges[:-1] + half * (x + 1)).reshape(-1, len(end))
    return end + gap * np.expm1(v), v + np.log(gap * half * weights).reshape(v.shape)
