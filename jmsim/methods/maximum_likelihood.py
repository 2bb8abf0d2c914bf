"""Maximum likelihood, with the quadrature refined until refining it further changes nothing."""

from dataclasses import replace
from functools import partial

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit, distance
from jmsim.models.joint import JointModel
from jmsim.models.likelihood import Likelihood, Rule
from jmsim.models.rotation import steadied
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.newton import Maximum, Outcome, maximise

# Nodes a dimension in successive rules, by the number of random effects.
LADDERS = {
    0: (1, 1),
    1: (5, 9, 17, 33, 65, 129),
    2: (3, 5, 8, 13, 21, 34, 55, 89, 144),
    3: (3, 5, 7, 11, 17, 25),
    4: (3, 4, 6, 8, 11),
    5: (3, 4, 5, 7),
    6: (3, 4, 5),
}
_SKEWED = {1: (7, 13, 25, 49, 97, 193), 2: LADDERS[2][1:]}
_POINTS = (5, 8, 12, 18, 28, 42, 64, 96, 160)
_MOVEMENT = 0.02  # standard errors by which a finer rule may move an estimate
_TIME_ERROR = 1e-6  # in a subject's log-likelihood


def maximum_likelihood(
    model: JointModel,
    batch: Batch,
    start: Array,
    u: Array | None = None,
    nodes: int | None = None,
) -> Fit:
    """Fit from `start` (parameter, dataset) and modes `u`. Each data set climbs the ladder as far as it needs."""
    likelihood, ladder = Likelihood(model, batch, u), _ladder(model, nodes)
    start, pending = start.copy(), np.arange(batch.datasets)
    used, grid, moved = (
        np.zeros(batch.datasets, np.intp),
        np.zeros(batch.datasets, np.intp),
        np.full(batch.datasets, np.inf),
    )
    best = Maximum.empty(*start.shape)
    for rung, count in enumerate(ladder):
        rough = rung == 0 and count != ladder[1]
        before = grid[pending]
        _refine(likelihood, start, pending, grid, 1e-3 if rough else _TIME_ERROR)
        if rung and count == ladder[rung - 1]:
            pending = pending[grid[pending] > before]
        if not len(pending):
            break
        found = _solve(likelihood, start, pending, count, grid, rough)
        previous, shrinking = best.outcome[pending], moved[pending]
        converged = found.outcome == Outcome.CONVERGED
        change = distance(found.x, start[:, pending], found.covariance)
        moved[pending] = np.where(converged & (previous == Outcome.CONVERGED), change, np.inf)
        found.evaluations += best.evaluations[pending]
        best.put(pending, found)
        used[pending], start[:, pending[converged]] = count, found.x[:, converged]
        # A coarse rule can fail where a finer one succeeds, so a failure must repeat to count.
        hopeless = ~converged & (
            ~np.isfinite(found.value) | (count == ladder[-1]) | ((previous != Outcome.CONVERGED) & (rung > 1))
        )
        settled = moved[pending] < _MOVEMENT
        if rung == len(ladder) - 1:  # no finer rule is left: judge by how fast the changes shrink
            settled |= (count == ladder[0]) | (moved[pending] ** 2 < _MOVEMENT * np.minimum(shrinking, 0.5))
        pending = pending[~(settled | hopeless)]
    fit = Fit.at(model, replace(best, value=best.value + likelihood.constant()), likelihood.u)
    fit.diagnostics.update({"nodes": used} if model.effects else {})
    fit.diagnostics.update({"points": np.array(_POINTS)[grid]} if _integrates_time(model) else {})
    return fit.failing(np.isin(np.arange(batch.datasets), pending), "inaccurate")


def _ladder(model: JointModel, nodes: int | None) -> tuple[int, ...]:
    if nodes and model.effects:
        return nodes, nodes
    return (model.skewed and _SKEWED.get(len(model.effects))) or LADDERS[len(model.effects)]


def _integrates_time(model: JointModel) -> bool:
    return not all(event.steady for event in model.events)


def _refine(likelihood: Likelihood, theta: Array, pending: Index, grid: Index, tolerance: float) -> None:
    """Raise each data set's place in the list of time rules until the next rule agrees with it."""
    if not _integrates_time(likelihood.model):
        return
    unsure = np.ones(len(pending), bool)
    for place in range(len(_POINTS) - 1):
        which = np.flatnonzero(unsure & (grid[pending] == place))
        if len(which):
            group = pending[which]
            unsure[which] = (
                likelihood.time_error(theta[:, group], group, *_POINTS[place : place + 2]) > tolerance
            )
            grid[group] += unsure[which]


def _solve(
    likelihood: Likelihood,
    start: Array,
    pending: Index,
    nodes: int,
    grid: Index,
    rough: bool,
) -> Maximum:
    def objective(rule: Rule, group: Index, theta: Array, active: Index) -> tuple[Array, Array, Array]:
        value, gradient, hessian = likelihood(theta, group[active], rule)
        return value, gradient, steadied(likelihood.model.loadings, theta, hessian)

    # Quadrature's score is not quite the slope of its value, so a good step may lose a little.
    inexact = bool(likelihood.model.effects)
    tolerance, noise = (1e-2, 1e-2) if rough else (1e-4, 1e-3) if inexact else (1e-6, 1e-6)
    found = Maximum.empty(len(start), len(pending))
    for place in np.unique(grid[pending]):
        which = np.flatnonzero(grid[pending] == place)
        group = pending[which]
        function = partial(objective, Rule(nodes, _POINTS[place]), group)
        found.put(
            which,
            maximise(
                function,
                start[:, group],
                tolerance,
                noise,
                25 if rough else 60,
            ),
        )
    return found
