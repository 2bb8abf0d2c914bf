"""Each subject's random effects given their data: the mode, and the curvature there."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Component, Conditional, Values
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.jet import as_jet
from jmsim.numerics.matrices import act, diagonal, inner, product, transpose
from jmsim.numerics.newton import Maximum, maximise


def bind(components: Sequence[Component], batch: Batch, near: Values, points: int) -> Conditional:
    """The log-likelihood of all these components given the random effects."""
    parts = [component.bind(batch, near, points) for component in components]
    return lambda values: reduce(add, (part(values) for part in parts))


def modes(
    model: JointModel, batch: Batch, theta: Array, start: Array, points: int, tolerance: float
) -> Maximum:
    """Maximise over the standardised effects u (effect, subject); theta is (parameter, subject)."""
    return maximise(_LogPosterior(model, batch, theta, points), start, tolerance, limit=50)


class _LogPosterior:
    def __init__(self, model: JointModel, batch: Batch, theta: Array, points: int) -> None:
        self.model, self.batch, self.all_theta, self.points = model, batch, theta, points
        self.varied = {i: effect for i, (_, effect) in enumerate(model.sources) if effect is not None}
        self.count = -1

    def __call__(self, u: Array, subjects: Index) -> tuple[Array, Array, Array]:
        if len(subjects) != self.count:  # subjects only ever leave
            self._narrow(u, subjects)
        jet = as_jet(self.conditional(self.model.values(self.theta, act(self.lower, u)[:, None], "effects")))
        gradient, hessian = np.zeros_like(u), np.zeros((len(u), *u.shape))
        for i, slope in jet.grad.items():
            gradient[self.varied[i], None] += slope
        for (i, j), entry in jet.hess.items():
            hessian[self.varied[i], self.varied[j], None] += entry
            if i != j:
                hessian[self.varied[j], self.varied[i], None] += entry
        back = transpose(self.lower)
        hessian = product(product(back, hessian), self.lower)
        diagonal(hessian)[:] -= 1
        return np.ravel(jet.value) - 0.5 * inner(u, u), act(back, gradient) - u, hessian

    def _narrow(self, u: Array, subjects: Index) -> None:
        self.count = len(subjects)
        whole = self.count == self.all_theta.shape[-1]
        self.theta = self.all_theta if whole else self.all_theta.take(subjects, axis=-1)
        self.lower = self.model.factor(self.theta)
        batch = self.batch if whole else self.batch.subset(subjects, 1, self.count)
        near = self.model.values(self.theta, act(self.lower, u))
        self.conditional = bind(self.model.components, batch, near, self.points)
