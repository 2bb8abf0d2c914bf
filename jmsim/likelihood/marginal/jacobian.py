"""How the parameters enter the components' inputs."""

import numpy as np

from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index


class ParameterJacobian:
    """The derivative of the inputs a in theta, at fixed standardised effects u, as a list of its non-zero entries.

    An input is a parameter beta plus an effect j: a = beta + sum over k of L_jk u_k. So each entry adds one parameter
    to one input, times a multiplier: 1 for beta, or u_k for L_jk. Derivatives are worked out by entry, and then summed
    by parameter. Here the inputs are renumbered so that those that hold a random effect come first.
    """

    def __init__(self, model: JointModel) -> None:
        order = sorted(range(len(model.inputs)), key=lambda i: model.input_positions[i][1] is None)
        positions = [model.input_positions[i] for i in order]
        self.place = {number: place for place, number in enumerate(order)}  # from a jet's numbers to those here
        self.effects = [effect for _, effect in positions if effect is not None]  # that of each of the first inputs
        # The nodes do not move with an unspecified baseline's jumps, so they must not move with the coefficients whose
        # level those jumps take up either.
        fixed = {item for event in model.events if event.baseline.unspecified for item in event.inputs}
        self.moves_nodes = np.array([model.inputs[number] not in fixed for number in order], bool)
        entries = [(p, i, 0) for i, (p, _) in enumerate(positions) if p is not None]
        for p, (j, k) in enumerate(model.loadings, len(model.parameters)):
            entries += [(p, i, 1 + k) for i, effect in enumerate(self.effects) if effect == j]
        # For each entry: its parameter, its input, and the position of its multiplier in (1, u).
        parameter, self.input, self.multiplier = np.array(entries, dtype=np.intp).reshape(-1, 3).T
        self._incidence = np.eye(model.size)[:, parameter]

    @property
    def inputs(self) -> int:
        return len(self.place)

    @property
    def entries(self) -> int:
        return len(self.input)

    def by_parameter(self, by_entry: Array) -> Array:
        """Derivatives (entry, ...) as (parameter, ...)."""
        return np.tensordot(self._incidence, by_entry, axes=1)

    def by_entry(self, by_input: Array, nodes: Array, entries: Index | slice = slice(None)) -> Array:
        """Derivatives (input, node, subject) as (entry, node, subject), at the nodes u (effect, node, subject)."""
        derivatives = by_input[self.input[entries]]
        for derivative, multiplier in zip(derivatives, self.multiplier[entries], strict=True):
            if multiplier:
                derivative *= nodes[multiplier - 1]
        return derivatives
