"""The measures of accuracy, on real data and in studies."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import mannwhitneyu

import jmsim
from jmsim.data.batch import Batch, FollowUp
from jmsim.prediction.accuracy import Window, resampled
from jmsim.prediction.risks import assign_folds
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

CONFIGS = Path(__file__).parents[2] / "configs"
TRIAL, BLOCK = CONFIGS / "trial.yaml", "prediction={landmark: 2, horizon: 4, N: 300}"


def window(time, cause, risk, horizon):
    events = {name: FollowUp(np.array(time, float), np.equal(cause, code)) for code, name in enumerate("ab", 1)}
    return Window.of(Batch(1, len(time), {}, events), "a", horizon, np.array(risk, float))


def competing(rng, size):
    """Times and causes without censoring, and the true chance of the first cause by time 1."""
    rate = np.exp(rng.normal(-0.7, 1, size))
    first, second = rng.exponential(1 / rate), rng.exponential(2, size)
    return (np.minimum(first, second), np.where(first < second, 1, 2), rate / (rate + 0.5) * -np.expm1(-rate - 0.5))


def test_without_censoring_they_are_the_textbook_measures():
    time, cause, risk = competing(np.random.default_rng(1), 400)
    risk, case = risk.round(1).clip(0.05, 0.95), (cause == 1) & (time <= 1)
    brier = np.mean((case - risk) ** 2)
    slope = minimize(lambda c: -np.log(abs(~case - expit(c[0] + c[1] * logit(risk)))).sum(), [0, 1]).x[1]
    auc = mannwhitneyu(risk[case], risk[~case]).statistic / case.sum() / (~case).sum()
    textbook = [auc, brier, 1 - brier / case.var(), case.mean() / risk.mean(), slope]
    assert window(time, cause, risk, 1).measures() == pytest.approx(textbook, abs=1e-5)


def test_heavy_censoring_leaves_them_as_they_would_have_been_without():
    rng = np.random.default_rng(2)
    (time, cause, risk), lost = competing(rng, 200_000), rng.exponential(1, 200_000)
    censored = window(np.minimum(time, lost), cause * (time <= lost), risk, 1)
    assert censored.censored.mean() > 0.35
    assert censored.measures()[:2] == pytest.approx(window(time, cause, risk, 1).measures()[:2], abs=0.003)
    assert censored.measures()[3:] == pytest.approx([1, 1], abs=0.025)
    for group in censored.groups(5):
        assert group.observed() == pytest.approx(group.risk.mean(), abs=0.012)


def test_the_bootstrap_se_is_the_spread_over_samples():
    def sample():
        (time, cause, risk), lost = competing(rng, 400), rng.exponential(2, 400)
        return window(np.minimum(time, lost), cause * (time <= lost), risk, 1)

    rng = np.random.default_rng(3)
    spread = np.std([sample().measures() for _ in range(300)], axis=0)
    found = np.mean([resampled(sample(), np.arange(400), 50, 1).std(axis=1) for _ in range(8)], axis=0)
    assert found == pytest.approx(spread, rel=0.2)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 2)), min_size=1, max_size=25), st.integers(1, 6))
def test_the_observed_risk_is_aalen_johansen_s_whatever_the_ties(rows, horizon):
    (time, cause), survival, incidence = np.array(rows).T, 1.0, 0.0
    for t in sorted(set(time[time <= horizon])):
        incidence += survival * np.sum((time == t) & (cause == 1)) / np.sum(time >= t)
        survival *= 1 - np.sum((time == t) & (cause > 0)) / np.sum(time >= t)
    assert window(time, cause, np.full(len(time), 0.5), horizon).observed() == pytest.approx(incidence)


def test_cross_validation_predicts_each_subject_from_a_fit_to_the_other_folds():
    settings = ["design.N=150", "design.censoring={type: administrative, at: 5}"]
    data = jmsim.simulate(TRIAL, settings=settings)
    fit, errors = jmsim.fit(TRIAL, data), []
    fold = assign_folds(fit.batch, 3, 1)
    for number in range(3):
        held = pc.field("id").isin(1 + np.flatnonzero(fold == number))
        other = jmsim.fit(TRIAL, data.filter(~held))
        for row in jmsim.predict(other, data.filter(held), 2, [4], draws=0).table.to_pylist():
            errors.append((fit.batch.end[int(row["id"]) - 1] > 4) - row["survival"])
    found, inside = jmsim.accuracy(fit, data, 2, 4, folds=3), jmsim.accuracy(fit, data, 2, 4)
    assert found.events["death"].measures["brier"].estimate == pytest.approx(np.mean(np.square(errors)))
    assert np.bincount(fold).tolist() == [50] * 3
    assert "in 3 folds" in str(found)
    assert "on the fitted data" in str(inside)
    assert "on new data" in str(jmsim.accuracy(fit, jmsim.simulate(TRIAL, 2), 2, 4))


@pytest.mark.parametrize(
    ("name", "landmark", "horizon", "settings"),
    [
        ("phmm_centres", 0.5, 2, ["design.N=400"]),
        ("phmm_twins", 20, 35, ["design.twins={mz: 300, dz: 300}", "methods={phmm: {intervals: wald}}"]),
        ("prediction", 2, 5, ["design.N=150"]),
        ("models/delayed_entry", 2, 4, []),
        ("models/competing_risks", 2, 4, []),
    ],
)
def test_every_kind_of_model_is_calibrated_under_cross_validation_and_in_a_study(name, landmark, horizon, settings):
    file = CONFIGS / f"{name}.yaml"
    data = jmsim.simulate(file, settings=settings)
    fit = jmsim.fit(file, data, settings=settings)
    block = f"prediction={{landmark: {landmark}, horizon: {horizon}}}"
    cell = prepare(load_study(file, [*settings, block], [fit.method]).cells[0])
    study = cell.run(range(1, 7), [fit.method]).estimates[fit.method]
    for event, scores in jmsim.accuracy(fit, data, landmark, horizon, folds=3).events.items():
        ratio = scores.measures["calibration_ratio"]
        assert abs(ratio.estimate - 1) < 3.5 * ratio.se
        ratios = study.estimate[study.parameters.index(f"calibration_ratio({event})")]
        assert abs(ratios.mean() - 1) < 5 * ratios.std(ddof=1) / np.sqrt(6)  # t with five degrees of freedom


def test_a_study_stores_scores_as_rows_and_tells_the_true_model_from_its_rivals(tmp_path):
    options = {"replicates": 12, "jobs": 1, "progress": False, "out": tmp_path}
    results = jmsim.run(CONFIGS / "prediction.yaml", settings=["prediction.N=500"], **options)
    summary = {(row["method"], row["parameter"]): row for row in results.summary.to_pylist()}
    true, rival = (summary[method, "calibration_slope(death)"] for method in ("revival", "locf"))
    assert abs(true["bias"]) < 3.5 * true["bias_mcse"]
    assert rival["bias"] < -3.5 * rival["bias_mcse"]
    brier = [summary[method, "brier(death)"] for method in ("revival", "jm", "locf")]
    assert brier[0]["estimate"] < min(row["estimate"] for row in brier[1:])
    assert all(row["used"] == 12 and row["estimate_mcse"] > 0 for row in brier)


def test_the_block_changes_no_estimate_no_cell_and_no_key_but_those_of_methods_that_predict():
    labels = ["jm", "mixed", "logrank"]
    plain, scored, later = (
        prepare(load_study(TRIAL, settings, labels).cells[0])
        for settings in ([], [BLOCK], [BLOCK, "prediction.horizon=4.5"])
    )
    assert plain.cell.id == scored.cell.id
    assert "prediction" not in plain.methods["jm"].fingerprint
    for one, other in (plain, scored), (scored, later):
        same = [one.methods[label].fingerprint == other.methods[label].fingerprint for label in labels]
        assert same == [False, True, True]
    before, after = (cell.run([1, 2], labels).estimates["jm"] for cell in (plain, scored))
    assert after.parameters == scored.methods["jm"].parameters
    assert after.estimate[: len(before.parameters)] == pytest.approx(before.estimate, abs=1e-6)
    assert scored.run([2], ["jm"]).estimates["jm"].estimate[:, 0] == pytest.approx(after.estimate[:, 1])


def test_a_replicate_whose_baseline_ends_before_the_horizon_keeps_its_estimates_and_has_no_scores():
    cell = prepare(load_study(TRIAL, [BLOCK, "prediction.horizon=6"], ["two_stage_cox"]).cells[0])
    found = cell.run([1], ["two_stage_cox"]).estimates["two_stage_cox"]
    assert np.isnan(found.estimate[:, 0]).tolist() == [name.endswith("(death)") for name in found.parameters]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("prediction.horizon=1", "horizon.*must be after the landmark, 2"),
        ("prediction={landmark: 500, horizon: 600}", "landmark.*nobody is at risk"),
        ("prediction.N=1000000", "prediction.N"),
    ],
)
def test_a_bad_block_is_refused(setting, message):
    with pytest.raises(jmsim.InputError, match=message):
        prepare(load_study(TRIAL, [BLOCK, "truth.z.tau.t=0.01", setting]).cells[0])
