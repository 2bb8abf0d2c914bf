"""Associations with random effects that the data say little about.

Such a likelihood can fail in two ways. It can keep rising as the hazard turns into a step in the random effects, and
flatten so slowly that a search passes for converged anywhere along the way. And it can have two maxima: an effect that
is barely measured acts as a frailty, whose variance depends on the size of its coefficient and not on the sign.
"""

from dataclasses import replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit
from jmsim.model.events.event import EventModel
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.autodiff.jet import as_jet
from jmsim.numerics.matrices import act, diagonal, eigenvectors, inner, product, transpose
from jmsim.numerics.optimise.newton import Runaways

_VAGUE = 5.0  # standard error of a log hazard ratio for one SD of the term: an interval of e^-10 to e^10 times
_LARGE = 2.0  # a log hazard ratio for one SD of the term
_RELIABLE = 0.35  # share of a term's variance that the data show, beyond which its coefficient's sign is certain


def without_runaways(fit: ModelFit, batch: Batch) -> ModelFit:
    """With the status `unidentified` where the data all but say nothing of an association."""
    for row, vague in enumerate(diagonal(fit.covariance) * _term_deviations(fit, batch) ** 2 > _VAGUE**2):
        if (vague := vague & fit.ok).any():
            named = np.where(vague, fit.model.labels[row], fit.diagnostics["unidentified"])
            fit = replace(fit, diagnostics=fit.diagnostics | {"unidentified": named}).failing(vague, "unidentified")
    return fit


def runaways_from(start: ModelFit, batch: Batch) -> Runaways:
    """The same test during a search, which would otherwise take many times as long as a good one.

    The association must also be large, since a search may pass through a flat region near zero on its way to a maximum.
    """

    def runaways(theta: Array, covariance: Array, datasets: Index) -> Mask:
        sd = _term_deviations(replace(start.take(datasets), theta=theta), batch.take(datasets))
        return (diagonal(covariance) * sd**2 > _VAGUE**2) & (np.abs(theta) * sd > _LARGE)

    return runaways


def _term_deviations(fit: ModelFit, batch: Batch) -> Array:
    """(parameter, dataset) the SD that the random effects give each association's term; zero for other parameters."""
    deviations = np.zeros(fit.theta.shape)
    for event in fit.model.events:
        rows, loadings, _ = _associations(fit, event, batch)
        deviations[rows] = np.sqrt(batch.total((loadings**2).sum(axis=1)) / batch.size)
    return deviations


def mirrored(fit: ModelFit, start: ModelFit, event: EventModel, batch: Batch) -> tuple[Index, Array]:
    """The data sets in which some combination of this event's associations is barely measured; and for those, theta
    with the sign of that combination's coefficient reversed.

    With T the covariance of the terms between subjects and S that of their predictions, the combination is the v that
    minimises the reliability v'Sv / v'Tv. Where the fit has run away it is the direction in which it ran, and theta
    goes back to that of its `start`.
    """
    theta = np.where(fit.ok, fit.theta, start.theta)
    rows, loadings, means = _associations(replace(fit, theta=theta), event, batch)
    if not rows:
        return np.zeros(0, np.intp), fit.theta[:, :0]
    predicted = act(loadings, fit.u)
    predicted -= batch.broadcast(batch.total(predicted) / batch.size)
    total = batch.total(product(loadings, transpose(loadings))) / batch.size
    whitening = _whitening(total)
    shown = batch.total(predicted * predicted[:, None]) / batch.size
    reliabilities, axes = eigenvectors(product(transpose(whitening), product(shown, whitening)))
    ran = fit.theta[rows] / np.sqrt(inner(fit.theta[rows], act(total, fit.theta[rows])))
    combination = np.where(fit.ok, act(whitening, axes[:, 0]), ran)
    # Log hazard ratios for one SD of the combination.
    reached, present = (inner(combination, act(total, each[rows])) for each in (fit.theta, theta))
    change = -combination * (present + np.copysign(np.clip(np.abs(reached), 0.5, 1), reached))
    theta[rows] += change
    theta[[fit.model.labels.index(name) for name in event.levels]] -= inner(change, means)
    datasets = np.flatnonzero(
        np.where(fit.ok, reliabilities[0] < _RELIABLE, fit.without_maximum) & np.isfinite(theta).all(axis=0)
    )
    return datasets, theta[:, datasets]


def _whitening(covariance: Array) -> Array:
    """W with W'CW = I, whatever the units of the terms. It is NaN if C is singular."""
    scale = np.einsum("iid->id", covariance) ** -0.5
    variances, axes = eigenvectors(covariance * scale * scale[:, None])
    return scale[:, None] * axes / np.sqrt(np.where(variances > 1e-12, variances, np.nan))


def _associations(fit: ModelFit, event: EventModel, batch: Batch) -> tuple[list[int], Array, Array]:
    """The rows in theta of the terms that hold random effects, each subject's slopes of those terms in their
    standardised effects (term, effect, subject), and the terms' means (term, dataset); all at the end of follow-up."""
    model, theta = fit.model, batch.broadcast(fit.theta)
    factor, rows, loadings, means = model.covariance_factor(theta), [], [], []
    values = model.values(theta, act(factor, fit.u), "effects")
    terms = event.terms.each(event.follow_up(batch).stop[None, None], batch.covariates)(values)
    for item, term in zip(event.inputs, terms, strict=False):
        if (jet := as_jet(term.evaluate())).grad and item.parameter:
            rows.append(model.parameters.index(item.parameter))
            loadings.append(sum(np.ravel(slope) * factor[model.input_positions[i][1]] for i, slope in jet.grad.items()))
            means.append(batch.total(np.ravel(jet.value)) / batch.size)
    return rows, np.reshape(loadings, (len(rows), *fit.u.shape)), np.array(means)
