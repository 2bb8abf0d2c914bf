"""Draws of the random effects from each subject's posterior."""

import numpy as np

from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.likelihood.marginal.rules import has_skewed_posterior
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import log_add
from jmsim.numerics.matrices import act, inner, invert, product, transpose


def draw_effects(posterior: Posterior, rng: np.random.Generator, draw: Index) -> Array:
    """b (effect, subject) by independence Metropolis, with proposals around the mode.

    Some proposals are as wide as the prior, since a binary marker that never changes leaves the posterior a tail that
    long. Subjects with the same number in `draw` share their random numbers.
    """
    assert posterior.axes is not None
    steps, wide = (48, 0.3) if has_skewed_posterior(posterior.model) else (10, 0.05)
    size, subjects = posterior.u.shape
    narrow = (1 + min(0.1, 0.3 / size**0.5)) * posterior.axes + 1e-9 * np.eye(size)[..., None]
    shape = steps, draw.max() + 1
    z = rng.standard_normal((size, *shape))[..., draw]
    shift = np.where(rng.random(shape)[:, draw] < wide, z, act(narrow[:, :, None], z))
    precision, pivots = invert(product(narrow, transpose(narrow)))
    near = inner(shift, act(precision[:, :, None], shift)) + np.log(pivots).sum(axis=0)
    proposal = log_add(np.log(wide) - inner(shift, shift) / 2, np.log(1 - wide) - near / 2)
    u, chosen, every = posterior.u[:, None] + shift, np.zeros(subjects, np.intp), np.arange(subjects)
    for on_ridge, points, log_jacobians in posterior.on_ridges(z):
        u[..., on_ridge], proposal[:, on_ridge] = points, -inner(z, z)[:, on_ridge] / 2 - log_jacobians
    ratios = np.fmax(posterior.log_density(u) - proposal, -np.inf)
    for step, margin in enumerate(rng.standard_exponential(shape)[:, draw]):
        chosen[ratios[step] + margin > ratios[chosen, every]] = step
    return act(posterior.covariance_factor, u[:, chosen, every])
