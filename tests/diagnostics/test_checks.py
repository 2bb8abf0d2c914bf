import numpy as np
import pytest

import jmsim
from jmsim.diagnostics import checks
from tests.diagnostics.support import columns, diagnosed, fitted

DIP = "truth.death.rates=[0.3,0.04,0.2]"
WEIBULL = ("model.events.death={baseline: weibull, terms: arm + value(z)}",)
BEND = 'truth.z.coef={Intercept: 0, "poly(t, 2)": [0.5, -0.06]}', "model.markers.z.random=1"
BEND += "truth.z.tau={Intercept: 0.8}", "truth.rho=null"
LINE = ("model.markers.z.fixed=1 + t",)


def test_a_wrong_baseline_is_flagged_and_the_right_one_is_not():
    wrong = diagnosed("models/piecewise", DIP, "design.N=600", wrong=WEIBULL)
    assert ("death", "baseline") in wrong.flagged
    assert ("z", "trend") not in wrong.flagged
    plot = columns(wrong.curves, plot="baseline")
    assert np.all((plot["observed"] < 1)[(plot["x"] > 1.1) & (plot["x"] < 2.4)])
    assert np.any(plot["observed"] < plot["lower"])
    curve = columns(wrong.curves, plot="survival")
    assert np.mean((curve["expected"] < curve["lower"]) | (curve["expected"] > curve["upper"])) > 0.15
    assert not diagnosed("models/piecewise", DIP, "design.N=600", level=0.999).flagged


def test_a_missed_curve_is_flagged_and_the_right_trajectory_is_not():
    wrong = diagnosed("models/polynomial", *BEND, wrong=LINE)
    assert ("z", "trend") in wrong.flagged
    plot = columns(wrong.curves, plot="trend")
    assert plot["observed"][0] < plot["lower"][0]
    assert plot["observed"][-1] < plot["lower"][-1]
    assert np.any(plot["observed"][1:-1] > plot["upper"][1:-1])
    assert not diagnosed("models/polynomial", *BEND, level=0.999).flagged


def test_skewed_effects_and_errors_are_each_flagged_by_their_own_check():
    rng, size = np.random.default_rng(1), 300
    model = {"model": {"markers": {"z": {"fixed": "1 + t"}}}}

    def flags(effect, error):
        z = np.repeat(effect(size=size), 6) + 0.4 * error(size=6 * size)
        data = {"id": np.repeat(np.arange(size), 6), "t": np.tile(np.arange(6), size), "z": z}
        return jmsim.diagnose(jmsim.fit(model, data, method="mixed"), level=0.999).flagged

    assert flags(rng.exponential, rng.normal) == [("z.Intercept", "effect")]
    assert ("z", "errors") in flags(rng.normal, rng.exponential)


def test_a_correct_model_raises_false_alarms_at_about_the_stated_rate(monkeypatch):
    monkeypatch.setattr(checks, "_DRAWS", 1000)
    fits = (fitted("models/exponential", "design.N=200", replicate=k) for k in range(1, 101))
    found = [jmsim.diagnose(fit, imputations=0).checks.to_pydict() for fit in fits]
    assert sum(any(each["flagged"]) for each in found) <= 11  # of 100 at 5%, exceeded once in 230
    p = np.concatenate([each["p"] for each in found])
    assert 0.015 < np.mean(p < 0.05) < 0.08
    assert 0.3 < np.mean(p < 0.5) < 0.6


@pytest.mark.parametrize(
    "name",
    [
        "models/changing_covariate",
        "models/competing_risks",
        "models/delayed_entry",
        "models/detection_limit",
        "models/missed_not_at_random",
        "models/recurrent_terminal",
        "models/strata",
        "models/two_markers",
        "bernoulli_aft",
        "poisson_aft",
    ],
)
def test_every_kind_of_model_passes_when_it_is_right_and_the_data_are_many(name):
    found = diagnosed(name, "design.N=1000", level=0.999)
    assert found.checks.num_rows >= 7
    assert not found.flagged
    assert all(curve.gap < 0.07 for curve in found.findings.survival)


def test_an_unspecified_baseline_has_no_shape_to_check():
    found = diagnosed("models/unspecified", level=0.999)
    assert columns(found.checks, name="death")["check"].tolist() == ["risk", *["proportional_hazards"] * 3]
    assert not found.flagged
    assert "unspecified" in str(found)


def test_an_effect_with_no_variance_is_left_out_and_named():
    data = {"id": np.repeat(np.arange(40), 4), "t": np.tile(np.arange(4), 40)}
    z = np.random.default_rng(1).normal(size=(40, 4))
    data["z"] = (z - z.mean(axis=1, keepdims=True)).ravel()
    found = jmsim.diagnose(jmsim.fit({"model": {"markers": {"z": {"fixed": "1 + t"}}}}, data, method="mixed"))
    assert "effect" not in found.checks["check"].to_pylist()
    assert "The variance of z.Intercept is zero" in found.html()


def test_too_few_subjects_get_residuals_and_no_checks_with_bands():
    found = diagnosed("lme_cox", "design.N=24")
    assert set(found.checks["check"].to_pylist()) == {"proportional_hazards"}
    assert found.residuals.num_rows > 24
    assert "at least 30 subjects" in found.html()
