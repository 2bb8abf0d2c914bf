"""Which true value, if any, each of a method's parameters is scored against."""

from jmsim.errors import InputError, suggest
from jmsim.generate.population import Population
from jmsim.methods.estimands import true_value
from jmsim.methods.registry import Estimator
from jmsim.spec.marker import Marker
from jmsim.spec.methods import MethodSpec
from jmsim.spec.model import Model


def truths(
    estimator: Estimator, spec: MethodSpec, generating: Model, population: Population
) -> tuple[float | None, ...]:
    """A truth carries over only where the parameter means the same, unless the method states its own."""
    for name in (name for name in spec.truth if name not in estimator.parameters):
        raise InputError(f"the method has no parameter '{name}'; {suggest(name, estimator.parameters)}", ("truth",))
    other = estimator.method.incomparable(estimator.model) | _other_meanings(estimator, generating, population)
    # A user's method may report an estimand under its name, and is then scored against it.
    named = {
        name: true_value(e.value, population.truth) for name, e in spec.estimands.items() if not e.value.names & other
    }
    known = {name: value for name, value in named.items() if value is not None} | population.truth
    carried = {name: value for name, value in known.items() if name not in {*other, *estimator.estimands}}
    carried |= spec.truth
    derived = {name: true_value(estimand.value, carried) for name, estimand in estimator.estimands.items()}
    return tuple(carried.get(name, derived.get(name)) for name in estimator.parameters)


def _other_meanings(estimator: Estimator, generating: Model, population: Population) -> set[str]:
    model, names, markers = estimator.model, estimator.parameters, estimator.spec.markers
    rescaled = {name for name, m in markers.items() if _scale(m) != _scale(generating.markers[name])}
    recast = {name for name, m in markers.items() if m.curve != generating.markers[name].curve} | rescaled
    found = {name for name in names for marker in recast if name.startswith(f"{marker}.")}
    found |= {model.rho(k, j) for j, k in model.loadings if {model.effects[j].owner, model.effects[k].owner} & recast}
    moved = {text for text, knots in estimator.knots.items() if population.knots.get(text, knots) != knots}
    found |= {name for name in names for text in moved - generating.events.keys() if text in name}
    true_baselines = {event.name: event.baseline for event in population.model.events}
    for event in model.events:
        own, true = {name for name in names if name.startswith(f"{event.name}.")}, true_baselines[event.name]
        shifted = not estimator.method.sees_truth and any(term.marker in rescaled for term in event.terms.features)
        if event.baseline.form != true.form or shifted:
            found |= own
        elif event.baseline != true:
            terms = len(event.terms.columns)
            inputs = (*event.inputs[: true.intercept], *event.inputs[terms:])
            found |= {item.parameter.name for item in inputs if item.parameter}
    return found


def _scale(marker: Marker) -> tuple[object, ...]:
    return marker.family.replace("bernoulli", "binomial"), marker.offset, bool(marker.revival)
