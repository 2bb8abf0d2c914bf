"""The distribution of the remaining inputs given the Gaussian markers, and its derivatives in theta.

The random inputs are a = c + W b. Given the markers, b has the mean L E[u] and the covariance Sigma = L P P'L', where
P is the posterior factor of u. Let the columns of Q be an orthonormal basis for the rows of W L P, and F = P Q. Then

    a = m + C z,    m = c + W L E[u],    C = W L F,    z ~ N(0, I),

and the directions of u that F leaves out do not reach a. Only C C' matters, so any dC with C dC' + dC C' = d(W Sigma
W') will serve as its derivative. The one used here divides by nothing, so an association or a variance of zero needs no
care. With A = -W D Z'V^-1, U = W + A Z and g = Z'V^-1 r:

    parameter       dm                      dC
    beta            dc + A X                0
    log sigma       2 sigma^2 A V^-1 r      -A Z L F        both over that marker's rows
    in W            dc + dW L E[u]          dW L F
    L               U (dL L' + L dL') g     U dL F

The subject is the first axis of every array, and gaussian.py has the rest of the notation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.reduced.gaussian import GaussianMarkers
from jmsim.likelihood.marginal.reduced.model import Reduction
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Jet


@dataclass(frozen=True)
class GivenMarkers:
    model: JointModel
    reduction: Reduction
    markers: GaussianMarkers
    inputs: list[Jet]  # of the rest at the mean of b, with derivatives in the whole model's inputs

    @classmethod
    def of(cls, model: JointModel, reduction: Reduction, batch: Batch, theta: Array) -> Self:
        """theta is (parameter, subject)."""
        markers = GaussianMarkers.of(reduction.gaussian, model, batch, theta)
        at_mean = model.values(theta, markers.mean_of_b, "all")
        return cls(model, reduction, markers, reduction.inputs(batch.covariates, at_mean))

    @property
    def subjects(self) -> int:
        return len(self.markers.z)

    @cached_property
    def w(self) -> Array:
        """(subject, random input, effect)."""
        w = np.zeros((self.subjects, len(self.reduction.rest.effects), len(self.model.effects)))
        for row, jet in enumerate(self.inputs[: w.shape[1]]):
            for number, derivative in jet.grad.items():
                if (effect := self.model.input_positions[number][1]) is not None:
                    w[:, row, effect] += derivative
        return w

    @cached_property
    def dw(self) -> tuple[list[int], Array]:
        """The places in theta of the parameters that enter W, and dW (subject, parameter, random input, effect)."""
        positions, changes = self.model.input_positions, dict[int, Array]()
        for row, jet in enumerate(self.inputs[: self.w.shape[1]]):
            for pair, derivative in jet.hess.items():
                for first, second in pair, pair[::-1]:
                    parameter, effect = positions[first][0], positions[second][1]
                    if parameter is not None and effect is not None:
                        changes.setdefault(parameter, np.zeros(self.w.shape))[:, row, effect] += derivative
        stacked = np.array(list(changes.values())).reshape(len(changes), *self.w.shape)
        return list(changes), np.ascontiguousarray(stacked.swapaxes(0, 1))

    @cached_property
    def f(self) -> Array:
        """(subject, effect, dimension). Where a has more entries than it sees effects, Q spans those effects."""
        factor, posterior = self.markers.covariance_factor, self.markers.posterior_factor
        if not self.reduction.rest.rank:
            return posterior[..., :0]
        seen = self.w @ factor if self.w.shape[1] == self.reduction.rest.rank else factor[:, self.reduction.seen]
        q, t = np.linalg.qr((seen @ posterior).mT)
        return posterior @ (q * np.where(np.einsum("sii->si", t) < 0, -1.0, 1.0)[:, None])

    @cached_property
    def lf(self) -> Array:
        return self.markers.covariance_factor @ self.f

    @cached_property
    def a(self) -> Array:
        """(subject, random input, row)."""
        factor = self.markers.covariance_factor
        return -(self.w @ factor @ factor.mT @ self.markers.inverse_z.mT)

    @cached_property
    def u(self) -> Array:
        """(subject, random input, effect)."""
        return self.w + self.a @ self.markers.z

    @property
    def theta(self) -> Array:
        """(parameter, subject) that of the `ReducedModel`."""
        means = np.empty((len(self.inputs), self.subjects))
        for row, jet in zip(means, self.inputs, strict=True):
            row[:] = jet.value
        return np.vstack([means, (self.w @ self.lf).reshape(self.subjects, -1).T])

    @cached_property
    def jacobian(self) -> Array:
        """(subject, parameter of the `ReducedModel`, parameter of the whole model), by the table above."""
        model, markers, (subjects, n_random, _) = self.model, self.markers, self.w.shape
        jacobian = np.zeros((subjects, self.reduction.rest.size, model.size))
        for row, jet in enumerate(self.inputs):
            for number, derivative in jet.grad.items():
                if (parameter := model.input_positions[number][0]) is not None:
                    jacobian[:, row, parameter] += derivative
        dm = jacobian[:, :n_random]
        dc = jacobian[:, len(self.inputs) :].reshape(subjects, n_random, self.f.shape[2], model.size)  # a view
        dm[..., markers.beta_places] += self.a @ markers.x
        errors = markers.sigma[:, None] ** 2 * markers.solved.mT  # their posterior means
        dm[..., markers.sigma_places] += 2 * self.a * errors @ markers.has_sigma
        dc[..., markers.sigma_places] = -self.a[:, :, None] * (markers.z @ self.lf).mT[:, None] @ markers.has_sigma
        places, dw = self.dw
        dc[..., places] = np.moveaxis(dw @ self.lf[:, None], 1, -1)
        (j, k), loadings = np.transpose(model.loadings), slice(len(model.parameters), None)
        u_of_row = self.u[..., j]
        dm[..., loadings] = u_of_row * markers.mean_of_u.mT[..., k]
        dm[..., loadings] += (self.u @ markers.covariance_factor)[..., k] * markers.effect_score.mT[..., j]
        np.multiply(u_of_row[:, :, None], self.f.mT[:, None][..., k], out=dc[..., loadings])
        return jacobian

    def effects_at(self, z: Array) -> Array:
        """u (effect, subject): its mean given the markers and z (dimension, subject)."""
        return (self.markers.mean_of_u + self.f @ z.T[..., None])[..., 0].T

    def nearest_to(self, u: Array) -> Array:
        """z (dimension, subject) at which the rest has the same inputs as at u (effect, subject)."""
        markers, gap = self.markers, u.T[..., None] - self.markers.mean_of_u
        scaled = markers.z @ markers.covariance_factor / markers.sigma[..., None]
        return (self.f.mT @ (gap + scaled.mT @ (scaled @ gap)))[..., 0].T
