"""Mixed hazards and twin models against fits by other programs."""

import json
from pathlib import Path

import numpy as np
import pytest

import jmsim

FILES = Path(__file__).parents[2] / "configs/fit"
CASES = {
    "kidney": ("kidney", "infection", []),
    "rats": ("rats", "tumour", []),
    "rats_female": ("rats", "tumour", ["data.keep=male == 0", "model.events.tumour.terms=rx"]),
}


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/phmm.json").read_text())


def fitted(shared, name, method, settings):
    data = shared / f"reference/data/{name}.csv"
    fit = jmsim.fit(FILES / f"{name}.yaml", data, method=method, settings=settings)
    assert fit.ok
    return fit


@pytest.mark.parametrize("case", CASES)
def test_phmm_is_the_exact_nonparametric_maximum(shared, reference, case):
    name, event, settings = CASES[case]
    fit, exact = fitted(shared, name, None, settings), reference["fits"][case]["exact_npmle"]
    for term, value in exact["coef"].items():
        assert fit.parameters[f"{event}.coef.{term}"].estimate == pytest.approx(value, abs=1e-3)
        assert fit.parameters[f"{event}.coef.{term}"].se == pytest.approx(exact["se"][term], rel=0.01)
    tau = fit.parameters[f"{event}.tau.Intercept"]
    assert tau.estimate**2 == pytest.approx(exact["variance"]["intercept"], abs=1e-3)
    assert 2 * tau.estimate * tau.se == pytest.approx(exact["variance_se"]["intercept"], rel=0.01)
    assert fit.loglik == pytest.approx(exact["loglik_full"], abs=1e-3)

    steps, hazard = fit.baselines[event], exact["cumulative_baseline_hazard"]
    ours = [np.sum(steps.jumps, where=np.less_equal(steps.times, t)) for t in hazard["time"]]
    assert ours == pytest.approx(hazard["value"], abs=1e-3)
    means, effects = exact["posterior_mean_first_clusters"], fit.clusters[f"{event}.Intercept"]
    assert [effects[str(c)].estimate for c in means["cluster"]] == pytest.approx(means["value"], abs=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_gamma_frailty_and_plain_cox_are_those_of_coxph(shared, reference, case):
    name, event, settings = CASES[case]
    gamma, theirs = fitted(shared, name, "gamma_frailty", settings), reference["fits"][case]
    cox = fitted(shared, name, "cox", [*settings, "methods.cox.ties=breslow"])
    for fit, key in (gamma, "coxph_gamma_breslow"), (cox, "cox_no_random_effect_breslow"):
        ours = {term: fit.parameters[f"{event}.coef.{term}"].estimate for term in theirs[key]["coef"]}
        assert ours == pytest.approx(theirs[key]["coef"], abs=1e-3)
    variance = gamma.parameters[f"{event}.frailty_variance"].estimate
    assert variance == pytest.approx(theirs["coxph_gamma_breslow"]["frailty_variance"], abs=1e-3)


@pytest.mark.parametrize("unique", ["0", "0.02", "0.25", "0.5", "1.0", "free"])
def test_twin_components_are_the_exact_ones(shared, reference, unique):
    settings = [f"model.events.onset.twins.unique={unique}", "methods.phmm.intervals=wald"]
    fit = fitted(shared, "twins", None, settings)
    exact = reference["twins"]["fits"]["unique_free" if unique == "free" else f"unique_fixed_{unique}"]
    for key in "genetic", "common", "share_genetic", "share_common", *["unique"] * (unique == "free"):
        assert fit.parameters[f"onset.{key.replace('_', '.')}"].estimate == pytest.approx(exact[key], abs=1e-3)
    assert fit.loglik == pytest.approx(exact["loglik_full"], abs=1e-3)
