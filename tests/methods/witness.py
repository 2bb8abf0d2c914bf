"""Hold a fit to a slow likelihood that shares no code with it."""

import numpy as np
import pytest


def derivatives(function, x, steps, second=True):
    """The gradient and Hessian by central differences."""
    moves = np.diag(steps)
    gradient = np.array([function(x + move) - function(x - move) for move in moves]) / (2 * steps)
    hessian = np.zeros(moves.shape)
    for j, k in zip(*np.triu_indices(len(x) * second), strict=True):
        corners = (a * b * function(x + a * moves[j] + b * moves[k]) for a in (1, -1) for b in (1, -1))
        hessian[j, k] = hessian[k, j] = sum(corners) / (4 * steps[j] * steps[k])
    return gradient, hessian


def as_vector(fit, loglik, names):
    """`loglik(values, jumps)` as a function of these parameters and the log jumps, and the fit's point."""
    estimates = {name: parameter.estimate for name, parameter in fit.parameters.items()}
    jumps = {name: np.log(steps.jumps) for name, steps in fit.baselines.items()}

    def function(x):
        own, *parts = np.split(x, np.cumsum([len(names), *map(len, jumps.values())])[:-1])
        return loglik(estimates | dict(zip(names, own, strict=True)), dict(zip(jumps, map(np.exp, parts), strict=True)))

    return function, np.concatenate([[estimates[name] for name in names], *jumps.values()])


def assert_maximum(fit, loglik, names=None, errors=True):
    """The fit has this log-likelihood, lies at its maximum, and has the SEs of its full information."""
    assert fit.status == "ok", fit.parameters
    names = names or [name for name in fit.parameters if ".share." not in name]
    function, x = as_vector(fit, loglik, names)
    se = np.array([fit.parameters[name].se for name in names])
    scale = np.append(se, np.full(len(x) - len(names), 0.1))
    gradient, hessian = derivatives(function, x, 0.003 * scale, errors)
    assert fit.loglik == pytest.approx(function(x), abs=1e-3), fit.loglik - function(x)
    if errors:
        covariance = np.linalg.inv(-hessian)
        assert gradient @ covariance @ gradient < 0.01**2, gradient @ covariance @ gradient
        assert se == pytest.approx(np.sqrt(np.diag(covariance))[: len(names)], rel=0.01), names
    else:
        assert np.abs(gradient * scale).max() < 0.02, gradient * scale
