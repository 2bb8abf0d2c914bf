"""`configs/robustness.yaml`, in brief. `make validate` runs it at length."""

from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

STUDY = load_study(Path(__file__).parents[2] / "configs/robustness.yaml", {"design.N": 300})
LINK, TRUTH, REPLICATES = "death.coef.value(z)", 0.8, 25


@pytest.fixture(scope="module")
@threadpool_limits.wrap(1)
def found():
    """By method, the association's (estimate or SE, cell, replicate)."""
    labels = ["conditional_score", "locf"]
    runs = [
        prepare(cell).run(range(1 + n * REPLICATES, 1 + (n + 1) * REPLICATES), labels).estimates
        for n, cell in enumerate(STUDY.cells)
    ]
    row = {label: runs[0][label].parameters.index(LINK) for label in labels}
    return {
        label: np.stack([[run[label].estimate[row[label]], run[label].se[row[label]]] for run in runs], axis=1)
        for label in labels
    }


def test_the_conditional_score_is_unbiased_in_every_cell_and_covers(found):
    """At this size a few fits find no root, and count as not covering."""
    estimate, se = found["conditional_score"]
    bias = np.nanmean(estimate, axis=1) - TRUTH
    assert (np.abs(bias) < 3.5 * np.nanstd(estimate, axis=1) / REPLICATES**0.5).all()
    assert np.mean(np.abs(estimate - TRUTH) < 1.96 * se) > 0.95 - 3 * np.sqrt(0.0475 / estimate.size)


def test_carrying_the_last_value_forward_is_attenuated_in_every_cell(found):
    assert (found["locf"][0].mean(axis=1) < 0.92 * TRUTH).all()
