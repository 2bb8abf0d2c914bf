"""Models with variances of their own, which are estimated through square roots so that zero is an ordinary point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.model.effects.rotation import AT_ZERO
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array, Mask
from jmsim.numerics.autodiff.jet import Quantity
from jmsim.numerics.matrices import diagonal


@dataclass(frozen=True)
class Rooted(JointModel):
    """Its theta ends with the roots, and has no loadings."""

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """For each, the name of the reported parameter that it bears on most."""
        raise NotImplementedError

    def variances(self, roots: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        raise NotImplementedError

    def true_roots(self, truth: Mapping[str, float]) -> list[float]:
        return [float(np.sqrt(truth[name])) for name in self.roots]

    @property
    def size(self) -> int:
        return len(self.parameters) + len(self.roots)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return (*(parameter.name for parameter in self.parameters), *self.roots)

    def natural(self, theta: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        first = len(self.parameters)
        found = self.natural_parameters(theta)
        return dict(sorted((found | self.variances(theta[first:])).items(), key=lambda item: self._place(item[0])))

    def smooth_component(self, parameter: Parameter, theta: Sequence[Quantity]) -> Quantity:
        return self.variances(theta[len(self.parameters) :])[parameter]

    def snap(self, theta: Array, covariance: Array) -> tuple[Array, Mask]:
        small = np.abs(theta) <= AT_ZERO * np.sqrt(diagonal(covariance))
        small[: len(self.parameters)] = False
        return theta * ~small, np.asarray(small.any(axis=0))
