"""The likelihood-ratio test of two nested fits."""

from collections.abc import Iterator, Sequence

from scipy.special import chdtrc

from jmsim.api.saved import FitOrPath, load_fit
from jmsim.errors import InputError, JmsimError
from jmsim.inference.fit import Fit
from jmsim.inference.nesting import added_variances, obstacles
from jmsim.numerics.boundary_test import mixture_tail
from jmsim.report.fit.tests import Candidate, LikelihoodRatio

NOISE = 0.05  # Quadrature may leave a larger model's log-likelihood this far below a smaller one's.


def lrt(first: FitOrPath, second: FitOrPath) -> LikelihoodRatio:
    """Test the smaller of two fits, given in either order, against the larger."""
    fits = [(load_fit(source), source) for source in (first, second)]
    return compare([(fit.method if fit is source else str(source), fit) for fit, source in fits])


def compare(fits: Sequence[tuple[str, Fit]]) -> LikelihoodRatio:
    """The same of two fits, each with the name to show."""
    named = [(_candidate(fit, name), fit) for name, fit in fits]
    (smaller, small), (larger, large) = sorted(named, key=lambda pair: pair[0].parameters)
    for problem in _incomparable(small, large):
        raise InputError(f"{smaller.name} and {larger.name} {problem}")
    df, gain = larger.parameters - smaller.parameters, larger.loglik - smaller.loglik
    if gain < -NOISE:
        raise JmsimError(f"{larger.name} has the lower likelihood, so it missed its maximum; fit it again")
    statistic, added = 2 * max(gain, 0.0), added_variances(small, large)
    p = float(chdtrc(df, statistic))
    if added == 1 and statistic:  # Self and Liang (1987); Stram and Lee (1994)
        p = float(mixture_tail(df - 1, statistic))
    return LikelihoodRatio(smaller, larger, statistic, df, p, tuple(_notes(small, large, added, df)))


def _candidate(fit: Fit, name: str) -> Candidate:
    if not fit.ok:
        raise InputError(f"{name}: the fit failed ({fit.message}), so there is nothing to test")
    if fit.options.get("se") == "sandwich" or fit.use == "cox_robust":
        raise InputError(f"{name}: sandwich errors do not trust the likelihood; use `jmsim contrast`")
    if fit.loglik is None or fit.likelihood is None or fit.aic is None or fit.bic is None:
        raise InputError(f"{name}: {fit.use} does not maximise a likelihood of the data; use `jm`")
    return Candidate(name, fit.likelihood.parameters, fit.loglik, fit.aic, fit.bic)


def _incomparable(small: Fit, large: Fit) -> Iterator[str]:
    ours, theirs = small.likelihood, large.likelihood
    assert ours is not None
    assert theirs is not None
    if set(ours.of) != set(theirs.of):
        outcomes = f"{' and '.join(ours.of)}, against {' and '.join(theirs.of)}"
        yield f"model different outcomes ({outcomes}); give both the same markers and events"
    if ours.kind != theirs.kind:
        yield f"have a {ours.kind} and a {theirs.kind} likelihood, which do not compare; fit them alike"
    if small.reading.subjects != large.reading.subjects:
        counts = f"{small.reading.subjects:,} and {large.reading.subjects:,} subjects"
        yield f"were fitted to different data ({counts}); fit both to the same rows"
    for part, digest in small.fingerprint.items():
        if large.fingerprint.get(part, digest) != digest:
            yield f"were fitted to different data (they differ in {part}); fit both to the same rows"
    yield from _unlike_methods(small, large, joint=any(name in small.model.markers for name in ours.of))
    for obstacle in obstacles(small, large, ours.of):
        advice = "fit them by ML" if ours.kind == "restricted" else "compare them by AIC or BIC"
        yield f"are not nested: the first has {obstacle}; {advice}"
    if ours.kind == "restricted" and _coefficients(small) != _coefficients(large):
        yield "are REML fits with different fixed parts, which do not compare; fit both with reml: false"
    if ours.parameters == theirs.parameters:
        yield "are the same model; give one of them a further term"


def _unlike_methods(small: Fit, large: Fit, joint: bool) -> Iterator[str]:
    associated = any(event.terms.associations for event in small.model.events.values())
    if small.use != large.use and associated and not joint:
        yield f"take a marker's value differently ({small.use} and {large.use}); use one method"
    if small.use != large.use and small.model.cluster:
        yield f"allow for clusters differently ({small.use} and {large.use}); use one method"
    ties = {
        fit.diagnostics.get("ties") or fit.options.get("ties", "breslow" if fit.use == "jm" else "efron")
        for fit in (small, large)
    }
    if len(ties) > 1 and (small.baselines or "grouped" in ties):
        yield "treat ties differently; give both the same method and `ties`"
    if small.diagnostics.get("dropped", 0) != large.diagnostics.get("dropped", 0):
        yield "left out different subjects; remove those without a measurement from the table"


def _coefficients(fit: Fit) -> set[str]:
    return {name for name in fit.parameters for owner in fit.model.markers if name.startswith(f"{owner}.coef.")}


def _notes(small: Fit, large: Fit, added: int, df: int) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, [small.outdated, large.outdated]))
    if added == 1:
        mixture = f"an equal mixture of chi-squares on {df - 1} and {df} df"
        yield f"A variance of zero is on the boundary, so p comes from {mixture}."
    elif added > 1:
        yield f"{added} variances of zero are on the boundary, so p is conservative (too large)."
    if (
        added > 0
        and large.model.revival
        and any(name.endswith(".range") for name in large.parameters.keys() - small.parameters.keys())
    ):
        yield "A range has no meaning without its serial variance, so p is only a rough guide."
    if added > 0 and large.ratios.keys() - small.ratios.keys():
        yield "If a new coefficient multiplies a new random effect, p is only a rough guide."
    if small.status == "boundary":
        yield "The smaller fit is itself on the boundary, where the chi-square is only a rough guide."
