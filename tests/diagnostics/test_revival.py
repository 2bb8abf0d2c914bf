"""A revival model's residuals against direct sums, and its checks under right and wrong models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import multivariate_normal

from jmsim.prediction.restore import restored
from jmsim.revival.diagnostics import GivenDeath
from jmsim.revival.likelihood import RevivalLikelihood
from tests.diagnostics.support import columns, diagnosed, fitted

MEAN = "model.markers.y.revival=1 + T + s + log(s + 1/365)"
PLAIN = MEAN, "truth.y.coef={Intercept: 63, T: 1.75, s: -2.11, 'log(s + 1/365)': 4.66}"
ENTRY = "design.entry={type: uniform, min: 0, max: 3}"
WEIBULL = "model.events.death={baseline: weibull, terms: arm}"
RISING = WEIBULL, "truth.death={rate: 0.05, shape: 1.6, coef: {'arm[prednisone]': -0.4}}"
HARMONIC = "model.events.death.baseline=harmonic", "truth.death={nu: 16, rho: 100}"


def mean_and_covariance(fit, t, death):
    p, s = {name: parameter.estimate for name, parameter in fit.parameters.items()}, death - t
    mean = p["y.coef.Intercept"] + p["y.coef.T"] * death + p["y.coef.s"] * s
    serial = p["y.variance.serial"] * np.exp(-abs(t - t[:, None]) / 1.67)
    covariance = p["y.variance.patient"] + serial + p["y.variance.noise"] * np.eye(len(t))
    return mean + p["y.coef.log(s + 1/365)"] * np.log(s + 1 / 365), covariance


def test_the_residuals_of_a_subject_who_died_are_those_of_the_gaussian_model():
    diagnosis = diagnosed("revival", *PLAIN, method="revival")
    fit, deaths = diagnosis.fit, columns(diagnosis.residuals, part="event", observed=1)
    assert_allclose(deaths["cox_snell"], fit.parameters["death.rate"].estimate * deaths["t"])
    for subject, death in zip(deaths["id"][:8], deaths["t"], strict=False):
        rows = columns(diagnosis.residuals, part="marker", id=subject)
        mean, covariance = mean_and_covariance(fit, rows["t"], death)
        residual = rows["observed"] - mean
        patient = fit.parameters["y.variance.patient"].estimate * np.linalg.solve(covariance, residual).sum()
        assert_allclose(rows["marginal"], residual)
        assert_allclose(rows["whitened"], np.linalg.solve(np.linalg.cholesky(covariance), residual))
        assert_allclose(rows["subject"], residual - patient)


def test_a_censored_subjects_death_is_drawn_from_its_posterior():
    fit = fitted("revival", *PLAIN, method="revival")
    (model, state), batch = restored(fit), fit.batch
    uniforms = np.tile((np.arange(400)[:, None] + 0.5) / 400, batch.size)
    drawn = GivenDeath.of(RevivalLikelihood.of_all(model, batch, state.theta, 8, None), state.theta, uniforms)
    for subject in np.flatnonzero(~batch.events["death"].observed)[:3]:
        rows = drawn.subject == subject

        def density(death, power, rows=rows):
            marker = multivariate_normal.pdf(drawn.y[rows], *mean_and_covariance(fit, drawn.t[rows], death))
            return death**power * np.exp(-fit.parameters["death.rate"].estimate * death) * marker

        moment, mass = (quad(density, batch.end[subject], 150, (k,), epsabs=0, epsrel=1e-5)[0] for k in (1, 0))
        assert drawn.death[:, rows].mean() == pytest.approx(moment / mass, rel=0.01)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("revival", (ENTRY, *RISING)), ("revival_uncensored", HARMONIC), ("revival_imputed", ())],
)
def test_a_correct_model_passes(method, settings):
    diagnosis = diagnosed("revival", *PLAIN, *settings, method=method, level=0.999)
    kinds = diagnosis.checks["check"].to_pylist()
    assert kinds[:4] == ["trend", "time_left", "spread", "errors"]
    assert ("proportional_hazards" in kinds) == (WEIBULL in settings)
    assert not diagnosis.flagged
    assert columns(diagnosis.residuals, part="marker")["whitened"].std() == pytest.approx(1, abs=0.06)
    (curve,) = diagnosis.findings.survival
    assert np.mean((curve.lower <= curve.fitted) & (curve.fitted <= curve.upper)) > 0.7


def test_a_missed_fall_before_death_and_a_wrong_baseline_are_each_flagged():
    wrong = "model.markers.y.revival=1 + T + s", "model.events.death.baseline=exponential"
    diagnosis = diagnosed("revival", *PLAIN, *RISING, "design.N=1500", wrong=wrong, method="revival", level=0.999)
    assert {("y", "time_left"), ("death", "baseline")} <= set(diagnosis.flagged)
    plot = columns(diagnosis.curves, plot="time_left")
    assert plot["observed"][0] < plot["lower"][0]
    assert "time of death" in diagnosis.html()
