"""Which true value, if any, each of a method's parameters is scored against."""

from jmsim.errors import InputError, suggest
from jmsim.methods.estimands import true_value
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.study.methods import MethodSpec
from jmsim.study.cells.omissions import Omissions


def truths(omissions: Omissions, spec: MethodSpec) -> tuple[float | None, ...]:
    """The true value of each of the method's parameters, or None.

    A truth carries over from the generating model only where the parameter means the same in the method's model.
    A value under the method's `truth` key overrides that.
    """
    estimator, truth = omissions.estimator, omissions.population.truth
    if unknown := [name for name in spec.truth if name not in estimator.parameters]:
        remedy = suggest(unknown[0], estimator.parameters)
        raise InputError(f"the method has no parameter '{unknown[0]}'; {remedy}", ("truth",))
    unscored = _incomparable(omissions) | _on_other_scales(omissions) | _absorbing(omissions)
    # A user's method may report an estimand under its name, and is then scored against it.
    named = {name: true_value(e.value, truth) for name, e in spec.estimands.items() if not e.value.names & unscored}
    known = {name: value for name, value in named.items() if value is not None} | truth
    carried = {name: value for name, value in known.items() if name not in {*unscored, *estimator.estimands}}
    carried |= spec.truth
    derived = {name: true_value(estimand.value, carried) for name, estimand in estimator.estimands.items()}
    return tuple(carried.get(name, derived.get(name)) for name in estimator.parameters)


def _incomparable(omissions: Omissions) -> set[str]:
    """The parameters to which the method gives another meaning than the model does.

    A zero coefficient of a predictor with no marker is exempt: no effect is zero however it is measured.
    """
    estimator, truth = omissions.estimator, omissions.population.truth
    plain = (name for name, c in omissions.fitted.items() if not omissions.follows_a_marker(c.owner))
    return estimator.method.incomparable(estimator.model) - {name for name in plain if truth.get(name) == 0}


def _on_other_scales(omissions: Omissions) -> set[str]:
    """The parameters that belong to another family, curve, spline basis, form of hazard or baseline than the truth."""
    estimator, generating = omissions.estimator, omissions.generating
    markers = estimator.spec.markers
    rescaled = {name for name, marker in markers.items() if _scale(marker) != _scale(generating.markers[name])}
    recast = {name for name, marker in markers.items() if marker.curve != generating.markers[name].curve} | rescaled
    names = _of_owners(omissions, recast) | _on_other_knots(omissions)
    names |= _correlations_with(estimator.model, recast)
    true_baselines = {event.name: event.baseline for event in omissions.population.model.events}
    for event in estimator.model.events:
        true = true_baselines[event.name]
        shifted = not estimator.method.sees_truth and any(term.marker in rescaled for term in event.terms.features)
        reanchored = _anchor(estimator.spec.events[event.name]) != _anchor(generating.events[event.name])
        if event.baseline.form != true.form or shifted:
            names |= _of_owners(omissions, {event.name})
        elif event.baseline != true or reanchored:
            names |= _baseline_parameters(event)
    return names


def _correlations_with(model: JointModel, owners: set[str]) -> set[str]:
    """The correlations that involve a random effect of these markers or events."""
    pairs = ((j, k) for j, k in model.loadings if j != k)
    return {model.correlation(k, j).name for j, k in pairs if {model.effects[j].owner, model.effects[k].owner} & owners}


def _reported(omissions: Omissions) -> list[Parameter]:
    """The method's parameters as the models describe them. A user's method may report one that its model lacks."""
    described = (*omissions.population.model.reported, *omissions.estimator.model.reported)
    reported = set(omissions.estimator.parameters)
    return [parameter for parameter in described if parameter.name in reported]


def _of_owners(omissions: Omissions, owners: set[str]) -> set[str]:
    """The method's parameters that belong to these markers or events."""
    return {parameter.name for parameter in _reported(omissions) if parameter.owner in owners} if owners else set()


def _on_other_knots(omissions: Omissions) -> set[str]:
    """The method's parameters whose terms hold a spline with other knots than the true ones."""
    true_knots, events = omissions.population.knots, omissions.generating.events
    moved = {text for text, knots in omissions.estimator.knots.items() if true_knots.get(text, knots) != knots}
    return {
        parameter.name
        for spline in moved - events.keys()
        for parameter in _reported(omissions)
        if any(spline in part.term for part in (parameter, *parameter.between))
    }


def _scale(marker: Marker) -> tuple[object, ...]:
    return marker.family.replace("bernoulli", "binomial"), marker.offset, bool(marker.revival)


def _anchor(event: Event) -> tuple[float, dict[str, float]]:
    """The time from which its baseline runs, and the values of the terms at which it holds."""
    return event.origin, {term: value for term, value in (event.reference or {}).items() if value}


def _baseline_parameters(event: EventModel) -> set[str]:
    inputs = (*event.inputs[: event.baseline.intercept], *event.inputs[len(event.terms.columns) :])
    return {item.parameter.name for item in inputs if item.parameter}


def _absorbing(omissions: Omissions) -> set[str]:
    """The parameters that absorb something that the method's model leaves out."""
    names = {name for name in omissions.fitted if omissions.altering(name)} | omissions.recoded()
    fewer_effects = _with_fewer_effects(omissions)
    incomplete = fewer_effects | {pathway.term.owner for pathway in omissions.pathways}
    for event in omissions.estimator.model.events:
        if event.name in incomplete:  # Its baseline is then an average over what is left out.
            names |= _baseline_parameters(event) | _variation(omissions, event.name)
    for name, marker in omissions.estimator.spec.markers.items():
        if name in fewer_effects:
            names |= _variation(omissions, name)
        elif name in incomplete:
            names |= _absorbing_variation(omissions, name, marker)
    return names


def _with_fewer_effects(omissions: Omissions) -> set[str]:
    """The markers and events that lack a source of random variation that they truly have."""
    true, truth, fitted = omissions.population.model, omissions.population.truth, omissions.estimator
    omitted = [true.standard_deviation(j) for j, e in enumerate(true.effects) if e not in fitted.model.effects]
    lost = {sd.owner for sd in omitted if truth[sd.name]}
    lost |= {name for name, e in fitted.spec.events.items() if omissions.generating.events[name].twins and not e.twins}
    markers = fitted.spec.markers
    variances = (p for p in true.reported if p.role is Role.VARIANCE and p.owner in markers and truth.get(p.name))
    return lost | {variance.owner for variance in variances if variance.term not in markers[variance.owner].parts}


def _variation(omissions: Omissions, owner: str) -> set[str]:
    """A marker's or an event's parameters other than its coefficients, and the correlations of its random effects."""
    model, coefficients = omissions.estimator.model, (Role.COEFFICIENT, Role.MISSINGNESS)
    names = {p.name for p in model.reported if p.owner == owner and p.role not in coefficients}
    return names | _of_effects(omissions, {effect.name for effect in model.effects if effect.owner == owner})


def _absorbing_variation(omissions: Omissions, name: str, marker: Marker) -> set[str]:
    """The variance components that absorb a marker's omitted terms.

    An omitted term joins the random effect that has its course in time. With none, it joins them all.
    """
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
    correlations = {model.correlation(k, j).name for j, k in model.loadings if j != k and {j, k} & chosen}
    return {model.standard_deviation(j).name for j in chosen} | correlations
