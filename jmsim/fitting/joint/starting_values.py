"""Starting values that a user gives, by the names and on the scales of the reported parameters."""

from collections.abc import Mapping

import numpy as np

from jmsim.errors import InputError, suggest
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Scale
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import cholesky


def check_start(model: JointModel, start: Mapping[str, float]) -> None:
    scales = {parameter.name: parameter.scale for parameter in model.reported}
    for name, value in start.items():
        if name not in scales:
            raise InputError(f"'{name}' is not a parameter of this model; {suggest(name, scales)}", ("start",))
        if scales[name] is Scale.LOG and not value > 0:
            raise InputError(f"{name} must start above 0, not at {value:g}", ("start",))
        if scales[name] is Scale.FISHER and not abs(value) < 1:
            raise InputError(f"{name} must start between -1 and 1, not at {value:g}", ("start",))


def with_start(model: JointModel, theta: Array, start: Mapping[str, float]) -> Array:
    """theta (parameter, dataset) with these values in place of its own."""
    count, size = len(model.parameters), len(model.effects)
    uncentring = np.eye(count)
    for target, source, multiple in model.margins:
        uncentring[target, source] += multiple
    given = [row for row, parameter in enumerate(model.parameters) if parameter.name in start]
    values = np.array([model.parameters[row].stored.forward(np.array(start[model.labels[row]])) for row in given])
    # The rest keep their centred values, so that a new coefficient does not move the level of the hazard.
    fixed = theta[:count].copy()
    fixed[given] += np.linalg.solve(uncentring[np.ix_(given, given)], values[:, None] - uncentring[given] @ fixed)
    natural = {parameter.name: value for parameter, value in model.natural(list(theta)).items()} | dict(start)
    covariance = np.zeros((size, size, theta.shape[-1]))
    for j, k in model.loadings:
        rho = 1.0 if j == k else np.nan_to_num(natural[model.correlation(min(j, k), max(j, k)).name])
        covariance[j, k] = natural[model.standard_deviation(j).name] * natural[model.standard_deviation(k).name] * rho
    # The floor mends correlations that do not make a positive definite matrix together.
    return model.pack(list(fixed), cholesky(covariance, 0.01 * np.einsum("iid->id", covariance)))
