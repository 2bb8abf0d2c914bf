"""Fits of public data agree with R's JM, nlme, survival, lme4 and MASS."""

import json

import numpy as np
import pyarrow.compute as pc
import pytest
from pyarrow import csv

import jmsim
from tests.likelihood import support as core

AGREE = 0.01  # standard errors: how near the references ask two quadratures to be
DATA = {
    "aids": {"id": "patient", "t": "obstime", "factors": {"drug": "ddC"}},
    "pbc2": {"t": "year", "factors": {"drug": "placebo"}},
    "epil": {"id": "subject", "t": "period", "factors": {"trt": "placebo"}},
    "bacteria": {"id": "ID", "t": "week", "factors": {"trt": "placebo"}},
}
MARKERS = {
    "aids": {"response": "CD4", "fixed": "t + t:drug", "random": "1 + t"},
    "pbc2": {"response": "log(serBilir)", "fixed": "t", "random": "1 + t"},
    "epil": {"response": "y", "family": "poisson", "fixed": "t + trt + lbase"},
    "bacteria": {"response": "y", "family": "bernoulli", "fixed": "t + trt"},
}
EVENTS = {
    "aids": {"time": "Time", "status": "death", "terms": "drug + CD4"},
    "pbc2": {"time": "years", "status": "status2", "terms": "drug + age + log(serBilir)"},
}


def entry(shared, file, name):
    return json.loads((shared / f"reference/{file}.json").read_text())["entries"][name]


def fit(shared, name, model, use, **options):
    table, data = csv.read_csv(shared / f"reference/data/{name}.csv"), dict(DATA[name])
    if "markers" not in model:
        table = table.filter(pc.equal(table[data["t"]], 0))
    elif name == "pbc2":
        del data["factors"]
    return jmsim.fit({"data": data, "model": model, "methods": {use: options}}, table)


def assert_coefficients(result, owner, estimates, se, tolerance):
    names = [name for name in result.parameters if name.startswith(f"{owner}.coef.")]
    core.assert_within_se(result, dict(zip(names, estimates.values(), strict=True)), tolerance)
    assert [result.parameters[name].se for name in names] == pytest.approx(list(se.values()), rel=tolerance)


def assert_marker(result, expected, se, tolerance):
    assert_coefficients(result, "z", expected["beta"], se, tolerance)
    found = core.estimates(result)
    sd = expected.get("random_sd") or np.sqrt(np.diag(expected["D"]))
    assert [x for name, x in found.items() if ".tau." in name] == pytest.approx(sd, rel=tolerance)
    assert found.get("z.sigma", 1) == pytest.approx(expected.get("sigma", 1), rel=tolerance)
    if len(sd) == 2:
        assert found["rho(z.Intercept, z.t)"] == pytest.approx(expected["D"][0][1] / np.prod(sd), abs=tolerance)


@pytest.mark.parametrize("form", ["ph", "aft"])
def test_the_aids_joint_model(shared, form):
    reference = entry(shared, "jm", f"aids_weibull_{form}")["independent"]
    expected, se = reference["estimates"], reference["se"]
    event = EVENTS["aids"] | {"form": form, "terms": "drug + value(z)"}
    result = fit(shared, "aids", {"markers": {"z": MARKERS["aids"]}, "events": {"death": event}}, "jm")
    assert_marker(result, expected, se["beta"], AGREE)
    assert result.loglik == pytest.approx(reference["loglik"], abs=5e-3)
    ours, theirs = (part["gamma"] | part["alpha"] for part in (expected, se))
    shape, relative = expected["baseline"]["shape"], se["baseline"]["log_shape"]
    own = {"scale": (1 / shape, relative)}
    if form == "ph":
        own = {"shape": (shape, relative), "rate": (np.exp(ours.pop("(Intercept)")), theirs.pop("(Intercept)"))}
    assert_coefficients(result, "death", ours, theirs, AGREE)
    for name, (value, error) in own.items():
        found = result.parameters[f"death.{name}"]
        assert (found.estimate, found.se) == pytest.approx((value, value * error), rel=3e-3)


@pytest.mark.parametrize(
    ("name", "data", "options", "tolerance"),
    [
        ("lme_aids_ml", "aids", {}, 1e-4),
        ("lme_aids_reml", "aids", {"reml": True}, 1e-4),
        ("lme_pbc2_ml", "pbc2", {}, 1e-4),
        ("lme_pbc2_reml", "pbc2", {"reml": True}, 1e-4),
        ("glmer_poisson_epil_agq25", "epil", {}, AGREE),
        ("glmer_bernoulli_bacteria_agq25", "bacteria", {}, AGREE),
    ],
)
def test_mixed_models(shared, name, data, options, tolerance):
    expected = entry(shared, "components", name)
    result = fit(shared, data, {"markers": {"z": MARKERS[data]}}, "mixed", **options)
    assert_marker(result, expected["estimates"], expected["se"]["beta"], tolerance)
    assert result.loglik == pytest.approx(expected["loglik"], abs=tolerance)


@pytest.mark.parametrize(("suffix", "dispersion"), [("", "estimated"), ("_sigma1", "fixed")])
@pytest.mark.parametrize("data", ["epil", "bacteria"])
def test_penalised_quasi_likelihood(shared, data, suffix, dispersion):
    marker = MARKERS[data]
    expected = entry(shared, "components", f"pql_{marker['family']}_{data}{suffix}")["iterated_to_fixed_point"]
    result = fit(shared, data, {"markers": {"z": marker}}, "mixed", linearise=True, dispersion=dispersion)
    assert_marker(result, expected, expected["se_beta"], 3e-3)
    assert result.loglik is None


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("data", EVENTS)
def test_cox_regression(shared, data, ties):
    expected = entry(shared, "components", f"cox_{data}_{ties}")
    model = {"events": {"death": EVENTS[data] | {"baseline": "unspecified"}}}
    result = fit(shared, data, model, "two_stage", ties=ties)
    assert_coefficients(result, "death", expected["estimates"], expected["se"], 1e-3)
    assert result.loglik == pytest.approx(expected["loglik"], abs=1e-5)


@pytest.mark.parametrize("data", EVENTS)
def test_weibull_regression_in_both_forms(shared, data):
    reference = entry(shared, "components", f"weibull_{data}")
    expected = reference["estimates"]
    aft, ph = (fit(shared, data, {"events": {"death": EVENTS[data] | {"form": f}}}, "jm") for f in ("aft", "ph"))
    assert_coefficients(aft, "death", expected["coef"], reference["se"]["coef"], 1e-3)
    log_rate, *coefficients = expected["ph_coef"].values()
    proportional = [*coefficients, np.exp(log_rate), 1 / expected["scale"]]
    assert list(core.estimates(ph).values()) == pytest.approx(proportional, rel=1e-4)
    assert [aft.loglik, ph.loglik] == pytest.approx([reference["loglik"]] * 2, abs=1e-5)
