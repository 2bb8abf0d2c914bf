"""The order in which a report takes the parameters. The associations are what a joint model is for, so come first."""

from collections.abc import Iterable, Sequence

from jmsim.model.parameters import Role
from jmsim.study.results.parameter_names import NamedParameter, parameters_named


def in_order(names: Iterable[str]) -> list[str]:
    """The associations, then the other parameters of their events, then the rest."""
    parameters = parameters_named(names)
    events = _associated_events(parameters)
    return [p.name for p in sorted(parameters, key=lambda p: (not p.is_association, p.owner not in events))]


def event_coefficients(names: Iterable[str]) -> list[str]:
    """The coefficients, apart from intercepts, of the events that have an association."""
    parameters = parameters_named(names)
    events = _associated_events(parameters)
    return [p.name for p in parameters if p.owner in events and p.role is Role.COEFFICIENT and not p.is_intercept]


def _associated_events(parameters: Sequence[NamedParameter]) -> set[str]:
    return {parameter.owner for parameter in parameters if parameter.is_association}
