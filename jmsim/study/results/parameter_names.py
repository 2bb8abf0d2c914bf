"""What a parameter's name says about it, for results that have no model at hand.

Stored studies and other programs' tables hold only names. This is the one place that reads anything from them;
wherever there is a model, ask its `Parameter` objects instead.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from jmsim.formula.syntax import split
from jmsim.model.parameters import Role

_COEFFICIENT = re.compile(r"(?P<owner>.*?)\.coef\.(?P<term>.*)")
_ASSOCIATION = re.compile(r"\b(?:value|slope|area|random|effect)\(")


@dataclass(frozen=True)
class NamedParameter:
    name: str
    owner: str = ""  # the marker or event, if that is known
    role: Role = Role.OTHER  # COEFFICIENT, or else OTHER
    is_intercept: bool = False
    is_association: bool = False  # whether it multiplies a feature of a marker, or a random effect


def correlated_pairs(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The two random effects of each name that has the form `rho(<effect>, <effect>)`."""
    inside = {name: name[4:-1] for name in names if name.startswith("rho(") and name.endswith(")")}
    effects = {name: tuple(map(str.strip, split(text, ","))) for name, text in inside.items()}
    return {name: pair for name, pair in effects.items() if len(pair) == len(set(pair)) == 2}


def parameters_named(names: Iterable[str]) -> list[NamedParameter]:
    """Each distinct name as a parameter, in order.

    A coefficient is called `<owner>.coef.<term>`, and an owner's other parameters `<owner>.<anything>`. Since an
    owner's name may itself hold dots, the owners are taken to be those that have a coefficient among these names.
    """
    matches = {name: _COEFFICIENT.fullmatch(name) for name in names}
    owners = {match["owner"] for match in matches.values() if match}
    parameters = []
    for name, match in matches.items():
        if match:
            is_intercept, is_association = match["term"] == "Intercept", bool(_ASSOCIATION.search(match["term"]))
            parameters.append(NamedParameter(name, match["owner"], Role.COEFFICIENT, is_intercept, is_association))
        else:
            owner = max((owner for owner in owners if name.startswith(f"{owner}.")), key=len, default="")
            parameters.append(NamedParameter(name, owner))
    return parameters
