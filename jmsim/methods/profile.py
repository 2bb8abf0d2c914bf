"""Profile-likelihood limits for a quantity that cannot be negative, where Wald limits fail near zero."""

from collections.abc import Callable, Sequence

import numpy as np

from jmsim.methods.fitted import Fit
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.jet import Jet
from jmsim.numerics.matrices import act, diagonal, inner, product
from jmsim.numerics.newton import Objective, Outcome, maximise

_STIFFNESS = 4.0  # of the spring, relative to the profile's own curvature
_STRIDE = 0.6  # the step that a small root may take


def profile_limit(
    objective: Objective,
    fit: Fit,
    datasets: Index,
    quantity: Callable[[Sequence[Jet]], Jet],
    z: float,
    points: Array,
    most: float,
) -> Array:
    """Where the signed root of twice the fall in log-likelihood is `z`, from zero to `most`; NaN if the search fails.

    The maximum under a spring that pulls the quantity towards some value lies on the profile, and the
    spring's force there is the profile's slope. So each fit gives a Newton step for the limit.
    `points` (parameter, every dataset) holds a theta near the limit, or else NaN, and receives the last one found.
    """
    theta, limit, pending = fit.theta[:, datasets], np.full(len(datasets), np.nan), np.arange(len(datasets))
    estimate, gradient, hessian = _dense(quantity, theta)
    bent = product(hessian, fit.covariance[..., datasets])
    unit = np.sqrt(
        inner(gradient, act(fit.covariance[..., datasets], gradient)) + np.einsum("ijd,jid->d", bent, bent) / 8
    )
    unit, roots = np.minimum(unit, 0.3), np.arange(len(theta))[:, None] >= len(fit.model.parameters)
    # Zero is a stationary point in a variance's root, and slow to leave.
    least = np.minimum(np.sqrt(diagonal(fit.covariance[..., datasets])), _STRIDE / 2)
    theta = np.where(roots & (np.abs(theta) < least), np.copysign(least, theta), theta)

    def reach(x: Array) -> Array:
        return np.where(roots, np.maximum(np.abs(x) / 2, _STRIDE), np.inf)

    hinted = np.isfinite(points[0, datasets])
    theta = np.where(hinted, points[:, datasets], theta)
    goal = np.where(hinted, _dense(quantity, theta)[0], np.clip(estimate + z * unit, 0, most))
    unit = np.where(hinted & (goal > 0.01 * unit), np.maximum(np.abs((goal - estimate) / z), unit / 4), unit)
    for _ in range(12):
        stiffness, centre = _STIFFNESS / unit**2, goal + z * unit / _STIFFNESS

        def sprung(
            x: Array, active: Index, stiffness: Array = stiffness, centre: Array = centre, which: Index = pending
        ) -> tuple[Array, Array, Array]:
            (value, slope, bend), (q, dq, ddq) = objective(x, datasets[which[active]]), _dense(quantity, x)
            k, stretch = stiffness[which[active]], q - centre[which[active]]
            return (value - k * stretch**2 / 2, slope - k * stretch * dq, bend - k * (dq * dq[:, None] + stretch * ddq))

        found = maximise(sprung, theta[:, pending], tolerance=1e-2, noise=1e-3, limit=25, reach=reach)
        theta[:, pending], reached = found.x, _dense(quantity, found.x)[0]
        force = stiffness[pending] * (reached - centre[pending])
        fall = fit.loglik[datasets[pending]] - found.value - force**2 / (2 * stiffness[pending])
        root = np.sqrt(2 * np.maximum(fall, 1e-6))
        step = np.clip((root - abs(z)) * root / force, -4 * unit[pending], 4 * unit[pending])
        goal[pending] = np.clip(reached + step, 0, most)
        end = 0.0 if z < 0 else most
        ended = (np.abs(reached - end) < 0.01 * unit[pending]) & (root < abs(z))
        done, converged = ended | (np.abs(root - abs(z)) < 0.1), found.outcome == Outcome.CONVERGED
        limit[pending[done & converged]] = np.where(ended, end, goal[pending])[done & converged]
        unit[pending] = np.clip(root / np.abs(force), unit[pending] / 4, unit[pending] * 4)
        if not len(pending := pending[~done & converged]):
            break
    points[:, datasets] = theta
    return limit


def _dense(quantity: Callable[[Sequence[Jet]], Jet], theta: Array) -> tuple[Array, Array, Array]:
    jet = quantity([Jet.variable(value, number) for number, value in enumerate(theta)])
    return jet.value, *jet.dense(*theta.shape)
