"""What was read and what was fitted, in sentences."""

from collections.abc import Iterator, Mapping
from math import inf

from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Reading
from jmsim.formula.formula import Formula
from jmsim.inference.fit import Estimate, Fit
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
# Other methods count those whom they leave out, or need no measurement.
_UNMEASURED = dict.fromkeys(
    ("two_stage", "nts", "mts", "rrc"), "are kept, with the path that the mixed model predicts without one"
) | {"conditional_score": "are never in a risk set", "mixed": "add nothing to its fit"}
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
    """Of the parts that the method estimated."""
    model, parts = fit.model, estimated_parts(fit)
    for name, marker in model.markers.items():
        if name in parts:
            yield _marker(name, marker)
    if model.correlated is not None and (parts & model.markers.keys() or fit.clusters):
        blocks = "; ".join(", ".join(block) for block in model.correlated)
        yield f"Random effects are independent{f', except within: {blocks}' if blocks else ''}."
    if fit.use != "km":
        for name, event in model.events.items():
            if name in parts:
                yield _event(name, event, fit.use, explained=bool(parts & model.markers.keys()))
    for name, knots in model.knots.items():
        if name in model.events.keys() - parts or name in model.as_factors:
            continue
        endless = name in model.events and model.events[name].baseline == "piecewise"
        if shown := ", ".join(f"{knot:.4g}" for knot in (knots[1:-1] if endless else knots)):
            yield f"Knots of {name}{'' if endless else ', bounds included'}: {shown}."


def estimated_parts(fit: Fit) -> set[str]:
    owners = (*fit.model.markers, *fit.model.events)
    return {owner for owner in owners if any(name.startswith(f"{owner}.") for name in fit.parameters)}


def _marker(name: str, marker: Marker) -> str:
    subject = f"{name} = {marker.response.text}" if marker.response else name
    if marker.revival:
        return f"{subject}: {'; '.join(_revival(marker))}."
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


def _revival(marker: Marker) -> Iterator[str]:
    yield f"Gaussian given the time of death T, with a mean in {_terms(marker.revival)}"
    yield "s = T - t is the time left to live"
    if marker.revival and "after" in marker.revival.names:
        yield "after is 1 once t > 0"
    yield f"its covariance has the parts {', '.join(marker.parts)}"
    if "serial" in marker.parts:
        reach = f"fixed at {marker.range:g}" if marker.range else "estimated"
        yield f"the serial correlation is exponential, with its range {reach}"


def _random(event: Event, use: str) -> Iterator[str]:
    if use == "gamma_frailty":
        yield f"a gamma frailty of mean 1 for each {event.cluster}"
    elif event.twins and use == "phmm":
        by = f", which differ by {event.twins.by}" if event.twins.by else ""
        yield f"normal genetic, common and unique components for the twins of each {event.cluster}{by}"
    elif event.random and event.cluster:
        yield f"each {event.cluster} has normal random effects for {_terms(event.random)}"
    elif event.random:
        yield f"a normal frailty for {_terms(event.random)}"


def _event(name: str, event: Event, use: str, explained: bool) -> str:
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
    if event.baseline == "harmonic":
        clauses = ["exchangeable times from the harmonic process"]
    clauses += [*[f"no hazard before {event.origin:g}"] * bool(event.origin), *_random(event, use)]
    for term in dict.fromkeys(event.terms.associations if explained else ()):
        lag = f", lagged by {term.lag:g}" if term.lag else ""
        clauses.append(f"{term.text} is {_ASSOCIATIONS[term.kind].format(term.marker)}{lag}")
    return f"{name}: {'; '.join(clauses)}."


def reference_in_words(event: Event) -> str:
    return " and ".join(f"{term} = {value:.15g}" for term, value in (event.reference or {}).items())


def _terms(formula: Formula | None) -> str:
    return ", ".join(["Intercept"] * formula.intercept + [t.text for t in formula.terms]) if formula else ""


def out_of_range(model: Model, parameters: Mapping[str, Estimate]) -> str | None:
    """A baseline is the hazard where every term is zero, which may be far from all the data."""
    events = tuple(f"{name}." for name in model.events)
    for name, row in parameters.items():
        rate = name.startswith(events) and name.rpartition(".")[2].startswith("rate") and ".coef." not in name
        if rate and row.estimate == 0:
            return (
                f"{name} is too small to hold as a number, as a product of terms lies far from zero. "
                "The coefficients are unaffected. To see the baseline, subtract a typical value, "
                "as in I(year - 2000)."
            )
    return None


def unmeasured(method: str, batch: Batch) -> str | None:
    """What a method did with subjects who lack a marker altogether."""
    if method in _UNMEASURED and any((data.earliest() == inf).any() for data in batch.markers.values()):
        return f"Subjects with no measurement of a marker {_UNMEASURED[method]}."
    return None


def outcome(fit: Fit) -> Iterator[str]:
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
