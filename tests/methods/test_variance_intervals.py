"""Intervals for SDs and correlations near the boundary, against a slow profile likelihood and by their coverage."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize

import jmsim
from tests.likelihood import support as core

CHI_SQUARE = 3.841459  # the 95% point on one degree of freedom
MIXTURE = 6.482856  # the 97.5% point of an even mixture of one and two, as that is of none and one
VISITS, SUBJECTS = np.arange(5.0), 60
LINE = {"markers": {"z": {"fixed": "1 + t", "random": "1 + t"}}}


def lines(slope_sd, seed=1):
    """(subject, visit) measurements."""
    u = np.random.default_rng(seed).normal(size=(SUBJECTS, 2 + len(VISITS)))
    return u[:, :1] + slope_sd * (0.5 * u[:, :1] + 0.866 * u[:, 1:2]) * VISITS + 0.6 * u[:, 2:]


def fitted(y, unit=1.0, estimands=None, **options):
    table = pa.table({"id": np.repeat(np.arange(len(y)), 5), "t": np.tile(VISITS * unit, len(y)), "z": y.ravel()})
    return jmsim.fit({"model": LINE, "methods": {"mixed": options}, "estimands": estimands}, table)


def loglik(y, first, second, rho, sigma, reml):
    """With the visits balanced, the best coefficients are those of least squares."""
    z = np.vander(VISITS, 2, increasing=True)
    v = z @ [[first**2, rho * first * second], [rho * first * second, second**2]] @ z.T + sigma**2 * np.eye(5)
    residuals = y - z @ np.linalg.lstsq(z, y.mean(axis=0), rcond=None)[0]
    value = -(len(y) * np.linalg.slogdet(v)[1] + np.sum(residuals.T * np.linalg.solve(v, residuals.T))) / 2
    return value - reml * np.linalg.slogdet(z.T @ np.linalg.solve(v, z))[1] / 2


def profile(y, reml, place=0, value=None):
    """The greatest log-likelihood with one of the two SDs, the correlation and sigma held at a value."""
    bounds = [(0, 5), (0, 5), (-1, 1), (0.1, 5)]
    bounds[place] = bounds[place] if value is None else (value, value)
    starts = ([1, 0.1, rho, 0.6] for rho in (-0.8, 0.8))
    return max(-minimize(lambda x: -loglik(y, *x, reml), start, bounds=bounds).fun for start in starts)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("slope_sd", [0.0, 0.08, 0.14, 0.2])
def test_limits_near_the_boundary_are_where_the_profile_likelihood_falls(slope_sd, reml):
    y = lines(slope_sd)
    found, top = fitted(y, reml=reml).parameters, profile(y, reml)
    sd, rho = found["z.tau.t"], found["rho(z.Intercept, z.t)"]

    def fall(place, value):
        return 2 * (top - profile(y, reml, place, value))

    assert fall(1, sd.upper) == pytest.approx(CHI_SQUARE, abs=0.1)
    if sd.lower == 0:
        assert fall(1, 0) < MIXTURE
        assert (rho.lower, rho.upper) == (-1, 1)
        return
    assert fall(1, sd.lower) == pytest.approx(MIXTURE, abs=0.15)
    for limit in rho.lower, rho.upper:
        assert fall(2, limit) < CHI_SQUARE if abs(limit) == 1 else fall(2, limit) == pytest.approx(CHI_SQUARE, abs=0.1)


def test_a_well_determined_deviation_keeps_the_interval_of_wald_on_the_log_scale():
    found = fitted(lines(0.08)).parameters["z.tau.Intercept"]
    expected = found.estimate * np.exp(np.array([-1, 1]) * 1.959964 * found.se / found.estimate)
    assert [found.lower, found.upper] == pytest.approx(expected, rel=1e-6)


def test_wald_intervals_remain_an_option():
    found = fitted(lines(0.14), intervals="wald").parameters["z.tau.t"]
    assert found.lower * found.upper == pytest.approx(found.estimate**2)


@pytest.mark.parametrize("slope_sd", [0.0, 0.14])
@pytest.mark.parametrize("unit", [365.25, 1e-3])
def test_days_and_years_give_the_same_limits(slope_sd, unit):
    years, days = (fitted(lines(slope_sd), each).parameters["z.tau.t"] for each in (1.0, unit))
    assert [days.lower * unit, days.upper * unit] == pytest.approx([years.lower, years.upper], abs=2e-3)


def test_a_sandwich_never_shortens_a_profile_interval():
    model, robust = (fitted(lines(0.14), se=se).parameters["z.tau.t"] for se in ("model", "sandwich"))
    assert robust.lower <= model.lower < model.upper <= robust.upper


def test_an_estimand_of_a_deviation_near_zero_takes_its_limits():
    estimands = {"variance": "`z.tau.t`^2", "share": "`z.tau.t`^2 / (`z.tau.t`^2 + `z.sigma`^2)"}
    fit = fitted(lines(0.0), estimands=estimands)
    sd, sigma, (variance, share) = fit.parameters["z.tau.t"], fit.parameters["z.sigma"], fit.estimands.values()
    assert [variance.lower, variance.upper] == pytest.approx([0, sd.upper**2])
    assert share.lower == 0
    assert share.upper == pytest.approx(sd.upper**2 / (sd.upper**2 + sigma.estimate**2), rel=0.1)


def slopes(family, sd):
    marker = {"coef": {"Intercept": 1, "t": 0.2}, "tau": {"Intercept": 0.7, "t": sd}}
    return {
        "model": {"markers": {"z": LINE["markers"]["z"] | {"family": family}}, "events": {"e": {"terms": "value(z)"}}},
        "truth": {
            "z": marker | ({"sigma": 0.6} if family == "gaussian" else {}),
            "rho": 0.3,
            "e": {"coef": {"value(z)": 0.3}, "rate": 0.03, "shape": 1},
        },
        "design": {"N": 50, "visits": [0, 1, 2, 3], "censoring": {"type": "administrative", "at": 4}},
    }


def centres(sd):
    return {
        "model": {"events": {"e": {"terms": "x", "cluster": "c"}}},
        "truth": {"e": {"shape": 1.5, "rate": 0.2, "coef": {"x": -0.5}, "tau": {"Intercept": sd}}},
        "design": {
            "N": 200,
            "clusters": {"count": 20},
            "covariates": {"x": {"type": "balanced"}},
            "censoring": {"type": "uniform", "min": 2, "max": 6},
        },
    }


@pytest.mark.parametrize("sd", [0.0, 0.15])
@pytest.mark.parametrize(
    ("use", "family", "replicates"),
    [("mixed", "gaussian", 600), ("two_stage", "gaussian", 200), ("jm", "gaussian", 100), ("mixed", "poisson", 40)],
)
def test_a_slope_that_barely_varies_is_covered(use, family, replicates, sd):
    found = core.run(slopes(family, sd), replicates, methods=[use])[use]
    assert_covers(found, "z.tau.t", sd)
    assert_covers(found, "rho(z.Intercept, z.t)", 0.3)


@pytest.mark.parametrize("sd", [0.0, 0.1, 0.3])
def test_centres_that_barely_differ_are_covered(sd):
    found = core.run(centres(sd), 300, methods=["phmm", "gamma_frailty"])
    assert_covers(found["phmm"], "e.tau.Intercept", sd)
    assert_covers(found["gamma_frailty"], "e.frailty_variance", np.expm1(sd**2))


def assert_covers(found, name, truth):
    """Every usable fit has an interval, and at least 93% cover, to within three Monte Carlo errors."""
    usable, row = np.isin(found.status, ("ok", "boundary")), found.parameters.index(name)
    lower, upper = found.lower[row, usable], found.upper[row, usable]
    assert usable.mean() > 0.9
    assert np.isfinite([lower, upper]).all()
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.93 - 3 * np.sqrt(0.93 * 0.07 / usable.sum())
