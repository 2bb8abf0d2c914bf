"""What was read and what was fitted, in sentences."""

from collections.abc import Iterator

from jmsim.data.reading.layout import Reading
from jmsim.formula.formula import Formula
from jmsim.inference.fit import Fit
from jmsim.methods.registry import default_method_class
from jmsim.numerics.rounding import rough_range
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.model.model import Model

_FORMS = {"ph": "proportional hazards", "aft": "accelerated failure time"}
_NAMES = {"bspline": "B-spline", "rcs": "restricted cubic spline", "piecewise": "piecewise constant"} | {
    name: name.title() for name in ("weibull", "gompertz", "gaussian", "poisson", "bernoulli")
}
_ASSOCIATIONS = {
    "value": "the true current value of {}",
    "slope": "the true current slope of {}",
    "area": "the area under the true trajectory of {} since time zero",
    "random": "the subject's departure from the mean trajectory of {}",
    "effect": "a random effect of {}",
}
_TIES = {
    "grouped": (
        "Event times are grouped: each event on a coarse grid is taken to lie within the interval since the last "
        "time at which one was recorded (Prentice and Gloeckler's likelihood)."
    ),
    "breslow": "Tied event times follow Breslow's rule.",
    "efron": "Tied event times follow Efron's rule.",
    "midpoint": "Tied event times follow the midpoint rule.",
    "exact": "Tied event times are taken as exact.",
}
_LIKELIHOODS = {
    "full": ("Log-likelihood", ""),
    "restricted": ("Restricted log-likelihood", " Compare them only between fits with the same fixed part."),
    "partial": ("Partial log-likelihood", " Compare them only with other partial likelihoods."),
    "nonparametric": (
        "Nonparametric log-likelihood",
        " The baseline's jumps are not counted: compare them only between fits with the same jumps.",
    ),
    "working": ("Working log-likelihood", ""),
}


def facts(reading: Reading, model: Model) -> Iterator[str]:
    """Sentences on the markers, events and factors that were read."""

    def span(name: str) -> str:
        return rough_range(*reading.times[name])

    for name, count in reading.measurements.items():
        coding = f"; 1 stands for {reading.codings[name]}" if name in reading.codings else ""
        yield f"{name}: {count:,} measurements, with t {span(name)}{coding}."
    ended = sum(count for name, count in reading.events.items() if name in model.competing)
    for name, count in reading.events.items():
        censored = reading.subjects - (count if model.separate else ended)
        coding = f" ({reading.codings[name]})" if name in reading.codings else ""
        rest = f" and {censored:,} censored" if name in model.competing else ""
        yield f"{name}: {count:,} events{coding}{rest}, with follow-up {span(name)}."
    for name, levels in reading.levels.items():
        yield f"{name}: a factor with reference {levels[0]}, against {', '.join(levels[1:])}."
    yield from reading.notes


def model_in_words(fit: Fit) -> Iterator[str]:
    """Sentences on the markers and events of which the method estimated a parameter."""
    model, parts = fit.model, {parameter.owner for parameter in fit.definitions.values()}
    for name, marker in model.markers.items():
        if name in parts:
            yield _marker(name, marker, model)
    if model.correlated is not None and (parts & model.markers.keys() or fit.clusters):
        blocks = "; ".join(", ".join(block) for block in model.correlated)
        yield f"Random effects are independent{f', except within: {blocks}' if blocks else ''}."
    if fit.fitted_by.uses_event_model:
        for name, event in model.events.items():
            if name in parts:
                yield _event(name, event, fit, explained=bool(parts & model.markers.keys()))
    for name, knots in model.knots.items():
        if name in model.events.keys() - parts or name in model.as_factors:
            continue
        endless = name in model.events and model.events[name].baseline == "piecewise"
        if shown := ", ".join(f"{knot:.4g}" for knot in (knots[1:-1] if endless else knots)):
            yield f"Knots of {name}{'' if endless else ', bounds included'}: {shown}."


