"""`nodes: 1` maximises Laplace's approximation, and its standard errors are from that function's curvature."""

import numpy as np
import pytest
from scipy.special import expit

import jmsim
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from tests.likelihood import support as core
from tests.likelihood import test_features
from tests.likelihood.features import Combination
from tests.likelihood.test_reduced import CASES, LINE, ONLY, bound, case

rng = np.random.default_rng(1)
T = np.arange(4.0)
Y = (rng.random((150, 4)) < expit(-0.5 + 0.3 * T + 2 * rng.normal(size=(150, 1)))).astype(float)
TABLE = {"id": np.repeat(np.arange(150), 4), "t": np.tile(T, 150), "z": Y.ravel()}
BINARY = {"markers": {"z": {"family": "bernoulli", "fixed": "1 + t", "random": "1"}}}


def slow_laplace(intercept, slope, tau):
    b = np.zeros((len(Y), 1))
    for _ in range(200):
        p = expit(intercept + slope * T + b)
        curvature = (p * (1 - p)).sum(axis=1, keepdims=True) + tau**-2
        b += 0.5 * ((Y - p).sum(axis=1, keepdims=True) - b / tau**2) / curvature
    return np.log(np.where(Y, p, 1 - p)).sum() - (b**2 / tau**2 + np.log(tau**2 * curvature)).sum() / 2


def test_a_binary_mixed_model_has_the_maximum_and_curvature_of_a_slow_version():
    fit = core.fit(BINARY, TABLE, "mixed", nodes=1)
    x, se = (np.array(list(values(fit).values())) for values in (core.estimates, core.errors))
    assert fit.loglik == pytest.approx(slow_laplace(*x), abs=1e-6)
    steps = 1e-3 * np.eye(3)

    def gradient(at):
        return np.array([slow_laplace(*(at + step)) - slow_laplace(*(at - step)) for step in steps]) / 2e-3

    covariance = np.linalg.inv([(gradient(x - step) - gradient(x + step)) / 2e-3 for step in steps])
    np.testing.assert_allclose(covariance @ gradient(x) / se, 0, atol=2e-3)
    np.testing.assert_allclose(se, np.sqrt(np.diag(covariance)), rtol=5e-3)
    assert core.estimates(core.fit(BINARY, TABLE, "mixed"))["z.tau.Intercept"] > x[2] + 0.2 * se[2]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("spec", [CASES["counts"][0], CASES["lines"][0], case([LINE], "value(a)")[0]])
def test_a_joint_models_score_is_the_derivative_of_the_approximation(spec, late):
    model, batch, theta = bound(spec, late)
    likelihood = MarginalLikelihood.of(model, batch)
    quadratures = likelihood.refined_in_time(theta, likelihood.coarsest(nodes=1), ONLY, 1e-10)

    def value(at):
        return likelihood.log_likelihoods(at, quadratures, ONLY).sum()

    differences = [(value(theta + step) - value(theta - step)) / 2e-4 for step in 1e-4 * np.eye(len(theta))[..., None]]
    total, score, _ = likelihood.derivatives(theta, quadratures, ONLY)
    assert total[0] == pytest.approx(value(theta), abs=1e-9)
    np.testing.assert_allclose(score[:, 0], differences, rtol=1e-4, atol=1e-4)


def test_so_is_the_score_in_an_unspecified_baselines_jumps():
    function, x = test_features.bound(Combination(("jumps", "counts")), nodes=1)
    differences = [(function(x + step)[0] - function(x - step)[0]) / 2e-4 for step in 1e-4 * np.eye(len(x))]
    np.testing.assert_allclose(function(x)[1], differences, rtol=1e-4, atol=1e-4)


def test_with_a_well_measured_marker_and_an_unspecified_baseline_it_is_nearly_exact():
    scenario = core.scenario(values={"z.sigma": 0.15, "z.tau.t": 0.5}, N=150)
    columns, model = core.table(core.draw(scenario)), core.LINE.model()
    model["events"]["death"] |= core.COX["events"]["death"]
    exact, laplace = core.fit(model, columns), core.fit(model, columns, nodes=1)
    core.assert_within_se(laplace, core.estimates(exact), 0.005)
    assert core.errors(laplace) == pytest.approx(core.errors(exact), rel=0.002)


def test_it_says_what_it_is_and_is_tested_only_against_its_like():
    level = {"markers": {"z": BINARY["markers"]["z"] | {"fixed": "1"}}}
    small, large = core.fit(level, TABLE, "mixed", nodes=1), core.fit(BINARY, TABLE, "mixed", nodes=1)
    assert "Laplace's approximation" in " ".join(str(small).split())
    assert jmsim.lrt(small, large).df == 1
    with pytest.raises(jmsim.InputError, match="only one is by Laplace's approximation"):
        jmsim.lrt(small, core.fit(BINARY, TABLE, "mixed"))
