"""Estimands against hand-worked derivatives, reparametrised fits and repeated sampling."""

import json
from pathlib import Path

import numpy as np
import pytest

import jmsim
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from jmsim.study.plan.planning import series

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
ARM, SLOPE, LINK = "death.coef.arm", "z.coef.t:arm", "death.coef.value(z)"
ESTIMANDS = {"ratio": f"exp(`{ARM}`)", "total": f"`{ARM}` + 2 * `{LINK}` * `z.coef.t : arm`"}


def cell(methods, estimands=ESTIMANDS, **settings):
    study = load_study(TRIAL, {"estimands": estimands, "methods": methods, **settings})
    with study.blame():
        return prepare(study.cells[0])


def row(found, name):
    i = found.parameters.index(name)
    return np.array([found.estimate[i], found.se[i], found.lower[i], found.upper[i]])


def test_a_batchs_standard_errors_are_those_of_the_gradient_and_each_fits_covariance():
    found = cell(["jm"]).run([1, 2], ["jm"]).estimates["jm"]
    fit = jmsim.fit(TRIAL, jmsim.simulate(TRIAL, 2), settings={"estimands": ESTIMANDS})
    arm, slope, link = (fit.parameters[name].estimate for name in (ARM, SLOPE, LINK))
    gradient = np.array([{ARM: 1, SLOPE: 2 * link, LINK: 2 * slope}.get(name, 0) for name in fit.parameters])
    expected = [arm + 2 * link * slope, np.sqrt(gradient @ np.array(fit.covariance) @ gradient)]
    assert row(found, "total")[:2, 1] == pytest.approx(expected, rel=1e-4)
    assert [fit.estimands["total"].estimate, fit.estimands["total"].se] == pytest.approx(expected)
    np.testing.assert_allclose(row(found, "ratio")[[0, 2, 3]], np.exp(row(found, ARM)[[0, 2, 3]]))


def test_a_sum_of_coefficients_is_the_coefficient_of_a_reparametrised_model():
    other = {"use": "mixed", "model": {"markers": {"z": {"fixed": "1 + t + t:I(1 - arm)"}}}}
    ready = cell({"mixed": None, "other": other}, {"treated": f"`z.coef.t` + `{SLOPE}`"})
    found = ready.run([1, 2, 3], ["mixed", "other"]).estimates
    np.testing.assert_allclose(row(found["mixed"], "treated"), row(found["other"], "z.coef.t"), rtol=1e-4)


def test_the_bootstraps_correlations_give_about_the_models_standard_error():
    ready = cell({"nts": None, "mts": {"bootstraps": 300}}, {"treated": f"`z.coef.t` + `{SLOPE}`"})
    found = ready.run([1, 2], ["nts", "mts"]).estimates
    np.testing.assert_allclose(row(found["mts"], "treated")[1], row(found["nts"], "treated")[1], rtol=0.15)


def test_a_product_covers_its_truth():
    ready = cell(["jm"], **{"design.N": 150})
    truth = ready.methods["jm"].truths[-1]
    estimate, se, lower, upper = row(ready.run(range(1, 301), ["jm"]).estimates["jm"], "total")
    assert truth == pytest.approx(-0.2 + 2 * 0.7 * -0.15)
    assert se.mean() == pytest.approx(estimate.std(), rel=0.13)
    assert np.mean((lower < truth) & (truth < upper)) == pytest.approx(0.95, abs=0.038)


def test_a_method_reports_what_it_can_and_is_scored_only_where_the_parameters_keep_their_meaning():
    aft = {"use": "jm", "model": {"events": {"death": {"form": "aft"}}}}
    methods = cell({"locf": None, "aft": aft, "stated": aft | {"truth": {ARM: 1, "total": 3}}}).methods
    assert methods["locf"].parameters[-1] == "ratio"
    assert methods["locf"].truths[-1] == pytest.approx(np.exp(-0.2))
    assert methods["aft"].truths[-2:] == (None, None)
    assert methods["stated"].truths[-2:] == pytest.approx((np.e, 3))


def test_an_estimand_leaves_the_stored_results_of_methods_that_cannot_estimate_it():
    before, after = cell(["mixed", "jm"], {}), cell(["mixed", "jm"])
    assert series(before, "mixed") == series(after, "mixed") and series(before, "jm") != series(after, "jm")


def test_a_fit_shows_and_saves_them_apart_from_its_parameters(tmp_path):
    data = jmsim.simulate(TRIAL)
    plain, fit = (jmsim.fit(TRIAL, data, method="locf", settings={"estimands": e}) for e in ({}, ESTIMANDS))
    assert (fit.parameters, fit.aic) == (plain.parameters, plain.aic)
    assert "ratio" in str(fit) and f"total needs '{SLOPE}'" in str(fit)
    (tmp_path / "fit.json").write_text(json.dumps(fit.to_dict()))
    assert jmsim.load_fit(tmp_path / "fit.json").estimands == fit.estimands


@pytest.mark.parametrize(
    ("estimands", "message"),
    [
        ({"a": "exp(death.coef.arm)"}, "backticks"),
        ({"a": "`death.coef.amr`"}, "did you mean 'death.coef.arm'"),
        ({"a": "2"}, "estimands.a: uses no parameter"),
        ({"a": {"value": "death.coef.arm"}}, "estimands.a.value: put each parameter in backticks"),
        ({"a": {"against": 1}}, "estimands.a.value: is missing"),
        ({"a": {"value": "`z.sigma`", "againts": 1}}, "did you mean 'against'"),
        ({"a": {"value": "`z.sigma`", "against": "one"}}, "must be a number"),
        ({"a": {"value": f"exp(`{ARM}`)", "against": 0}}, "must be more than 0"),
        ({"z.sigma": "`z.sigma`^2"}, "rename it"),
    ],
)
def test_a_bad_estimand_is_refused(estimands, message):
    with pytest.raises(jmsim.InputError, match=message):
        cell(["jm"], estimands)
