"""Matrices, quadrature, roots and maxima against answers known in closed form."""

from zlib import crc32

import numpy as np
import pytest
from scipy import special

from jmsim.numerics.arrays import central
from jmsim.numerics.matrices import cholesky, invert
from jmsim.numerics.optimise.newton import Outcome, maximise
from jmsim.numerics.optimise.roots import invert_integral
from jmsim.numerics.quadrature.normal_rules import graded_rule, normal_rule
from jmsim.numerics.quadrature.time_rules import time_rule
from jmsim.numerics.streams import Streams


@pytest.mark.parametrize("size", [1, 2, 5])
def test_inverses_and_factors_equal_lapacks(size):
    roots = np.random.default_rng(size).normal(size=(7, size, size + 2))
    stack = roots @ roots.transpose(0, 2, 1)
    inverse, pivots = invert(stack.transpose(1, 2, 0))
    np.testing.assert_allclose(inverse.transpose(2, 0, 1), np.linalg.inv(stack))
    np.testing.assert_allclose(pivots.prod(axis=0), np.linalg.det(stack))
    np.testing.assert_allclose(cholesky(stack.transpose(1, 2, 0)).transpose(2, 0, 1), np.linalg.cholesky(stack))


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_normal_rule_gives_a_lognormal_mean(dimensions):
    z, weights = normal_rule(dimensions, 13)
    assert np.exp(z.sum(axis=0) / 2) @ weights == pytest.approx(np.exp(dimensions / 8), rel=1e-9)


@pytest.mark.parametrize("shape", [0.2, 0.5, 1.0, 1.3, 5.0])
def test_the_time_rule_gives_an_incomplete_gamma_function(shape):
    end = np.array([1e-3, 1.0, 8.0])
    t, weights = time_rule(0.0, end, 56, shape)
    found = (t ** (shape - 1) * np.exp(-t) * weights).sum(axis=0)[0]
    np.testing.assert_allclose(found, special.gammainc(shape, end) * special.gamma(shape), rtol=1e-8)


def test_the_time_rule_is_exact_for_steps_at_its_breaks():
    t, weights = time_rule(0.0, np.array([0.5, 1.5, 3.0]), 6, breaks=np.array([[2.0] * 3, [1.0] * 3]))
    np.testing.assert_allclose((np.ceil(t) * weights).sum(axis=0)[0], [0.5, 2, 6])


def test_an_integral_is_inverted_from_a_far_guess_and_is_infinite_when_it_falls_short():
    def integral(t, _which, _points):
        return -np.expm1(-t), np.exp(-t)

    target = np.array([1e-9, 0.5, 0.99, 0.99, 1.5])
    found = invert_integral(integral, target, np.full(5, 1e-4), np.array([50, 50, 50, 2, 50.0]))
    np.testing.assert_allclose(found, [*-np.log1p(-target[:3]), np.inf, np.inf], rtol=1e-6)


def test_each_maximisation_has_its_own_outcome():
    successes = np.array([3.0, 10.0, 9.0])  # of ten: the second's maximum lies at infinity

    def logit(x, which):
        p = special.expit(x)
        value = successes[which] * x - 10 * np.logaddexp(0, x)
        return value[0], successes[which] - 10 * p, -10 * (p * (1 - p))[None]

    with np.errstate(all="ignore"):  # as every method calls it
        found = maximise(logit, np.array([[3.0, 0.0, -3.0]]))
    assert list(found.outcome) == [Outcome.CONVERGED, Outcome.FLAT, Outcome.CONVERGED]
    np.testing.assert_allclose(found.x[0, ::2], special.logit([0.3, 0.9]), atol=1e-5)
    np.testing.assert_allclose(found.covariance[0, 0, ::2], [1 / 2.1, 1 / 0.9], rtol=2e-3)


def test_a_start_at_a_minimum_is_left():
    def wells(x, _which):
        return -((x[0] ** 2 - 1) ** 2), -4 * x * (x**2 - 1), (4 - 12 * x**2)[None]

    found = maximise(wells, np.zeros((1, 1)))
    assert (found.outcome.item(), abs(found.x.item())) == (Outcome.CONVERGED, pytest.approx(1, abs=1e-5))


def test_random_numbers_depend_on_seed_replicate_and_purpose_alone():
    alone = Streams(1, [(7,)], [5]).normal("a", 2)
    np.testing.assert_array_equal(Streams(1, [(3,), (7,)], [4, 9]).normal("a", 2)[:, 4:9], alone)
    for seed, replicate, purpose in (2, 7, "a"), (1, 8, "a"), (1, 7, "b"):
        assert not np.isin(Streams(seed, [(replicate,)], [5]).normal(purpose, 2), alone).any()


@pytest.mark.parametrize("seed", [0, 2012, 2**32 + 5, 2**130 + 7])
def test_a_stream_is_the_one_that_numpy_spawns_from_the_seed(seed):
    spawned = np.random.SeedSequence(seed, spawn_key=(3, 9, crc32(b"effects")))
    expected = np.random.Generator(np.random.SFC64(spawned)).random(4)
    np.testing.assert_array_equal(Streams(seed, [(3, 9)], [4]).uniform("effects"), expected)


@pytest.mark.parametrize("dimensions", [2, 3, 6])
@pytest.mark.parametrize("nodes", [7, 13, 21])
def test_a_graded_rule_is_fine_on_its_first_axis_and_of_degree_five_on_the_rest(dimensions, nodes):
    z, weights = graded_rule(dimensions, nodes)
    assert (np.exp(z[0] / 2) * z[1:].sum(axis=0) ** 4) @ weights == pytest.approx(
        np.exp(1 / 8) * 3 * (dimensions - 1) ** 2
    )


def test_a_search_whose_gradient_contradicts_its_value_is_soon_given_up():
    def objective(x, _):
        return -(x[0] ** 2), np.ones_like(x), -np.ones((1, 1, 1))

    found = maximise(objective, np.zeros((1, 1)), noise=1e-3, patience=4)
    assert (found.outcome.item(), found.evaluations.item()) == (Outcome.UNFINISHED, 5)


def test_an_interval_from_few_draws_covers_at_its_level():
    low, high = central(np.random.default_rng(1).random((40, 20_000)), 0.9)
    assert np.mean(high - low) == pytest.approx(0.9, abs=0.002)
