"""Predictions against slow direct sums, and against the truth of a simulation."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.integrate import cumulative_simpson, quad
from scipy.stats import multivariate_normal, norm

import jmsim
from jmsim.methods.method import Work
from jmsim.numerics.streams import Streams
from jmsim.prediction.accuracy import at_risk
from jmsim.prediction.forecast import SURVIVAL, among
from jmsim.prediction.registry import predictor
from jmsim.prediction.restore import predictor_of
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

CONFIGS = Path(__file__).parents[2] / "configs"


@cache
def fitted(name, *settings, method=None):
    file = CONFIGS / f"{name}.yaml"
    data = jmsim.simulate(file, settings=settings)
    fit = jmsim.fit(file, data, settings=settings, method=method)
    return fit, data, {name: parameter.estimate for name, parameter in fit.parameters.items()}


def lines(p, slope, visits):
    """Intercepts and slopes on a grid, with their densities given the visits."""
    u, v = (x.ravel() for x in np.meshgrid(*[np.linspace(-6, 6, 71)] * 2))
    rho = p["rho(z.Intercept, z.t)"]
    a = p["z.coef.Intercept"] + p["z.tau.Intercept"] * u
    b = slope + p["z.tau.t"] * (rho * u + np.sqrt(1 - rho**2) * v)
    density = norm.pdf(u) * norm.pdf(v)
    for t, z in visits:
        density = density * norm.pdf(z, a + b * t, p["z.sigma"])
    return a, b, density


def subject(visits, **covariates):
    t, z = zip(*visits, strict=True) if visits else ([None], [None])
    columns = {"t": pa.array(t, pa.float64()), "z": pa.array(z, pa.float64())}
    return pa.table(columns | {name: [value] * len(t) for name, value in ({"id": 1} | covariates).items()})


HISTORIES = [(2, [(0, 0.3), (1, 0.9), (2, 1.0)]), (0, [(0, 1.5)]), (0.01, []), (3, [])]


@pytest.mark.parametrize(("landmark", "visits"), HISTORIES)
@pytest.mark.parametrize("shape", [0.6, 1.2])
def test_survival_incidences_and_path_are_those_of_direct_integration(landmark, visits, shape):
    fit, _, p = fitted("models/competing_risks", f"truth.death.shape={shape}")
    (a, b, density), k = lines(p, p["z.coef.t"], visits), p["death.shape"]

    def hazards(start, end):
        """Each cause's, and their total so far, in x with t = x^5, which leaves no singularity."""
        x = np.linspace(start**0.2, end**0.2, 201)[:, None]
        death = k * x ** (5 * k - 1) * np.exp(p["death.coef.arm"] + p["death.coef.value(z)"] * (a + b * x**5))
        transplant = x**4 * np.exp(p["transplant.coef.value(z)"] * (a + b * x**5))
        both = 5 * np.array([p["death.rate"] * death, p["transplant.rate"] * transplant]) * (x[1] - x[0])
        return both, cumulative_simpson(both.sum(axis=0), axis=0, initial=0)

    weights = density * np.exp(-hazards(0, landmark)[1][-1])
    weights /= weights.sum()
    for row in jmsim.predict(fit, subject(visits, arm=1), landmark, [4, 8], draws=0).table.to_pylist():
        both, total = hazards(landmark, row["t"])
        incidences = cumulative_simpson(both * np.exp(-total), axis=1)[:, -1] @ weights
        assert row["survival"] == pytest.approx(np.exp(-total[-1]) @ weights, abs=5e-5)
        assert [row["death.incidence"], row["transplant.incidence"]] == pytest.approx(incidences, abs=3e-4)
        assert row["z.value"] == pytest.approx((a + b * row["t"]) @ weights, abs=1e-3)
        assert row["survival"] + row["death.incidence"] + row["transplant.incidence"] == pytest.approx(1)


@pytest.mark.parametrize(("landmark", "visits"), HISTORIES)
@pytest.mark.parametrize("method", ["jm", "two_stage_cox"])
def test_survival_is_the_ratio_of_expected_survivals(landmark, visits, method):
    fit, _, p = fitted("trial", method=method)
    a, b, density = lines(p, p["z.coef.t"] + p["z.coef.t:arm"], visits)

    def expected(end):
        if method == "jm":
            t = end * ((np.arange(400) + 0.5) / 400) ** (1 / p["death.shape"])
            jumps = np.full(400, p["death.rate"] * end ** p["death.shape"] / 400)
        else:
            t = np.array(fit.baselines["death"].times)
            jumps = np.array(fit.baselines["death"].jumps) * (t <= end)
        eta = p["death.coef.arm"] + 55 * p["death.coef.age"] + p["death.coef.value(z)"] * (a + b * t[:, None])
        return density @ np.exp(-jumps @ np.exp(eta))

    found = jmsim.predict(fit, subject(visits, arm=1, age=55), landmark, [3.5, 4.5], draws=0).table
    slow = [expected(t) / expected(landmark) for t in (3.5, 4.5)]
    assert found["survival"].to_pylist() == pytest.approx(slow, abs=5e-5)


