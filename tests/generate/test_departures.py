"""Wrong models on purpose, against the distributions that they claim."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import jmsim
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare_data

TIMES = [0, 0.5, 1, 3]
SHAPES = [
    ({"type": "skewed", "skewness": 1}, stats.pearson3(1).cdf),
    ({"type": "skewed", "skewness": -2}, stats.pearson3(-2).cdf),
    ({"type": "t", "df": 5}, stats.t(5, scale=1 / stats.t(5).std()).cdf),
    (
        {"type": "mixture", "share": 0.2, "shift": 3, "scale": 2},  # which has mean 0.6 and variance 3.04
        lambda x: 0.8 * stats.norm.cdf(0.6 + x * 3.04**0.5) + 0.2 * stats.norm.cdf(0.6 + x * 3.04**0.5, 3, 2),
    ),
]


def cell(departures, tau=(0, 0), sigma=2, family="gaussian", **design):
    marker = {"coef": {"Intercept": 1, "t": 0}, "tau": dict(zip(("Intercept", "t"), tau, strict=True))}
    document = {
        "model": {"markers": {"z": {"family": family, "fixed": "1 + t", "random": "1 + t"}}},
        "truth": {"z": marker | ({"sigma": sigma} if family == "gaussian" else {}), "rho": 0.5},
        "design": {"N": 40_000, "visits": TIMES} | design,
        "departures": departures,
    }
    study = load_study(document)
    with study.blame():
        return prepare_data(study.cells[0])


def marker(departures, **options):
    return cell({"markers": {"z": departures}}, **options).simulate([1]).markers["z"]


@pytest.mark.parametrize(("shape", "cdf"), SHAPES)
def test_effects_have_the_shape_and_keep_the_truths_mean_and_covariance(shape, cdf):
    y = cell({"effects": shape}, tau=(2, 0.5), sigma=1e-9).simulate([1]).markers["z"].y
    lines = np.array([y[0], y[2] - y[0]])
    assert stats.kstest((lines[0] - 1) / 2, cdf).pvalue > 0.001
    assert lines.mean(axis=1) == pytest.approx([1, 0], abs=0.04)
    np.testing.assert_allclose(np.cov(lines), [[4, 0.5], [0.5, 0.25]], rtol=0.07)


@pytest.mark.parametrize(("shape", "cdf"), SHAPES)
def test_errors_have_the_shape_with_sigma_as_their_sd(shape, cdf):
    assert stats.kstest((marker({"errors": shape}).y.ravel() - 1) / 2, cdf).pvalue > 0.001


@pytest.mark.parametrize("shape", [{"type": "normal"}, {"type": "skewed", "skewness": 1}])
def test_serial_errors_have_the_exponential_covariance(shape):
    y = marker({"errors": shape, "serial": {"range": 2, "share": 0.7}}).y
    expected = 0.7 * np.exp(-np.abs(np.subtract.outer(TIMES, TIMES)) / 2) + 0.3 * np.eye(4)
    np.testing.assert_allclose(np.cov(y / 2), expected, atol=0.035)


def test_serial_correlation_spans_a_missed_visit():
    data = marker({"serial": {"range": 2}}, missed=0.5)
    skipped = ~data.seen[1] & data.seen[2]
    assert np.corrcoef(data.y[[0, 2]][:, skipped])[0, 1] == pytest.approx(np.exp(-0.5), abs=0.025)


def test_the_sd_follows_the_spread_and_sigma_is_its_root_mean_square():
    spread = 1 + np.array(TIMES)
    expected = 2 * spread / np.sqrt(np.mean(spread**2))
    np.testing.assert_allclose(marker({"spread": "7 * (1 + t)"}).y.std(axis=1), expected, rtol=0.015)


def test_attendance_follows_the_last_value_that_was_seen():
    data, last = marker({"attendance": "expit(last - t)"}), None
    assert data.seen[0].all()
    for visit in range(1, 4):
        last = np.where(data.seen[visit - 1], data.y[visit - 1], 0 if last is None else last)
        chance = expit(last - TIMES[visit])
        for part in chance < np.median(chance), chance >= np.median(chance):
            assert data.seen[visit, part].mean() == pytest.approx(chance[part].mean(), abs=0.014)


def test_random_visits_come_at_a_rate_that_the_true_value_sets():
    data = marker({"attendance": "expit(value)"}, tau=(1, 0), sigma=1e-9, visits={"rate": 2, "to": 3})
    expected, counts = 1 + 6 * expit(data.y[0]), data.counts()
    for part in data.y[0] < 0, data.y[0] > 2:
        assert counts[part].mean() == pytest.approx(expected[part].mean(), rel=0.025)


def test_a_replicate_does_not_depend_on_its_batch():
    own = {"errors": {"type": "t"}, "serial": {"range": 1}, "spread": "exp(value)", "attendance": "expit(last)"}
    ready = cell({"effects": {"type": "mixture"}, "markers": {"z": own}}, (1, 0.1), N=9, visits={"rate": 2, "to": 3})
    together, alone = ready.simulate([1, 2, 3]).take(np.array([1])), ready.simulate([2])
    np.testing.assert_array_equal(together.markers["z"].rows()[:3], alone.markers["z"].rows()[:3])


def test_departures_that_are_none_change_neither_the_id_nor_the_data():
    plain, idle = (cell(d, (1, 1), N=5) for d in (None, {"effects": {"type": "normal"}, "markers": {"z": {}}}))
    assert plain.cell.id == idle.cell.id != cell({"effects": {"type": "t"}}, (1, 1), N=5).cell.id
    np.testing.assert_array_equal(plain.simulate([1]).markers["z"].y, idle.simulate([1]).markers["z"].y)


@pytest.mark.parametrize(
    ("own", "family", "message"),
    [
        ({"errors": {"type": "t", "df": 2}}, "gaussian", "df: must be more than 2"),
        ({"errors": {"type": "t"}}, "poisson", "only a gaussian marker"),
        ({"spread": "1 - t"}, "gaussian", "spread: must be finite, never negative"),
        ({"spread": "last"}, "gaussian", "'last' is not t, value"),
        ({"attendance": "log(last)"}, "gaussian", "attendance: is not a number"),
    ],
)
def test_a_departure_that_means_nothing_is_refused(own, family, message):
    with pytest.raises(jmsim.InputError, match=message):
        marker(own, family=family)
