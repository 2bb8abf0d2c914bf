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


def history(name: str, subjects: int, subject: Index, t: Array, values: Array) -> dict[str, Array]:
    """Both entries, from rows in any order; every subject needs one. The first value holds from the start."""
    # Rows mostly come in order already, which a stable sort on one key makes the most of.
    order = np.argsort(subject + 1j * np.maximum(t, -1e300), kind="stable")
    subject, t, values = subject[order], t[order], values[order]
    new = np.concatenate([[True], (np.diff(subject) != 0) | (np.diff(values) != 0)])
    subject, t, values = subject[new], t[new], values[new]
    first = np.searchsorted(subject, np.arange(subjects))
    step = np.arange(len(t)) - first[subject]
    levels, times = np.tile(values[first], (step.max() + 1, 1)), np.full((step.max() + 1, subjects), np.inf)
    levels[step, subject], times[step, subject] = values, np.where(step, t, -np.inf)
    return {name: levels, changes(name): times}


def current(covariates: Mapping[str, Array], names: Iterable[str], t: Array, before: bool) -> dict[str, Array]:
    """Those of `names` that change, at times (..., subject), or just `before` them as a hazard needs."""
    found = {}
    for name in (name for name in names if changes(name) in covariates):
        found[name] = covariates[name][0] + np.zeros_like(t)
        for start, value in zip(covariates[changes(name)][1:], covariates[name][1:], strict=True):
            found[name] = np.where(start < t if before else start <= t, value, found[name])
    return found
