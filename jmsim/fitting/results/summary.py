"""From fits to estimates with standard errors and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jmsim.fitting.model_fit import ModelFit, Statuses, pooled_outcome
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.state import State
from jmsim.model.parameters import Parameter, Scale
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.jet import Jet
from jmsim.numerics.matrices import diagonal


def summarise(fits: Sequence[ModelFit], level: float) -> Estimates:
    """The estimates of the fits that make up one method, taken to be independent of each other."""
    parts = [delta_method(fit) for fit in fits]
    estimate, se = np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    status, diagnostics = pooled_outcome(fits)
    status[(status == "ok") & np.any([part[3] for part in parts], axis=0)] = "boundary"
    # Competing events' likelihoods multiply; those of two steps do not.
    single = len(fits) == 1 or not any(fit.model.markers for fit in fits)
    loglik = np.sum([fit.loglik for fit in fits], axis=0) if single else np.full(len(status), np.nan)
    parameters = [parameter for fit in fits for parameter in fit.model.reported]
    limits = {name: values for fit in fits for name, values in fit.limits.items()}
    estimates = with_intervals(parameters, estimate, se, status, loglik, diagnostics, level, limits)
    correlation, first = np.zeros((len(se), *se.shape)), 0
    for block in (part[2] for part in parts):
        correlation[first : first + len(block), first : first + len(block)] = block
        first += len(block)
    estimates = replace(estimates, correlation=correlation)
    if len(status) > 1:
        return estimates
    return replace(
        estimates,
        covariance=correlation[..., 0] * estimates.se * estimates.se.T,
        baselines=_baselines(fits),
        state=State.of(fits) if all(fit.ok[0] for fit in fits) else None,
    )


def with_intervals(
    parameters: Sequence[Parameter],
    estimate: Array,
    se: Array,
    status: Statuses,
    loglik: Array,
    diagnostics: dict[str, NDArray[Any]],
    level: float,
    limits: Mapping[str, Array] | None = None,
) -> Estimates:
    """Wald intervals, each on its parameter's own scale, except where `limits` (2, dataset) holds others."""
    usable = (status == "ok") | (status == "boundary")
    estimate, se, loglik = (np.where(usable, values, np.nan) for values in (estimate, se, loglik))
    lower, upper, z = np.empty_like(se), np.empty_like(se), NormalDist().inv_cdf(0.5 + level / 2)
    skewed = np.zeros(se.shape, bool)
    for row, parameter in enumerate(parameters):
        scale = parameter.scale
        centre, half = scale.forward(estimate[row]), z * se[row] * scale.derivative(estimate[row])
        lower[row], upper[row] = scale.back(centre - half), scale.back(centre + half)
        if limits and parameter.name in limits:
            others = skewed[row] = usable & ~np.isnan(limits[parameter.name][0])
            lower[row, others], upper[row, others] = limits[parameter.name][:, others]
    names = tuple(parameter.name for parameter in parameters)
    return Estimates(names, estimate, se, lower, upper, status, loglik, diagnostics, skewed=skewed)


def delta_method(fit: ModelFit) -> tuple[Array, Array, Array, Mask]:
    """The reported parameters' estimates, standard errors and correlations, and which fits are on a boundary."""
    theta, boundary = fit.model.onto_boundary(fit.theta, fit.covariance)
    natural = fit.model.natural([Jet.variable(value, number, second_order=False) for number, value in enumerate(theta)])
    estimate, units = np.ones((2, len(natural), len(fit.status)))
    slopes = np.zeros((len(fit.status), len(natural), len(theta)))
    for row, (parameter, jet) in enumerate(natural.items()):
        estimate[row] = jet.value
        if parameter.scale in (
            Scale.LOG,
            Scale.LOG_LOG,
        ):  # so that a rate of 1e-200 does not underflow on being squared
            units[row] = jet.value
        if parameter.scale is Scale.FISHER:
            extreme = np.abs(jet.value) > 1 - 1e-12
            estimate[row, extreme], units[row, extreme] = np.sign(jet.value[extreme]), np.nan
        for number, slope in jet.grad.items():
            slopes[:, row, number] = slope / units[row]
    covariance = (slopes @ fit.covariance.transpose(2, 0, 1) @ slopes.swapaxes(1, 2)).transpose(1, 2, 0)
    relative_se = np.sqrt(diagonal(covariance))
    return estimate, units * relative_se, covariance / relative_se / relative_se[:, None], boundary


def _baselines(fits: Sequence[ModelFit]) -> dict[str, tuple[Array, Array]]:
    baselines = {}
    for fit in fits:
        for event in (event for event in fit.model.events if event.name in fit.baselines):
            steps, stored = fit.baselines[event.name], dict(zip(fit.model.labels, fit.theta[:, 0], strict=True))
            jumps = np.exp(steps.log_jumps + event.baseline_shift(stored))
            for number, name in enumerate(event.baselines):
                baselines[name] = (steps.ends[steps.strata == number], jumps[steps.strata == number])
    return baselines
