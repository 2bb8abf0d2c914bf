"""The sandwich covariance, which holds even if the model for a subject's variances is wrong (White 1982)."""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.variance_intervals import with_robust_covariance
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.numerics.matrices import product

_ERROR = 1e-4  # of the quadrature, in a subject's log-likelihood


def sandwich(fit: ModelFit, batch: Batch) -> ModelFit:
    """With the covariance V (sum of s_i s_i') V, where V is the model's and s_i is subject i's score."""
    likelihood, theta, datasets = MarginalLikelihood.of(fit.model, batch), fit.usable_theta, np.arange(batch.datasets)
    quadratures, _ = likelihood.refined_over_effects(theta, likelihood.coarsest((theta, fit.u)), datasets, _ERROR)
    scores = likelihood.scores(theta, quadratures, datasets)[1].reshape(len(theta), batch.datasets, batch.size)
    squares = np.einsum("pds,qds->pqd", scores, scores)
    return with_robust_covariance(fit, product(product(fit.covariance, squares), fit.covariance))
