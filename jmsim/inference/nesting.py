"""Whether one fitted model is a special case of another, judged from their formulas."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from jmsim.formula.formula import AsFactor, Association, Factor, Formula, Spline, Term
from jmsim.inference.fingerprint import has_delayed_entry
from jmsim.inference.fit import Fit
from jmsim.model.columns.coding import coded_by_contrasts
from jmsim.model.component import Effect
from jmsim.model.parameters import Role
from jmsim.spec.clusters import Twins
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker

KnotPair = tuple[Mapping[str, Sequence[float]], Mapping[str, Sequence[float]]]  # the smaller's, the larger's

_SPECIAL_CASE_OF = {"exponential": ("weibull", "gompertz", "piecewise", "bspline", "rcs"), "weibull": ("rcs",)}


def obstacles(small: Fit, large: Fit, parts: Sequence[str]) -> Iterator[str]:
    """What the smaller model has, in these markers and events, that the larger cannot express."""
    knots = small.model.knots, large.model.knots
    for name in parts:
        if name in small.model.markers:
            differences = _marker_obstacles(small.model.markers[name], large.model.markers[name], knots)
        else:
            differences = _event_obstacles(name, small.model.events[name], large.model.events[name], knots)
        yield from (f"{what} in {name}" for what in differences)
    if _select_differently(small, large):
        yield "another `entry_selects`"
    for key, factor in small.model.as_factors.items():
        if key in knots[1] and not set(knots[0].get(key, ())) <= set(knots[1][key]):
            yield f"other levels of {factor.text}"
    for place, formula in small.model.formulas.items():
        if place[1] in parts and isinstance(formula, Formula):
            other = large.model.formulas.get(place)
            terms = _without_reference(formula, other, small.reading.levels) if isinstance(other, Formula) else ()
            yield from (f"every level in the term {term} of {place[1]}" for term in terms)
    if large.model.correlated is not None:
        in_large = {frozenset(pair) for pair in correlated_effects(large).values()}
        for first, second in correlated_effects(small).values():
            if {first, second} not in in_large:
                yield f"a correlation of {first} and {second}"


def _select_differently(small: Fit, large: Fit) -> bool:
    """Whether they condition on different survivors. Without the clusters' effects, the two conditions are the same."""
    has_effects = small.model.cluster and small.with_role(Role.STANDARD_DEVIATION, Role.VARIANCE)
    differ = small.model.entry_selects_clusters != large.model.entry_selects_clusters
    return bool(has_effects and differ and has_delayed_entry(small.fingerprint, small.reading.subjects))


def correlated_effects(fit: Fit) -> dict[str, tuple[str, ...]]:
    """The names of the two random effects of each correlation, by the correlation's name."""
    return {
        correlation.name: tuple(Effect(sd.owner, sd.term).name for sd in correlation.between)
        for correlation in fit.with_role(Role.CORRELATION)
        if all(parameter.role is Role.STANDARD_DEVIATION for parameter in correlation.between)
    }


def added_variances(small: Fit, large: Fit) -> int:
    """How many of the larger model's variances are zero in the smaller."""

    def count(fit: Fit) -> int:
        variances = fit.with_role(Role.STANDARD_DEVIATION, Role.VARIANCE)
        if not (twins := small.model.twins):
            return len(variances)
        # Where both have twins, further levels of `by` are not on the boundary. Only a unique part of zero is.
        return sum(variance.term == "unique" for variance in variances) if twins.unique == 0 else 0

    return count(large) - count(small)


def _marker_obstacles(small: Marker, large: Marker, knots: KnotPair) -> Iterator[str]:
    for key in "family", "curve", "offset", "trials", "limit":
        if getattr(small, key) != getattr(large, key):
            yield f"another {key}"
    if (small.missing is None) != (large.missing is None):
        yield "another account of missed visits"
    if (small.revival is None) != (large.revival is None):
        yield "another alignment"
    elif set(small.parts) - set(large.parts) or ("serial" in small.parts and large.range not in (None, small.range)):
        yield "another covariance"
    for key in "fixed", "revival", "random", "missing":
        yield from (f"the {key} term {t}" for t in _lacking(getattr(small, key), getattr(large, key), knots))


