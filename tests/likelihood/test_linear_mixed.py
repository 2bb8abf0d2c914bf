"""The closed-form mixed model against dense matrices."""

import numpy as np
import pytest
from scipy import linalg, optimize

from jmsim.likelihood.linear_mixed.likelihood import LinearMixed
from tests.likelihood import slow
from tests.likelihood import support as core

MARKER = {"markers": core.LINE.model()["markers"]}


@pytest.fixture(scope="module")
def subjects():
    return core.draw(core.scenario(values={"z.sigma": 0.3, "z.tau.t": 0.6}, N=30, jitter=0.1, missed=0.2))


def dense(subjects, spread, sigma, reml):
    """The log-likelihood, with the coefficients and their covariance."""
    blocks = [np.vander(s.t, 2, increasing=True) for s in subjects]
    x, y = np.vstack(blocks), np.concatenate([s.y for s in subjects])
    variance = linalg.block_diag(*(z @ spread @ z.T for z in blocks)) + sigma**2 * np.eye(len(y))
    precision = np.linalg.inv(variance)
    covariance = np.linalg.inv(x.T @ precision @ x)
    beta = covariance @ x.T @ precision @ y
    logs = np.linalg.slogdet(variance)[1] - reml * np.linalg.slogdet(covariance)[1]
    squares = (y - x @ beta) @ precision @ (y - x @ beta)
    return -0.5 * ((len(y) - 2 * reml) * np.log(2 * np.pi) + logs + squares), beta, covariance


@pytest.mark.parametrize("reml", [False, True])
def test_the_fit_is_the_maximum_of_the_dense_likelihood(subjects, reml):
    result = core.fit(MARKER, core.table(subjects), "mixed", reml=reml)
    found, se = core.estimates(result), core.errors(result)
    value, beta, covariance = dense(subjects, slow.line_covariance(found), found["z.sigma"], reml)
    assert result.loglik == pytest.approx(value, abs=1e-7)
    assert [found["z.coef.Intercept"], found["z.coef.t"]] == pytest.approx(beta)
    assert [se["z.coef.Intercept"], se["z.coef.t"]] == pytest.approx(np.sqrt(np.diag(covariance)))

    names = ["z.tau.Intercept", "z.tau.t", "rho(z.Intercept, z.t)", "z.sigma"]

    def profile(x):
        return dense(subjects, slow.line_covariance(dict(zip(names, x, strict=True))), x[3], reml)[0]

    def slope(x):
        return optimize.approx_fprime(x, profile, 1e-6)

    at = np.array([found[name] for name in names])
    information = -np.array([slope(at + h) - slope(at - h) for h in 1e-3 * np.eye(4)]) / 2e-3
    spread = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(slope(at) * spread, 0, atol=1e-3)
    assert [se[name] for name in names] == pytest.approx(spread, rel=3e-3)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    ("random", "correlated"), [("1", None), ("1 + t", None), ("1 + t", []), ("1 + t + I(t^2)", None)]
)
def test_its_derivatives_equal_finite_differences(subjects, random, correlated, reml):
    one = core.batch_of(subjects)
    model = core.build({"markers": {"z": {"fixed": "t + arm", "random": random}}, "correlated": correlated}, one)
    (marker,) = model.markers

    def function(entries):
        every = np.arange(entries.shape[1])
        batch = one.take(0 * every)
        return LinearMixed(model, batch, [np.zeros(1)] * len(marker.coefficients), reml)(entries, every)

    def given_sigma(x):
        every = np.arange(x.shape[1])
        mixed = LinearMixed(model, one.take(0 * every), [np.zeros(1)] * len(marker.coefficients), reml)
        return mixed.given_sigma(x[0], x[1:], every)

    core.assert_derivatives(given_sigma, np.random.default_rng(1).uniform(0.3, 1.5, 1 + len(model.loadings)))
    core.assert_derivatives(function, np.random.default_rng(1).uniform(0.3, 1.5, len(model.loadings)))
