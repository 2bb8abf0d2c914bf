"""The features of a marker's trajectory that may enter an event's terms."""

from collections.abc import Callable

from jmsim.errors import InputError, suggest
from jmsim.models.trajectories import Trajectory
from jmsim.spec.formula import Association

# Each makes a trajectory of its own, with the same coefficients.
ASSOCIATIONS: dict[str, Callable[[Trajectory], Trajectory]] = {
    "value": lambda trajectory: trajectory,
}


def feature(association: Association, trajectory: Trajectory) -> Trajectory:
    if association.kind not in ASSOCIATIONS:
        raise InputError(
            f"unknown association '{association.text}'; {suggest(association.kind, ASSOCIATIONS)}"
        )
    return ASSOCIATIONS[association.kind](trajectory)