def _marker(name: str, marker: Marker, model: Model) -> str:
    subject = f"{name} = {marker.response.text}" if marker.response else name
    if description := default_method_class(model).marker_in_words(marker):
        return f"{subject}: {description}."
    if marker.curve:
        mean, random = f"the curve {marker.curve.text}", ", ".join(t.text for t in marker.random.terms)
    else:
        mean, random = f"fixed effects for {_terms(marker.fixed)}", _terms(marker.random)
    clauses = [f"a {_NAMES.get(marker.family, marker.family)} marker with {mean}"]
    clauses.append(f"normal random effects for {random}" if random else "no random effects")
    for label, part in (("offset", marker.offset), ("trials", marker.trials), ("detection limit", marker.limit)):
        clauses += [f"{label} {part.text}"] if part else []
    if marker.missing:
        clauses.append(f"visits are missed by a probit model in {_terms(marker.missing)}")
    return f"{subject}: {'; '.join(clauses)}."


def _random_effects(event: Event) -> str | None:
    if not event.random:
        return None
    if event.cluster:
        return f"each {event.cluster} has normal random effects for {_terms(event.random)}"
    return f"a normal frailty for {_terms(event.random)}"


def _event(name: str, event: Event, fit: Fit, explained: bool) -> str:
    """With `explained`, it also says what each association is."""
    baseline = f"{_NAMES.get(event.baseline, event.baseline)} baseline"
    alone = {term.text: Formula(False, (term,)) for term in event.terms.terms}
    absorbed = [text for text, f in alone.items() if not f.associations and f.names <= event.absorbed]
    terms = ", ".join(text for text in alone if text not in absorbed)
    clauses = [
        f"{'recurrent, with ' * event.recurrent}{_FORMS.get(event.form, event.form)}",
        f"{baseline} for each {event.strata}" if event.strata else baseline,
        f"depends on {terms}" if terms else "no covariates",
    ]
    if absorbed:
        clauses.append(f"the baseline absorbs {', '.join(absorbed)}")
    if event.reference:
        clauses.append(f"the baseline is that at {reference_in_words(event)}")
    if description := default_method_class(fit.model).hazard_in_words(event):
        clauses = [description]
    if event.origin:
        clauses.append(f"no hazard before {event.origin:g}")
    if random_effects := fit.fitted_by.frailty_in_words(event) or _random_effects(event):
        clauses.append(random_effects)
    for term in dict.fromkeys(event.terms.associations if explained else ()):
        lag = f", lagged by {term.lag:g}" if term.lag else ""
        clauses.append(f"{term.text} is {_ASSOCIATIONS[term.kind].format(term.marker)}{lag}")
    return f"{name}: {'; '.join(clauses)}."


def reference_in_words(event: Event) -> str:
    return " and ".join(f"{term} = {value:.15g}" for term, value in (event.reference or {}).items())


def _terms(formula: Formula | None) -> str:
    return ", ".join(["Intercept"] * formula.intercept + [t.text for t in formula.terms]) if formula else ""


def outcome(fit: Fit) -> Iterator[str]:
    """Sentences on the status, the likelihood and the computation."""
    yield f"Status {fit.status}: {fit.message}."
    yield from fit.notes
    yield from _likelihood(fit)
    if dropped := fit.diagnostics.get("dropped"):
        yield f"This method left out {dropped:,} subject{'s' * (dropped > 1)} with no measurement that it can use."
    if rule := fit.diagnostics.get("ties"):
        yield _TIES[rule]
    told = ("unidentified", "dropped", "ties")
    known = {name: value for name, value in fit.diagnostics.items() if value and name not in told}
    if shown := [f"{name.replace('_', ' ')} {value}" for name, value in known.items()]:
        yield f"Computation: {', '.join(shown)}."


def _likelihood(fit: Fit) -> Iterator[str]:
    if fit.likelihood is None:
        return
    title, warning = _LIKELIHOODS[fit.likelihood.kind]
    yield f"{title} {fit.loglik:.3f}, of {' and '.join(fit.likelihood.of)}."
    if fit.aic is not None:
        unit = "events" if fit.likelihood.kind == "partial" else "subjects"
        counts = f"{fit.likelihood.parameters} parameters and {fit.likelihood.size:,} {unit}"
        yield f"AIC {fit.aic:.2f} and BIC {fit.bic:.2f}, counting {counts}.{warning}"