def _event_obstacles(name: str, small: Event, large: Event, knots: KnotPair) -> Iterator[str]:
    if small.form != large.form:
        yield f"the form {small.form}"
    if small.origin != large.origin:
        yield "another origin"
    if small.cluster not in (None, large.cluster) or (small.random and not small.cluster and large.cluster):
        yield "other clusters"
    if small.twins and not (large.twins and _twins_within(small.twins, large.twins)):
        yield "other twin components"
    if small.baseline == large.baseline:
        if not _refines(knots[1].get(name, ()), knots[0].get(name, ()), small.baseline != "piecewise"):
            yield "other knots"
    elif large.baseline not in _SPECIAL_CASE_OF.get(small.baseline, ()):
        yield f"the baseline {small.baseline}"
    if small.strata != large.strata and (small.strata or small.baseline == "unspecified"):
        yield "other strata"
    # The baseline stands in for an intercept, however the terms were written.
    terms = (Formula(True, event.terms.terms) for event in (small, large))
    yield from (f"the term {term}" for term in _lacking(next(terms), next(terms), knots))
    yield from (f"the frailty {term}" for term in _lacking(small.random, large.random, knots))


def _twins_within(small: Twins, large: Twins) -> bool:
    alike = small.zygosity == large.zygosity and small.by in (None, large.by)
    return alike and large.unique in (small.unique, "free")


def _lacking(small: Formula | None, large: Formula | None, knots: KnotPair) -> Iterator[str]:
    """The terms of the smaller formula that the larger does not span."""
    if small is None:
        return
    large = large or Formula(False)
    if small.intercept and not large.intercept:
        yield "Intercept"
    for term in small.terms:
        if not any(_term_within(term, other, large, knots) for other in large.terms):
            yield term.text


def _without_reference(small: Formula, large: Formula, factors: Collection[str]) -> Iterator[str]:
    """The terms whose reference level loses its column in the larger formula, and nothing makes up for it.

    In `t:age + t:drug`, R's rules code drug by contrasts although there is no term in t alone.
    """
    categorical = {*factors, *(factor.text for factor in large.as_factors)}
    small_coding = {term.variables: names for term, names in coded_by_contrasts(small.terms, categorical, True).items()}
    for term, by_contrasts in coded_by_contrasts(large.terms, categorical, True).items():
        others = [{factor.text for factor in other.factors} for other in large.terms if other != term]
        for name in by_contrasts - small_coding.get(term.variables, by_contrasts):
            rest = {factor.text for factor in term.factors} - {name}
            if not any(rest <= other and other - rest <= categorical for other in others):
                yield term.text


def _term_within(term: Term, other: Term, formula: Formula, knots: KnotPair) -> bool:
    """Whether they are the same product, but that one variable may have become a richer spline or a factor."""
    same = [f for f in term.factors if f in other.factors and knots[0].get(f.text) == knots[1].get(f.text)]
    only_small, only_large = ([f for f in t.factors if f not in same] for t in (term, other))
    if len(only_small) != 1 or len(only_large) != 1 or not isinstance(richer := only_large[0], Spline | AsFactor):
        return not only_small and not only_large
    # A basis is zero at its lower bound, so it spans x itself only from zero or beside a constant.
    constant = any(set(t.factors) == set(same) for t in formula.terms) if same else formula.intercept
    if isinstance(richer, AsFactor):  # A factor of time is constant between visits, where a line is not.
        column = richer.argument.column
        return column != "t" and not isinstance(only_small[0], Association) and only_small[0].names == {column}
    anchored = richer.kind == "poly" or knots[1].get(richer.text, (1,))[0] == 0
    return (constant or anchored) and _spans(richer, only_small[0], knots)


def _spans(spline: Spline, factor: Factor, knots: KnotPair) -> bool:
    """Whether the factor's columns are linear combinations of the spline's and a constant."""
    if not isinstance(factor, Spline):
        return factor == spline.argument
    if factor.argument != spline.argument:
        return False
    if factor.kind == "poly":
        return spline.kind != "ns" and factor.degree <= spline.degree
    alike = (factor.kind, factor.degree) == (spline.kind, spline.degree)
    return alike and _refines(knots[1].get(spline.text, ()), knots[0].get(factor.text, ()), True)


def _refines(large: Sequence[float], small: Sequence[float], bounded: bool) -> bool:
    """Whether `large` has all the interior knots of `small` and, if `bounded`, the same bounds."""
    ends = not bounded or (*large[:1], *large[-1:]) == (*small[:1], *small[-1:])
    return ends and set(small[1:-1]) <= set(large[1:-1])
