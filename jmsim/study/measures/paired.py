"""Comparisons that pair several methods' results on the same replicate."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.numerics.arrays import Mask
from jmsim.study.measures.groups import Groups
from jmsim.study.measures.measures import GAIN, nullable
from jmsim.study.measures.replicates import LEFT_OUT, Replicates


def keep_common(estimates: pa.Table, by: Sequence[str]) -> pa.Table:
    """Leave usable only the replicates on which all of a cell's methods succeeded."""
    rows = Replicates.of(estimates)
    cell = [name for name in by if name not in ("method", "parameter")]
    common = unanimous(estimates, cell, rows.used)
    if "parameter" in by:  # A fit can succeed and still lack one estimate.
        common &= unanimous(estimates, [*cell, "parameter"], rows.used)
    codes = np.where(rows.used & ~common, len(rows.statuses), rows.status)
    others = [name for name in estimates.column_names if name != "status"]
    return estimates.select(others).append_column("status", pa.array([*rows.statuses, LEFT_OUT]).take(codes))


def with_gain(summary: pa.Table, estimates: pa.Table, by: Sequence[str], reference: str) -> pa.Table:
    """The summary of `estimates`, with each method's gain in precision over the `reference` method.

    On the B replicates that both used, let q = Var(reference) / Var(method), and let r be the correlation of their
    estimates. The gain is 100 (q - 1) percent, with the Monte Carlo SE 200 q sqrt((1 - r^2) / (B - 1)) (Morris, White
    and Crowther 2019, table 6).
    """
    rows, groups = Replicates.of(estimates), Groups.of(estimates, by)
    pairs = Groups.of(estimates, [*(name for name in by if name != "method"), "replicate"])
    is_reference = rows.used & pc.equal(estimates["method"], reference).to_numpy()
    partners = np.full(len(pairs.first), -1)
    partners[pairs.group[is_reference]] = np.flatnonzero(is_reference)
    partner = partners[pairs.group]
    # Under one name, two methods with different truths estimate different things.
    paired = rows.used & (partner >= 0) & np.isclose(rows.truth, rows.truth[partner], atol=0, equal_nan=True)
    with np.errstate(all="ignore"):
        x, y = rows.estimate, rows.estimate[partner]
        compared, referent, difference = (groups.moments(values, paired) for values in (x, y, x - y))
        r = (compared.sd**2 + referent.sd**2 - difference.sd**2) / (2 * compared.sd * referent.sd)
        ratio = (referent.sd / np.where(compared.sd > 0, compared.sd, np.nan)) ** 2
        error = 200 * ratio * np.sqrt(np.maximum(1 - r**2, 0) / (compared.count - 1))
    summary = summary.append_column(GAIN, nullable(100 * (ratio - 1)))
    return summary.append_column(f"{GAIN}_mcse", nullable(error))


def unanimous(estimates: pa.Table, keys: Sequence[str], used: Mask) -> Mask:
    """(row,) whether every method that appears with its keys has a usable row for its replicate."""
    wholes, replicates = Groups.of(estimates, keys), Groups.of(estimates, [*keys, "replicate"])
    methods = np.bincount(wholes.group[Groups.of(estimates, [*keys, "method"]).first])
    fits = Groups.of(estimates, [*keys, "replicate", "method"])
    succeeded = np.bincount(replicates.group[fits.first], fits.count(used) > 0)
    return succeeded[replicates.group] == methods[wholes.group]
