"""Intervals for SDs, variances, shares and correlations, where those of Wald on their usual scales are unreliable.

There are three cases, by the distance of the estimate from the end of its range:

- Far from it, Wald's interval on the log or Fisher's scale stands.
- Nearer, those scales are too curved, since they suit random effects that are seen without error. Wald's interval is
  then taken on a scale that is only as curved as the number of subjects or clusters calls for.
- Within about three standard errors of it, the limits come from the profile likelihood.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from statistics import NormalDist

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.progress import announce
from jmsim.fitting.results.profile import LogLikelihood, profile_limit
from jmsim.fitting.results.summary import delta_method
from jmsim.model.parameters import Parameter, Scale
from jmsim.numerics.arrays import Array, Index, Mask
from jmsim.numerics.boundary_test import mixture_quantile

_TOLERABLE = 0.25  # standard errors by which a limit on the usual scale may be out
_ENDS = {Scale.LOG: (0.0, np.inf), Scale.LOG_LOG: (0.0, 1.0), Scale.FISHER: (-1.0, 1.0)}


def with_variance_intervals(
    fit: ModelFit, level: float | None, units: int, likelihood_of: Callable[[Index], LogLikelihood]
) -> ModelFit:
    """With `limits` for its variance components; or as it is, if `level` is None.

    `units` is the number of subjects or clusters that each have random effects of their own. `likelihood_of` gives
    the log-likelihood of some of the data sets, and is called only if a profile is needed.
    """
    model = fit.model
    if level is None or not any(parameter.is_variance_component for parameter in model.reported):
        return fit
    z, (estimates, errors, _, boundary) = NormalDist().inv_cdf(0.5 + level / 2), delta_method(fit)
    estimate, se = (dict(zip(model.reported, rows, strict=True)) for rows in (estimates, errors))
    components = [parameter for parameter in model.reported if parameter.is_variance_component]
    limits = {p: _wald_limits(p, estimate[p], se[p], z, units) for p in components}
    distance = {p: _distances(p, estimate[p], se[p]) for p in components}
    near = dict[Parameter, Mask]()
    # Correlations come last, as they depend on what is known of their variances.
    for parameter in sorted(components, key=lambda p: bool(p.between)):
        nearest = distance[parameter].min(axis=0)
        if parameter.between:
            close = np.any([~(nearest > z) & boundary, *(near[other] for other in parameter.between)], axis=0)
        else:  # The variances of twins, or of a revival model, compete: with one at zero the others' errors shrink.
            close = ~(nearest > z + 1) | (boundary & (not model.effects))
        near[parameter] = close & fit.ok
    datasets = np.flatnonzero(np.any(list(near.values()), axis=0))
    likelihood = cache(lambda: likelihood_of(datasets))
    profiled = [parameter for parameter, close in near.items() if close.any()]
    for number, parameter in enumerate(profiled, 1):
        announce(f"profile interval {number} of {len(profiled)}, for {parameter.name}")
        close = near[parameter]
        # A correlation with a variance that may be zero may be anything.
        free = np.any([np.zeros_like(close), *(limits[other][0] == 0 for other in parameter.between)], axis=0)
        for row, end in enumerate(_ENDS[parameter.scale]):
            limits[parameter][row, close] = end
            wanted = np.flatnonzero((close & ~free & ~(distance[parameter][row] < z / 4))[datasets])
            if len(wanted):
                limits[parameter][row, datasets[wanted]] = _profile(fit, likelihood(), parameter, wanted, level, end)
    return replace(fit, limits={parameter.name: values for parameter, values in limits.items()})


def with_subject_intervals(
    fit: ModelFit, batch: Batch, level: float | None, likelihood: Callable[[ModelFit, Batch], LogLikelihood]
) -> ModelFit:
    """The same where the random effects are the subjects', and the likelihood can be built from a fit and its data."""
    return with_variance_intervals(
        fit, level, batch.size, lambda datasets: likelihood(fit.take(datasets), batch.take(datasets))
    )


def with_robust_covariance(fit: ModelFit, covariance: Array) -> ModelFit:
    """With a robust covariance. Its `limits` move out from the estimate in the ratio by which its errors grow."""
    robust, limits = (
        replace(fit, theta=fit.model.onto_boundary(fit.theta, fit.covariance)[0], covariance=covariance),
        {},
    )
    estimates, errors = delta_method(fit)[:2]
    for parameter, estimate, ratio in zip(fit.model.reported, estimates, delta_method(robust)[1] / errors, strict=True):
        if parameter.name in fit.limits:
            bounds, power = fit.limits[parameter.name], parameter.smooth_power
            moved = bounds**power + np.nan_to_num((bounds**power - estimate**power) * np.maximum(ratio - 1, 0))
            limits[parameter.name] = np.clip(moved, *_ENDS[parameter.scale]) ** (1 / power)
    return replace(robust, limits=limits)


def _wald_limits(parameter: Parameter, estimate: Array, se: Array, z: float, units: int) -> Array:
    """Limits (2, dataset), NaN where the usual ones will do.

    On a scale g with c = -se g'' / g' the limits are estimate + se (exp(+-c z) - 1) / c. For a variance v the log
    scale has c = se / v, but the likelihood of n units is nearest a parabola for c = sqrt(2 / n): that is the log of v
    plus the variance with which one unit's effect is measured. For a correlation the two are -2 rho se / (1 - rho^2)
    and -2 rho / sqrt(n).
    """
    power, (low, high) = parameter.smooth_power, _ENDS[parameter.scale]
    value, error = _smooth(parameter, estimate, se)
    if parameter.between:
        usual, best = -2 * value * error / (1 - value**2), -2 * value / np.sqrt(units)
    else:
        usual, best = error / value, np.sqrt(2 / units) + 0 * value
    limits = np.clip(value + error * np.expm1(np.outer([-z, z], best)) / best, low, high) ** (1 / power)
    misled = z**2 / 2 * (np.abs(usual) - np.abs(best)) > _TOLERABLE
    return np.where(misled & (parameter.scale is not Scale.LOG_LOG), limits, np.nan)


def _distances(parameter: Parameter, estimate: Array, se: Array) -> Array:
    """(2, dataset) standard errors from each end of the range. With no SE they are NaN, or zero at the end itself."""
    value, error = _smooth(parameter, estimate, se)
    gaps = np.abs(value - np.array(_ENDS[parameter.scale])[:, None])
    return np.where(gaps == 0, 0.0, gaps / error)


def _smooth(parameter: Parameter, estimate: Array, se: Array) -> tuple[Array, Array]:
    """The estimate and its standard error, with an SD taken as a variance."""
    power = parameter.smooth_power
    return estimate**power, power * estimate ** (power - 1) * se


def _profile(
    fit: ModelFit, likelihood: LogLikelihood, parameter: Parameter, datasets: Index, level: float, end: float
) -> Array:
    """A variance of zero takes its k correlations with it, so the likelihood ratio there follows an even mixture of
    chi-squares on k and k + 1 degrees of freedom (Stram and Lee 1994). The lower limit allows for that."""
    model, power, critical = fit.model, parameter.smooth_power, NormalDist().inv_cdf(0.5 + level / 2)
    if end == 0 and (correlations := sum(parameter in other.between for other in model.reported)):
        critical = np.sqrt(mixture_quantile(correlations, 0.5 + level / 2))
    function = partial(model.smooth_component, parameter)
    return profile_limit(likelihood, lambda x: function(likelihood.theta(x)), datasets, critical, end) ** (1 / power)
