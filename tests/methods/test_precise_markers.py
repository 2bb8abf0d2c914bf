"""A tiny error SD and huge counts give the fit that a merely precise marker does."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import binom, poisson

import jmsim
from jmsim.numerics.quadrature.normal_rules import normal_rule
from jmsim.numerics.quadrature.ridges import along_ridge, outer_axes
from tests.likelihood import support as core

COMPARED = ("z.coef.arm", "z.coef.t", "z.tau.Intercept", "z.tau.t", "death.coef.value(z)", "death.coef.arm")


def lines(sigma=None, intercept=0.0, **marker):
    """Some subjects have one visit, and so fewer than their random effects."""
    own = {"coef": {"Intercept": intercept, "t": 0.3, "arm": 0.4, "I(t^2)": 0.02}, "tau": {"Intercept": 0.8, "t": 0.25}}
    event = {"coef": {"arm": -0.3, "value(z)": 0.6}, "rate": float(0.1 * np.exp(-0.6 * intercept)), "shape": 1.2}
    return {
        "model": {
            "markers": {"z": {"fixed": "t + arm + I(t^2)", "random": "1 + t"} | marker},
            "events": {"death": {"terms": "arm + value(z)"}},
        },
        "truth": {"z": own | {"sigma": sigma}, "rho": 0.2, "death": event},
        "design": {
            "N": 150,
            "visits": {"rate": 1, "to": 4},
            "covariates": {"arm": {"type": "balanced"}},
            "censoring": {"type": "administrative", "at": 5},
        },
    }


def results(scenario):
    found = core.run(scenario, 1, methods=["jm", "two_stage"]).values()
    rows = [[each.parameters.index(name) for name in COMPARED] for each in found]
    return np.array([[each.estimate[own, 0], each.se[own, 0]] for each, own in zip(found, rows, strict=True)])


@pytest.mark.parametrize(
    "scenario",
    [lines(1e-5), lines(1e-6), lines(intercept=20, family="poisson"), lines(family="binomial", trials=10**10)],
    ids=["1e-5", "1e-6", "counts", "trials"],
)
def test_estimates_and_errors_are_those_of_a_marker_known_almost_exactly(scenario):
    assert results(scenario) == pytest.approx(results(lines(1e-3)), rel=0.01, abs=1e-3)


def test_a_precision_beyond_that_of_the_arithmetic_is_a_failure_and_not_a_wrong_error():
    assert core.run(lines(3e-8), 1, methods=["jm"])["jm"].status[0] in ("inaccurate", "not_converged")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_large_counts_keep_their_whole_log_likelihood(family):
    marker = {"fixed": "1", "random": "0", "family": family} | ({"trials": 50_000} if family == "binomial" else {})
    counts = np.array([9_900, 10_050, 10_200, 9_990])
    fit = core.fit({"markers": {"z": marker}}, {"id": np.arange(4), "t": np.zeros(4), "z": counts}, "mixed")
    slow = poisson(counts.mean()) if family == "poisson" else binom(50_000, counts.mean() / 50_000)
    assert fit.loglik == pytest.approx(slow.logpmf(counts).sum(), abs=1e-6)


def test_nodes_along_a_ridge_integrate_a_normal_that_is_held_to_a_parabola():
    width = 1e-4

    def density(u, _=None):
        gap, slope = (u[0] - 0.2 * u[1] ** 2) / width, np.array([np.ones_like(u[1]), -0.4 * u[1]]) / width
        hessian = -slope * slope[:, None] - np.eye(2).reshape(2, 2, *[1] * (u.ndim - 1))
        hessian[1, 1] += 0.4 * gap / width
        return -(gap**2 + (u**2).sum(axis=0)) / 2, -gap * slope - u, hessian

    mode, axes, (z, weights) = np.zeros((2, 1)), np.diag([width, 1.0])[..., None], normal_rule(2, 21)
    assert outer_axes(mode, axes, lambda u: density(u)[0]) == [1]
    u, log_jacobians = along_ridge(z[..., None], mode, axes, 1, density)
    total = 2 * np.pi * weights @ np.exp(density(u)[0] + log_jacobians + (z**2).sum(axis=0)[:, None] / 2)
    exact = width * np.sqrt(2 * np.pi) * quad(lambda x: np.exp(-(x**2 + 0.04 * x**4) / 2), -9, 9)[0]
    assert total == pytest.approx([exact], rel=1e-5)


TUMOURS = {
    "model": {
        "markers": {
            "size": {
                "curve": "exp(start) * (exp(-exp(shrink) * t) + exp(exp(grow) * t) - 1)",
                "parameters": {"start": 4, "shrink": -3, "grow": -5},
                "random": "start + shrink + grow",
            }
        },
        "events": {"death": {"baseline": "exponential", "terms": "slope(size)"}},
        "correlated": [],
    },
    "truth": {
        "size": {
            "coef": {"start": 4.1, "shrink": -2.8, "grow": -5.3},
            "tau": {"start": 0.2, "shrink": 0.2, "grow": 0.3},
            "sigma": 0.01,
        },
        "death": {"rate": 0.005, "coef": {"slope(size)": 0.1}},
    },
    "design": {"N": 80, "visits": [0, 1, 30, 90, 150], "censoring": {"type": "administrative", "at": 300}},
}


def test_a_precisely_measured_curve_gives_back_its_truth():
    cell = core.prepared(TUMOURS, methods=["jm"])
    found = cell.run([1, 2, 3], ["jm"]).estimates["jm"]
    errors = (found.estimate - np.array(cell.methods["jm"].truths)[:, None]) / found.se
    assert np.abs(errors.sum(axis=1)).max() < 3.5 * np.sqrt(3)


def test_two_precise_visits_leave_the_later_path_as_uncertain_as_the_prior_makes_it():
    """Given the start and the first slope, the rate of growth keeps nearly its prior, with an SD of 0.3."""
    table = jmsim.simulate(TUMOURS)
    fit = jmsim.fit(TUMOURS, table, method="mixed")
    row = jmsim.predict(fit, table.slice(0, 2), 1, [150], draws=400).table.to_pylist()[0]
    start, grow, sd = table["size"][0].as_py(), *(fit.parameters[f"size.{p}.grow"].estimate for p in ("coef", "tau"))
    wanted = start * np.expm1(np.exp(grow + np.array([-1.96, 1.96]) * sd) * 150)
    assert [row["size.value.lower"], row["size.value.upper"]] == pytest.approx(wanted, rel=0.25)