@pytest.mark.parametrize("known", [False, True])
def test_a_member_of_a_cluster_is_averaged_over_its_posterior_or_if_it_is_new_over_all(known):
    fit, data, p = fitted(
        "phmm_centres", "model.events.relapse.random=1", "truth.rho=null", "truth.relapse.tau={Intercept: 0.6}"
    )
    label, baseline = data["centre"][0].as_py(), fit.baselines["relapse"]
    members = data.filter(pc.field("centre") == label).to_pylist() if known else []

    def hazard(t, trt, age, b, **_):
        total = np.sum(baseline.jumps, where=np.array(baseline.times) <= t)
        return total * np.exp(p["relapse.coef.trt"] * trt + p["relapse.coef.age"] * age + b)

    def expected(t):
        def integrand(b):
            seen = sum(m["status"] * b - hazard(m["time"], b=b, **m) for m in members)
            return np.exp(seen - hazard(t, 1, 0.5, b)) * norm.pdf(b, 0, p["relapse.tau.Intercept"])

        return quad(integrand, -5, 5, epsabs=0)[0]

    found = jmsim.predict(fit, pa.table({"centre": [label if known else "other"], "trt": [1], "age": [0.5]}), 1, [3])
    assert found.table["survival"][0].as_py() == pytest.approx(expected(3) / expected(1), abs=1e-4)
    assert any("never met the centre" in note for note in found.notes) != known


def test_a_twin_has_one_frailty_with_the_sum_of_the_variances():
    fit, _, p = fitted("phmm_twins", "design.twins={mz: 300, dz: 300}", "methods={phmm: {intervals: wald}}")
    sd, baseline = np.sqrt(p["onset.genetic"] + p["onset.common"] + 0.02), fit.baselines["onset"]

    def expected(t):
        total = np.sum(baseline.jumps, where=np.array(baseline.times) <= t)
        return quad(lambda b: np.exp(-total * np.exp(b)) * norm.pdf(b, 0, sd), -12, 12)[0]

    found = jmsim.predict(fit, pa.table({"pair": ["new"], "mz": [1]}), 20, [40]).table
    assert found["survival"][0].as_py() == pytest.approx(expected(40) / expected(20), abs=1e-4)


def test_a_revival_path_is_the_gaussian_regression_averaged_over_the_time_of_death():
    fit, _, p = fitted("prediction", "design.N=100")
    visits, y, rate = np.array([0, 1, 2.0]), np.array([90, 70, 60.0]), p["death.rate"]
    every = np.append(visits, 3)
    covariance = p["y.variance.patient"] + p["y.variance.serial"] * np.exp(-abs(every - every[:, None]) / 1.67)
    inner = covariance[:3, :3] + p["y.variance.noise"] * np.eye(3)

    def integrand(death, path):
        mean = p["y.coef.Intercept"] + p["y.coef.T"] * death + p["y.coef.s"] * (s := death - every)
        mean += p["y.coef.log(s + 1/365)"] * np.log(s + 1 / 365)
        value = mean[3] + covariance[3, :3] @ np.linalg.solve(inner, y - mean[:3])
        return np.exp(-rate * death) * multivariate_normal.pdf(y, mean[:3], inner) * (value if path else 1)

    slow = np.divide(*(quad(integrand, 3, 150, (path,), epsabs=0, epsrel=1e-6)[0] for path in (True, False)))
    found = jmsim.predict(fit, pa.table({"id": [1] * 3, "t": visits, "y": y}), 2, [3], draws=0).table
    assert found["y.value"][0].as_py() == pytest.approx(slow, rel=5e-4)


def test_a_revival_prognosis_is_as_exact_at_a_landmark_of_zero():
    fit, _, p = fitted("prediction", "design.N=100")
    sd = np.sqrt(p["y.variance.patient"] + p["y.variance.serial"] + p["y.variance.noise"])

    def density(death):
        mean = p["y.coef.Intercept"] + (p["y.coef.T"] + p["y.coef.s"]) * death
        return np.exp(-p["death.rate"] * death) * norm.pdf(
            40, mean + p["y.coef.log(s + 1/365)"] * np.log(death + 1 / 365), sd
        )

    masses = np.array([quad(density, t, 150, epsabs=0, epsrel=1e-9, limit=200)[0] for t in (0, 7, 0.01)])
    found = jmsim.predict(fit, pa.table({"id": [1], "t": [0.0], "y": [40.0]}), 0, [7, 0.01], draws=0).table
    assert sorted(found["survival"].to_pylist()) == pytest.approx(masses[1:] / masses[0], abs=1e-6)


def test_a_revival_prognosis_at_time_zero_itself_is_certain_survival():
    fit, table = fitted("prediction", "design.N=100")[0], pa.table({"id": [1], "t": [0.0], "y": [40.0]})
    alone, beside = (jmsim.predict(fit, table, 0, times, draws=0).table.to_pylist()[0] for times in ([0], [0, 1]))
    assert alone["survival"] == pytest.approx(1)
    assert alone["y.value"] == pytest.approx(beside["y.value"], rel=1e-5)


