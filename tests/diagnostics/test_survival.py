import numpy as np
import pytest
from numpy.testing import assert_allclose

import jmsim
from tests.diagnostics.support import columns, diagnosed


def test_the_observed_curve_is_kaplan_meier_with_delayed_entry_and_greenwoods_interval():
    found = diagnosed("models/delayed_entry")
    curve, batch = columns(found.curves, plot="survival"), found.fit.batch
    times = np.sort(batch.end[batch.events["death"].observed])
    at_risk = np.array([np.sum((batch.entry < t) & (t <= batch.end)) for t in times])
    survival, rows = np.cumprod(1 - 1 / at_risk), np.searchsorted(curve["x"], times)
    se = np.sqrt(np.cumsum(1 / (at_risk * (at_risk - 1)))) / -np.log(survival)
    assert_allclose(curve["observed"][rows], survival)
    assert_allclose(curve["lower"][rows], survival ** np.exp(1.959964 * se), rtol=1e-5)
    assert_allclose(curve["upper"][rows], survival ** np.exp(-1.959964 * se), rtol=1e-5)


def test_the_fitted_curve_is_the_mean_survival_of_people_drawn_from_the_fit():
    found = diagnosed("models/exponential", "design.N=2000")
    value = {name: parameter.estimate for name, parameter in found.fit.parameters.items()}
    rho, tau = value["rho(z.Intercept, z.t)"], [value["z.tau.Intercept"], value["z.tau.t"]]
    b = np.random.default_rng(1).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200_000) * tau
    level, slope = value["death.coef.value(z)"] * (b + np.array([value["z.coef.Intercept"], value["z.coef.t"]])).T
    rate = value["death.rate"] * np.exp(level + value["death.coef.arm"] * (np.arange(len(b)) % 2))
    curve, times = columns(found.curves, plot="survival"), [0.5, 2, 3.5, 5]
    expected = [np.exp(-rate * np.expm1(slope * t) / slope).mean() for t in times]
    assert_allclose(np.interp(times, curve["x"], curve["expected"]), expected, atol=0.003)


def test_with_no_censoring_an_incidence_is_a_share_with_a_binomial_error():
    found = diagnosed("models/competing_risks", "design.censoring=[{type: administrative, at: 5}]")
    for name, event in found.fit.batch.events.items():
        curve, share = columns(found.curves, plot="incidence", name=name), event.observed.mean()
        se = np.sqrt(share * (1 - share) / 300) / ((1 - share) * -np.log(1 - share))
        assert_allclose(curve["observed"][-1], share)
        assert_allclose(curve["upper"][-1], 1 - (1 - share) ** np.exp(1.959964 * se), rtol=1e-5)


def test_each_stratum_has_its_own_curve():
    found = diagnosed("models/strata", "design.N=2000", level=0.999)
    first, second = found.findings.survival
    assert first.stratum != second.stratum
    assert np.abs(first.fitted - np.interp(first.t, second.t, second.fitted)).max() > first.gap + second.gap


def test_the_interval_of_clustered_survival_allows_for_the_clusters():
    """Without censoring, survival is the mean of the clusters' proportions, which has their standard error."""
    rng, ward = np.random.default_rng(1), np.repeat(np.arange(30), 20)
    time = rng.exponential(rng.lognormal(size=30)[ward])
    model = {"model": {"events": {"death": {"cluster": "ward", "random": "1"}}}}
    fit = jmsim.fit(model, {"id": range(600), "ward": ward, "time": time, "status": [1] * 600})
    (curve,) = jmsim.diagnose(fit).findings.survival
    se = (time > curve.t[300]).reshape(30, 20).mean(axis=1).std() / np.sqrt(30)
    assert se > 2 * np.sqrt(0.25 / 600)
    assert curve.upper[300] - curve.lower[300] == pytest.approx(2 * 1.96 * se, rel=0.05)
