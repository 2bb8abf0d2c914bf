"""From a file's description of a marker to its model."""

from jmsim.errors import InputError, under
from jmsim.formula.syntax import CONDITIONS
from jmsim.model.columns.centring import centred
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.component import Effect, Input
from jmsim.model.markers.families import family
from jmsim.model.markers.families.gaussian import Censored
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import Curve, Linear, Trajectory
from jmsim.model.parameters import coefficient
from jmsim.spec.model.marker import Marker


def build_marker(name: str, spec: Marker, scope: Scope) -> MarkerModel:
    distribution = family(spec.family)
    if spec.limit is not None:
        if not distribution.normal:
            raise InputError("only a Gaussian marker has a limit of detection; remove it", ("limit",))
        distribution = Censored()
    if (spec.trials is None) == distribution.has_trials:
        raise InputError("`family: binomial` and `trials` go together; give both or neither", ("family",))
    expressions = {}
    for key, expression in (("offset", spec.offset), ("trials", spec.trials), ("limit", spec.limit)):
        with under(key):
            expressions[key] = expression and scope.resolve(expression)
    trajectory, names, fixed, random = _linear(spec, scope) if spec.curve is None else _curve(spec, scope)
    coefficients = tuple(
        Input(coefficient(name, c) if c in fixed else None, Effect(name, c) if c in random else None) for c in names
    )
    starts = None if spec.curve is None else tuple(spec.parameters.values())
    return MarkerModel(name, distribution, trajectory, coefficients, starts, (), **expressions)


_Layout = tuple[Trajectory, list[str], list[str], list[str]]  # and the names: all, fixed, random


def _linear(spec: Marker, scope: Scope) -> _Layout:
    designs = {}
    for key, formula in (("fixed", spec.fixed), ("random", spec.random)):
        with under(key):
            designs[key] = () if formula is None else columns(formula, scope)
    if not designs["fixed"]:
        raise InputError("a marker needs at least one fixed term; write `1` for a constant mean", ("fixed",))
    # A column with a random coefficient stays as it is, since centring it would change the random effects.
    union = {column.name: column for column in (*centred(designs["fixed"], scope.centres), *designs["random"])}
    fixed, random = ([column.name for column in designs[key]] for key in ("fixed", "random"))
    return Linear(tuple(union.values())), list(union), fixed, random


def _curve(spec: Marker, scope: Scope) -> _Layout:
    assert spec.curve is not None
    names, random = list(spec.parameters), [term.factors[0].text for term in spec.random.terms]
    with under("curve"):
        curve = scope.resolve(spec.curve, also=("t", *names))
        for node in curve.tree.walk():
            if node.op in CONDITIONS and not node.names.isdisjoint(names):
                problem = f"a parameter cannot be estimated through the comparison {node.source}"
                raise InputError(f"{problem}; write a change of slope with min or max, as in max(t - change, 0)")
    for name in names:
        if name in scope.known:
            raise InputError(f"'{name}' is also the name of data; rename the parameter", ("parameters", name))
    return Curve(curve, tuple(names)), names, names, random
