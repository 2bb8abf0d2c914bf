"""A truth carries over only where nothing left out changes its meaning, and a null removes what does."""

import pytest

from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from jmsim.study.power.null_hypothesis import null_settings

ARM, SEX, AGE, LINK = (f"death.coef.{name}" for name in ("arm", "sex", "age", "value(z)"))
BASELINE = {"death.rate", "death.shape"}
RHO = "rho(z.Intercept, z.t)"
SCENARIO = {
    "model": {
        "markers": {"z": {"fixed": "1 + t + t:arm", "random": "1 + t"}},
        "events": {"death": {"terms": "arm + sex + age + value(z)"}},
    },
    "truth": {
        "z": {"coef": {"Intercept": 1, "t": -0.2, "t:arm": -0.6}, "tau": {"Intercept": 1, "t": 0.5}, "sigma": 1},
        "rho": 0.2,
        "death": {"coef": {"arm": -0.1, "sex": 0.5, "age": 0.2, "value(z)": 0.3}, "rate": 0.2, "shape": 1.5},
    },
    "design": {
        "N": 100,
        "visits": [0, 1, 2],
        "covariates": {"arm": {"type": "balanced"}, "sex": {"type": "bernoulli"}, "age": {"type": "normal"}},
        "censoring": {"type": "administrative", "at": 3},
    },
    "estimands": {"HR": f"exp(`{ARM}`)"},
}


def terms(text, use="jm"):
    return {"use": use, "model": {"events": {"death": {"terms": text}}}}


def marker(**changes):
    return {"use": "jm", "model": {"markers": {"z": changes}}}


def generating(term, value):
    text = f"{SCENARIO['model']['events']['death']['terms']} + {term}"
    return {"generate.events.death.terms": text, f"truth.death.coef.{term}": value}


def generating_marker(term, value):
    return {"generate.markers.z.fixed": f"1 + t + t:arm + {term}", f"truth.z.coef.{term}": value}


def cell(method, settings):
    return prepare(load_study(SCENARIO, settings | {"methods": {"own": method}}).cells[0])


JM, NO_MARKER = {"use": "jm"}, terms("arm + sex + age", "parametric")
MEDIATOR = {"design.covariates.age.mean": "2 * arm"}
UNSCORED = {
    "the true model": (JM, {}, set()),
    "a marker through which it acts": (NO_MARKER, {}, {ARM, "HR", *BASELINE}),
    "a marker that it does not move": (NO_MARKER, {"truth.z.coef.t:arm": 0}, BASELINE),
    "a marker that does nothing": (NO_MARKER, {f"truth.{LINK}": 0}, set()),
    "all but the first measurement": ({"use": "cox"}, {}, {ARM, "HR"}),
    "the marker's slope": (JM, generating("slope(z)", 1), {ARM, "HR", LINK, *BASELINE}),
    "an interaction": (JM, generating("arm:sex", 2), {ARM, "HR", SEX, *BASELINE}),
    "an interaction of zero": (JM, generating("arm:sex", 0), set()),
    "an interaction with time": (JM, generating("arm:t", 0.2), {ARM, "HR", *BASELINE}),
    "an interaction with the marker": (JM, generating("sex:value(z)", 0.2), {SEX, LINK, *BASELINE}),
    "a square": (JM, generating("I(age^2)", 0.1), {AGE, *BASELINE}),
    "an independent covariate": (terms("arm + sex + value(z)"), {}, BASELINE),
    "a covariate through which it acts": (terms("arm + sex + value(z)"), MEDIATOR, {ARM, "HR", *BASELINE}),
    "nothing, beside such a covariate": (JM, MEDIATOR, set()),
    "the marker's interaction": (marker(fixed="1 + t"), {}, {"z.coef.Intercept", "z.coef.t", "z.tau.t", RHO}),
    "the marker's covariate": (JM, generating_marker("sex", 1), {"z.coef.Intercept", "z.tau.Intercept", RHO}),
    "the marker's curvature": (
        JM,
        generating_marker("I(t^2)", 0.1),
        {"z.coef.Intercept", "z.coef.t", "z.tau.Intercept", "z.tau.t", "z.sigma", RHO},
    ),
    "another reference": (JM, {"generate.events.death.reference": {"age": 2}}, BASELINE),
    "a random slope": (marker(random="1"), {}, {"z.tau.Intercept", "z.sigma"}),
    "a frailty": (JM, {"generate.events.death.random": "1", "truth.death.tau.Intercept": 1}, BASELINE),
    "the log-rank test": ({"use": "logrank", "by": "arm"}, {f"truth.{ARM}": 0}, {ARM, "HR"}),
    "the log-rank test of no effect": (
        {"use": "logrank", "by": "arm"},
        {f"truth.{ARM}": 0, "truth.z.coef.t:arm": 0},
        set(),
    ),
}


