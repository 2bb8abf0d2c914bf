"""What a method returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from jmsim.numerics.arrays import Array, Mask

if TYPE_CHECKING:  # Readers of results import this module, and need none of the models.
    from jmsim.fitting.results.state import State

USABLE = ("ok", "boundary")

STATUSES = {
    "ok": "converged, with valid standard errors",
    "boundary": "a variance is zero or a correlation is one; the estimates are valid and kept",
    "no_events": "no subject had the event",
    "few_events": "there are no more events than the event's model has parameters",
    "no_measurements": "too few measurements to fit the marker",
    "not_converged": "the optimiser did not reach a maximum",
    "unidentified": "the data do not determine a parameter: collinearity, separation or a flat likelihood",
    "inaccurate": "the finest quadrature rule still moved the estimates, or a marker is too precise for the arithmetic",
    "labels_swapped": "exchangeable parameters of a curve changed places",
    "bootstrap_failed": "over 10% of the bootstrap fits failed",
    "refused": "the data set is beyond one of the method's limits, such as that on memory",
    "error": "the user's method raised an exception, or returned no valid estimates",
}


@dataclass(frozen=True)
class Estimates:
    """One method's results on a batch. NaN stands for a missing value, and fills a failed data set."""

    parameters: tuple[str, ...]
    estimate: Array  # (parameter, dataset), as are se, lower and upper
    se: Array
    lower: Array
    upper: Array
    status: NDArray[np.object_]  # (dataset,) keys of STATUSES
    loglik: Array  # (dataset,) NaN where the method maximises no single likelihood
    # Each (dataset,): iterations, nodes, failed bootstraps, the unidentified parameter, and so on.
    diagnostics: Mapping[str, NDArray[np.generic]] = field(default_factory=dict)
    correlation: Array | None = None  # (parameter, parameter, dataset) of the estimates; `join` drops it
    skewed: Mask | None = None  # (parameter, dataset) where the interval is not Wald's; `join` drops it
    notes: tuple[str, ...] = ()  # sentences that the output must show
    # For a batch of one only, since a study has no use for them:
    covariance: Array | None = None  # (parameter, parameter) of the estimates; NaN where there is no SE
    knots: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # as `model.knots` would pin them
    references: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by event, those that it had to add
    baselines: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)  # unspecified: times and jumps
    clusters: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)  # each effect's means and SDs
    state: "State | None" = None  # for prediction, if the fit succeeded

    @classmethod
    def refused(cls, parameters: tuple[str, ...], reason: str) -> Self:
        """For one data set."""
        estimate, se, lower, upper = np.full((4, len(parameters), 1), np.nan)
        status, diagnostics = np.array(["refused"], object), {"message": np.array([reason], object)}
        return cls(parameters, estimate, se, lower, upper, status, np.full(1, np.nan), diagnostics)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Batches end to end. A diagnostic that a batch lacks is zero or empty there."""
        arrays = ("estimate", "se", "lower", "upper", "status", "loglik")
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in arrays
        }
        types = {key: values.dtype for part in parts for key, values in part.diagnostics.items()}
        diagnostics = {
            key: np.concatenate([part.diagnostics.get(key, np.zeros(len(part.status), kind)) for part in parts])
            for key, kind in types.items()
        }
        return cls(parts[0].parameters, **joined, diagnostics=diagnostics)
