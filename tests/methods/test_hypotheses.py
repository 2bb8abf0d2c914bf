"""Each parameter and estimand is tested against a value that it can take, and a fit shows that value."""

import json
import math
import re
from pathlib import Path

import pytest
from scipy.stats import norm

import jmsim

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
ARM = "death.coef.arm"
EXPECTED = {
    f"exp(`{ARM}`)": 1,
    f"exp(2 * `{ARM}` - `death.coef.age`)": 1,
    f"1 - exp(`{ARM}`)": 0,
    f"`{ARM}` / `death.shape`": 0,
    "log(`death.shape`)": 0,
    "`z.tau.t`^2 / (`z.tau.t`^2 + `z.sigma`^2)": 0,
    "`z.tau.t`^2 + `z.sigma`^2": None,
    f"1 / exp(`{ARM}`)": None,
    "expit(`z.coef.Intercept`)": None,
    "(log(2) / `death.rate`)^(1 / `death.shape`)": None,
    "exp(-`death.rate` * 2^`death.shape`)": None,
    "1 - exp(-`death.rate` * 2^`death.shape`)": None,
    "`z.sigma` - 500": 0,
}
ESTIMANDS = {f"e{number}": text for number, text in enumerate(EXPECTED)} | {
    "shape": {"value": "`death.shape`", "against": 1},
    "margin": {"value": f"exp(`{ARM}`)", "against": 1.3},
}


@pytest.fixture(scope="module")
def data():
    return jmsim.simulate(TRIAL)


@pytest.fixture(scope="module")
def fit(data):
    return jmsim.fit(TRIAL, data, settings={"estimands": ESTIMANDS})


def test_a_ratio_is_tested_against_one_and_what_cannot_be_zero_is_not_tested(fit):
    assert [row.against for row in fit.estimands.values()] == [*EXPECTED.values(), 1, 1.3]
    assert all((row.p is None) == (row.against is None) for row in fit.estimands.values())
    untested = [name for name, row in fit.parameters.items() if row.against is None]
    assert untested == ["z.sigma", "death.rate", "death.shape"]


def test_an_estimands_p_value_is_walds_on_the_scale_of_its_interval(fit):
    arm, shape = fit.parameters[ARM], fit.parameters["death.shape"]
    assert fit.estimands["e0"].p == pytest.approx(arm.p)
    assert fit.estimands["margin"].p == pytest.approx(2 * norm.sf(abs(arm.estimate - math.log(1.3)) / arm.se))
    assert fit.estimands["shape"].p == pytest.approx(2 * norm.sf(abs(shape.estimate - 1) / shape.se))
    assert re.search(r"^Estimand .* Against +p$", str(fit), re.MULTILINE)
    assert re.search(r"^margin .* 1\.3 +<?0\.\d+$", str(fit), re.MULTILINE)


def test_a_fit_saved_without_tests_of_its_estimands_gets_them(fit, tmp_path):
    content = fit.to_dict()
    content["estimands"] = {name: content["estimands"][name] | {"p": None} for name in ("e0", "e2")}
    for row in *content["parameters"].values(), *content["estimands"].values():
        del row["against"]
    (tmp_path / "fit.json").write_text(json.dumps(content))
    loaded = jmsim.load_fit(tmp_path / "fit.json")
    assert loaded.estimands == {name: fit.estimands[name] for name in ("e0", "e2")}
    assert loaded.parameters[ARM] == fit.parameters[ARM]


@jmsim.method(ARM, "z.sigma", "HR", "odds ratio", "median", "other")
def constant(data):
    return dict.fromkeys([ARM, "z.sigma", "HR", "odds ratio", "median", "other"], (1.0, 0.5))


def own_fit(data, against):
    settings = {"estimands": {"HR": f"exp(`{ARM}`)"}, "methods": {"constant": {"against": against}}}
    return jmsim.fit(TRIAL, data, method="constant", settings=settings, plugins=[constant])


def test_a_users_parameter_is_tested_as_stated_or_as_its_namesake_is(data):
    fit = own_fit(data, {"odds ratio": 1, "median": None})
    against = {name: row.against for name, row in (fit.parameters | fit.estimands).items()}
    assert against == {ARM: 0, "z.sigma": None, "HR": 1, "odds ratio": 1, "median": None, "other": 0}
    assert (fit.estimands["HR"].p, fit.parameters["other"].p) == pytest.approx((1, 2 * norm.sf(2)))


@pytest.mark.parametrize(
    ("against", "message"),
    [(1, "values by parameter"), ({"medain": 1}, "did you mean 'median'"), ({"median": "x"}, "must be a number")],
)
def test_a_bad_value_to_test_a_users_parameter_against_is_refused(data, against, message):
    with pytest.raises(jmsim.InputError, match=f"methods.constant.against.*{message}"):
        own_fit(data, against)