@pytest.mark.parametrize("left_out", UNSCORED)
def test_what_absorbs_an_omission_has_no_truth_and_all_else_keeps_its_own(left_out):
    method, settings, expected = UNSCORED[left_out]
    own = cell(method, settings).methods["own"]
    assert {name for name, truth in zip(own.parameters, own.truths, strict=True) if truth is None} == expected


def test_a_factors_level_has_no_truth_once_it_is_coded_against_nothing():
    settings = {"design.covariates.sex": {"type": "balanced", "levels": ["f", "m"]}, f"truth.{SEX}": None}
    settings |= {"truth.death.coef.sex[m]": 1, **generating_marker("t:sex", None), "truth.z.coef.t:sex[m]": 0.3}
    own = cell(marker(fixed="1 + t:sex"), settings).methods["own"]
    assert own.truths[own.parameters.index("z.coef.t:sex[m]")] is None


RELAPSE = {"model.events.relapse": {"baseline": "exponential", "terms": "arm + value(z)", "code": 2}}
RELAPSE |= {"model.events.death.code": 1, "truth.relapse": {"rate": 0.1, "coef": {"arm": 1, "value(z)": 1}}}
CURVE = {"model.markers.z": {"curve": "a + b * arm * t", "parameters": {"a": 1, "b": -1}, "random": "a"}}
CURVE |= {"truth.z": {"coef": {"a": 1, "b": -0.5}, "tau": {"a": 1}, "sigma": 1}, "truth.rho": None}


@pytest.mark.parametrize(
    ("method", "settings", "zeroed"),
    [
        (JM, {}, {ARM}),
        (NO_MARKER, {}, {ARM, "z.coef.t:arm"}),
        ({"use": "cox"}, {}, {ARM, "z.coef.t:arm"}),
        ({"use": "logrank", "by": "arm"}, generating("arm:sex", 2), {ARM, "z.coef.t:arm", "death.coef.arm:sex"}),
        (terms("arm", "cox"), MEDIATOR, {ARM, "z.coef.t:arm", AGE}),
        (terms("arm", "cox"), RELAPSE, {ARM, "z.coef.t:arm", "relapse.coef.arm"}),
        (terms("arm", "cox"), CURVE, {ARM, LINK}),
        (
            terms("arm", "cox"),
            {"model.events.death.terms": "sex + age + value(z)", f"truth.{ARM}": None},
            {"z.coef.t:arm"},
        ),
    ],
)
def test_the_null_closes_every_path_that_the_method_does_not_adjust_for(method, settings, zeroed):
    prepared = cell(method, settings)
    for tested, against in (ARM, 0), ("HR", 1):
        assert set(null_settings(prepared, "own", tested, against, [])) == {f"truth.{name}=0" for name in zeroed}


def test_a_margin_is_given_to_the_parameter_alone():
    assert null_settings(cell(NO_MARKER, {}), "own", ARM, 0.2, []) == ["truth.z.coef.t:arm=0", f"truth.{ARM}=0.2"]


def test_a_function_of_several_parameters_is_null_only_as_the_user_says():
    prepared = cell(NO_MARKER, {"estimands.sum": f"`{ARM}` + `{SEX}`"})
    assert null_settings(prepared, "own", "sum", 0, []) == []
    given = [f"truth.{ARM}=-0.5"]
    assert null_settings(prepared, "own", "sum", 0, given) == ["truth.z.coef.t:arm=0", *given]
