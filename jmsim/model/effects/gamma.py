"""A gamma frailty of mean one, which multiplies the hazards of a cluster's members."""

from dataclasses import dataclass

from jmsim.model.effects.dependence import Dependence
from jmsim.model.parameters import Parameter, variance


@dataclass(frozen=True)
class GammaFrailty(Dependence):
    event: str

    @property
    def roots(self) -> tuple[Parameter, ...]:
        return (variance(self.event, "frailty_variance", "frailty"),)
