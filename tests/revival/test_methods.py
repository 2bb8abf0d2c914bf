"""The revival model against a slow likelihood, and against the truth of simulated data."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy.special import betaln, digamma
from scipy.stats import multivariate_normal

import jmsim
from jmsim.model.build import build_model
from jmsim.revival.likelihood import RevivalLikelihood
from tests.methods.witness import assert_maximum

FILE = Path(__file__).parents[2] / "configs/revival.yaml"
WEIBULL = [
    "model.events.death={baseline: weibull, terms: arm}",
    'truth.death={rate: 0.1, shape: 1.4, coef: {"arm[prednisone]": -0.4}}',
]
FREE_RANGE = ["model.markers.y.range=null", "truth.y.range=1.67"]
TWO_PARTS = [
    "model.markers.y={revival: 1 + after:arm + T + s + log(s + 1/365), parts: [patient, noise]}",
    "truth.y.variance.serial=null",
]
HARMONIC = ["model.events.death.baseline=harmonic", "truth.death={nu: 16, rho: 100}"]
LATE = [  # Every visit is then after time zero, so the intercept stands for the control arm.
    *WEIBULL,
    "design.entry={type: uniform, max: 4}",
    "data.entry=entry",
    "model.markers.y.revival=1 + arm + T + s + log(s + 1/365)",
    'truth.y.coef={Intercept: 65, "arm[prednisone]": 11, T: 1.75, s: -2.1, "log(s + 1/365)": 4.7}',
]
COLUMNS = ("Intercept", "after:arm[control]", "after:arm[prednisone]", "T", "s", "log(s + 1/365)")


def patients(table):
    columns = {name: np.array(table[name].to_pylist()) for name in table.column_names}
    return [{name: v[columns["id"] == k] for name, v in columns.items()} for k in np.unique(columns["id"])]


def gaussian(patient, deaths, values):
    """The log density of the patient's measurements, for each time of death."""
    t, treated = patient["t"], patient["arm"] == "prednisone"
    s, gaps = deaths[:, None] - t, np.abs(t - t[:, None])
    terms = 1, (t > 0) & ~treated, (t > 0) & treated, deaths[:, None], s, np.log(s + 1 / 365)
    mean = sum(values.get(f"y.coef.{name}", 0) * term for name, term in zip(COLUMNS, terms, strict=True))
    mean += values.get("y.coef.arm[prednisone]", 0) * treated
    covariance = values.get("y.variance.serial", 0) * np.exp(-gaps / values.get("y.range", 1.67))
    covariance += values["y.variance.patient"] + values["y.variance.noise"] * np.eye(len(t))
    residuals = patient["y"] - mean
    squares = np.sum(residuals @ np.linalg.inv(covariance) * residuals, axis=1)
    return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * covariance)[1])


def all_records(table):
    """An unseen death is summed over a grid that is even in the log of the time after censoring."""
    everyone, step = patients(table), 0.1
    waits = np.exp(np.arange(-20, 6, step))

    def loglik(values, _):
        total, shape = 0.0, values.get("death.shape", 1.0)
        for patient in everyone:
            treated, end = patient["arm"][0] == "prednisone", patient["time"][:1]
            rate = values["death.rate"] * np.exp(values.get("death.coef.arm[prednisone]", 0) * treated)
            deaths, weights = (end, 1.0) if patient["status"][0] else (end + waits, waits * step)
            density = rate * shape * deaths ** (shape - 1) * np.exp(-rate * deaths**shape)
            total += np.log(np.sum(weights * density * np.exp(gaussian(patient, deaths, values))))
            total += rate * patient.get("entry", [0.0])[0] ** shape
        return total

    return loglik


def test_the_slow_density_is_the_multivariate_normal():
    values = dict.fromkeys((f"y.coef.{name}" for name in COLUMNS), 0.0) | {"y.coef.s": 2.0}
    values |= {"y.variance.patient": 3.0, "y.variance.noise": 1.0}
    patient = {"t": np.array([0.0, 1]), "y": np.array([5.0, 2]), "arm": np.array(["control"] * 2)}
    expected = multivariate_normal([6, 4], [[4, 3], [3, 4]]).logpdf(patient["y"])
    assert gaussian(patient, np.array([3.0]), values) == pytest.approx([expected])


@pytest.mark.parametrize(
    "settings", [WEIBULL + FREE_RANGE, TWO_PARTS, LATE], ids=["weibull", "two parts", "delayed entry"]
)
def test_all_records_maximise_the_likelihood_with_the_errors_of_its_curvature(settings):
    table = jmsim.simulate(FILE, settings=[*settings, "design.N=80"])
    assert_maximum(jmsim.fit(FILE, table, settings=settings), all_records(table))


