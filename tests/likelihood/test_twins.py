"""A twin pair's integral against a fine even grid."""

import numpy as np
import pytest

from jmsim.likelihood.clustered.twins import _moments


@pytest.mark.parametrize("variance", [0.3, 1.5, 6])
@pytest.mark.parametrize("correlation", [0.1, 0.6, 0.98])
def test_it_and_its_fourth_moment_are_right_however_large_the_variance(variance, correlation):
    rng, covariance = np.random.default_rng(1), variance * np.array([[1, correlation], [correlation, 1]])
    hazard, events = np.exp(rng.uniform(-5, 0, (2, 50))), rng.integers(0, 2, (2, 50)).astype(float)
    z = np.array(np.meshgrid(*[np.linspace(-8, 8, 201)] * 2)).reshape(2, -1)
    b, weights = np.linalg.cholesky(covariance) @ z, np.exp(-(z**2).sum(axis=0) / 2)
    terms = np.exp(events.T @ b - hazard.T @ np.exp(b)) * weights / weights.sum()
    log_mass, moments = _moments(covariance[None, None], np.zeros((1, 50), int), hazard[:, None], events[:, None])
    np.testing.assert_allclose(log_mass[0], np.log(terms.sum(axis=1)), atol=1e-5)
    fourth = terms @ np.exp(4 * b[0]) / terms.sum(axis=1)
    np.testing.assert_allclose(hazard[0] ** 4 * moments[0, 0, 0, 0][0], hazard[0] ** 4 * fourth, atol=0.01)


def test_taking_the_nodes_in_runs_changes_nothing(monkeypatch):
    rng = np.random.default_rng(1)
    hazard, events = rng.uniform(size=(4, 1, 5)), rng.integers(0, 2, (4, 1, 5)).astype(float)
    arguments = (0.2 * np.eye(4) + 0.1)[None, None], np.zeros((1, 5), int), hazard, events
    whole = _moments(*arguments)
    monkeypatch.setattr("jmsim.likelihood.clustered.twins._MOST_NODES", 77)
    in_runs = _moments(*arguments)
    np.testing.assert_allclose(in_runs[0], whole[0], rtol=1e-12)
    np.testing.assert_allclose(in_runs[1][0, 1, 2, 3], whole[1][0, 1, 2, 3], rtol=1e-12)
