import numpy as np
from numpy.testing import assert_allclose
from scipy.special import log_expit

from jmsim.diagnostics.effects import at_posterior_draws, repeated
from jmsim.prediction.restore import predictor_of
from tests.diagnostics.support import fitted


def test_draws_reach_the_long_tail_of_a_binary_marker_that_never_changes():
    fit = fitted("bernoulli_aft", "design.N=100", method="mixed")
    value, predictor = {name: p.estimate for name, p in fit.parameters.items()}, predictor_of(fit)
    subject, t, y, _ = fit.batch.markers["z"].rows()
    time_constant = np.flatnonzero(np.bincount(subject, 1 - y) == 0)
    drawn = at_posterior_draws(predictor, fit.batch, repeated(predictor, 200, 1)).b.reshape(200, -1)[:, time_constant]
    b = np.linspace(-7, 7, 4001) * value["z.tau.Intercept"]
    m = value["z.coef.Intercept"] + value["z.coef.t"] * t[subject == time_constant[0], None] + b
    density = np.exp(log_expit(m).sum(axis=0) - (b / value["z.tau.Intercept"]) ** 2 / 2)
    quantiles = np.interp([0.1, 0.5, 0.9, 0.98], np.cumsum(density) / density.sum(), b)
    assert_allclose([np.mean(drawn <= q) for q in quantiles], [0.1, 0.5, 0.9, 0.98], atol=0.02)
