"""Every release must open the folders in `frozen`, one for each format version. Never edit or remake one."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from jmsim.study.results.results import open_results
from jmsim.study.store.plans import FORMAT
from tests.study.support import assert_same, jmsim, rows

FROZEN = Path(__file__).with_name("frozen")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_folder_of_each_format_version_opens_to_the_summary_that_it_had(version, study):
    """Each has two cells, two methods, failures, an overlap, and results that an edit superseded."""
    shutil.copytree(FROZEN / str(version), study)
    expected = pq.read_table(study / "summary.parquet")
    (study / "summary.parquet").unlink()
    assert "frozen: finished, 16 fits" in jmsim("status", study).stdout
    assert "1 replicate of nts" in jmsim("clean", study).stdout
    assert "no_events" in jmsim("report", study).stdout
    summary, unchanged = open_results(study).summary, expected.drop_columns(["power", "power_mcse"])
    assert_same(summary.select(unchanged.column_names), unchanged)
    # Its power was among the fits with an interval, and against zero even for what cannot be zero.
    for now, then in zip(summary.to_pylist(), expected.to_pylist(), strict=True):
        if now["parameter"] in ("z.sigma", "death.rate", "death.shape"):
            assert (now["against"], now["power"]) == (None, None)
        else:
            assert (now["against"], now["power"]) == (0, then["power"] * then["used_interval"] / then["replicates"])
    assert rows(study).num_rows == sum(expected["replicates"].to_pylist())
