"""Methods compared again on the replicates that all could use, where their usable replicates differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.study.measures.groups import Groups
from jmsim.study.measures.measures import MEASURES, MEDIANS, summarize
from jmsim.study.measures.paired import unanimous
from jmsim.study.measures.replicates import Replicates

TOLERANCE = 0.03  # The share of a method's usable replicates that the others may lack without a second comparison.
FEWEST = 2  # A method with fewer usable replicates takes no part, as it would leave nothing to compare.
PREFIX = "common_"
_CONDITIONAL = [name for name in MEASURES if name != "power"]  # Power is always over all the replicates run.
_TAKEN = ("used", "used_se", "used_interval", *_CONDITIONAL, *(f"{name}_mcse" for name in _CONDITIONAL), *MEDIANS)
COLUMNS = tuple(PREFIX + name for name in _TAKEN)


def may_differ(summary: pa.Table, by: Sequence[str]) -> Mask:
    """(row,) whether a parameter's methods fail so often that their common replicates may be much fewer.

    The sum of the methods' failures bounds the loss, so the summary alone can rule most parameters out.
    """
    groups = Groups.of(summary, _across_methods(by))
    run, used = (summary[name].to_numpy() for name in ("replicates", "used"))
    able = used >= FEWEST
    lacking = np.bincount(groups.group, able * (_most(groups, run) - used))[groups.group]
    return able & (groups.count(able)[groups.group] > 1) & (lacking > TOLERANCE * _most(groups, used))


def on_common(estimates: pa.Table, by: Sequence[str], level: float) -> list[dict[str, Any]]:
    """Each group's summary on the replicates that all of its parameter's methods could use, if that loses many."""
    used, groups = Replicates.of(estimates).used, Groups.of(estimates, by)
    counts = groups.count(used)[groups.group]
    able = counts >= FEWEST
    estimates, used, counts = estimates.filter(able), used[able], counts[able]
    common, parameters = unanimous(estimates, _across_methods(by), used), Groups.of(estimates, _across_methods(by))
    groups = Groups.of(estimates, by)
    differ = groups.count(common)[groups.group] < (1 - TOLERANCE) * _most(parameters, counts)
    return summarize(estimates.filter(common & differ), level, by).to_pylist()


def with_common(summary: pa.Table, by: Sequence[str], records: Sequence[Mapping[str, Any]]) -> pa.Table:
    """The summary with these records from `on_common` in further columns, which it lacks if there are none."""
    if not records:
        return summary
    keyed = {tuple(record[key] for key in by): record for record in records}
    matched = [keyed.get(tuple(keys.values()), {}) for keys in summary.select(by).to_pylist()]
    for name in _TAKEN:
        summary = summary.append_column(
            PREFIX + name, pa.array([record.get(name) for record in matched], summary[name].type)
        )
    return summary


def without_common(summary: pa.Table) -> pa.Table:
    return summary.select([name for name in summary.column_names if name not in COLUMNS])


def _across_methods(by: Sequence[str]) -> list[str]:
    return [name for name in by if name != "method"]


def _most(groups: Groups, values: Index) -> Array:
    """(row,) the largest value in its group."""
    most = np.zeros(len(groups.first))
    np.maximum.at(most, groups.group, values)
    return most[groups.group]
