"""Predictions for public data, against R's JM, the published revival analysis and independent programs."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from jmsim.api.fitted import read_for
from jmsim.prediction.accuracy import at_risk
from jmsim.prediction.forecast import SURVIVAL, among, as_known_at
from jmsim.prediction.restore import predictor_of

CONFIGS = Path(__file__).parents[2] / "configs/fit"
FILES = {"pbc2_value": "pbc2_value", "aids_weibull_ph": "aids", "aids_piecewise_ph": "aids_piecewise"}

# Theirs are at R's estimates, which are within 0.01 SE of ours.
CLOSE = 1e-3


@cache
def fitted(shared, name):
    data = shared / f"reference/data/{name.split('_')[0]}.csv"
    fit = jmsim.fit(CONFIGS / f"{FILES[name]}.yaml", data)
    return fit, data, *read_for(fit, data)


def derived(shared, name):
    return json.loads((shared / "reference/jm.json").read_text())["derived"][name]


def first_order(fit, batch, landmark, times):
    return replace(predictor_of(fit), at_mode=True).predict(batch, landmark, times, 0).estimate[SURVIVAL]


@pytest.mark.parametrize("name", FILES)
def test_survival_at_the_mode_is_survfitjm_s(shared, name):
    (fit, _, batch, reading), entry = fitted(shared, name), derived(shared, f"survfit_{name}")
    for subject, theirs in entry["estimates"].items():
        if entry["test_against"] == "independent":  # R has a fault under a piecewise baseline.
            theirs = entry["independent"]["subjects"][subject]["survival_at_mode"]
        own = among(batch, np.array([reading.ids.index(subject)]))
        ours = first_order(fit, own, entry["landmark"], np.array(entry["times"], float))
        assert ours[:, 0] == pytest.approx(theirs, abs=CLOSE)


@pytest.mark.parametrize("name", FILES)
def test_survival_is_the_independent_average_over_the_posterior(shared, name):
    (fit, data, *_), entry = fitted(shared, name), derived(shared, f"survfit_{name}")
    for subject, theirs in entry["independent"]["subjects"].items():
        ours = jmsim.predict(fit, data, entry["landmark"], entry["times"], ids=[subject], draws=0).table
        assert ours["survival"].to_pylist() == pytest.approx(theirs["survival_averaged_over_posterior"], abs=CLOSE)


def test_jm_s_own_definitions_of_auc_and_error_give_its_figures_from_our_predictions(shared):
    """It lets the model say what became of the censored, where we weight those who were not."""
    fit, _, batch, _ = fitted(shared, "pbc2_value")
    batch, horizon = among(batch, at_risk(batch, 5)), np.array([7.0])
    known = replace(as_known_at(batch, np.full(batch.size, 5.0), predictor_of(fit).model), events=batch.events)
    survives = first_order(fit, known, 5, horizon)[0]
    unseen = first_order(fit, known, np.minimum(batch.end, 7), horizon)[0]
    alive = np.where(batch.end > 7, 1, np.where(batch.events["death"].observed, 0, unseen))
    for loss, power in ("square", 2), ("absolute", 1):
        error = np.mean(alive * (1 - survives) ** power + (1 - alive) * survives**power)
        theirs = derived(shared, f"prederr_{loss}_pbc2_value")["estimates"]["error"]
        assert error == pytest.approx(theirs, abs=1e-4)
    visits, entry = known.markers["bili"].schedule(), derived(shared, "auc_pbc2_value")
    from_visit = first_order(fit, known, np.where(visits <= 5, visits, 0).max(axis=0), horizon)[0]
    pairs = (batch.end[:, None] < batch.end) * (1 - alive[:, None]) * alive
    conditioned = entry["independent"]["auc_with_score_conditioned_on_survival_to_5"]
    for score, theirs in (from_visit, entry["estimates"]["auc"]), (survives, conditioned):
        assert np.sum(pairs * (score[:, None] < score)) / pairs.sum() == pytest.approx(theirs, abs=CLOSE)


def test_our_weighted_measures_count_the_same_subjects_and_lie_within_an_se_of_jm_s(shared):
    fit, data, *_ = fitted(shared, "pbc2_value")
    found, auc = jmsim.accuracy(fit, data, 5, 7), derived(shared, "auc_pbc2_value")
    ours, brier = found.events["death"], derived(shared, "prederr_square_pbc2_value")["estimates"]["error"]
    assert [found.at_risk, ours.cases, found.censored] == list(auc["counts"].values())
    for name, theirs in ("auc", auc["estimates"]["auc"]), ("brier", brier):
        assert abs(ours.measures[name].estimate - theirs) < ours.measures[name].se


def revival(shared, key, settings=()):
    fit = jmsim.fit(CONFIGS / "prothro_revival.yaml", shared / "reference/data/prothro_days.csv", settings=settings)
    return fit, json.loads((shared / "reference/revival.json").read_text())[key]


@pytest.mark.parametrize("last", [59, 69, 79])
def test_patient_402_has_the_reference_s_survival_hazard_and_median(shared, last):
    fit, entry = revival(shared, "patient_402")
    values, theirs = [*entry["values"][:-1], last], entry["by_final_value"][str(last)]
    table = pa.table({"id": [402] * 8, "day": entry["days"], "prothrombin": values, "prednisone": [1] * 8})

    def survival(years):
        times = 1855 / 365 + np.array(years)
        return jmsim.predict(fit, table, 1855 / 365, times, draws=0).table["survival"].to_numpy()

    now, soon = survival(theirs["horizon"]), survival(np.add(theirs["horizon"], 1e-5))
    assert now == pytest.approx(theirs["survival"], abs=1e-5)
    assert np.log(now / soon) / 1e-5 == pytest.approx(theirs["hazard"], rel=0.005)
    assert survival([theirs["median_residual"]]) == pytest.approx(0.5, abs=1e-5)


def test_a_new_patient_under_the_harmonic_process_has_its_predictive_survival(shared):
    fit, entry = revival(shared, "harmonic", ["model.events.death.baseline=harmonic"])
    table = pa.table({"id": [1], "day": [0], "prothrombin": [""], "prednisone": [0]})
    found = jmsim.predict(fit, table, 0, entry["times"], draws=2000).table.to_pydict()
    assert found["survival"] == pytest.approx(entry["predictive_survival"], abs=CLOSE)
    # Greenwood's SE at five years is about 0.025, and an exponential's about 0.021.
    assert 0.07 < found["upper"][2] - found["lower"][2] < 0.11
