"""The registry of families."""

from jmsim.errors import InputError
from jmsim.models.families.base import Family
from jmsim.models.families.binomial import Bernoulli, Binomial
from jmsim.models.families.gaussian import Gaussian
from jmsim.models.families.poisson import Poisson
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
