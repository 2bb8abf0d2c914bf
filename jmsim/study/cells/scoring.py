"""Which true value, if any, each of a method's parameters is scored against."""

from jmsim.errors import InputError, suggest
from jmsim.methods.estimands import true_value
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.events.event import EventModel
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.study.methods import MethodSpec
from jmsim.study.cells.omissions import Omissions


def truths(omissions: Omissions, spec: MethodSpec) -> tuple[float | None, ...]:
    """A truth carries over only where the parameter means the same, unless the method states its own."""
    estimator, truth = omissions.estimator, omissions.population.truth
    if unknown := [name for name in spec.truth if name not in estimator.parameters]:
        remedy = suggest(unknown[0], estimator.parameters)
        raise InputError(f"the method has no parameter '{unknown[0]}'; {remedy}", ("truth",))
    other = _incomparable(omissions) | _on_other_scales(omissions) | _absorbing(omissions)
    # A user's method may report an estimand under its name, and is then scored against it.
    named = {name: true_value(e.value, truth) for name, e in spec.estimands.items() if not e.value.names & other}
    known = {name: value for name, value in named.items() if value is not None} | truth
    carried = {name: value for name, value in known.items() if name not in {*other, *estimator.estimands}}
    carried |= spec.truth
    derived = {name: true_value(estimand.value, carried) for name, estimand in estimator.estimands.items()}
    return tuple(carried.get(name, derived.get(name)) for name in estimator.parameters)


def _incomparable(omissions: Omissions) -> set[str]:
    """Those that the method itself disowns. But with no marker, no effect is zero however it is measured."""
    estimator, truth = omissions.estimator, omissions.population.truth
    plain = (name for name, c in omissions.fitted.items() if not omissions.follows_a_marker(c.owner))
    return estimator.method.incomparable(estimator.model) - {name for name in plain if truth.get(name) == 0}


def _on_other_scales(omissions: Omissions) -> set[str]:
    """Those of another family, curve, spline basis, form of hazard or baseline."""
    estimator, generating, population = omissions.estimator, omissions.generating, omissions.population
    model, names, markers = estimator.model, estimator.parameters, estimator.spec.markers
    rescaled = {name for name, m in markers.items() if _scale(m) != _scale(generating.markers[name])}
    recast = {name for name, m in markers.items() if m.curve != generating.markers[name].curve} | rescaled
    found = {name for name in names for marker in recast if name.startswith(f"{marker}.")}
    found |= {
        model.correlation(k, j).name
        for j, k in model.loadings
        if {model.effects[j].owner, model.effects[k].owner} & recast
    }
    moved = {text for text, knots in estimator.knots.items() if population.knots.get(text, knots) != knots}
    found |= {name for name in names for text in moved - generating.events.keys() if text in name}
    true_baselines = {event.name: event.baseline for event in population.model.events}
    for event in model.events:
        own, true = {name for name in names if name.startswith(f"{event.name}.")}, true_baselines[event.name]
        shifted = not estimator.method.sees_truth and any(term.marker in rescaled for term in event.terms.features)
        if event.baseline.form != true.form or shifted:
            found |= own
        elif event.baseline != true or _anchor(estimator.spec.events[event.name]) != _anchor(
            generating.events[event.name]
        ):
            found |= _baseline_parameters(event)
    return found


def _scale(marker: Marker) -> tuple[object, ...]:
    return marker.family.replace("bernoulli", "binomial"), marker.offset, bool(marker.revival)


def _anchor(event: Event) -> tuple[float, dict[str, float]]:
    """The time from which its baseline runs, and the values of the terms at which it holds."""
    return event.origin, {term: value for term, value in (event.reference or {}).items() if value}


def _baseline_parameters(event: EventModel) -> set[str]:
    inputs = (*event.inputs[: event.baseline.intercept], *event.inputs[len(event.terms.columns) :])
    return {item.parameter.name for item in inputs if item.parameter}


def _absorbing(omissions: Omissions) -> set[str]:
    """Those that absorb something that the method's model leaves out."""
    found = {name for name in omissions.fitted if omissions.altering(name)} | omissions.recoded()
    fewer_effects = _with_fewer_effects(omissions)
    incomplete = fewer_effects | {pathway.term.owner for pathway in omissions.pathways}
    for event in omissions.estimator.model.events:
        if event.name in incomplete:  # Its baseline is then an average over what is left out.
            found |= _baseline_parameters(event) | _variation(omissions, event.name)
    for name, marker in omissions.estimator.spec.markers.items():
        if name in fewer_effects:
            found |= _variation(omissions, name)
        elif name in incomplete:
            found |= _absorbing_variation(omissions, name, marker)
    return found


def _with_fewer_effects(omissions: Omissions) -> set[str]:
    """The markers and events that lack a source of random variation that they truly have."""
    true, truth, fitted = omissions.population.model, omissions.population.truth, omissions.estimator
    lost = {
        e.owner
        for j, e in enumerate(true.effects)
        if e not in fitted.model.effects and truth[true.standard_deviation(j).name]
    }
    lost |= {name for name, e in fitted.spec.events.items() if omissions.generating.events[name].twins and not e.twins}
    for name, marker in fitted.spec.markers.items():
        parts = set(omissions.generating.markers[name].parts).difference(marker.parts)
        lost |= {name for part in parts if truth.get(f"{name}.variance.{part}")}
    return lost


def _variation(omissions: Omissions, owner: str) -> set[str]:
    """The parameters of a marker's or an event's random effects, and of a marker's errors."""
    model, curve = omissions.estimator.model, getattr(omissions.estimator.spec.markers.get(owner), "parameters", ())
    coefficients = {*omissions.fitted, *(f"{owner}.coef.{name}" for name in curve)}
    own = {parameter.name for parameter in model.reported if parameter.name.startswith(f"{owner}.")} - coefficients
    return own | _of_effects(omissions, {effect.name for effect in model.effects if effect.owner == owner})


def _absorbing_variation(omissions: Omissions, name: str, marker: Marker) -> set[str]:
    """An omitted term joins the random effect that has its course in time. With none, it joins them all."""
    omitted = {term.column.varying for term in omissions.terms if term.owner == name}
    scope = Scope(omissions.known, omissions.estimator.knots, owner=name)
    random = columns(marker.random, scope) if marker.fixed else ()
    if omitted - {column.varying for column in random}:
        return _variation(omissions, name)
    return _of_effects(omissions, {f"{name}.{column.name}" for column in random if column.varying in omitted})


def _of_effects(omissions: Omissions, effects: set[str]) -> set[str]:
    """The SDs and correlations of these random effects."""
    model = omissions.estimator.model
    chosen = {j for j, effect in enumerate(model.effects) if effect.name in effects}
    return {model.standard_deviation(j).name for j in chosen} | {
        model.correlation(k, j).name for j, k in model.loadings if j != k and {j, k} & chosen
    }
