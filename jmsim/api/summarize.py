"""Performance measures of estimates made by any program."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.view import view_table
from jmsim.study.results.external import read_estimates


def summarize(
    table: Any,
    *,
    by: Sequence[str] = (),
    level: float = 0.95,
    truth: float | None = None,
    against: float | None = None,
    columns: Mapping[str, str] | None = None,
    reference: str | None = None,
    common: bool = False,
    encoding: str | None = None,
) -> pa.Table:
    """Bias, standard errors, coverage and the rest, each with its Monte Carlo SE.

    `table` is a CSV or Parquet file, a folder of Parquet files, or a table in memory. It has a row for
    each replicate, with `replicate`, `method` and `estimate`, and perhaps `truth`, `against`, `se`, `lower`,
    `upper` and `status`. Rows are grouped by `by`, and by whichever of `scenario`, `cell`, `method` and
    `parameter` it has. `columns` gives other names, as in {"estimate": "b"}; `truth` and `against`
    stand in for their columns; with neither form of `against`, zero is tested; and missing limits are
    estimate +- z se at `level`. `reference` names the method over which
    gains in precision are measured; `common` uses only replicates on which every method succeeded.
    """
    estimates, keys = read_estimates(table, by, level, {"truth": truth, "against": against}, columns, encoding)
    return view_table("", estimates, keys, level, ResultSelection(common=common, reference=reference)).summary