@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
def test_predictions_are_calibrated_against_the_true_survival_and_their_intervals_cover_it(baseline):
    settings = [f"model.events.death.baseline={baseline}", "generate={events: {death: {baseline: weibull}}}"]
    cell = prepare(load_study(CONFIGS / "trial.yaml", [*settings, "design.N=200"], ["jm"]).cells[0])
    estimator, rows = cell.methods["jm"].estimator, []
    for replicate in range(1, 31):
        found = estimator.fit(Work(cell.simulate([replicate]), Streams(1, [(replicate,)], [200]), 0.95))
        new, values = cell.population.draw(Streams(2, [(replicate,)], [100]))
        living, t = at_risk(new, 2), np.linspace(2.005, 3.995, 200)[:, None]
        arm, age = new.covariates["arm"], new.covariates["age"]
        z = values["z"][0] + (values["z"][1] - 0.15 * arm) * t
        hazard = 0.015 * 1.2 * t**0.2 * np.exp(-0.2 * arm + 0.03 * age + 0.7 * z)
        forecast = predictor(estimator.method, estimator.model, found.state).predict(
            among(new, living), 2, np.array([4.0]), level=0.9, seed=replicate
        )
        truths = {SURVIVAL: np.exp(-0.01 * hazard.sum(axis=0))[living], ("marker", "z"): z[-1, living]}
        covered = [np.mean((forecast.lower[k] <= x) & (x <= forecast.upper[k])) for k, x in truths.items()]
        ours = forecast.estimate[SURVIVAL][0]
        rows.append([*covered, np.mean(truths[SURVIVAL] - ours), np.polyfit(ours, truths[SURVIVAL], 1)[0]])
    mean, error = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1) / np.sqrt(len(rows))
    assert (abs(mean - [0.9, 0.9, 0, 1]) < 3.5 * error).all()
    assert (error < [0.015, 0.015, 0.01, 0.04]).all()


def test_a_revival_interval_covers_the_next_value_of_a_marker_with_hardly_any_noise():
    fit, _, _ = fitted("prediction", "design.N=1000", "truth.y.variance.noise=1")
    new = jmsim.simulate(CONFIGS / "prediction.yaml", 2, settings=["design.N=800", "truth.y.variance.noise=1"])
    new = new.filter(pc.field("time") > 3)
    found = jmsim.predict(fit, new, 2, [3], level=0.8, draws=400).table
    y = new.filter(pc.field("t") == 3)["y"].to_numpy()
    inside = (found["y.value.lower"].to_numpy() < y) & (y < found["y.value.upper"].to_numpy())
    assert inside.mean() == pytest.approx(0.8, abs=0.08)  # three SEs, from the subjects and the draws


def test_without_random_effects_the_interval_is_that_of_the_parameters():
    fit, _, p = fitted(
        "trial",
        "model.events.death.terms=arm",
        "truth.death={rate: 0.2, coef: {arm: -0.2}}",
        "model.events.death.baseline=exponential",
        method="parametric",
    )
    rate, found = fit.parameters["death.rate"], jmsim.predict(fit, subject([], arm=0), 1, [3], draws=10_000).table
    limits = [found[side][0].as_py() for side in ("survival", "lower", "upper")]
    assert limits == pytest.approx(np.exp(-2 * np.array([p["death.rate"], rate.upper, rate.lower])), abs=0.003)


@pytest.mark.parametrize("name", ["changing_covariate", "recurrent_terminal", "missed_not_at_random", "strata"])
def test_nothing_after_the_landmark_is_used_and_no_subject_affects_another(name):
    fit, data, _ = fitted(f"models/{name}", "design.N=150")
    data = data.filter(pc.field("time") > 2)
    whole = jmsim.predict(fit, data, 2, [3, 4], draws=20).table
    early = data.filter(pc.field("t") <= 2).drop_columns(["time", "status"])
    for table, rows in (early, whole), (early.filter(pc.field("id") == early["id"][0]), whole.slice(0, 2)):
        found = jmsim.predict(fit, table, 2, [3, 4], draws=20).table
        assert found["id"] == rows["id"]
        for column in rows.column_names[1:]:
            assert found[column].to_numpy() == pytest.approx(rows[column].to_numpy(), abs=1e-6)


def test_a_saved_fit_predicts_as_the_one_in_memory(tmp_path):
    fit, data, _ = fitted("trial", method="two_stage_cox")
    (tmp_path / "fit.json").write_text(fit.to_json())
    tables = [jmsim.predict(source, data, 4, [4.5], draws=20).table for source in (fit, tmp_path / "fit.json")]
    assert tables[0] == tables[1]
    assert predictor_of(jmsim.load_fit(tmp_path / "fit.json")).model == predictor_of(fit).model
