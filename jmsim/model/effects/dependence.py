"""Dependence between outcomes that normal random effects with a free covariance do not describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.columns.centring import Margin
from jmsim.model.columns.column import Column
from jmsim.model.parameters import Parameter
from jmsim.numerics.autodiff.jet import Quantity


@dataclass(frozen=True)
class Dependence:
    """A gamma frailty, the components of twins, or a marker that is described given the time of death.

    A model that has one has no normal random effects. Its theta holds the events' parameters, then these
    `parameters`, and then the `roots`: variances are estimated through square roots, so that zero is an ordinary point.
    """

    kind: ClassVar[str] = "clustered"  # which methods can fit it
    predicts_from_cluster: ClassVar[bool] = True  # whether a fit must keep each cluster's posterior, to predict

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    @property
    def roots(self) -> tuple[Parameter, ...]:
        """For each root, the reported parameter that it bears on most."""
        raise NotImplementedError

    def variance_components(self, roots: Sequence[Quantity]) -> dict[Parameter, Quantity]:
        """As they are reported. By default each variance is the square of its root."""
        return {parameter: root * root for parameter, root in zip(self.roots, roots, strict=True)}

    def true_roots(self, truth: Mapping[str, float]) -> list[float]:
        """The inverse of `variance_components`, from values by name."""
        return [float(np.sqrt(truth[parameter.name])) for parameter in self.roots]

    def for_generating(self) -> tuple[Self, dict[str, float]]:
        """With what a fit holds fixed set free, since the truth may differ; and the values at which it was fixed."""
        return self, {}

    @property
    def markers(self) -> tuple[str, ...]:
        """The names of any markers that it describes."""
        return ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those of its linear predictor, if it has one."""
        return ()

    @property
    def margins(self) -> list[Margin]:
        return []

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences to show with its estimates."""
        return ()

    def check(self, batch: Batch) -> None:
        """Raise InputError if it cannot be evaluated on these data."""
