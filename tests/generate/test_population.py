"""Markers and censoring are drawn as the scenario says, and impossible scenarios are refused."""

import numpy as np
import pytest
from scipy import special, stats

from jmsim.errors import InputError
from tests.likelihood import slow
from tests.likelihood import support as core
from tests.likelihood.slow import Case

STEADY = {"death.rate": 1, "death.shape": 1, "death.coef.arm": 0, "death.coef.value(z)": 0}


def large(case=core.LINE, values=None, settings=(), **design):
    return core.prepared(core.scenario(case, values, N=20_000, **design), settings).simulate([1])


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 4 * samples.std() / np.sqrt(samples.size)


def test_a_linear_marker_has_its_mean_and_covariance():
    values, z = core.LINE.truth(), np.array([[1, 0], [1, 1], [1, 3.0]])
    y = large(visits=[0, 1, 3], truncation=False).markers["z"].rows()[2].reshape(-1, 3)
    residuals = y - z @ [values["z.coef.Intercept"], values["z.coef.t"]]
    expected = z @ slow.line_covariance(values) @ z.T + values["z.sigma"] ** 2 * np.eye(3)
    for j, k in zip(*np.tril_indices(3), strict=True):
        assert_mean(residuals[:, j], 0)
        assert_mean(residuals[:, j] * residuals[:, k], expected[j, k])


@pytest.mark.parametrize("missed", [0, 0.3])
@pytest.mark.parametrize(
    ("family", "distribution"),
    [
        ("poisson", lambda m: stats.poisson(np.exp(m))),
        ("bernoulli", lambda m: stats.bernoulli(special.expit(m))),
        ("binomial", lambda m: stats.binom(4, special.expit(m))),
    ],
)
def test_counts_and_binary_values_have_their_distribution_with_an_offset(family, distribution, missed):
    settings = {"model.markers.z.offset": "t - 1"}
    batch = large(Case(family, "level"), {"z.tau.Intercept": 0}, settings, truncation=False, missed=missed)
    _, t, y, _ = batch.markers["z"].rows()
    for visit, count in (0, 0), (0, 1), (1.5, 0), (1.5, 1):
        assert_mean(y[t == visit] == count, distribution(0.3 + visit - 1).pmf(count))


def test_truncation_removes_the_visits_after_follow_up_and_nothing_else():
    whole, cut = (core.draw(core.scenario(truncation=flag)) for flag in (False, True))
    assert sum(len(s.t) for s in cut) < sum(len(s.t) for s in whole) == 300
    for before, after in zip(whole, cut, strict=True):
        assert (after.time, list(after.y)) == (before.time, list(before.y[before.t <= before.time]))


@pytest.mark.parametrize(
    ("censoring", "share"),
    [
        ({"type": "exponential", "rate": 0.5}, 1 / 3),
        ({"type": "uniform", "max": 2}, (1 - np.exp(-2)) / 2),
        ({"type": "uniform", "min": 1, "max": 2}, np.exp(-1) - np.exp(-2)),
        ({"type": "administrative", "at": 1}, np.exp(-1)),
        ({"type": "exponential", "rate": 0.5, "terms": {"arm": float(np.log(2))}}, (1 / 3 + 1 / 2) / 2),
    ],
)
def test_a_unit_hazard_is_censored_as_often_as_theory_says(censoring, share):
    assert_mean(~large(values=STEADY, censoring=censoring).events["death"].observed, share)


@pytest.mark.parametrize(
    "censoring",
    [
        [{"type": "exponential", "fraction": 0.3}],
        [{"type": "uniform", "fraction": 0.3}],
        [{"type": "uniform", "min": 0.5, "fraction": 0.3, "terms": {"arm": 0.5}}],
        [{"type": "administrative", "at": 4}, {"type": "exponential", "fraction": 0.3}],
    ],
)
def test_a_wanted_censored_share_is_achieved(censoring):
    assert_mean(~large(censoring=censoring).events["death"].observed, 0.3)


def test_quantile_censoring_stops_each_replicate_at_an_event():
    cell = core.prepared(core.scenario(N=50, censoring={"type": "quantile", "fraction": 0.4}))
    for replicate in range(1, 6):
        time, observed = core.follow_up(core.subjects_of(cell.simulate([replicate])))
        assert (observed.sum(), set(time[~observed])) == (30, {time[observed].max()})


def test_a_replicate_does_not_depend_on_its_neighbours():
    cell = core.prepared(core.scenario(Case("poisson"), jitter=0.1, missed=0.3))
    alone, among = core.subjects_of(cell.simulate([7])), core.subjects_of(cell.simulate([2, 7, 4]))[60:120]
    for name, column in core.table(alone).items():
        np.testing.assert_allclose(core.table(among)[name], column, rtol=1e-12)


COVARIANCE = {"truth.z.tau": None, "truth.rho": None}
UNREACHABLE = [{"type": "administrative", "at": 0.5}, {"type": "exponential", "fraction": 0.1}]


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        ({"truth.z.sigma": None}, "truth.z", "no value for z.sigma"),
        ({"truth.z.sigma": None, "truth.z.sigmaa": 1}, "truth.z.sigmaa", "did you mean 'z.sigma'"),
        ({"truth.death.scale": 1}, "truth.death.scale", "no such parameter"),
        ({"truth.rho": None}, "truth", "no value for rho"),
        ({"truth.z.tau.t": -1}, "truth.z.tau.t", "0 or more"),
        ({"truth.z.sigma": -1}, "truth.z.sigma", "more than 0"),
        ({"truth.death.shape": 0}, "truth.death.shape", "more than 0"),
        (COVARIANCE | {"truth.covariance": [[1, 2], [2, 1]]}, "truth.covariance", "not positive definite"),
        (COVARIANCE | {"truth.covariance": [[1, 0], [0.5, 1]]}, "truth.covariance", "mirror"),
        (COVARIANCE | {"truth.covariance": [[1]]}, "truth.covariance", "2 rows"),
        ({"design.censoring": UNREACHABLE}, "design.censoring.1.fraction", "cannot be reached"),
        ({"design.censoring": []}, "design.censoring", "never ends"),
        ({"truth.death.coef.arm": 5000}, "truth.death", "overflows"),
        ({"model.events.death.baseline": "unspecified"}, "model.events.death.baseline", "generate"),
    ],
)
def test_an_impossible_scenario_is_refused_with_its_key(settings, key, words):
    with pytest.raises(InputError, match=words) as caught:
        core.prepared(core.scenario(), settings)
    assert str(caught.value).startswith(f"{key}: ")
