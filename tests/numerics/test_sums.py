"""Sums over very many points, from a few, against the sums themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.numerics.quadrature.blocks import Blocks, support_needed
from jmsim.numerics.quadrature.chebyshev import interpolated


def points(count, seed):
    rng = np.random.default_rng(seed)
    return rng, np.sort(rng.exponential(size=count)), np.exp(rng.normal(size=count))


@given(st.integers(1, 700), st.integers(0, 99))
def test_blocks_sum_a_smooth_function_over_any_runs(count, seed):
    rng, times, weights = points(count, seed)
    cuts = np.sort(rng.integers(0, count + 1, (3, 40)), axis=0)
    cuts[0, :20], cuts[2, 10:30] = 0, count
    blocks = Blocks.of(times, weights, 18)
    stations = blocks.cover(cuts[:-1], cuts[1:])
    terms = blocks.condense(np.ones((count, 1)))[:, 0] * np.exp(np.sin(blocks.times / 2))
    running = np.append(0, np.cumsum(weights * np.exp(np.sin(times / 2))))
    found = np.where(stations < 0, 0, terms[stations]).sum(axis=0)
    np.testing.assert_allclose(found, running[cuts[2]] - running[cuts[0]], rtol=1e-7, atol=1e-10)


@given(st.integers(1, 700), st.integers(0, 99))
def test_no_station_has_a_negative_weight_and_expanding_is_the_transpose(count, seed):
    rng, times, weights = points(count, seed)
    blocks = Blocks.of(times, weights**4, 6)
    x, y = rng.normal(size=(count, 1)), rng.normal(size=(len(blocks.times), 1))
    assert blocks.condense(np.ones((count, 1))).min() >= 0
    assert np.vdot(blocks.condense(x), y) == pytest.approx(np.vdot(x, blocks.expand(y)))


def test_a_run_of_thousands_of_points_takes_a_few_dozen_stations():
    _, times, weights = points(5000, 1)
    high = np.arange(5001)[None]
    assert len(Blocks.of(times, weights, 10).cover(0 * high, high)) <= support_needed(5000, 10) < 50


def test_a_smooth_function_is_interpolated_and_a_kink_is_refused():
    t = np.linspace(3, 1, 500)
    np.testing.assert_allclose(interpolated(lambda t: np.array([np.exp(t), t**3]), t), [np.exp(t), t**3], rtol=1e-11)
    assert interpolated(lambda t: np.array([np.exp(t), np.abs(t - 2.2)]), t) is None
    assert interpolated(lambda t: np.exp(30 * t)[None], t) is None
