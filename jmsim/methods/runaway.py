"""Associations that have run off towards infinity.

With few subjects the likelihood can keep rising as a hazard turns into a step in the random effects. It flattens so
slowly that a search may pass for converged anywhere along the way.
"""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.methods.fitted import Fit
from jmsim.numerics.jet import as_jet
from jmsim.numerics.matrices import act

_VAGUE = 5.0  # standard error of a log hazard ratio for one SD of the term: an interval of e^-10 to e^10 times


def without_runaways(fit: Fit, batch: Batch) -> Fit:
    """With the status `unidentified` where the data all but say nothing of an association."""
    model, theta = fit.model, batch.spread(fit.usable_theta)
    lower = model.factor(theta)
    values = model.values(theta, act(lower, fit.u), "effects")
    for event in model.events:
        terms = event.terms.each(event.follow_up(batch).time[None, None], batch.covariates)(values)
        for item, term in zip(event.inputs, terms, strict=False):
            assert item.parameter
            slopes = as_jet(term.evaluate()).grad.items()
            loadings = sum((np.ravel(slope) * lower[model.sources[i][1]] for i, slope in slopes), np.zeros((1, 1)))
            row, variance = model.parameters.index(item.parameter), batch.total((loadings**2).sum(axis=0)) / batch.size
            vague = fit.ok & (fit.covariance[row, row] * variance > _VAGUE**2)
            named = np.where(vague, item.parameter.name, fit.diagnostics["unidentified"])
            fit = replace(fit, diagnostics=fit.diagnostics | {"unidentified": named}).failing(vague, "unidentified")
    return fit