def test_the_uncensored_fit_maximises_the_gaussian_part_of_those_who_died():
    table = jmsim.simulate(FILE, settings=["design.N=120"])
    fit, dead = jmsim.fit(FILE, table, method="revival_uncensored"), patients(table.filter(pc.field("status") == 1))
    names = [name for name in fit.parameters if name.startswith("y.")]
    assert_maximum(fit, lambda v, _: sum(gaussian(p, p["time"][:1], v)[0] for p in dead), names, errors=False)
    assert (fit.likelihood.parameters, fit.likelihood.size) == (9, len(dead))


def test_with_nobody_censored_the_three_methods_agree():
    table = jmsim.simulate(FILE, settings=["design.N=100", "design.censoring=null"])
    fits = jmsim.fit_methods(FILE, table, ["revival", "revival_uncensored", "revival_imputed"])
    first, *others = ([p.estimate for p in fit.parameters.values()] for fit in fits.values())
    assert others == [pytest.approx(first, rel=1e-3, abs=1e-3)] * 2


def test_many_imputations_give_the_fit_of_all_records():
    table, settings = jmsim.simulate(FILE, settings=["design.N=300"]), ["methods.revival_imputed.imputations=200"]
    fits = jmsim.fit_methods(FILE, table, ["revival", "revival_imputed"], settings=settings)
    for name, exact in fits["revival"].parameters.items():
        imputed = fits["revival_imputed"].parameters[name]
        assert imputed.estimate == pytest.approx(exact.estimate, abs=0.25 * exact.se), name
        assert imputed.se == pytest.approx(exact.se, rel=0.15), name


def test_the_harmonic_fit_maximises_the_likelihood_of_tied_deaths():
    settings = [*HARMONIC, "truth.death={nu: 3, rho: 20}"]
    table = jmsim.simulate(FILE, settings=settings)
    fit = jmsim.fit(FILE, table, method="revival_uncensored", settings=settings)
    time, dead = np.array([(p["time"][0], p["status"][0]) for p in patients(table)]).T
    ends = np.unique(time)
    at_risk, deaths = (time >= ends[:, None]).sum(1), (time == ends[:, None]) @ dead
    assert deaths.max() > 2

    def loglik(log_nu, log_rho):
        rho, d = np.exp(log_rho), deaths[deaths > 0]
        waiting = np.exp(log_nu) * (digamma(at_risk + rho) - digamma(rho)) @ np.diff(ends, prepend=0)
        return len(d) * log_nu - waiting + betaln(d, at_risk[deaths > 0] - d + rho).sum()

    best = np.log([fit.parameters[f"death.{name}"].estimate for name in ("nu", "rho")])
    moves = 1e-3 * np.array([[1, 0], [0, 1], [1, 1], [1, -1]])
    assert all(loglik(*best) > loglik(*(best + move)) for move in (*moves, *-moves))


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        (WEIBULL + FREE_RANGE, "revival"),
        (WEIBULL, "revival_imputed"),
        (HARMONIC, "revival"),
        (TWO_PARTS, "revival_uncensored"),
        (LATE, "revival"),
    ],
    ids=["weibull", "imputed", "harmonic", "two parts", "delayed entry"],
)
def test_large_simulated_tables_give_back_their_truth(settings, method, tmp_path):
    options = {"settings": [*settings, "design.N=1500"], "methods": [method], "replicates": 3}
    errors = Counter()
    for row in jmsim.run(FILE, out=tmp_path, jobs=1, progress=False, **options).estimates().to_pylist():
        errors[row["parameter"]] += (row["estimate"] - row["truth"]) / row["se"] / np.sqrt(3)
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=3.5)


def test_the_harmonic_process_refuses_delayed_entry():
    with pytest.raises(jmsim.InputError, match="baseline: does not allow for delayed entry"):
        jmsim.simulate(FILE, settings=[*HARMONIC, "design.entry={type: uniform, max: 4}"])


def test_subjects_scores_are_the_derivatives_of_their_own_log_likelihoods():
    fit = jmsim.fit(FILE, jmsim.simulate(FILE, settings=[*LATE, "design.N=60"]), settings=LATE)
    model, theta = build_model(fit.model, fit.batch.known, {}), np.array(fit.state["theta"]) + 0.01
    likelihood = RevivalLikelihood.of_all(model, fit.batch, theta, 8, None)
    differences = [
        (likelihood.log_likelihoods(theta + step) - likelihood.log_likelihoods(theta - step)) / 2e-5
        for step in 1e-5 * np.eye(len(theta))
    ]
    np.testing.assert_allclose(likelihood.scores(theta), differences, atol=1e-6)
