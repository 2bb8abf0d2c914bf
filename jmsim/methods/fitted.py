"""A model fitted to a batch, and its translation into estimates with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jmsim.data.batch import Batch
from jmsim.methods.estimates import Estimates
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter, Scale, Values
from jmsim.models.rotation import on_boundary
from jmsim.numerics.arrays import Array, Index, Mask, members
from jmsim.numerics.jet import Jet
from jmsim.numerics.matrices import act, diagonal
from jmsim.numerics.newton import Maximum, Outcome

Statuses = NDArray[np.object_]

_STATUS = np.array(["ok", "not_converged", "unidentified"], dtype=object)  # by Outcome


@dataclass(frozen=True)
class Fit:
    """The last axis is the data set, or for `u` the subject."""

    model: JointModel
    theta: Array
    covariance: Array
    loglik: Array
    status: Statuses  # "ok" or a failure; boundaries are found on reporting
    u: Array  # (effect, subject) posterior modes of the standardised effects
    diagnostics: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def at(cls, model: JointModel, found: Maximum, u: Array, blamed: Sequence[str] = ()) -> Self:
        """`blamed` names the maximum's parameters, if they are not the model's."""
        names = np.array(blamed or model.labels or [""], dtype=object)[found.flattest]
        diagnostics = {
            "evaluations": found.evaluations,
            "unidentified": np.where(found.outcome == Outcome.FLAT, names, ""),
        }
        return cls(model, found.x, found.covariance, found.value, _STATUS[found.outcome], u, diagnostics)

    @property
    def ok(self) -> Mask:
        return self.status == "ok"

    @property
    def usable_theta(self) -> Array:
        """NaN where the fit failed, so that whatever builds on it stops at once."""
        return np.where(self.ok, self.theta, np.nan)

    def failing(self, where: Mask, status: str | Statuses) -> Self:
        return replace(self, status=np.where(where, status, self.status))

    def values(self, batch: Batch) -> Values:
        """Each subject's inputs, with the random effects at their posterior mode."""
        theta = batch.spread(self.usable_theta)
        return self.model.values(theta, act(self.model.factor(theta), self.u))

    def take(self, datasets: Index) -> Self:
        size = self.u.shape[-1] // len(self.status)
        parts = (part[..., datasets] for part in (self.theta, self.covariance, self.loglik, self.status))
        diagnostics = {name: values[datasets] for name, values in self.diagnostics.items()}
        return type(self)(self.model, *parts, self.u[:, members(datasets, size)], diagnostics)  # type: ignore[call-arg, arg-type]

    def put(self, datasets: Index, other: Self) -> None:
        for name in ("theta", "covariance", "loglik", "status"):
            getattr(self, name)[..., datasets] = getattr(other, name)
        self.u[:, members(datasets, self.u.shape[-1] // len(self.status))] = other.u
        for name, values in other.diagnostics.items():
            self.diagnostics[name][datasets] = values

    def natural(self) -> Array:
        """(reported parameter, dataset) estimates alone."""
        return np.array(list(self.model.natural(list(self.theta)).values())).reshape(-1, len(self.status))


def joint_theta(markers: Fit, events: Sequence[Fit]) -> Array:
    """The joint model's theta that fits of its parts amount to."""
    theta, count = markers.usable_theta, len(markers.model.parameters)
    return np.vstack([theta[:count], *(event.usable_theta for event in events), theta[count:]])


def distance(theta: Array, other: Array, covariance: Array) -> Array:
    """(dataset,) the most standard errors by which two parameter vectors differ in any entry."""
    return (np.abs(theta - other) / np.sqrt(diagonal(covariance))).max(axis=0)


def summarise(fits: Sequence[Fit], level: float) -> Estimates:
    """The estimates of fits that make up one method. The last failure among them names its status."""
    parts = [_delta_method(fit) for fit in fits]
    estimate, se = np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    status = np.where(np.any([part[2] for part in parts], axis=0), "boundary", "ok").astype(object)
    diagnostics: dict[str, NDArray[Any]] = {}
    for fit in fits:
        status = np.where(fit.ok, status, fit.status)
        named = np.where(fit.ok, diagnostics.get("unidentified", ""), fit.diagnostics["unidentified"])
        diagnostics |= fit.diagnostics | {"unidentified": named}
    loglik = fits[0].loglik if len(fits) == 1 else np.full(len(status), np.nan)
    parameters = [parameter for fit in fits for parameter in fit.model.reported]
    return with_intervals(parameters, estimate, se, status, loglik, diagnostics, level)


def with_intervals(
    parameters: Sequence[Parameter],
    estimate: Array,
    se: Array,
    status: Statuses,
    loglik: Array,
    diagnostics: dict[str, NDArray[Any]],
    level: float,
) -> Estimates:
    """Wald intervals, each on its parameter's own scale."""
    usable = (status == "ok") | (status == "boundary")
    estimate, se, loglik = (np.where(usable, values, np.nan) for values in (estimate, se, loglik))
    lower, upper, z = np.empty_like(se), np.empty_like(se), NormalDist().inv_cdf(0.5 + level / 2)
    for row, parameter in enumerate(parameters):
        scale = parameter.scale
        centre, half = scale.forward(estimate[row]), z * se[row] * scale.slope(estimate[row])
        lower[row], upper[row] = scale.back(centre - half), scale.back(centre + half)
    return Estimates(
        tuple(p.name for p in parameters), estimate, se, lower, upper, status, loglik, diagnostics
    )


def _delta_method(fit: Fit) -> tuple[Array, Array, Mask]:
    """Estimates and standard errors (reported parameter, dataset), and which data sets lie on a boundary."""
    model, first = fit.model, len(fit.model.parameters)
    theta = fit.theta.copy()
    theta[first:], boundary = on_boundary(model.loadings, theta[first:], fit.covariance[first:, first:])
    natural = model.natural([Jet.variable(value, number) for number, value in enumerate(theta)])
    estimate, se = np.empty((2, len(natural), len(fit.status)))
    for row, (parameter, jet) in enumerate(natural.items()):
        # Relative to the estimate, so that a rate of 1e-200 does not underflow on being squared.
        unit = jet.value if parameter.scale is Scale.LOG else 1.0
        slopes = np.array([np.broadcast_to(slope / unit, jet.value.shape) for slope in jet.grad.values()])
        block = fit.covariance[list(jet.grad)][:, list(jet.grad)]
        estimate[row], se[row] = jet.value, unit * np.sqrt(np.einsum("id,ijd,jd->d", slopes, block, slopes))
        if parameter.scale is Scale.FISHER:
            extreme = np.abs(jet.value) > 1 - 1e-12
            estimate[row, extreme], se[row, extreme] = np.sign(jet.value[extreme]), np.nan
    return estimate, se, boundary
