"""A model fitted to a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jmsim.data.batch import Batch
from jmsim.model.component import Values
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role
from jmsim.numerics.arrays import Array, Index, Mask, members
from jmsim.numerics.matrices import act, diagonal
from jmsim.numerics.optimise.newton import Maximum

Statuses = NDArray[np.object_]

_STATUS = np.array(["ok", "not_converged", "unidentified"], dtype=object)  # by Outcome


@dataclass(frozen=True)
class ModelFit:
    """The last axis is the data set, or for `u` the subject."""

    model: JointModel
    theta: Array
    covariance: Array
    loglik: Array
    status: Statuses  # "ok" or a failure; boundaries are found on reporting
    u: Array  # (effect, subject) posterior modes of the standardised effects
    diagnostics: dict[str, NDArray[Any]] = field(default_factory=dict)
    baselines: dict[str, Steps] = field(default_factory=dict)  # unspecified ones, for a batch of one
    # By reported name, limits (2, dataset) that take the place of Wald's; NaN where those stand.
    limits: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def at(cls, model: JointModel, maximum: Maximum, u: Array, searched: Sequence[Parameter] | None = None) -> Self:
        """`searched` are the maximum's parameters, if they are only some of the model's."""
        parameters = model.entries if searched is None else searched
        labels = np.array(["", *(parameter.name for parameter in parameters)], dtype=object)
        # Of those that are undetermined together, name the last coefficient: it is what a user can remove.
        ranks = np.arange(1, len(labels)) + len(labels) * np.array(
            [p.role is Role.COEFFICIENT for p in parameters], int
        )
        names = labels[np.insert(maximum.flat * ranks[:, None], 0, 0, axis=0).argmax(axis=0)]
        diagnostics = {"evaluations": maximum.evaluations, "unidentified": names}
        return cls(model, maximum.x, maximum.covariance, maximum.value, _STATUS[maximum.outcome], u, diagnostics)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Batches end to end."""
        arrays = ("theta", "covariance", "loglik", "status", "u")
        joined = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in arrays}
        diagnostics = {key: np.concatenate([part.diagnostics[key] for part in parts]) for key in parts[0].diagnostics}
        limits = {name: np.hstack([part.limits[name] for part in parts]) for name in parts[0].limits}
        return cls(parts[0].model, **joined, diagnostics=diagnostics, baselines={}, limits=limits)

    @property
    def ok(self) -> Mask:
        return self.status == "ok"

    @property
    def without_maximum(self) -> Mask:
        """Where the search found no finite maximum, which another start might."""
        return np.isin(self.status, ("not_converged", "unidentified"))

    @property
    def usable_theta(self) -> Array:
        """NaN where the fit failed, so that whatever builds on it stops at once."""
        return np.where(self.ok, self.theta, np.nan)

    def failing(self, where: Mask, status: str | Statuses) -> Self:
        return replace(self, status=np.where(where, status, self.status))

    def values(self, batch: Batch) -> Values:
        """Each subject's inputs, with the random effects at their posterior mode."""
        theta = batch.broadcast(self.usable_theta)
        return self.model.values(theta, act(self.model.covariance_factor(theta), self.u))

    def take(self, datasets: Index) -> Self:
        size = self.u.shape[-1] // len(self.status)
        parts = (part[..., datasets] for part in (self.theta, self.covariance, self.loglik, self.status))
        diagnostics = {name: values[datasets] for name, values in self.diagnostics.items()}
        baselines = self.baselines if len(datasets) == len(self.status) == 1 else {}
        return type(self)(self.model, *parts, self.u[:, members(datasets, size)], diagnostics, baselines)  # type: ignore[call-arg, arg-type]

    def put(self, datasets: Index, other: Self) -> None:
        for name in ("theta", "covariance", "loglik", "status"):
            getattr(self, name)[..., datasets] = getattr(other, name)
        self.u[:, members(datasets, self.u.shape[-1] // len(self.status))] = other.u
        for name, values in other.diagnostics.items():
            self.diagnostics[name][datasets] = values

    def part(self, model: JointModel) -> Self:
        """The fit of a part of the model that is independent of the rest."""
        rows, effects = _places(model, self.model)
        covariance = self.covariance[np.ix_(rows, rows)]
        return replace(self, model=model, theta=self.theta[rows], covariance=covariance, u=self.u[effects])

    def with_part(self, part: "ModelFit") -> Self:
        """With that part's estimates and modes in place of its own."""
        (rows, effects), theta, u = _places(part.model, self.model), self.theta.copy(), self.u.copy()
        theta[rows], u[effects] = part.theta, part.u
        return replace(self, theta=theta, u=u)

    def natural(self) -> Array:
        """(reported parameter, dataset) estimates alone."""
        return np.array(list(self.model.natural(list(self.theta)).values())).reshape(-1, len(self.status))


def pooled_outcome(fits: Sequence[ModelFit]) -> tuple[Statuses, dict[str, NDArray[Any]]]:
    """The status and diagnostics of fits that belong together. The last failure among them names it."""
    status, diagnostics = fits[0].status.copy(), dict[str, NDArray[Any]]()
    for fit in fits:
        status = np.where(fit.ok, status, fit.status)
        named = np.where(fit.ok, diagnostics.get("unidentified", ""), fit.diagnostics["unidentified"])
        diagnostics |= fit.diagnostics | {"unidentified": named}
    return status, diagnostics


def assemble(model: JointModel, fits: Sequence[ModelFit]) -> ModelFit:
    """What independent fits of a model's parts amount to. All that they leave out is zero."""
    status, diagnostics = pooled_outcome(fits)
    theta, covariance = np.zeros((model.size, len(status))), np.zeros((model.size, model.size, len(status)))
    u = np.zeros((len(model.effects), fits[0].u.shape[-1]))
    for fit in fits:
        rows, effects = _places(fit.model, model)
        theta[rows], covariance[np.ix_(rows, rows)], u[effects] = fit.theta, fit.covariance, fit.u
    baselines = {name: steps for fit in fits for name, steps in fit.baselines.items()}
    return ModelFit(
        model, theta, covariance, np.sum([fit.loglik for fit in fits], axis=0), status, u, diagnostics, baselines
    )


def _places(part: JointModel, whole: JointModel) -> tuple[list[int], list[int]]:
    """Where a part's theta and random effects lie among those of the whole model."""
    effects = [whole.effects.index(effect) for effect in part.effects]
    rows = [whole.parameters.index(parameter) for parameter in part.parameters]
    rows += [len(whole.parameters) + whole.loadings.index((effects[j], effects[k])) for j, k in part.loadings]
    return rows, effects


def distance(theta: Array, other: Array, covariance: Array) -> Array:
    """(dataset,) the most standard errors by which two parameter vectors differ in any entry."""
    return (np.abs(theta - other) / np.sqrt(diagonal(covariance))).max(axis=0)
