"""Files that release 0.2.0 read wrongly or refused. They are kept outside the repository."""

from pathlib import Path

import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import cox, estimate

AIDS = Path(__file__).parents[2] / "configs" / "fit" / "aids.yaml"
ARM = pytest.approx((-0.629, 0.246), abs=6e-4)


@pytest.fixture
def files(shared):
    if not (shared / "cases" / "files").is_dir():
        pytest.skip("no cases beside the checkout")
    return shared / "cases" / "files"


@pytest.mark.parametrize(
    ("name", "model", "message", "mended"),
    [
        ("long_table.csv", cox(), "set data.id to patient", cox({"id": "patient"})),
        ("adtte.csv", cox(status="CNSR"), "set `code`", cox(status="CNSR", code=0)),
        ("causes.csv", cox(), "a list", cox(code=[1, 2])),
        ("dates.csv", cox(time="end"), "differences of two dates", cox(time="end - start")),
        ("thousands.csv", cox(terms="dose"), "no-break space is a thousands separator", cox()),
    ],
)
def test_the_refusal_names_the_cause_and_the_mended_model_is_right(files, name, model, message, mended):
    with pytest.raises(InputError, match=message):
        jmsim.fit(model, files / name)
    assert estimate(mended, files / name) == ARM


def test_a_late_covariate_needs_its_zeros(files):
    with pytest.raises(InputError, match="tx is unknown at the start of follow-up for ids 6, 8, 18"):
        jmsim.fit(files / "late_covariate.yaml", files / "late_covariate_blank.csv")
    found = estimate(files / "late_covariate.yaml", files / "late_covariate_zeros.csv", "death.coef.tx")
    assert found[0] == pytest.approx(-0.21, abs=5e-3)


def test_round_off_breaks_no_ties(files):
    model, path = cox(time="age_out - age_in"), files / "round_off.csv"
    assert estimate(model, path) == pytest.approx((0.0997, 0.3939), abs=6e-5)
    (survival,) = jmsim.fit(model | {"methods": {"km": {"times": [1]}}}, path).parameters.values()
    assert survival.estimate == pytest.approx(0.526, abs=6e-4)


def test_start_stop_rows(files):
    model, path = cox({"entry": "tstart"}, terms="arm + trt", time="tstop"), files / "start_stop.csv"
    assert estimate(model, path) == pytest.approx((-0.6228, 0.2464), abs=6e-5)
    assert estimate(model, path, "death.coef.trt") == pytest.approx((0.5535, 0.2702), abs=6e-5)


def test_columns_of_any_name(files):
    fit = jmsim.fit(files / "names.yaml", files / "names.csv")
    assert (fit.ok, fit.reading.subjects, fit.reading.measurements) == (True, 120, {"z": 455})


def test_estimates_are_grouped_by_their_truth_and_never_by_a_kind_of_space(files):
    summary = jmsim.summarize(files / "by_truth.csv", columns={"truth": "theta"}, by=["theta"])
    assert summary["estimate"].to_pylist() == pytest.approx([-0.008, 0.455], abs=6e-4)
    assert set(jmsim.summarize(files / "lookalike.csv")["scenario"].to_pylist()) == {"small trial", "large trial"}


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        *((name, [], (-0.562, 0.107)) for name in ("with_function.RData", "with_table.RData", "grouped.rds")),
        ("row_names.txt", [], (-0.562, 0.107)),
        ("compressed.zsav", ["data.factors.drug=1"], (-0.562, 0.107)),  # Its codes have no labels.
        ("user_missing.rds", [], (-0.562, 0.108)),
        ("float_visits.dta", [], (-0.4723, 0.0881)),  # as from a CSV file, with each last visit moved to the end
    ],
)
def test_the_aids_trial_in_other_formats(files, name, settings, expected):
    pytest.importorskip("rdata" if name.endswith(("rds", "RData")) else "pyreadstat")
    found = estimate(AIDS, files / "aids" / name, "death.coef.value(CD4)", settings=settings)
    assert found == pytest.approx(expected, abs=6e-4)


def test_a_64_bit_age_is_its_number(files):
    pytest.importorskip("rdata")
    ages = jmsim.fit(AIDS, files / "aids" / "integer64.rds", settings=["model.events.death.terms=age"]).batch
    assert ages.covariates["age"][0] == 21


def test_a_labelled_time_and_unsaved_formulas_are_refused(files):
    pytest.importorskip("pyreadstat")
    with pytest.raises(InputError, match="row 1: Time is 'unknown'"):
        jmsim.fit(files / "aids" / "cox.yaml", files / "aids" / "labelled_time.dta")
    with pytest.raises(InputError, match="CD4 is a formula with no saved value"):
        jmsim.fit(AIDS, files / "aids" / "unsaved_formulas.xlsx")
