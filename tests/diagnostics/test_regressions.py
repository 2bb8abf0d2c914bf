"""Residuals of regressions on measured values, and of Cox's models for clusters."""

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from tests.diagnostics.support import columns
from tests.diagnostics.test_proportional import ENTRY, WARD, death, fit
from tests.from_r.frozen import frozen, table


@pytest.mark.parametrize(
    ("use", "events", "data"),
    [
        ("cox", death("arm + value(z)"), ENTRY),
        ("naive", death("arm + value(z)"), ENTRY),
        ("locf", death("arm + value(z)"), ENTRY),
        ("cox_stratified", death("arm + id", **WARD), ENTRY),
        ("gamma_frailty", death("arm + id", time="exact", **WARD), {}),
    ],
)
def test_a_saved_fit_gets_the_martingale_residuals_of_coxph(tmp_path, use, events, data):
    (tmp_path / "fit.json").write_text(fit(use, events, data, ties="breslow").to_json())
    ours = columns(jmsim.diagnose(tmp_path / "fit.json", table()).residuals, part="event")
    expected = frozen("martingale", use)
    assert ours["id"][:15].tolist() == [row["id"] for row in expected]
    assert ours["martingale"][:15] == pytest.approx([float(row["martingale"]) for row in expected], abs=1e-4)


def test_a_subject_whom_the_regression_left_out_has_no_residual():
    data = table().set_column(
        table().column_names.index("z"), "z", pa.array(table()["z"].to_numpy(), mask=table()["id"].to_numpy() == 3)
    )
    model = {"model": {"markers": {"z": {"fixed": "t"}}, "events": death("value(z)")}, "data": ENTRY}
    residuals = columns(jmsim.diagnose(jmsim.fit(model, data, method="locf")).residuals, part="event")
    assert residuals["id"].tolist() == [str(number) for number in range(80) if number != 3]


def test_the_risk_of_a_carried_value_is_from_the_first_measurement_and_not_from_later_ones():
    diagnosis = jmsim.diagnose(fit("locf", death("value(z)"), ENTRY))
    first = table()["z"].to_numpy()[np.unique(table()["id"].to_numpy(), return_index=True)[1]]
    assert np.corrcoef(diagnosis.findings.events["death"].risk, first)[0, 1] ** 2 == pytest.approx(1)


@pytest.mark.parametrize(("use", "banded"), [("locf", True), ("naive", False)])
def test_only_a_covariate_that_is_known_in_advance_gets_bands(use, banded):
    assert bool(jmsim.diagnose(fit(use, death("value(z)"), ENTRY)).findings.checks) == banded
