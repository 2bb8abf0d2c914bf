"""Which true value, if any, each of a method's parameters is scored against."""

from collections.abc import Mapping

from jmsim.errors import InputError, suggest
from jmsim.methods.registry import Estimator
from jmsim.spec.model import Marker, Model
from jmsim.spec.scenario import MethodSpec


def truths(
    estimator: Estimator, spec: MethodSpec, generating: Model, truth: Mapping[str, float]
) -> tuple[float | None, ...]:
    """A truth carries over only where the parameter means the same, unless the method states its own."""
    for name in (name for name in spec.truth if name not in estimator.parameters):
        raise InputError(
            f"the method has no parameter '{name}'; {suggest(name, estimator.parameters)}", ("truth",)
        )
    other = estimator.method.incomparable(estimator.model) | _other_meanings(
        estimator, spec.model, generating
    )
    carried = {name: value for name, value in truth.items() if name not in other} | spec.truth
    return tuple(carried.get(name) for name in estimator.parameters)


def _other_meanings(estimator: Estimator, fitted: Model, generating: Model) -> set[str]:
    model, names = estimator.model, estimator.parameters
    rescaled = {name for name, m in fitted.markers.items() if _scale(m) != _scale(generating.markers[name])}
    recast = {
        name for name, m in fitted.markers.items() if m.curve != generating.markers[name].curve
    } | rescaled
    found = {name for name in names for marker in recast if name.startswith(f"{marker}.")}
    found |= {
        model.rho(k, j)
        for j, k in model.loadings
        if {model.effects[j].owner, model.effects[k].owner} & recast
    }
    for event in model.events:
        ours, theirs = fitted.events[event.name], generating.events[event.name]
        own = {name for name in names if name.startswith(f"{event.name}.")}
        moved = not estimator.method.sees_truth and any(term.marker in rescaled for term in event.features)
        if ours.form != theirs.form or moved:
            found |= own
        elif ours.baseline != theirs.baseline:
            found |= own - {
                f"{event.name}.coef.{column.name}" for column in event.columns[event.baseline.intercept :]
            }
    return found


def _scale(marker: Marker) -> tuple[object, ...]:
    return marker.family.replace("bernoulli", "binomial"), marker.offset
