"""Diagnoses of simulated data."""

from functools import cache

import numpy as np
import pyarrow.compute as pc

import jmsim
from tests.likelihood.support import CONFIGS


@cache
def fitted(name, *settings, wrong=(), replicate=1, method="jm"):
    """`settings` change a shipped scenario, and `wrong` the fitted model alone."""
    path = CONFIGS / f"{name}.yaml"
    data = jmsim.simulate(path, settings=settings, replicate=replicate)
    return jmsim.fit(path, data, settings=[*settings, *wrong], method=method)


@cache
def diagnosed(name, *settings, level=0.95, **options):
    return jmsim.diagnose(fitted(name, *settings, **options), level=level)


def columns(table, **equal):
    """Of the rows that have these values."""
    for name, value in equal.items():
        table = table.filter(pc.field(name) == value)
    return {name: np.array(table[name]) for name in table.column_names}
