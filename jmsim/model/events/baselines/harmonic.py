"""The harmonic process's parameters. It has no hazard of a subject's own: see models/revival/harmonic.py."""

from jmsim.model.events.baselines.base import Baseline
from jmsim.model.parameters import Parameter, positive


class Harmonic(Baseline):
    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return positive("nu"), positive("rho")
