"""The settings under which a method's test has a true null hypothesis."""

import math
from collections.abc import Sequence

from jmsim.formula.expression import Expression
from jmsim.methods.estimands import true_value
from jmsim.spec.sources.paths import path_text
from jmsim.study.cells.cell import PreparedCell
from jmsim.study.cells.omissions import Omissions
from jmsim.study.measures.measures import null_holds


def null_settings(cell: PreparedCell, label: str, tested: str, against: float, given: Sequence[str]) -> list[str]:
    """Settings, as typed after --set, that make the null hypothesis true. Empty if no way is known.

    The parameter takes the value tested, and whatever else the method's estimate of it absorbs is removed: for
    a method with no marker, that is every path from the treatment. The settings that the user has `given` come last.
    """
    scenario, omissions = cell.cell.scenario, cell.omissions(label)
    estimand = scenario.methods[label].estimands.get(tested)
    expression = estimand.value if estimand else Expression.named(tested)
    null_values = _solution(expression, against)
    # A coefficient that the generating model lacks is zero already.
    attainable = all(
        name in scenario.truth_keys or (name in omissions.fitted and not null_values[name]) for name in null_values
    )
    if not given and not (null_values and attainable and not _stratified_by(omissions, expression)):
        return []
    coefficients = sorted(expression.names & omissions.fitted.keys())
    pathways = [p for name in coefficients for p in (*omissions.altering(name), *omissions.through_other_events(name))]
    values = {pathway.coefficient: 0.0 for pathway in pathways} | null_values
    keys = {name: tuple(map(str, scenario.truth_keys[name])) for name in values if name in scenario.truth_keys}
    return [*(f"{path_text(key)}={values[name]:.15g}" for name, key in keys.items()), *given]


def _solution(expression: Expression, against: float) -> dict[str, float]:
    """The value of its only parameter at which it equals `against`, if that is plain to see.

    A function of several parameters can be null in many ways.
    """
    if len(expression.names) > 1:
        return {}
    (name,) = expression.names
    candidates = [against, 0.0, 1.0, *([math.log(against)] if against > 0 else [])]
    return next(({name: x} for x in candidates if null_holds(true_value(expression, {name: x}), against)), {})


def _stratified_by(omissions: Omissions, expression: Expression) -> bool:
    """Whether the groups compared have baselines of their own, which no coefficient makes equal."""
    events, compared = omissions.generating.events, (omissions.fitted.get(name) for name in expression.names)
    return any(c and c.owner in events and c.variables == {events[c.owner].strata} for c in compared)
