"""Prediction for members of clusters and for twins, against direct integration."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import gamma, norm

import jmsim
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from tests.diagnostics.test_clusters import fit as fit_clusters
from tests.diagnostics.test_clusters import hazard, log_integral, pairs, simulated

OUTCOME = {"baseline": "exponential", "cluster": "pair", "twins": {"zygosity": "mz"}}
TWO_OUTCOMES = {
    "model": {"events": {"a": OUTCOME, "b": OUTCOME}},
    "truth": {name: {"rate": 0.2, "genetic": 0.5, "common": 0.3} for name in "ab"}
    | {"rho": {"a.genetic, b.genetic": 0.5, "a.common, b.common": 0.5}},
    "design": {"twins": {"mz": 250, "dz": 250}, "censoring": {"type": "uniform", "min": 2, "max": 6}},
    "methods": {"phmm": {"intervals": "wald"}},
}


@pytest.mark.parametrize("selects", [None, "clusters"])
@pytest.mark.parametrize("known", [True, False])
def test_a_gamma_frailty_is_averaged_over_its_posterior(tmp_path, known, selects):
    data, fit, p = pairs("gamma", selects)
    (tmp_path / "fit.json").write_text(fit.to_json())
    events, earlier = data["status"][0].sum() * known, hazard(p, data, data["time"])[0].sum() * known
    prior = gamma(1 / p["e.frailty_variance"], scale=p["e.frailty_variance"])

    def mass(t):
        total = earlier + hazard(p, {"x": 0.5}, t)
        return quad(lambda r: r**events * np.exp(-r * total) * prior.pdf(r), 0, 60)[0]

    table = {"c": [data["c"][0, 0] if known else -5], "x": [0.5], "entry": [0.5]}
    predictions = jmsim.predict(tmp_path / "fit.json", table, 1, [3], draws=2000, level=0.8)
    (row,) = predictions.table.to_pylist()
    assert row["survival"] == pytest.approx(mass(3) / mass(1), abs=1e-4)
    assert any("never met" in note for note in predictions.notes) != known
    posterior = gamma(prior.args[0] + events, scale=1 / (prior.args[0] + earlier + hazard(p, {"x": 0.5}, 1)))
    limits = np.exp(-posterior.ppf([0.9, 0.1]) * (hazard(p, {"x": 0.5}, 3) - hazard(p, {"x": 0.5}, 1)))
    assert [row["lower"], row["upper"]] == pytest.approx(limits, abs=0.04)


def test_where_entry_selects_members_a_new_clusters_effect_is_learnt_only_from_entry():
    fit = fit_clusters("normal", simulated("normal", 150, 4, "members"), "members")
    p = {name: parameter.estimate for name, parameter in fit.parameters.items()}

    def mass(t):
        total = hazard(p, {"x": 1}, t) - hazard(p, {"x": 1}, 2)
        return quad(lambda b: np.exp(-total * np.exp(b)) * norm.pdf(b, 0, p["e.tau.Intercept"]), -9, 9)[0]

    table = jmsim.predict(fit, {"c": ["new"], "x": [1], "entry": [2]}, 2.5, [4], draws=0).table
    assert table["survival"][0].as_py() == pytest.approx(mass(4) / mass(2.5), abs=1e-4)


@pytest.mark.parametrize("mz", [0, 1])
@pytest.mark.parametrize(("time", "status"), [(0.5, 1), (1.0, 0), (2.5, 1)])
def test_a_twin_is_informed_by_the_co_twin_up_to_the_landmark(mz, time, status):
    _, fit, p = pairs("twins", None)
    pair = {"x": np.array([[0.3, -1.0]]), "mz": np.array([[mz, mz]])}
    events = np.array([[0, status * (time <= 2)]])
    later, now = (log_integral(p, pair, events, hazard(p, pair, np.array([t, min(time, 2)]))) for t in (4, 2))
    table = {"c": [7, 7], "mz": [mz, mz], "x": pair["x"][0], "time": [9, time], "status": [0, status]}
    predictions = jmsim.predict(fit, table, 2, [4], ids=[1])
    (row,) = predictions.table.to_pylist()
    assert row["survival"] == pytest.approx(np.exp(later - now)[0], abs=1e-5)
    assert row["lower"] < row["survival"] < row["upper"]
    assert any("co-twin" in note for note in predictions.notes)


@cache
def two_outcomes():
    data = jmsim.simulate(TWO_OUTCOMES)
    return jmsim.fit(TWO_OUTCOMES, data), data


@pytest.mark.parametrize("alone", [True, False])
def test_two_outcomes_are_those_of_weighting_simulated_pairs(alone):
    fit, rng = two_outcomes()[0], np.random.default_rng(1)
    p = {name: parameter.estimate or 0.0 for name, parameter in fit.parameters.items()}

    def draw(part):
        sds, rho = np.sqrt([p[f"a.{part}"], p[f"b.{part}"]]), p[f"rho(a.{part}, b.{part})"]
        return rng.multivariate_normal([0, 0], np.outer(sds, sds) * [[1, rho], [rho, 1]], 200_000, method="eigh")

    shared = draw("common") + draw("genetic") / np.sqrt(2)
    twin, co_twin = (np.exp(shared + draw("genetic") / np.sqrt(2)) * [p["a.rate"], p["b.rate"]] for _ in range(2))
    weights = np.exp(-twin.sum(axis=1)) * (1 if alone else co_twin[:, 0] * np.exp(-co_twin @ [0.4, 1]))
    table = {"pair": [1, 1 + alone], "mz": [0, 0], "a_time": [5, 0.4], "a_status": [0, 1]}
    (row,) = jmsim.predict(fit, table | {"b_time": [5, 5], "b_status": [0, 0]}, 1, [3]).table.to_pylist()
    expected = np.average([np.exp(-2 * twin.sum(axis=1)), *-np.expm1(-2 * twin.T)], axis=1, weights=weights)
    assert [row["survival"], row["a.incidence"], row["b.incidence"]] == pytest.approx(expected, abs=0.004)


def test_two_outcomes_are_scored_each_on_its_own_follow_up():
    fit, data = two_outcomes()
    scores, column = jmsim.accuracy(fit, data, 1, 3), {name: data[name].to_numpy() for name in data.column_names}
    free = (column["a_time"] > 1) & (column["b_time"] > 1)
    assert scores.at_risk == free.sum()
    for name, event in scores.events.items():
        assert event.cases == np.sum(free & (column[f"{name}_time"] <= 3) & (column[f"{name}_status"] == 1))
        ratio = event.measures["calibration_ratio"]
        assert abs(ratio.estimate - 1) < 3.5 * ratio.se


def test_a_study_scores_two_outcomes_for_the_method_that_models_their_dependence():
    study = TWO_OUTCOMES | {"prediction": {"landmark": 1, "horizon": 3}}
    study["methods"] = TWO_OUTCOMES["methods"] | {"parametric": {}}
    estimates = prepare(load_study(study).cells[0]).run([1], ["phmm", "parametric"]).estimates
    scores = dict(zip(estimates["phmm"].parameters, estimates["phmm"].estimate[:, 0], strict=True))
    assert [scores["calibration_ratio(a)"], scores["calibration_ratio(b)"]] == pytest.approx([1, 1], abs=0.25)
    assert "brier(a)" not in estimates["parametric"].parameters
    with pytest.raises(jmsim.InputError, match="predict from phmm"):
        jmsim.predict(jmsim.fit(study, two_outcomes()[1], method="parametric"), two_outcomes()[1], 1, [3])
