"""The registry of families."""

from jmsim.errors import InputError, suggest
from jmsim.models.families.base import Family
from jmsim.models.families.binomial import Bernoulli, Binomial
from jmsim.models.families.gaussian import Gaussian
from jmsim.models.families.poisson import Poisson

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "bernoulli": Bernoulli(),
    "binomial": Binomial(),
}


def family(name: str) -> Family:
    if name not in FAMILIES:
        # A longer name, such as negative binomial, is another family and no slip of the pen.
        other = len(name) > max(map(len, FAMILIES)) + 2
        remedy = f"use one of {', '.join(FAMILIES)}" if other else suggest(name, FAMILIES)
        raise InputError(f"unknown family '{name}'; {remedy}", ("family",))
    return FAMILIES[name]
