"""Covariates that change in steps over time.

Such a covariate's entry among a batch's covariates is (step, subject), and beside it, under
`changes(name)`, are the times (step, subject) at which the steps begin. The first step begins at minus
infinity, and unused ones at plus infinity.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from jmsim.numerics.arrays import Array, Index


def changes(name: str) -> str:
    return f"`changes of {name}"  # No formula can spell a name with a backtick in it.


def history(name: str, subject: Index, t: Array, values: Array) -> dict[str, Array]:
    """Both entries, from rows in any order; every subject needs one. The first value holds from the start."""
    if ((ahead := np.diff(subject)) < 0).any() or ((ahead == 0) & (t[1:] < t[:-1])).any():
        order = np.lexsort((t, subject))
        subject, t, values = subject[order], t[order], values[order]
    new = np.concatenate([[True], (np.diff(subject) != 0) | (np.diff(values) != 0)])
    subject, t, values = subject[new], t[new], values[new]
    first = np.flatnonzero(np.diff(subject, prepend=-1))
    step = np.arange(len(t)) - first[subject]
    levels, times = np.tile(values[first], (step.max() + 1, 1)), np.full((step.max() + 1, len(first)), np.inf)
    levels[step, subject], times[step, subject] = values, np.where(step, t, -np.inf)
    return {name: levels, changes(name): times}


def current(covariates: Mapping[str, Array], names: Iterable[str], t: Array, before: bool) -> dict[str, Array]:
    """Those of `names` that change, at times (..., subject), or just `before` them as a hazard needs."""
    found = {}
    for name in (name for name in names if changes(name) in covariates):
        starts, levels = covariates[changes(name)][1:], covariates[name]
        step = np.zeros(np.broadcast_shapes(np.shape(t), levels.shape[1:]), np.min_scalar_type(len(starts)))
        for start in starts:
            step += start < t if before else start <= t
        found[name] = levels.take(step * np.intp(levels.shape[1]) + np.arange(levels.shape[1]))
    return found
