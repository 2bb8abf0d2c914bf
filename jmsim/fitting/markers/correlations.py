"""Starting values for the correlations between Gaussian markers, from fits of each marker by itself.

Far from the maximum the likelihood is not concave in them, and Newton's method wanders. The EM algorithm does not
(Laird and Ware 1982). With the other parameters held, its step is D = the mean over subjects of E[b b' | data].
"""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit
from jmsim.likelihood.marginal.reduced.gaussian import GaussianMarkers
from jmsim.likelihood.marginal.reduced.integral import smallest_integral
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import cholesky

_STEPS = 30
_SMALL_GAIN = 0.5  # in the log-likelihood, after which Newton's method is the quicker
_MOST_SUBJECTS = 2000  # of a data set, which are plenty for a start


def with_correlations(markers: ModelFit, batch: Batch) -> ModelFit:
    """`markers` is the separate fits, assembled."""
    gaussian = markers.model.only([marker for marker in markers.model.markers if marker.linear_gaussian])
    if not gaussian.has_correlated_markers:
        return markers
    part = markers.part(gaussian)
    theta = np.column_stack([_em(gaussian, *one) for one in zip(batch.each(), part.usable_theta.T, strict=True)])
    u = smallest_integral(gaussian, batch).effects_at(theta, np.zeros((0, batch.subjects)))
    return markers.with_part(replace(part, theta=theta, u=u))


def _em(model: JointModel, batch: Batch, theta: Array) -> Array:
    """theta (parameter,) for one data set."""
    subjects = min(batch.size, _MOST_SUBJECTS)
    sample = batch.subset(slice(subjects), 1, subjects)
    markers = GaussianMarkers.of(model.markers, model, sample, sample.broadcast(theta[:, None]))
    factor, free, before = model.covariance_factor(theta), model.covariance_factor(np.ones(len(theta))), -np.inf
    for _ in range(_STEPS):
        if not (now := markers.log_likelihood.sum()) > before + _SMALL_GAIN:
            break
        roots = np.concatenate([markers.mean_of_u, markers.posterior_factor], axis=2)
        covariance = factor @ (roots @ roots.mT).mean(axis=0) @ factor.T
        factor, before = cholesky((covariance * free)[..., None])[..., 0], now
        markers = replace(markers, covariance_factor=np.broadcast_to(factor, markers.covariance_factor.shape))
    return model.pack(list(theta[: len(model.parameters)]), factor)
