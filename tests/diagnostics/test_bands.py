import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jmsim.diagnostics.bands import ResidualSums, cuts, judge


def contrast(terms):
    return ResidualSums("z", "trend", np.arange(len(terms)), np.zeros(len(terms)), terms)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.floats(-0.6, 0.6))
def test_a_check_is_flagged_exactly_when_a_point_leaves_its_band(seed, shift):
    rng = np.random.default_rng(seed)
    terms = rng.exponential(size=(3, 80)) - 1 + shift
    (check,) = judge([contrast(terms)], rng.normal(size=(2, 80)), 0.95, rng)
    assert check.flagged == np.any((check.observed < check.lower) | (check.observed > check.upper))
    assert check.flagged == (check.p < 0.05) or abs(check.p - 0.05) < 1e-4


def test_the_band_narrows_by_what_estimating_a_mean_takes_up():
    rng = np.random.default_rng(1)
    y = rng.normal(size=20_000)
    y -= y.mean()
    (check,) = judge([contrast(y[None] * (np.arange(len(y)) % 2))], y[None], 0.95, rng)
    np.testing.assert_allclose(check.upper, 1.96 * np.sqrt(len(y)) / 2, rtol=0.03)


def test_what_the_fit_makes_zero_is_not_checked():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(2, 50))
    assert judge([contrast(scores[:1] - 2 * scores[1:])], scores, 0.95, rng) == []


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(1, 9))
def test_no_group_is_empty(values, groups):
    edges = cuts(np.array(values, float), groups)
    assert set(np.searchsorted(edges, values)) == set(range(len(edges) + 1))
