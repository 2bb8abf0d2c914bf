"""The registry of families."""

from jmsim.errors import InputError
from jmsim.model.markers.families.base import Family
from jmsim.model.markers.families.binomial import Bernoulli, Binomial
from jmsim.model.markers.families.gaussian import Gaussian
from jmsim.model.markers.families.poisson import Poisson
from jmsim.spec.unavailable import unknown

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "bernoulli": Bernoulli(),
    "binomial": Binomial(),
}


def family(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(unknown("family", name, FAMILIES), ("family",))
    return FAMILIES[name]
